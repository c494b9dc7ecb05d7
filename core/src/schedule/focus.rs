//! The carves that go before all other work when the user has chosen functions.

use crate::events::{Job, Mapping, MappingChoice, Unit};
use crate::state::Campaign;

use super::units;

/// After this many carves in a row that did not pay, a chosen function waits its turn like any other.
const MAX_FRUITLESS: u32 = 6;

/// The chosen function that has been tried least since it last paid.
pub(super) fn next(campaign: &Campaign, seed: u64) -> Option<Job> {
    let (policy, functions) = (&campaign.stretch().policy, &campaign.progress().functions.0);
    if !(policy.symbolic || policy.fuzz) || policy.mapping == MappingChoice::Exact || campaign.is_throttled() {
        return None;
    }
    let entered = campaign.build().focus.chosen().filter_map(|site| Some((site, functions.get(&site)?)));
    let open = entered.filter(|(_, function)| function.fruitless < MAX_FRUITLESS).filter_map(|(site, function)| {
        Some((function.fruitless, site, units::untried_call(campaign, site, function)?))
    });
    let (_, function, (test, call)) = open.min()?;
    let mapping = Mapping::Match { function, call };
    let share = crate::partition::Shard::ALONE;
    Some(Job::Explore(Unit {
        test,
        mapping,
        symbolic: policy.symbolic,
        fuzz: !policy.symbolic,
        effort: 0,
        share,
        seed,
    }))
}
