//! What sets a difference off, as opposed to where it shows.
//!
//! Between two implementations, one piece of syntax that only one of them knows can show in many places and messages.
//! Its code is entered or not by one part of the test alone, and one byte's replacement makes the programs agree.

use std::collections::BTreeSet;

use spandrel_context::{Edge, Part};

use super::variants::{Edit, Variant};

/// Edges that such a replacement loses. Each has the replaced byte if one of the programs pays no heed to that.
pub(super) struct Trigger(BTreeSet<(Option<u8>, Edge)>);

impl Trigger {
    /// `taken` is sorted, and the second program's modules are numbered from `first_of_second`.
    pub(super) fn of(taken: &[Edge], variants: &[Variant], is_refusal: bool, first_of_second: u32) -> Self {
        let repairs = variants.iter().filter(|variant| variant.agrees && variant.is_accepted);
        let repairs = Vec::from_iter(repairs.filter_map(|variant| Some((part_of(variant.edit)?, variant))));
        let is_own_to_a_part = |edge: &Edge| {
            let parts = Vec::from_iter(repairs.iter().filter(|(_, one)| !one.takes(*edge)).map(|(part, _)| part));
            // What every repair loses is the code that says no, which other refusals run too.
            let only_refuses = is_refusal && parts.len() == repairs.len();
            let is_needed = variants.iter().all(|variant| variant.agrees || variant.takes(*edge));
            is_needed && !only_refuses && parts.first().is_some_and(|first| parts.iter().all(|part| part == first))
        };
        let own = Vec::from_iter(taken.iter().copied().filter(is_own_to_a_part));
        let lost = |variant: &Variant| Vec::from_iter(own.iter().copied().filter(|edge| !variant.takes(*edge)));
        let replacements = repairs.iter().filter_map(|(_, variant)| match variant.edit {
            Edit::ReplaceByte(_, byte) if !lost(variant).is_empty() => Some((byte, *variant)),
            _ => None,
        });

        let is_unheeded = |variant: &Variant| {
            let [before, after] = [taken, &variant.edges]
                .map(|edges| edges.split_at(edges.partition_point(|edge| edge.module.0 < first_of_second)));
            before.0 == after.0 || before.1 == after.1
        };
        let mut marks = BTreeSet::new();
        for (byte, variant) in replacements.clone().filter(|(_, variant)| is_unheeded(variant)) {
            marks.extend(lost(variant).into_iter().map(|edge| (Some(byte), edge)));
        }
        if marks.is_empty() && !is_refusal {
            // The others are apt to undo an option, which many causes need.
            let distance = |variant: &Variant| {
                variant.edges.len() + taken.len() - 2 * taken.iter().filter(|edge| variant.takes(**edge)).count()
            };
            let slightest = replacements.map(|(_, variant)| variant).min_by_key(|variant| distance(variant));
            marks.extend(slightest.into_iter().flat_map(lost).map(|edge| (None, edge)));
        }
        Self(marks)
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }
}

fn part_of(edit: Edit) -> Option<Part> {
    match edit {
        Edit::DropArgument => None,
        Edit::DropByte(part) | Edit::ReplaceByte(part, _) => Some(part),
    }
}
