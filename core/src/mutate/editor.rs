//! What every edit of one part works with.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Sources, spans};
use crate::{random::Random, system_test::SystemTest};

/// `None` means that the edit found nothing to work on.
pub(super) type Edit = fn(&mut Editor) -> Option<()>;

#[derive(Clone, Copy)]
pub(super) struct Material<'a> {
    pub(super) parent: &'a SystemTest,
    pub(super) sources: &'a Sources<'a>,
}

impl<'a> Material<'a> {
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

pub(super) struct Editor<'a> {
    pub(super) bytes: &'a mut Vec<u8>,
    pub(super) limit: usize,
    /// An argument or a variable, as against stdin, a file or a request.
    pub(super) is_string: bool,
    pub(super) is_text: bool,
    pub(super) material: Material<'a>,
    pub(super) random: &'a mut Random,
}

impl<'a> Editor<'a> {
    pub(super) fn replace(&mut self, range: Range<usize>, with: &[u8]) -> Option<()> {
        (self.bytes.len() - range.len() + with.len() <= self.limit).then(|| {
            self.bytes.splice(range, with.iter().copied());
        })
    }

    pub(super) fn insert(&mut self, at: usize, bytes: &[u8]) -> Option<()> {
        self.replace(at..at, bytes)
    }

    /// Inserts `bytes` anywhere, or writes them over what is there.
    pub(super) fn put(&mut self, bytes: &[u8]) -> Option<()> {
        let at = self.gap();
        let overwritten = if self.random.one_in(if self.is_text { 4 } else { 2 }) { bytes.len() } else { 0 };
        self.replace(at..self.bytes.len().min(at + overwritten), bytes)
    }

    /// The ends are favoured: what is added there leaves the rest as it was parsed.
    pub(super) fn gap(&mut self) -> usize {
        match self.random.below(12) {
            0 => 0,
            1 | 2 => self.bytes.len() - usize::from(self.bytes.ends_with(b"\n")),
            _ => self.random.below(self.bytes.len() + 1),
        }
    }

    pub(super) fn span(&mut self, finder: spans::Finder) -> Option<Range<usize>> {
        finder(self.bytes, self.random)
    }

    /// A piece of another part, or of this one as it was.
    pub(super) fn borrow(&mut self, finder: spans::Finder) -> Option<&'a [u8]> {
        let part = self.material.part(self.is_string, self.random);
        finder(part, self.random).map(|range| &part[range])
    }
}
