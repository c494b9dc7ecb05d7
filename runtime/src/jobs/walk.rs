//! A worker's way through a batch of mutants: which comes next, when to report, and when to stop.

use std::ops::Range;

use spandrel_core::events::Mutation;
use spandrel_workers::Link;

use super::Budget;
use super::pace::Pace;

pub(super) struct Walk {
    pub(super) pace: Pace,
    rest: Range<u32>,
    /// Where the job's runs are spent. The batch may go on in another.
    allowed_end: u32,
}

impl Walk {
    pub(super) fn new(batch: &Mutation, budget: Budget) -> Self {
        Self { pace: Pace::new(), rest: batch.next..batch.end, allowed_end: batch.next.saturating_add(budget.runs) }
    }

    /// The numbers that this job may still run.
    pub(super) fn ahead(&self) -> Range<u32> {
        self.rest.start..self.rest.end.min(self.allowed_end)
    }

    /// Steps over the next mutant, and gives the numbers from that one on.
    pub(super) fn step(&mut self, link: &Link) -> Option<Range<u32>> {
        let ahead = Some(self.ahead()).filter(|ahead| !ahead.is_empty() && !self.pace.must_stop(link))?;
        self.pass_over(1);
        Some(ahead)
    }

    /// Other runs have taken the place of the next mutants.
    pub(super) fn pass_over(&mut self, mutants: u32) {
        self.rest.start += mutants;
    }

    /// Ends the batch earlier, and says by how many mutants.
    pub(super) fn cut(&mut self, mutants: u32) -> u32 {
        let cut = mutants.min(self.rest.len() as u32);
        self.rest.end -= cut;
        cut
    }
}
