use alloc::{collections::BTreeSet, format, vec, vec::Vec};
use spandrel_context::{Notation, Part, Span, Substitute};

use super::*;
use crate::anatomy::{Anatomy, Checksum, Codec, Field, Node, Relation, View, ViewOf};
use crate::events::Mix;
use crate::format::Operator;
use crate::mutate::{Mutator, Sources, default_mix};
use crate::random::Random;
use crate::system_test::{SystemTest, Vary};

const SUM: Checksum = Checksum::Polynomial { bits: 8, multiplier: 1, scale: 1, initial: 0 };
const BASE64: Codec = Codec::Base64 { is_url_safe: false, is_padded: true, line: 0, has_returns: false };

#[test]
fn checksums_give_their_published_check_values() {
    let crc = |bits, polynomial, is_reflected, initial, final_xor| Checksum::Crc {
        bits,
        polynomial,
        is_reflected,
        initial,
        final_xor,
    };
    let ones = 0xffff_ffff;
    for (checksum, data, sum) in [
        (crc(32, 0xedb8_8320, true, ones, ones), &b"123456789"[..], 0xcbf4_3926),
        (crc(32, 0x82f6_3b78, true, ones, ones), b"123456789", 0xe306_9283),
        (crc(16, 0x1021, false, 0xffff, 0), b"123456789", 0x29b1),
        (crc(8, 7, false, 0, 0), b"123456789", 0xf4),
        (Checksum::ADLER_32, b"Wikipedia", 0x11e6_0398),
        (Checksum::Fletcher { half_bits: 8, modulus: 255, initial: 0 }, b"abcde", 0xc8f0),
        (Checksum::Fnv1a { bits: 32 }, b"foobar", 0xbf9c_f968),
        (Checksum::Fnv1a { bits: 64 }, b"foobar", 0x8594_4171_f739_67e8),
        (Checksum::Internet, b"\x00\x01\xf2\x03\xf4\xf5\xf6\xf7", 0x220d),
    ] {
        assert_eq!(checksum.of(data), sum, "{checksum:?}");
    }
}

#[test]
fn every_codec_decodes_what_it_encodes() {
    let wrapped = Codec::Base64 { is_url_safe: true, is_padded: false, line: 64, has_returns: true };
    let codecs = [Codec::Deflate, Codec::Zlib, Codec::Gzip, BASE64, wrapped, Codec::Hex { is_upper: true }];
    let random = &mut Random::new(1, 0);
    for codec in codecs.into_iter().chain([Codec::Percent { plus_is_blank: true, literal: [1 << b'/', 0] }]) {
        for length in [0, 1, 2, 3, 100, 65_535, 65_536, 140_000] {
            let plain: Vec<u8> = (0..length).map(|_| random.bits() as u8).collect();
            let (text, _) = codec.encode(&plain);
            assert!(codec.decode(&text) == Some((plain, text.len())), "{codec:?}, {length} bytes");
        }
    }
}

/// A count, and then records of a decimal length, a colon, that many bytes, and their sum.
fn records(payloads: &[&[u8]]) -> (Vec<u8>, Vec<Field>, Vec<Node>) {
    let (mut bytes, mut fields, mut nodes) = (vec![payloads.len() as u8], Vec::new(), Vec::new());
    for payload in payloads {
        let start = bytes.len();
        bytes.extend(alloc::format!("{}:", payload.len()).bytes());
        let range = Span::from(bytes.len()..bytes.len() + payload.len());
        let (place, end) = (Span::from(start..bytes.len() - 1), range.end as usize);
        bytes.extend(payload.iter().chain(&[SUM.of(payload) as u8]));
        fields.push(Field { place, notation: Notation::Decimal, relation: Relation::Length { unit: 1 }, range });
        fields.push(Field {
            place: (end..end + 1).into(),
            notation: Notation::LittleEndian,
            relation: Relation::Checksum(SUM),
            range,
        });
        nodes.push(Node { kind: 7, range: (start..end + 1).into() });
    }
    let (place, range) = ((0..1).into(), (1..bytes.len()).into());
    fields.push(Field { place, notation: Notation::LittleEndian, relation: Relation::Count { kind: 7 }, range });
    (bytes, fields, nodes)
}

fn parse(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let ((&count, mut rest), mut payloads) = (bytes.split_first()?, Vec::new());
    while !rest.is_empty() {
        let (digits, after) = rest.split_at(rest.iter().position(|&byte| byte == b':')?);
        let (payload, after) = after[1..].split_at_checked(str::from_utf8(digits).ok()?.parse().ok()?)?;
        rest = after.strip_prefix(&[payload.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte))])?;
        payloads.push(payload);
    }
    (payloads.len() == usize::from(count)).then_some(payloads)
}

#[test]
fn an_edit_of_a_payload_leaves_the_records_valid() {
    let random = &mut Random::new(2, 0);
    let payloads: [&[u8]; 3] = [b"eight by", b"", b"a longer payload"];
    for _ in 0..2000 {
        let (bytes, fields, nodes) = records(&payloads);
        let (mut draft, which) = (Draft::new(bytes, &fields, &nodes), random.below(3));
        let start = random.below(payloads[which].len() + 1);
        let (old, new) =
            (start..start + random.below(payloads[which].len() - start + 1), vec![b'x'; random.below(120)]);
        let first = fields[2 * which].range.start as usize;
        draft.replace((first + old.start..first + old.end).into(), &new, None);
        draft.repair();
        let mut expected = payloads.map(<[u8]>::to_vec);
        expected[which].splice(old, new);
        assert_eq!(parse(draft.bytes()), Some(expected.iter().map(Vec::as_slice).collect()));
    }
}

/// The mutants of records that lie in zlib, in base64, after a key.
fn mutants(mix: Mix) -> Vec<Vec<u8>> {
    let (plain, fields, nodes) = records(&[b"first one", b"second", b"the third"]);
    let stream = [&b"\x78\x01"[..], &Codec::Zlib.encode(&plain).0].concat();
    let test = SystemTest { stdin: [&b"key="[..], &BASE64.encode(&stream).0].concat(), ..SystemTest::default() };
    let bare = |content| View {
        content,
        fields: Vec::new(),
        nodes: Vec::new(),
        hot_spots: Vec::new(),
        substitutes: Vec::new(),
    };
    let outer = bare(ViewOf::Layer { outer: 0, range: (4..test.stdin.len()).into(), codec: BASE64 });
    let content = ViewOf::Layer { outer: 1, range: (2..stream.len()).into(), codec: Codec::Zlib };
    let inner = View {
        content,
        hot_spots: vec![fields[2].range],
        substitutes: vec![Substitute { place: fields[2].range, bytes: "a substitute".into() }],
        fields,
        nodes,
    };
    let anatomy = Anatomy { views: vec![bare(ViewOf::Part(Part::Stdin)), outer, inner] };
    let vary = Vary { stdin: true, ..Vary::default() };
    let sources = Sources { donors: &[], tokens: &[], vary, unread: &[], longest: 1000 };
    let (plain, mutator) =
        (Mutator::new(&mix).unwrap(), StructureMutator::new(&mix, (&test, &anatomy), &[], &sources, 1));
    (0..3000).map(|number| mutator.mutate(&plain, &test, &sources, &mut Random::new(3, number)).stdin).collect()
}

fn unwrapped(mutant: &[u8]) -> Option<Vec<u8>> {
    miniz_oxide::inflate::decompress_to_vec_zlib(&data_encoding::BASE64.decode(mutant.strip_prefix(b"key=")?).ok()?)
        .ok()
}

#[test]
fn edits_of_nodes_keep_the_count_and_all_layers_right() {
    let (mut mix, mut counts) = (default_mix(), Vec::new());
    mix.operators
        .retain(|(number, _)| (Operator::DeleteNode as u16..=Operator::InsertBorrowedNode as u16).contains(number));
    for mutant in mutants(mix) {
        counts.push(parse(&unwrapped(&mutant).unwrap()).unwrap().len());
    }
    assert!((1..8).all(|count| counts.contains(&count)));
}

#[test]
fn ordinary_edits_get_through_two_layers_and_a_checksum() {
    let is_new = |payload: &&[u8]| ![&b"first one"[..], b"second", b"the third"].contains(payload);
    let plains = mutants(default_mix()).into_iter().filter_map(|mutant| unwrapped(&mutant));
    assert!(plains.filter(|plain| parse(plain).is_some_and(|payloads| payloads.iter().any(is_new))).count() > 150);
}

#[test]
fn an_anatomy_that_does_not_fit_its_test_breaks_nothing() {
    let random = &mut Random::new(4, 0);
    for seed in 0..3000 {
        let mut span = || Span { start: random.below(24) as u32, end: random.below(24) as u32 };
        let relations =
            [Relation::Length { unit: 0 }, Relation::Offset, Relation::Count { kind: 0 }, Relation::Checksum(SUM)];
        let field = |index: usize| Field {
            place: span(),
            notation: Notation::ALL[index % Notation::ALL.len()],
            relation: relations[index % 4],
            range: span(),
        };
        let fields: Vec<_> = (0..20).map(field).collect();
        let nodes: Vec<_> = (0..8).map(|_| Node { kind: 0, range: span() }).collect();
        let hot_spots = vec![span(), span()];
        let layer = ViewOf::Layer { outer: seed % 2, range: span(), codec: Codec::Hex { is_upper: false } };
        let views = [ViewOf::Part(Part::Stdin), layer].map(|content| View {
            content,
            fields: fields.clone(),
            nodes: nodes.clone(),
            hot_spots: hot_spots.clone(),
            substitutes: vec![Substitute { place: hot_spots[0], bytes: "xy".into() }],
        });
        let (test, anatomy) = (
            SystemTest { stdin: b"01234567012345670123".into(), ..SystemTest::default() },
            Anatomy { views: views.into() },
        );
        let sources = Sources { donors: &[], tokens: &[], vary: Vary::ALL, unread: &[], longest: 300 };
        let mutator = StructureMutator::new(&default_mix(), (&test, &anatomy), &[], &sources, 1);
        assert_ne!(mutator.mutate(&Mutator::default(), &test, &sources, &mut Random::new(seed.into(), 0)), test);
    }
}

#[test]
fn a_short_checksum_over_the_field_of_a_longer_one_is_right() {
    let sum = |at: u32, range| Field {
        place: Span { start: at, end: at + 1 },
        notation: Notation::LittleEndian,
        relation: Relation::Checksum(SUM),
        range,
    };
    let mut draft = Draft::new(vec![0, 0, 1, 2, 3, 4, 5], &[sum(0, (1..3).into()), sum(1, (3..7).into())], &[]);
    draft.repair();
    assert_eq!(draft.bytes()[..2], [15, 14]);
}

#[test]
fn edits_at_a_hot_spot_change_that_record_and_keep_it_valid() {
    let mix = Mix { operators: vec![(Operator::SetHotBytes as u16, 1)], ..default_mix() };
    let plains = Vec::from_iter(mutants(mix).iter().map(|mutant| unwrapped(mutant).unwrap()));
    let payloads = Vec::from_iter(plains.iter().map(|plain| parse(plain).unwrap()));
    assert!(payloads.iter().all(|payloads| (payloads[0], payloads[2]) == (b"first one", b"the third")));
    assert!(payloads.iter().filter(|payloads| payloads[1] != b"second").count() > 1000);
}

#[test]
fn a_longer_substitute_takes_its_place_with_the_length_repaired() {
    let mix = Mix { operators: vec![(Operator::PutSubstitute as u16, 1)], ..default_mix() };
    let plains = BTreeSet::from_iter(mutants(mix).iter().map(|mutant| unwrapped(mutant).unwrap()));
    let with_second = |second: &[u8]| records(&[b"first one", second, b"the third"]).0;
    assert_eq!(plains, [with_second(b"second"), with_second(b"a substitute")].into());
}

#[test]
fn nesting_a_node_doubles_the_depth_each_time() {
    let nodes = [1..6, 2..5].map(|range| Node { kind: 0, range: range.into() });
    let depths = (0..400).filter_map(|seed| {
        let (mut draft, random) = (Draft::new(b"[((x))]".into(), &[], &nodes), &mut Random::new(seed, 0));
        nodes::nest(&mut nodes::Grafter { draft: &mut draft, limit: 500, donors: &Default::default(), random })?;
        let depth = draft.bytes().len() / 2 - 1;
        (draft.bytes() == format!("[{}x{}]", "(".repeat(depth), ")".repeat(depth)).as_bytes()).then_some(depth)
    });
    assert!(BTreeSet::from_iter(depths).is_superset(&[3, 5, 9, 65].into()));
}

#[test]
fn the_spots_of_a_change_lie_in_the_test_and_hold_each_byte_that_was_overwritten() {
    let random = &mut Random::new(5, 0);
    for _ in 0..3000 {
        let old = Vec::from_iter((0..random.below(100)).map(|_| random.below(3) as u8));
        let mut new = old.clone();
        for _ in 0..random.below(4) {
            let (start, length) = (random.below(new.len() + 1), random.below(5));
            let end = new.len().min(start + if random.one_in(2) { length } else { random.below(5) });
            new.splice(start..end, vec![9; length]);
        }
        let spots = changes::changed_spots(&old, &new);
        assert!(spots.iter().all(|spot| new.get(spot.range()).is_some_and(|bytes| !bytes.is_empty())));
        assert_eq!(spots.is_empty(), old == new || new.is_empty());
        let is_held = |at: usize| old[at] == new[at] || spots.iter().any(|spot| spot.range().contains(&at));
        assert!(old.len() != new.len() || (0..old.len()).all(is_held), "{old:?} {new:?} {spots:?}");
    }
}

/// The mutants of a long text with a word of its own in the middle.
fn mutants_of_a_change(mix: &Mix) -> Vec<Vec<u8>> {
    let text = |word: &str| SystemTest {
        stdin: [".".repeat(500), word.into(), ".".repeat(500)].concat().into(),
        ..SystemTest::default()
    };
    let (parent, vary) = (text("word"), Vary { stdin: true, ..Vary::default() });
    let sources = Sources { donors: &[], tokens: &[], vary, unread: &[], longest: 1100 };
    let (plain, mutator) = (Mutator::new(mix).unwrap(), ChangeMutator::new(mix, &text(""), &parent, vary).unwrap());
    (0..2000).map(|number| mutator.mutate(&plain, &parent, &sources, &mut Random::new(6, number)).stdin).collect()
}

#[test]
fn many_mutants_go_on_where_their_parent_was_changed() {
    let mutants = mutants_of_a_change(&default_mix());
    assert!(mutants.iter().all(|mutant| mutant.len() <= 1100));
    let keeps_rims = |mutant: &&Vec<u8>| mutant.starts_with(&[b'.'; 460]) && mutant.ends_with(&[b'.'; 430]);
    let is_near = |mutant: &&Vec<u8>| keeps_rims(mutant) && !mutant.windows(6).any(|bytes| bytes == b".word.");
    assert!(mutants.iter().filter(is_near).count() > 400);
}

/// Journals are replayed with this code. To make other mutants, add an operator or a new kind of batch.
#[test]
fn the_structure_mutator_is_frozen() {
    let mut mix = crate::format::v1::mix::mix();
    mix.operators.extend((43..=47).map(|number| (number, 3)));
    assert_eq!(&blake3::hash(&mutants(mix).concat()).to_hex()[..16], "ce78461d5eae0fef");
}

#[test]
fn the_edits_at_hot_spots_are_frozen() {
    let mut mix = crate::format::v1::mix::mix();
    mix.operators.extend((57..=60).map(|number| (number, 3)));
    let mutants = [mutants_of_a_change(&mix), mutants(mix)].concat();
    assert_eq!(&blake3::hash(&mutants.concat()).to_hex()[..16], "61122afad77777f9");
}
