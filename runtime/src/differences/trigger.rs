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
        let needed = Vec::from_iter(
            taken.iter().copied().filter(|edge| variants.iter().all(|one| one.agrees || one.takes(*edge))),
        );
        let replacements = replacements(&needed, variants, is_refusal);
        Self::unheeded(taken, &replacements, first_of_second).or_else(|| match is_refusal {
            true => None,
            false => Self::slightest(taken, replacements).or_else(|| Self::common(needed, variants)),
        })
    }

    fn unheeded(taken: &[Edge], replacements: &[Replacement], first_of_second: u32) -> Option<Self> {
        let is_unheeded = |one: &&Replacement| {
            let [before, after] = [taken, &one.variant.edges]
                .map(|edges| edges.split_at(edges.partition_point(|edge| edge.module.0 < first_of_second)));
            before.0 == after.0 || before.1 == after.1
        };
        let unheeded = replacements.iter().filter(is_unheeded);
        let marks = BTreeSet::from_iter(unheeded.flat_map(|one| one.lost.iter().map(|edge| (one.byte, *edge))));
        (!marks.is_empty()).then_some(Self::Unheeded(marks))
    }

    fn slightest(taken: &[Edge], replacements: Vec<Replacement>) -> Option<Self> {
        let distance = |Replacement { variant, .. }: &Replacement| {
            variant.edges.len() + taken.len() - 2 * taken.iter().filter(|edge| variant.takes(**edge)).count()
        };
        Some(Self::Slightest(replacements.into_iter().min_by_key(distance)?.lost))
    }

    fn common(needed: Vec<Edge>, variants: &[Variant]) -> Option<Self> {
        let agreeing = || variants.iter().filter(|variant| variant.agrees);
        let is_always_lost = |edge: &Edge| agreeing().all(|variant| !variant.takes(*edge));
        agreeing().next().map(|_| Self::Common(needed.into_iter().filter(is_always_lost).collect()))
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

/// That of one byte, after which the programs agree.
struct Replacement<'a> {
    byte: u8,
    variant: &'a Variant,
    /// The edges that no change of another part loses. There is at least one.
    lost: BTreeSet<Edge>,
}

/// `needed` are the edges that every variant takes which still differs.
fn replacements<'a>(needed: &[Edge], variants: &'a [Variant], is_refusal: bool) -> Vec<Replacement<'a>> {
    let repairs = variants.iter().filter(|variant| variant.agrees && variant.is_accepted);
    let repairs = Vec::from_iter(repairs.filter_map(|variant| Some((part_of(variant.edit)?, variant))));
    let is_own_to_a_part = |edge: &Edge| {
        let parts = Vec::from_iter(repairs.iter().filter(|(_, one)| !one.takes(*edge)).map(|(part, _)| part));
        // What every repair loses is the code that says no, which other refusals run too.
        let only_refuses = is_refusal && parts.len() == repairs.len();
        !only_refuses && parts.first().is_some_and(|first| parts.iter().all(|part| part == first))
    };
    let own = Vec::from_iter(needed.iter().copied().filter(is_own_to_a_part));
    let replacement = |&(_, variant): &(Part, &'a Variant)| {
        let Edit::ReplaceByte(_, byte) = variant.edit else { return None };
        let lost = BTreeSet::from_iter(own.iter().copied().filter(|edge| !variant.takes(*edge)));
        (!lost.is_empty()).then_some(Replacement { byte, variant, lost })
    };
    repairs.iter().filter_map(replacement).collect()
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
