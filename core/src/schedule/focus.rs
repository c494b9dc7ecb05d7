//! The carves that go before all other work when the user has chosen functions.

use crate::events::{Job, Mapping, MappingChoice, Unit};
use crate::state::Campaign;

use super::{Scheduler, units};

/// After this many carves in a row that did not pay, a chosen function waits its turn like any other.
const MAX_FRUITLESS: u32 = 6;
/// Early calls often come before the input does, as when SQLite steps through its schema. So the chosen functions share
/// this many calls of the test that each was first carved from, whether those pay or not.
const FIRST_TEST_CALLS: u32 = 64;

/// The chosen function that has been tried least since it last paid.
pub(super) fn next(scheduler: &Scheduler, campaign: &Campaign, seed: u64) -> Option<Job> {
    let (policy, functions) = (&campaign.stretch().policy, &scheduler.functions.0);
    if !(policy.symbolic || policy.fuzz) || policy.mapping == MappingChoice::Exact || campaign.is_throttled() {
        return None;
    }
    let entered = || campaign.build().focus.chosen().filter_map(|site| Some((site, functions.get(&site)?)));
    let calls_each = FIRST_TEST_CALLS.checked_div(entered().count() as u32)?;
    let open = entered().filter_map(|(site, function)| {
        let is_early = |&(test, call): &_| Some(test) == function.first_tried && call < calls_each;
        let call = match function.fruitless < MAX_FRUITLESS {
            true => units::untried_call(scheduler, campaign, site, function),
            false => function.later_calls.iter().copied().find(is_early),
        };
        Some((function.fruitless, site, call?))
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
