//! The goals that have resisted the solver or whose lifts have missed, and that are tried ever more rarely.

use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};
use spandrel_context::{Attempt, Goal};

use crate::events::{Mapping, Unit};
use crate::random::Random;

/// A goal is given up after this many missed lifts. The limit rises as explorations double.
const MISSES_PER_GOAL: u32 = 2;
const EXPLORATIONS_PER_RETRY: u64 = 512;

/// Each count is also by whether the mapping was exact, since one tier often succeeds where the other fails.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Backoff {
    failures: BTreeMap<(Attempt, bool), u32>,
    misses: BTreeMap<(Goal, bool), u32>,
}

impl Backoff {
    pub(super) fn miss(&mut self, goal: Goal, mapping: Mapping) {
        *self.misses.entry((goal, mapping == Mapping::Exact)).or_default() += 1;
    }

    pub(super) fn has_given_up(&self, goal: Goal, mapping: Mapping, explorations: u64) -> bool {
        let limit = MISSES_PER_GOAL + (explorations / EXPLORATIONS_PER_RETRY + 1).ilog2();
        self.misses.get(&(goal, mapping == Mapping::Exact)).is_some_and(|misses| *misses >= limit)
    }

    pub(super) fn add(&mut self, attempts: &[Attempt], mapping: Mapping) {
        for &attempt in attempts {
            let count = self.failures.entry((attempt, mapping == Mapping::Exact)).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// After n failures, one exploration in n squared tries again. Each step of effort forgives half of them.
    pub(super) fn allow(&self, attempt: Attempt, unit: &Unit) -> bool {
        let count = self.failures.get(&(attempt, unit.mapping == Mapping::Exact)).copied().unwrap_or(0);
        let count = count.checked_shr(unit.effort.into()).unwrap_or(0) as usize;
        count == 0 || Random::new(unit.seed, attempt.goal.site().offset.into()).one_in(count * count)
    }
}

#[cfg(test)]
mod tests {
    use spandrel_context::{Edge, ModuleId};

    use super::*;
    use crate::events::TestIndex;

    #[test]
    fn a_goal_that_never_yields_is_tried_ever_more_rarely() {
        let (goal, mut backoff) = (Goal::Edge(Edge::branch(ModuleId(0), 16, 32)), Backoff::default());
        let attempt = Attempt { goal, is_direct: true };
        let mut tries_among = |seeds: core::ops::Range<u64>| {
            let tried = |&seed: &u64| {
                let unit = Unit {
                    test: TestIndex(0),
                    mapping: Mapping::Exact,
                    symbolic: true,
                    fuzz: false,
                    effort: 0,
                    share: Default::default(),
                    seed,
                };
                backoff.allow(attempt, &unit).then(|| backoff.add(&[attempt], unit.mapping)).is_some()
            };
            seeds.filter(tried).count()
        };
        assert_eq!(tries_among(0..2), 2);
        assert!((5..25).contains(&tries_among(2..1000)));
        assert!((1..10).contains(&tries_among(1000..2000)));
    }
}
