//! Running a batch of mutants.

use std::mem::take;

use anyhow::{Context, Result};
use spandrel_core::events::{Mutated, Mutation};

use super::{Terms, Worker};
use crate::workers::stop_is_pending;

impl Worker {
    pub(super) fn mutate(&mut self, terms: Terms, mutation: &Mutation) -> Result<()> {
        let end = mutation.end.min(mutation.next.saturating_add(terms.runs));
        let mut endings = Vec::new();
        for number in mutation.next..end {
            let test = self.campaign.mutant(mutation, number).context("the batch is of another mutator's making")?;
            let run = self.tracer.run(&test, terms.timeout)?;
            endings.push(run.ending);
            let find = self.find(&test, run);
            let is_last = number + 1 == end || stop_is_pending();
            if find.is_some() || is_last || self.report_is_due() {
                self.report(Mutated { job: terms.job, endings: take(&mut endings), find })?;
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }
}
