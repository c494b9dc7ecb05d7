//! What each generator has cost and earned, in counted work rather than time.

use rkyv::{Archive, Deserialize, Serialize};
use spandrel_context::Finder;

use crate::events::Mapping;

/// One unit of work is about the time of one emulated instruction.
pub(crate) const RUN_WORK: u64 = 25_000;
pub(crate) const CARVE_WORK: u64 = 30 * RUN_WORK;
pub(crate) const LIFT_WORK: u64 = 4 * RUN_WORK;
pub(crate) const TIMEOUT_WORK: u64 = 100 * RUN_WORK;
/// Recent accounts are halved whenever they add up to this.
const MEMORY_WORK: u64 = 40_000 * RUN_WORK;
/// Gains are scaled so that halving fades them slowly.
const GAIN_PER_EDGE: u64 = 256;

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

#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Account {
    pub recent_work: u64,
    pub recent_gain: u64,
    pub work: u64,
    pub edges: u64,
}

#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ledger {
    accounts: [Account; Generator::ALL.len()],
}

impl Ledger {
    pub(crate) fn account(&self, generator: Generator) -> Account {
        self.accounts[generator as usize]
    }

    pub(crate) fn total_work(&self) -> u64 {
        self.accounts.iter().fold(0, |sum, account| sum.saturating_add(account.work))
    }

    pub(crate) fn charge(&mut self, generator: Generator, work: u64) {
        let account = &mut self.accounts[generator as usize];
        account.recent_work = account.recent_work.saturating_add(work);
        account.work = account.work.saturating_add(work);
    }

    pub(crate) fn credit(&mut self, generator: Generator, edges: u64) {
        let account = &mut self.accounts[generator as usize];
        // A find that opens a whole feature is luck as much as merit, so large ones count for less.
        account.recent_gain += edges.isqrt() * GAIN_PER_EDGE;
        account.edges += edges;
    }

    /// Called only as a new job begins, since how results are cut into events must not matter.
    pub(crate) fn fade(&mut self) {
        if self.accounts.iter().fold(0u64, |sum, account| sum.saturating_add(account.recent_work)) >= MEMORY_WORK {
            for account in &mut self.accounts {
                account.recent_work /= 2;
                account.recent_gain /= 2;
            }
        }
    }
}
