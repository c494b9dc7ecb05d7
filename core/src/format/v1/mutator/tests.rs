use alloc::{collections::BTreeSet, vec, vec::Vec};

use super::{arguments::MAX_GROWN_ARGUMENTS, *};
use crate::format::{Operator, stored::to_bytes, v1};
use crate::mutate::default_mix;
use crate::system_test::{FileKind, MAX_TEST_BYTES, TestFile, Variable, Vary};

const EVERYTHING: Vary = Vary { args: true, stdin: true, files: true, env: true, request: true };

fn strings(words: &str) -> Vec<Vec<u8>> {
    words.split(' ').map(Vec::from).collect()
}

fn seeds() -> Vec<SystemTest> {
    let file = |path: &str, kind, bytes: &[u8]| TestFile { path: path.into(), kind, bytes: bytes.into() };
    let full = SystemTest {
        args: strings("fixed -n 12 --mode=fast data"),
        fixed: 1,
        stdin: b"let x = (1 + 20) * 3\nprint [x]\n".into(),
        stdin_is_pipe: true,
        env: vec![Variable { name: b"WIDTH".into(), value: b"80".into() }],
        files: vec![
            file("data", FileKind::Plain, b"\x89\0\0\x01\x02\0\xff\xfe\0\0"),
            file("dir", FileKind::Folder, b""),
        ],
        request: b"GET / HTTP/1.0\r\n\r\n".into(),
        breaks: Vec::new(),
    };
    vec![full, SystemTest { stdin: b"borrowed line\n".into(), ..SystemTest::default() }, SystemTest::default()]
}

/// Calls `visit` on each parent and child down lineages of `generations` from each seed.
fn descend(
    mutator: &Mutator,
    vary: Vary,
    lineages: u64,
    generations: usize,
    mut visit: impl FnMut(&SystemTest, &SystemTest),
) {
    let (donors, tokens) = (seeds(), strings("while --colour= -z a\0b  - -- -="));
    for lineage in 0..lineages {
        for seed in &donors {
            let (mut random, mut parent) = (Random::new(1, lineage), seed.clone());
            let sources = match lineage % 4 {
                3 => Sources { donors: &[], tokens: &[], vary, unread: &[], longest: u32::MAX },
                _ => Sources { donors: &donors, tokens: &tokens, vary, unread: &[], longest: u32::MAX },
            };
            for _ in 0..generations {
                let child = mutator.mutate(&parent, &sources, &mut random);
                visit(&parent, &child);
                parent = child;
            }
        }
    }
}

#[test]
fn changes_only_what_varies_and_stays_runnable() {
    for bits in 0..32 {
        let [args, stdin, files, env, request] = [1, 2, 4, 8, 16].map(|bit| bits & bit != 0);
        descend(&Mutator::default(), Vary { args, stdin, files, env, request }, 8, 100, |parent, child| {
            let mut restored = child.clone();
            if args {
                restored.args.splice(parent.fixed as usize.., parent.args[parent.fixed as usize..].iter().cloned());
            }
            for part in parent.varying_parts(Vary { args: false, stdin, files, env, request }) {
                *restored.part_mut(part).unwrap() = parent.part(part).unwrap().into();
            }
            assert_eq!(restored, *parent);
            let mut strings = child.args.iter().chain(child.env.iter().map(|variable| &variable.value));
            assert!(strings.all(|string| !string.contains(&0)));
        });
    }
}

#[test]
fn growth_is_bounded() {
    descend(&Mutator::default(), EVERYTHING, 1, 4000, |_, child| {
        assert!(child.args.len() <= MAX_GROWN_ARGUMENTS + 1);
        assert!(child.args.iter().all(|arg| arg.len() <= MAX_GROWN_STRING_BYTES));
        assert!(child.stdin.len() <= MAX_GROWN_CONTENT_BYTES);
    });
    let full = SystemTest { stdin: vec![b'7'; MAX_TEST_BYTES], ..SystemTest::default() };
    for stream in 0..8 {
        let sources = Sources { donors: &[], tokens: &[], vary: EVERYTHING, unread: &[], longest: u32::MAX };
        assert!(Mutator::default().mutate(&full, &sources, &mut Random::new(1, stream)).size() <= MAX_TEST_BYTES);
    }
}

#[test]
fn one_step_reaches_each_kind_of_change() {
    let mut children = Vec::new();
    descend(&Mutator::default(), EVERYTHING, 20_000, 1, |parent, child| {
        if parent.fixed == 1 {
            assert_ne!(parent, child);
            children.push(child.clone());
        }
    });
    let has_args = |wanted: &str| children.iter().any(|child| child.args == strings(wanted));
    for args in [
        "fixed --mode=fast data",
        "fixed -z -n 12 --mode=fast data",
        "fixed -n12 --mode=fast data",
        "fixed -n 13 --mode=fast data",
    ] {
        assert!(has_args(args), "{args}");
    }
    assert!(children.iter().flat_map(|child| &child.args).any(|arg| arg.starts_with(b"--colour=") && arg.len() > 9));
    for stdin in ["print [x]\nlet x = (1 + 20) * 3\n", "borrowed line\nlet x", "while x = (", "(1 + 21)"] {
        let holds = |child: &SystemTest| child.stdin.windows(stdin.len()).any(|window| window == stdin.as_bytes());
        assert!(children.iter().any(holds), "{stdin}");
    }
    assert!(children.iter().collect::<BTreeSet<_>>().len() > children.len() * 3 / 4);
}

fn hash_of_mutants(mix: &crate::events::Mix, lineages: u64) -> alloc::string::String {
    let mut hasher = blake3::Hasher::new();
    descend(&Mutator::new(mix).unwrap(), EVERYTHING, lineages, 10, |_, child| {
        hasher.update(&to_bytes::<v1::SystemTest, _>(child));
    });
    hasher.finalize().to_hex()[..16].into()
}

/// Old journals make their runs again with these operators. If this fails, keep the old behaviour.
#[test]
fn mutator_1_is_frozen() {
    assert_eq!(hash_of_mutants(&v1::mix::mix(), 400), "96ad292ae1f30fae");
}

#[test]
fn a_mix_decides_the_operators_and_their_words() {
    let mut words = vec![Vec::new(); WordList::LineEnds as usize];
    words.push(strings("<end>"));
    let mix = crate::events::Mix { operators: vec![(Operator::ChangeLineEnd as u16, 1)], words };
    let mut changed = 0;
    descend(&Mutator::new(&mix).unwrap(), Vary { stdin: true, ..Vary::default() }, 20, 1, |parent, child| {
        let bare = |test: &SystemTest| str::from_utf8(&test.stdin).unwrap().replace("<end>", "").replace('\n', "");
        assert_eq!(bare(parent), bare(child));
        changed += usize::from(parent != child);
    });
    assert!(changed > 30, "{changed}");
    let unknown = crate::events::Mix { operators: vec![(9999, 1)], ..default_mix() };
    assert_eq!(Mutator::new(&unknown).unwrap_err(), crate::format::UnknownOperator(9999));
}

#[test]
fn a_part_grows_up_to_the_batchs_limit_and_no_further() {
    let parent = SystemTest { stdin: "one two three".into(), ..SystemTest::default() };
    let vary = Vary { stdin: true, ..Vary::default() };
    let (sources, mutator) = (Sources { donors: &[], tokens: &[], vary, unread: &[], longest: 40 }, Mutator::default());
    let lengths = (0..5000).map(|number| mutator.mutate(&parent, &sources, &mut Random::new(1, number)).stdin.len());
    assert_eq!(lengths.max(), Some(40));
}
