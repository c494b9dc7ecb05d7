//! A changed input, as the few edits that lead to it from the original. Inputs can be large, and trials are many.

use std::ops::Range;

use spandrel_context::Part;

/// `bytes` take the place of `removed` original bytes at `offset`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Edit {
    pub(crate) part: Part,
    pub(crate) offset: usize,
    pub(crate) removed: usize,
    pub(crate) bytes: Vec<u8>,
}

impl Edit {
    pub(crate) fn end(&self) -> usize {
        self.offset + self.removed
    }

    pub(crate) fn growth(&self) -> isize {
        self.bytes.len() as isize - self.removed as isize
    }
}

/// Sorted, and not overlapping. An edit of an argument that the test lacks adds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Edits {
    list: Vec<Edit>,
    /// How many of the test's last arguments are left out. They have no edits.
    pub(super) dropped_arguments: u32,
}

impl Edits {
    pub(crate) fn all(&self) -> &[Edit] {
        &self.list
    }

    pub(crate) fn of(&self, part: Part) -> &[Edit] {
        &self.list[self.indices(part)]
    }

    fn indices(&self, part: Part) -> Range<usize> {
        self.list.partition_point(|edit| edit.part < part)..self.list.partition_point(|edit| edit.part <= part)
    }

    pub(crate) fn apply(&self, part: Part, original: &[u8]) -> Vec<u8> {
        let (mut bytes, mut copied) = (Vec::with_capacity(original.len()), 0);
        for edit in self.of(part) {
            bytes.extend_from_slice(&original[copied..edit.offset]);
            bytes.extend_from_slice(&edit.bytes);
            copied = edit.end();
        }
        bytes.extend_from_slice(&original[copied..]);
        bytes
    }

    /// Replaces a range of the part as it is now, with the earlier edits made.
    pub(crate) fn replace(&mut self, part: Part, range: Range<usize>, bytes: &[u8]) {
        let resizes = range.len() != bytes.len();
        let (mut start, mut end, mut bytes) = (range.start, range.end, bytes.to_vec());
        let indices = self.indices(part);
        let mut merged = indices.start..indices.start;
        let (mut shift, mut shift_before) = (0, 0);
        for index in indices {
            let edit = &self.list[index];
            let now = edit.offset.wrapping_add_signed(shift);
            let now = now..now + edit.bytes.len();
            // Edits that only touch are joined if either changes a length, so that their order is never in doubt.
            let reach = usize::from(resizes || edit.growth() != 0 || range.is_empty());
            if now.start >= range.end + reach {
                break;
            }
            shift += edit.growth();
            if now.end + reach <= range.start {
                (shift_before, merged) = (shift, index + 1..index + 1);
                continue;
            }
            merged.end = index + 1;
            if now.start < start {
                bytes.splice(..0, edit.bytes[..start - now.start].iter().copied());
                start = now.start;
            }
            if now.end > end {
                bytes.extend_from_slice(&edit.bytes[end - now.start..]);
                end = now.end;
            }
        }
        let offset = start.wrapping_add_signed(-shift_before);
        let removed = end.wrapping_add_signed(-shift) - offset;
        self.list.splice(merged, [Edit { part, offset, removed, bytes }]);
    }

    pub(super) fn forget(&mut self, part: Part) {
        self.list.drain(self.indices(part));
    }

    pub(crate) fn with(&self, part: Part, range: Range<usize>, bytes: &[u8]) -> Self {
        let mut edits = self.clone();
        edits.replace(part, range, bytes);
        edits
    }

    /// Whether the range of the original, or what stands at either end of it, has changed.
    pub(super) fn touches(&self, part: Part, range: Range<usize>) -> bool {
        self.of(part).iter().any(|edit| edit.offset <= range.end && range.start <= edit.end())
    }

    /// Where a range of the original is now. It takes in what was inserted at either end.
    pub(crate) fn moved(&self, part: Part, range: Range<usize>) -> Range<usize> {
        let start = self.position(part, range.start, false);
        start..self.position(part, range.end, true).max(start)
    }

    fn position(&self, part: Part, offset: usize, after_insertion: bool) -> usize {
        let mut shift = 0;
        for edit in self.of(part) {
            if edit.offset > offset || (edit.offset == offset && !(edit.removed == 0 && after_insertion)) {
                break;
            }
            if edit.end() > offset {
                return (edit.offset + (offset - edit.offset).min(edit.bytes.len())).wrapping_add_signed(shift);
            }
            shift += edit.growth();
        }
        offset.wrapping_add_signed(shift)
    }
}

#[cfg(test)]
mod tests {
    use spandrel_core::random::Random;

    use super::*;

    #[test]
    fn edits_of_edits_give_what_splicing_a_copy_gives() {
        for seed in 0..2000 {
            let mut random = Random::new(seed, 0);
            let original: Vec<u8> = (0..random.below(12) as u8).collect();
            let (mut edits, mut expected) = (Edits::default(), original.clone());
            for step in 0..8 {
                let start = random.below(expected.len() + 1);
                let range = start..start + random.below(3.min(expected.len() - start) + 1);
                let bytes = vec![100 + step; random.below(3)];
                edits.replace(Part::Stdin, range.clone(), &bytes);
                expected.splice(range, bytes);
                assert_eq!(edits.apply(Part::Stdin, &original), expected, "seed {seed}");
                assert_eq!(edits.moved(Part::Stdin, 0..original.len()), 0..expected.len(), "seed {seed}");
            }
        }
    }
}
