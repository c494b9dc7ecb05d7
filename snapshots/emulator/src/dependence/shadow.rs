//! A label for each byte of memory.

use std::ops::Range;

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
    /// In order, the ranges that have gained labels or lost them since these were last taken.
    pub(super) changes: Vec<(Range<u64>, bool)>,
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

    /// `label` must be one.
    #[inline]
    pub(super) fn set(&mut self, address: u64, label: Label) {
        let number = address / PAGE as u64;
        if self.pages.len() >= MAX_PAGES && !self.pages.contains_key(&number) {
            self.refused.insert(number);
            return;
        }
        let page = self.pages.entry(number).or_insert_with(|| vec![Label::NONE; PAGE].into());
        if std::mem::replace(&mut page[address as usize % PAGE], label).is_none() {
            match self.changes.last_mut() {
                Some((last, true)) if last.end == address => last.end += 1,
                _ => self.changes.push((address..address + 1, true)),
            }
        }
    }

    #[inline]
    pub(super) fn clear(&mut self, address: u64, length: usize) {
        for (number, range) in pieces(address, length) {
            let first = number * PAGE as u64;
            let labels = self.pages.get_mut(&number).map_or(&mut [][..], |page| &mut page[range.clone()]);
            if labels.iter().any(|label| !label.is_none()) {
                labels.fill(Label::NONE);
                self.changes.push((first + range.start as u64..first + range.end as u64, false));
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
fn pieces(mut address: u64, mut length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    std::iter::from_fn(move || {
        let (page, start) = (address / PAGE as u64, address as usize % PAGE);
        let size = length.min(PAGE - start);
        (address, length) = (address.wrapping_add(size as u64), length - size);
        (size > 0).then_some((page, start..start + size))
    })
}
