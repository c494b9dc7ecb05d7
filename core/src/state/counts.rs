//! The figures that `status` shows.

use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};
use spandrel_context::{Finder, Tally};

use crate::events::{Mapping, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generator {
    Mutator,
    MatchSolver,
    ExactSolver,
    UnitFuzzer,
}

impl Generator {
    pub const ALL: [Generator; 4] = [Self::Mutator, Self::MatchSolver, Self::ExactSolver, Self::UnitFuzzer];

    pub(crate) fn solver(mapping: Mapping) -> Generator {
        match mapping {
            Mapping::Match { .. } => Self::MatchSolver,
            Mapping::Exact => Self::ExactSolver,
        }
    }

    pub(crate) fn behind(finder: Finder, mapping: Mapping) -> Generator {
        match finder {
            Finder::Query(_) | Finder::Guess => Self::solver(mapping),
            Finder::Fuzzer => Self::UnitFuzzer,
        }
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub runs: u64,
    pub timeouts: u64,
    pub unit_runs: u64,
    pub contexts: u64,
    pub queries: u64,
    pub effective_lifts: u64,
    pub verdicts: BTreeMap<Verdict, u64>,
    pub jobs_set_aside: u64,
    /// Some run read a varying part, or depended on one.
    pub input_used: bool,
    pub dropped: Tally,
}

impl Counts {
    /// Adds those of another shard.
    pub fn merge(&mut self, other: &Counts) {
        self.runs += other.runs;
        self.timeouts += other.timeouts;
        self.unit_runs = self.unit_runs.saturating_add(other.unit_runs);
        self.contexts += other.contexts;
        self.queries = self.queries.saturating_add(other.queries);
        self.effective_lifts += other.effective_lifts;
        for (verdict, count) in &other.verdicts {
            *self.verdicts.entry(*verdict).or_default() += count;
        }
        self.jobs_set_aside += other.jobs_set_aside;
        self.input_used |= other.input_used;
        self.dropped.merge(&other.dropped);
    }

    pub fn lifts_tried(&self) -> u64 {
        self.verdicts.values().sum()
    }

    pub fn lifts_confirmed(&self) -> u64 {
        self.verdicts.get(&Verdict::Confirmed).copied().unwrap_or(0)
    }
}
