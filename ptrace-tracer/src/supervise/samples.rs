//! Stacks taken while a run goes on, to tell which loop it does not leave.

use std::io;

use super::{Next, Supervisor};
use crate::kernel::Tid;

/// One is taken at each tick, from a third of the run's time on.
const MAX_SAMPLES: usize = 200;

impl Supervisor<'_> {
    pub(super) fn ask_for_sample(&mut self, busy: Option<Tid>) {
        let is_due = self.budget.charged() >= self.order.timeout / 3 && self.findings.samples.len() < MAX_SAMPLES;
        if let Some(tid) = busy.filter(|_| self.order.patient && is_due) {
            // A task that is gone gives no sample.
            let _ = tid.interrupt();
            self.sampled = Some(tid);
        }
    }

    pub(super) fn on_paused(&mut self, tid: Tid) -> io::Result<Next> {
        if self.sampled.take_if(|sampled| *sampled == tid).is_some() {
            let stack = self.stack(tid)?;
            self.findings.samples.push(stack);
        }
        Ok(Next::Go)
    }
}
