//! The goals that have resisted the solver, which is asked about each ever more rarely.

use alloc::collections::BTreeMap;
use rkyv::{Archive, Deserialize, Serialize};
use spandrel_context::Attempt;

use crate::events::{Mapping, Unit};
use crate::random::Random;

/// By attempt and by whether the mapping was exact, since one tier often succeeds where the other fails.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Setbacks(BTreeMap<(Attempt, bool), u32>);

impl Setbacks {
    pub(super) fn add(&mut self, attempts: &[Attempt], mapping: Mapping) {
        for &attempt in attempts {
            let count = self.0.entry((attempt, mapping == Mapping::Exact)).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// After n setbacks, one exploration in n squared tries again. Each step of effort forgives half of them.
    pub(super) fn allow(&self, attempt: Attempt, unit: &Unit) -> bool {
        let count = self.0.get(&(attempt, unit.mapping == Mapping::Exact)).copied().unwrap_or(0);
        let count = count.checked_shr(unit.effort.into()).unwrap_or(0) as usize;
        count == 0 || Random::new(unit.seed, attempt.goal.site().offset.into()).one_in(count * count)
    }
}

#[cfg(test)]
mod tests {
    use spandrel_context::{Edge, Goal, ModuleId};

    use super::*;
    use crate::events::TestIndex;

    #[test]
    fn a_goal_that_never_yields_is_tried_ever_more_rarely() {
        let (goal, mut setbacks) = (Goal::Edge(Edge::branch(ModuleId(0), 16, 32)), Setbacks::default());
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
                setbacks.allow(attempt, &unit).then(|| setbacks.add(&[attempt], unit.mapping)).is_some()
            };
            seeds.filter(tried).count()
        };
        assert_eq!(tries_among(0..2), 2);
        assert!((5..25).contains(&tries_among(2..1000)));
        assert!((1..10).contains(&tries_among(1000..2000)));
    }
}
