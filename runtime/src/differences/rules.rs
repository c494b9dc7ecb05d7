//! When two answers differ.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use regex::bytes::{NoExpand, Regex, RegexSet};
use spandrel_core::alarm::{Aspect, Counterpart, Difference, Failure, Reference};
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Left, Setup};

use super::Answer;
use super::noise::differ_stably;
use crate::program::reference::input_of;
use crate::program::{INHERITED_VARIABLES, bytes_of, path_of};

/// Stands for either program's name.
pub(super) const NAME: &[u8] = b"PROGRAM";

/// What is compared of one aspect, by the name of its file, if it has one.
pub(super) type Texts<'a> = BTreeMap<Cow<'a, [u8]>, Cow<'a, [u8]>>;

pub(super) struct Rules {
    pub reference: Reference,
    ignored: RegexSet,
    names: Regex,
    /// The values of the variables that the user has given. A message may quote them, and they may be secret.
    pub values: Vec<Vec<u8>>,
    /// The test whose shape tells which part a round trip must give back.
    first_seed: Option<SystemTest>,
}

impl Rules {
    pub(super) fn new(own: &Setup, reference: &Reference) -> Result<Self> {
        let mut names = spellings(&bytes_of(&own.program), &[]);
        names.extend(own.name.iter().flat_map(|name| spellings(&bytes_of(name), &[])));
        names.extend(spellings(&reference.program, &reference.args));
        let (ignored, first_seed) = (RegexSet::new(&reference.ignored)?, own.dry_run.clone());
        let given = own.env.iter().filter(|one| INHERITED_VARIABLES.iter().all(|name| name.as_bytes() != one.name));
        let values = given.map(|variable| variable.value.clone()).collect();
        Ok(Self { reference: reference.clone(), values, ignored, names: any_word(names)?, first_seed })
    }

    /// Each side has one answer for each world that the test has run in.
    pub(super) fn judge(&self, test: &SystemTest, own: &[Answer], other: &[Answer]) -> Option<Difference> {
        let ([first, ..], [second, ..]) = (own, other) else { return None };
        let is_steady = |side: &[Answer]| side.iter().all(|one| one.ending == side[0].ending && !one.is_cut_off());
        // A crash is an alarm of its own.
        if !is_steady(own) || !is_steady(other) || Failure::of(first.ending).is_some() {
            return None;
        }
        if self.reference.counterpart == Counterpart::Inverse {
            let input = self.without_ignored(self.input(test)?);
            let results = Vec::from_iter(other.iter().map(|answer| self.without_ignored(answer.product().bytes)));
            return match second.is_success() {
                true => differ_stably(&[&input], &borrowed(&results)).then_some(Difference::RoundTripChanges),
                false => Some(Difference::InverseRefuses),
            };
        }
        let compares = |aspect| self.reference.compared.contains(&aspect);
        let minds_success = compares(Aspect::Success) || compares(Aspect::Status);
        match (first.is_success(), second.is_success()) {
            (true, false) if minds_success => Some(Difference::OnlyNewAccepts),
            (false, true) if minds_success => Some(Difference::OnlyOldAccepts),
            (false, false) if self.reference.lets_refusals_agree() => None,
            _ => self
                .reference
                .compared
                .iter()
                .find(|aspect| self.differ_in(**aspect, own, other))
                .map(|aspect| Difference::In(*aspect)),
        }
    }

    fn differ_in(&self, aspect: Aspect, own: &[Answer], other: &[Answer]) -> bool {
        let is_as_first = |answer: &Answer| match aspect {
            Aspect::Success => true,
            Aspect::Status => answer.ending == own[0].ending,
            Aspect::Stdout => answer.stdout == own[0].stdout,
            Aspect::Stderr => answer.stderr == own[0].stderr,
            Aspect::Files => answer.written == own[0].written,
        };
        if is_as_first(&other[0]) {
            return false;
        }
        let sides = [own, other].map(|side| Vec::from_iter(side.iter().map(|answer| self.texts(aspect, answer))));
        let names: BTreeSet<&[u8]> = sides.iter().flat_map(|side| side[0].keys().map(|name| &**name)).collect();
        aspect == Aspect::Status
            || names.into_iter().any(|name| {
                let [ours, theirs] = [&sides[0], &sides[1]]
                    .map(|side| Vec::from_iter(side.iter().filter_map(|texts| Some(&**texts.get(name)?))));
                // A file that only some runs of a program leave has a name that varies.
                match [ours.len(), theirs.len()] {
                    counts if counts == [own.len(), other.len()] => differ_stably(&ours, &theirs),
                    counts => counts == [own.len(), 0] || counts == [0, other.len()],
                }
            })
    }

    pub(super) fn texts<'a>(&self, aspect: Aspect, answer: &'a Answer) -> Texts<'a> {
        let text = |bytes| self.without_names(self.without_ignored(bytes));
        let state = |left: &'a Left| match left {
            Left::File { bytes, is_executable: false } => text(bytes),
            Left::File { bytes, is_executable: true } => [b"(executable)\n", &*text(bytes)].concat().into(),
            Left::Unread { size } => format!("({size} bytes, unread)\n").into_bytes().into(),
            Left::EmptyFolder => b"(an empty folder)\n".into(),
            Left::Link(target) => [b"(a link to ", &target[..], b")\n"].concat().into(),
            Left::Special => b"(a special file)\n".into(),
            Left::Removed => b"(removed)\n".into(),
        };
        match aspect {
            Aspect::Success | Aspect::Status => Texts::new(),
            Aspect::Stdout => [(Cow::default(), text(&answer.stdout))].into(),
            Aspect::Stderr => [(Cow::default(), text(&answer.stderr))].into(),
            Aspect::Files => {
                let unnamed = |(path, left): (&'a Vec<u8>, _)| (self.without_names(path.into()), state(left));
                let texts: Texts = answer.written.iter().map(unnamed).collect();
                // `old.log` beside `new.log` must stay two files.
                match texts.len() == answer.written.len() {
                    true => texts,
                    false => answer.written.iter().map(|(path, left)| (path.into(), state(left))).collect(),
                }
            }
        }
    }

    /// What a round trip must give back.
    pub(super) fn input<'a>(&self, test: &'a SystemTest) -> Option<&'a [u8]> {
        Some(input_of(self.first_seed.as_ref().unwrap_or(test), test)?.1)
    }

    pub(super) fn without_ignored<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if self.ignored.is_empty() {
            return text.into();
        }
        let is_kept = |line: &&[u8]| {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            !self.ignored.is_match(line.strip_suffix(b"\r").unwrap_or(line))
        };
        Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n').filter(is_kept)).concat().into()
    }

    /// Both programs' names go from both outputs, since an input that holds one may come out of either.
    pub(super) fn without_names<'a>(&self, text: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
        match self.names.replace_all(&text, NoExpand(NAME)) {
            Cow::Owned(replaced) => replaced.into(),
            Cow::Borrowed(_) => text,
        }
    }
}

fn borrowed<'a>(texts: &'a [Cow<[u8]>]) -> Vec<&'a [u8]> {
    texts.iter().map(|text| &**text).collect()
}

/// How a program may speak of itself: by its path or its name, also with the applet or the script that follows it.
fn spellings(program: &[u8], args: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let applet = args.first().filter(|arg| !arg.starts_with(b"-"));
    let resolved = path_of(program).canonicalize().ok().map(bytes_of);
    let paths = [program].into_iter().chain(resolved.as_deref()).chain(applet.map(Vec::as_slice));
    let names = paths.flat_map(|path| [path, path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)]);
    names
        .flat_map(|name| [name.to_vec()].into_iter().chain(applet.map(|applet| [name, b" ", applet].concat())))
        .collect()
}

fn any_word(mut words: Vec<Vec<u8>>) -> Result<Regex, regex::Error> {
    words.retain(|word| !word.is_empty());
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    let boundary = |byte: u8| if byte.is_ascii_alphanumeric() { r"\b" } else { "" };
    let pattern = |word: &Vec<u8>| {
        let bytes = String::from_iter(word.iter().map(|byte| format!(r"\x{byte:02x}")));
        [boundary(word[0]), &bytes, boundary(word[word.len() - 1])].concat()
    };
    Regex::new(&format!("(?-u){}", Vec::from_iter(words.iter().map(pattern)).join("|")))
}
