//! What sets a difference off, as opposed to where it shows.
//!
//! Between two implementations, one piece of syntax that only one of them knows can show in many places and messages.
//! Its code is entered or not by one part of the test alone, and one byte's replacement makes the programs agree.

use std::collections::BTreeSet;

use spandrel_context::{Edge, Part};

use super::variants::{Edit, Variant};

/// The edges that such a replacement loses.
pub(super) enum Trigger {
    /// Each with the replaced byte, to which the other program pays no heed.
    Unheeded(BTreeSet<(u8, Edge)>),
    /// For the replacement that changes the runs least. The others are apt to undo an option, which many causes need.
    Slightest(BTreeSet<Edge>),
}

impl Trigger {
    /// `taken` is sorted, and the second program's modules are numbered from `first_of_second`.
    pub(super) fn of(taken: &[Edge], variants: &[Variant], is_refusal: bool, first_of_second: u32) -> Option<Self> {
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
        let unheeded = replacements.clone().filter(|(_, variant)| is_unheeded(variant));
        let marks =
            BTreeSet::from_iter(unheeded.flat_map(|(byte, one)| lost(one).into_iter().map(move |edge| (byte, edge))));
        if !marks.is_empty() {
            return Some(Self::Unheeded(marks));
        }
        let distance = |variant: &&Variant| {
            variant.edges.len() + taken.len() - 2 * taken.iter().filter(|edge| variant.takes(**edge)).count()
        };
        let slightest = replacements.map(|(_, variant)| variant).min_by_key(distance).filter(|_| !is_refusal)?;
        Some(Self::Slightest(lost(slightest).into_iter().collect()))
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unheeded(one), Self::Unheeded(other)) => !one.is_disjoint(other),
            // Two commands that only call one helper each have edges of their own too.
            (Self::Slightest(one), Self::Slightest(other)) => one.is_subset(other) || other.is_subset(one),
            _ => false,
        }
    }
}

fn part_of(edit: Edit) -> Option<Part> {
    match edit {
        Edit::DropArgument => None,
        Edit::DropByte(part) | Edit::ReplaceByte(part, _) => Some(part),
    }
}
