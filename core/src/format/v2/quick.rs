//! Runs that are counted and not listed.

use alloc::vec::Vec;

use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::{Ending, random::Random};

stored! {
    struct Uneventful { endings: Vec<(Ending, u32)>, digest: u64 }
    enum ForkReason {
        NewCoverage, Failure, Slow, Tasks, Call(number: u16), NoRoom, Disagreed, Damaged, StartedAnew,
        NoSnapshot, Differs,
    }
    struct QuickRuns { runs: u64, rechecked: u64, forked: Vec<(ForkReason, u64)> }
}

impl live::Uneventful {
    /// `number` is the mutant's in its batch.
    pub fn add(&mut self, number: u32, ending: live::Ending) {
        self.digest = self.digest.wrapping_add(run_digest(number, ending));
        match self.endings.iter_mut().find(|(known, _)| *known == ending) {
            Some((_, count)) => *count += 1,
            None => self.endings.push((ending, 1)),
        }
    }
}

fn run_digest(mutant: u32, ending: live::Ending) -> u64 {
    let code = match ending {
        live::Ending::Exited { code } => code.into(),
        live::Ending::Signalled { signal } => 256 + u64::from(signal),
        live::Ending::TimedOut => 512,
        live::Ending::Capped(_) => 513,
    };
    Random::new(code, mutant.into()).bits()
}
