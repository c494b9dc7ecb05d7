//! A label for each byte of memory.

use hashbrown::{HashMap, HashSet};
use rustc_hash::FxBuildHasher;

use super::label::Label;

const PAGE: usize = 1024;
/// 48 MiB of labels, for 3 MiB of memory.
const MAX_PAGES: usize = 3072;

#[derive(Default)]
pub(super) struct Shadow {
    pages: HashMap<u64, Box<[Label]>, FxBuildHasher>,
    refused: HashSet<u64, FxBuildHasher>,
}

impl Shadow {
    #[inline]
    pub(super) fn get(&self, address: u64) -> Label {
        self.pages.get(&(address / PAGE as u64)).map_or(Label::NONE, |page| page[address as usize % PAGE])
    }

    /// Of several bytes together.
    #[inline]
    pub(super) fn sum(&self, address: u64, length: usize) -> Label {
        let labels = |(page, range)| self.pages.get(&page).map_or(&[][..], |page| &page[range]);
        pieces(address, length).flat_map(labels).fold(Label::NONE, |sum, &label| sum.plus(label))
    }

    #[inline]
    pub(super) fn set(&mut self, address: u64, label: Label) {
        let (number, has_room) = (address / PAGE as u64, self.pages.len() < MAX_PAGES);
        match self.pages.get_mut(&number) {
            Some(page) => page[address as usize % PAGE] = label,
            None if label.is_none() => {}
            None if has_room => {
                self.pages.entry(number).or_insert_with(|| vec![Label::NONE; PAGE].into())[address as usize % PAGE] =
                    label
            }
            None => drop(self.refused.insert(number)),
        }
    }

    #[inline]
    pub(super) fn clear(&mut self, address: u64, length: usize) {
        for (page, range) in pieces(address, length) {
            if let Some(page) = self.pages.get_mut(&page) {
                page[range].fill(Label::NONE);
            }
        }
    }

    /// The labels that are there, each with its distance from `address`.
    pub(super) fn labels(&self, address: u64, length: usize) -> Vec<(u64, Label)> {
        let labelled = pieces(address, length).filter_map(|(number, range)| {
            let first = (number * PAGE as u64 + range.start as u64).wrapping_sub(address);
            Some((first..).zip(self.pages.get(&number)?[range].iter().copied()))
        });
        labelled.flatten().filter(|(_, label)| !label.is_none()).collect()
    }

    pub(super) fn refused(&self) -> u64 {
        self.refused.len() as u64
    }
}

/// Each page of a range, with the part of it.
#[inline]
fn pieces(mut address: u64, mut length: usize) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> {
    std::iter::from_fn(move || {
        let (page, start) = (address / PAGE as u64, address as usize % PAGE);
        let size = length.min(PAGE - start);
        (address, length) = (address.wrapping_add(size as u64), length - size);
        (size > 0).then_some((page, start..start + size))
    })
}
