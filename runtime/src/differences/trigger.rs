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
    /// If no replacement will do: those that every other way to mend it loses.
    Common(BTreeSet<Edge>),
}

impl Trigger {
    /// `taken` is sorted, and the second program's modules are numbered from `first_of_second`.
    pub(super) fn of(taken: &[Edge], variants: &[Variant], is_refusal: bool, first_of_second: u32) -> Option<Self> {
        let repairs = variants.iter().filter(|variant| variant.agrees && variant.is_accepted);
        let repairs = Vec::from_iter(repairs.filter_map(|variant| Some((part_of(variant.edit)?, variant))));
        let is_needed = |edge: &Edge| variants.iter().all(|variant| variant.agrees || variant.takes(*edge));
        let is_own_to_a_part = |edge: &Edge| {
            let parts = Vec::from_iter(repairs.iter().filter(|(_, one)| !one.takes(*edge)).map(|(part, _)| part));
            // What every repair loses is the code that says no, which other refusals run too.
            let only_refuses = is_refusal && parts.len() == repairs.len();
            is_needed(edge)
                && !only_refuses
                && parts.first().is_some_and(|first| parts.iter().all(|part| part == first))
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
        } else if is_refusal {
            return None;
        }
        let distance = |variant: &&Variant| {
            variant.edges.len() + taken.len() - 2 * taken.iter().filter(|edge| variant.takes(**edge)).count()
        };
        if let Some(slightest) = replacements.map(|(_, variant)| variant).min_by_key(distance) {
            return Some(Self::Slightest(lost(slightest).into_iter().collect()));
        }
        let agreeing = || variants.iter().filter(|variant| variant.agrees);
        let is_always_lost = |edge: &Edge| agreeing().all(|variant| !variant.takes(*edge));
        agreeing()
            .next()
            .map(|_| Self::Common(taken.iter().copied().filter(is_needed).filter(is_always_lost).collect()))
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unheeded(one), Self::Unheeded(other)) => !one.is_disjoint(other),
            // Two commands that only call one helper each have edges of their own too.
            (Self::Slightest(one), Self::Slightest(other)) => one.is_subset(other) || other.is_subset(one),
            (Self::Common(one), Self::Common(other)) => {
                3 * one.intersection(other).count() > 2 * one.len().max(other.len())
            }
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

#[cfg(test)]
mod tests {
    use spandrel_context::ModuleId;

    use super::*;

    /// That of a test with these edges which only a cut mends, and which then takes edge 0 alone.
    fn mended_by_a_cut(numbers: &[u32]) -> Trigger {
        let edges =
            |numbers: &[u32]| Vec::from_iter(numbers.iter().map(|number| Edge::branch(ModuleId(0), number + 1, 99)));
        let cut = Variant { edit: Edit::DropByte(Part::Stdin), agrees: true, is_accepted: true, edges: edges(&[0]) };
        Trigger::of(&edges(numbers), &[cut], false, 1).unwrap()
    }

    #[test]
    fn cuts_that_lose_mostly_the_same_code_mend_one_cause() {
        let first = mended_by_a_cut(&[0, 1, 2, 3, 4]);
        assert!(first.is_same(&mended_by_a_cut(&[0, 1, 2, 3, 5])));
        assert!(!first.is_same(&mended_by_a_cut(&[0, 1, 2, 5, 6])));
        assert!(!mended_by_a_cut(&[0]).is_same(&mended_by_a_cut(&[0])));
    }
}
