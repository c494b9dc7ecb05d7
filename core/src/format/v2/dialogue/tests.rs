use alloc::{collections::BTreeSet, string::String, vec, vec::Vec};

use spandrel_context::{Assignment, Encoding, Location, Parameter, Part, Piece, Value};

use super::*;
use crate::lift::spellings;
use crate::mutate::{Mutator, Sources, default_mix};
use crate::random::Random;
use crate::shrink::{Cut, shrink};
use crate::system_test::{SystemTest, Vary};

const VARY: Vary = Vary { args: false, stdin: false, files: false, env: false, request: true };

/// `|` stands for a break.
fn dialogue(text: &str) -> SystemTest {
    let mut test = SystemTest::default();
    test.set_messages(text.split('|'));
    test
}

fn shown(test: &SystemTest) -> String {
    test.messages().map(String::from_utf8_lossy).collect::<Vec<_>>().join("|")
}

fn put(test: &SystemTest, old: &str, new: &str) -> Assignment {
    let offset = test.request.windows(old.len()).position(|bytes| bytes == old.as_bytes()).unwrap() as u32;
    let piece = Piece { part: Part::Request, offset, length: old.len() as u32 };
    let parameter = Parameter { location: Location::Input, piece, encoding: Encoding::Bytes };
    Assignment { parameter, value: Value::Bytes(new.into()) }
}

#[test]
fn breaks_follow_cuts_lifts_and_unknown_edits() {
    let test = dialogue("user bob|pass x|quit");
    let cut = |offset, length| Cut::Bytes(Piece { part: Part::Request, offset, length }).made_in(&test);
    assert_eq!(cut(8, 6), dialogue("user bob|quit"));
    assert_eq!(cut(5, 5), dialogue("user |ss x|quit"));
    assert_eq!(cut(0, 99), dialogue(""));
    let longer = lifted(&test, &[put(&test, "x", "secret"), put(&test, "bob", "alice")]);
    assert_eq!(longer, Some(dialogue("user alice|pass secret|quit")));
    let edited = SystemTest { request: b"user bobpass 123quit".into(), ..test.clone() };
    assert_eq!(edited.aligned_with(&test), dialogue("user bob|pass 123|quit"));
    assert_eq!(shown(&SystemTest { breaks: vec![4, 2, 4, 0, 99], ..dialogue("abcdef") }), "abcd|ef");
}

#[test]
fn a_lift_keeps_stated_lengths_right_unless_they_were_wrong_or_are_changed() {
    for (before, edits, after) in [
        ("POST / HTTP/1.1\r\nSize: 5\r\nA: bc\r\n\r\nu=bob", &[("bob", "alexandra")][..], "Size: 11\r"),
        ("a|POST /\nSize: 11\n\nu=alexandra\n|b", &[("alexandra", "al")], "Size: 4\n\nu=al\n|b"),
        ("set k 0 0 5\r\nhello\r\n", &[("hello", "hi")], "set k 0 0 2\r\nhi\r\n"),
        ("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", &[("GET", "GETRANGEXY")], "*2\r\n$10\r\nGETRANGEXY\r\n$1\r\n"),
        ("0\x07\0\x03a/bhi", &[("a/b", "topic")], "0\x09\0\x05topichi"),
        ("Q\x08\0\0\0bob", &[("bob", "alice")], "Q\x0a\0\0\0alice"),
        ("POST /\nSize: 70\n\nu=bob", &[("bob", "alice")], "Size: 70\n"),
        ("POST /\nSize: 5\n\nu=bob", &[("5", "999"), ("bob", "alice")], "Size: 999\n"),
    ] {
        let test = dialogue(before);
        let edits = edits.iter().map(|(old, new)| put(&test, old, new)).collect();
        let made = shown(&lifted(&test, &spellings(&test, edits)[0]).unwrap());
        assert!(made.contains(after), "{made:?}");
    }
}

#[test]
fn a_failing_dialogue_loses_whole_messages_first() {
    let mut cuts = Vec::new();
    let short = shrink(dialogue("hello|login|noop|boom|quit"), VARY, 5, |cut, test| {
        cuts.push(cut);
        Ok::<_, ()>([&b"login"[..], b"boom"].iter().all(|needed| test.messages().any(|one| one == *needed)))
    });
    assert_eq!((short, cuts.len()), (Ok(dialogue("login|boom")), 5));
}

#[test]
fn mutants_rearrange_and_edit_the_messages_after_a_shared_prefix() {
    let (parent, donors) = (dialogue("A\n|B\n|C\n"), [dialogue("X\n|Y\n")]);
    let sources = Sources { donors: &donors, tokens: &[], vary: VARY, unread: &[], longest: 1000 };
    let (plain, mut seen, mut prefixes) = (Mutator::default(), BTreeSet::new(), BTreeSet::new());
    for seed in 0..12 {
        let mutator = DialogueMutator::new(&default_mix(), &parent, &sources, seed).unwrap();
        let mutant = |number| mutator.mutate(&plain, &parent, &sources, &mut Random::new(seed, number));
        let batch: Vec<_> = (0..500).map(mutant).collect();
        let shared = |test: &SystemTest| test.messages().zip(parent.messages()).take_while(|(a, b)| a == b).count();
        prefixes.insert(batch.iter().map(shared).min().unwrap());
        seen.extend(batch.iter().map(|test| shown(test).replace('\n', "")));
    }
    assert_eq!(prefixes, [0, 1, 2].into());
    for wanted in ["A|C", "A|C|B", "A|B|B|C", "A|X|B|C", "A|B|Y", "A|X|Y", "A|BC"] {
        assert!(seen.contains(wanted), "{wanted}");
    }
    assert!(seen.len() > 2000, "{}", seen.len());
}
