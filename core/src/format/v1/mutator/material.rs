//! What edits take their bytes from.

use alloc::vec::Vec;
use spandrel_context::Part;

use crate::format::v1::random::Random;
use crate::system_test::{SystemTest, Vary};

/// No edit takes an argument or a variable past this. One that is longer already can change but not grow.
pub(in crate::format) const MAX_GROWN_STRING_BYTES: usize = 8 << 10;

/// The places in `Mix::words`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WordList {
    Keywords,
    /// Signs that join two operands.
    Operators,
    Patterns,
    /// What follows a backslash.
    Escapes,
    /// Openers and closers, in turn.
    Brackets,
    /// Unusual ways to write one.
    Numbers,
    /// What follows a number.
    Units,
    /// Values of a type that their place may not expect.
    Literals,
    Paths,
    LineEnds,
    /// What parts the items of a list.
    Separators,
    /// Those of several bytes, and invalid ones.
    Characters,
}

/// What a mutant may be made of, besides its parent.
#[derive(Clone, Copy, Debug)]
pub struct Sources<'a> {
    pub donors: &'a [SystemTest],
    /// Keywords and constants. One that starts with `-` is taken for an option, and wants a value if it ends in `=`.
    pub tokens: &'a [Vec<u8>],
    pub vary: Vary,
    /// Content that the parent's run never read.
    pub unread: &'a [Part],
    /// No edit takes a part past this many bytes.
    pub longest: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Material<'a> {
    pub(super) parent: &'a SystemTest,
    pub(super) sources: &'a Sources<'a>,
    /// By `WordList`.
    pub(super) words: &'a [Vec<Vec<u8>>],
}

impl<'a> Material<'a> {
    pub(super) fn list(self, list: WordList) -> &'a [Vec<u8>] {
        self.words.get(list as usize).map_or(&[], Vec::as_slice)
    }

    /// Where the mix has no such words, the campaign's tokens stand in.
    pub(super) fn listed(self, list: WordList, random: &mut Random) -> &'a [u8] {
        match random.pick(self.list(list)) {
            Some(word) => word,
            None => self.keyword(random).unwrap_or_default(),
        }
    }

    pub(super) fn test(self, random: &mut Random) -> &'a SystemTest {
        random.pick(self.sources.donors).filter(|_| !random.one_in(4)).unwrap_or(self.parent)
    }

    /// A part to borrow from, mostly of the same sort. The other sort matters too: a delimiter or a pattern does
    /// little until both an argument and the content hold it.
    pub(super) fn part(self, is_string: bool, random: &mut Random) -> &'a [u8] {
        let (test, is_string) =
            if random.one_in(6) { (self.parent, !is_string) } else { (self.test(random), is_string) };
        let mut parts: Vec<&Vec<u8>> = if is_string {
            let is_value = |arg: &&Vec<u8>| !test.files.iter().any(|file| file.path == **arg);
            test.args.iter().filter(is_value).chain(test.env.iter().map(|variable| &variable.value)).collect()
        } else {
            test.files.iter().map(|file| &file.bytes).chain([&test.stdin, &test.request]).collect()
        };
        parts.retain(|part| !part.is_empty());
        random.pick(&parts).map_or(&[], |part| part)
    }

    /// A token that is no option, if a few tries find one. The first and last tokens are favoured: those are the
    /// user's, and the ones that were learnt from the program's comparisons.
    pub(super) fn keyword(self, random: &mut Random) -> Option<&'a [u8]> {
        let tokens = self.sources.tokens;
        let pick = |_| {
            let reach = tokens.len().min(4 << random.below(6));
            match random.below(6) {
                0 => random.pick(&tokens[..reach]),
                1 => random.pick(&tokens[tokens.len() - reach..]),
                _ => random.pick(tokens),
            }
        };
        let is_option =
            |token: &[u8]| matches!(token, [b'-', b'-', _, ..] | [b'-', b'a'..=b'z' | b'A'..=b'Z'] | [b'-', _, b'=']);
        (0..3).filter_map(pick).map(|token| &token[..]).find(|token| !is_option(token))
    }
}
