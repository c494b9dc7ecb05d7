//! What every edit of one part works with.

use alloc::vec::Vec;
use core::ops::Range;

use super::material::Material;
use super::spans;
use crate::format::v1::random::Random;

/// `None` means that the edit found nothing to work on.
pub(in crate::format) type Edit = fn(&mut Editor) -> Option<()>;

pub(in crate::format) struct Editor<'a> {
    pub(super) bytes: &'a mut Vec<u8>,
    pub(super) limit: usize,
    /// An argument or a variable, as against stdin, a file or a request.
    pub(super) is_string: bool,
    pub(super) is_text: bool,
    pub(super) material: Material<'a>,
    pub(super) random: &'a mut Random,
    /// Hears of each range that is replaced, and of its new length.
    pub(super) replaced: &'a mut dyn FnMut(Range<usize>, usize),
}

impl<'a> Editor<'a> {
    pub(super) fn replace(&mut self, range: Range<usize>, with: &[u8]) -> Option<()> {
        (self.bytes.len() - range.len() + with.len() <= self.limit).then(|| {
            (self.replaced)(range.clone(), with.len());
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
