//! What is kept of runs that are too many to list.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

use crate::outcome::Ending;

/// Runs of consecutive mutants that found nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Uneventful {
    /// How many ended in each way.
    pub endings: Vec<(Ending, u32)>,
    /// A sum over the runs, of which ended how.
    pub digest: u64,
}

impl Uneventful {
    pub fn count(&self) -> usize {
        self.endings.iter().map(|(_, count)| *count as usize).sum()
    }

    /// With the runs that follow them.
    pub fn and(&self, listed: impl IntoIterator<Item = Ending>) -> impl Iterator<Item = (Ending, u64)> {
        let counted = self.endings.iter().map(|&(ending, count)| (ending, count.into()));
        counted.chain(listed.into_iter().map(|ending| (ending, 1)))
    }
}

/// Why a mutant had a fresh process, and not only a quick run.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ForkReason {
    NewCoverage,
    Failure,
    Slow,
    /// It starts a thread or a process.
    Tasks,
    /// It makes this system call in a way that cannot be undone.
    Call(u16),
    NoRoom,
    /// A fresh process has contradicted a quick run from the same snapshot.
    Disagreed,
    Damaged,
    /// It needs an `execve` or a connection of its own.
    StartedAnew,
    NoSnapshot,
    Differs,
}

/// How mutants were run. That depends on the clock and changes no result, so nothing is decided by it.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct QuickRuns {
    pub runs: u64,
    /// How many of those were compared with a fresh process.
    pub rechecked: u64,
    /// The other mutants, sorted.
    pub forked: Vec<(ForkReason, u64)>,
}

impl QuickRuns {
    pub fn add_forked(&mut self, reason: ForkReason, runs: u64) {
        match self.forked.binary_search_by_key(&reason, |(reason, _)| *reason) {
            Ok(index) => self.forked[index].1 = self.forked[index].1.saturating_add(runs),
            Err(index) => self.forked.insert(index, (reason, runs)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.runs = self.runs.saturating_add(other.runs);
        self.rechecked = self.rechecked.saturating_add(other.rechecked);
        other.forked.iter().for_each(|&(reason, runs)| self.add_forked(reason, runs));
    }
}
