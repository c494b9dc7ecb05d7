//! Telling whether a test fails only because confinement denies it something.

use std::mem::replace;

use anyhow::Result;
use spandrel_core::events::Denied;
use spandrel_core::outcome::Ending;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Setup, Survey, Tracer};

use super::{Budget, Worker};
use crate::alarms::Oracles;
use crate::program::{self, recording_limit};

impl Worker {
    /// Does `work` with a tracer under which what is denied seems to succeed. Such runs may read private files, so
    /// nothing that they print may be kept.
    pub(super) fn leniently<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (tracer, oracles) = match self.lenient.take() {
            Some(lenient) => lenient,
            None => {
                let tracer = Tracer::start(&Setup { lenient: true, ..program::setup_of(&self.campaign) })?;
                let oracles = Oracles::of(&tracer, &self.campaign)?.lenient();
                (tracer, oracles)
            }
        };
        let strict = (replace(&mut self.tracer, tracer), replace(&mut self.oracles, oracles));
        let result = work(self);
        self.lenient = Some((replace(&mut self.tracer, strict.0), replace(&mut self.oracles, strict.1)));
        result
    }

    /// Reports a seed that would go otherwise if it were denied nothing.
    pub(super) fn judge_denied_seed(&mut self, budget: Budget, seed: &SystemTest, survey: &Survey) -> Result<()> {
        // A harness returns 0 whether or not it has got to its work, so there the edges must tell.
        let is_function = self.campaign.environment().subject.is_function();
        if survey.denied.is_empty() || !is_function && survey.run.ending == (Ending::Exited { code: 0 }) {
            return Ok(());
        }
        let limit = recording_limit(budget.timeout);
        let otherwise = self.leniently(|worker| match is_function {
            true => Ok(worker.tracer.survey(seed, limit)?),
            false => Ok(worker.tracer.run_plain(seed, limit)?),
        })?;
        if otherwise.run.ending == survey.run.ending && (!is_function || otherwise.edges == survey.edges) {
            return Ok(());
        }
        self.report(Denied { job: budget.job, operations: survey.denied.clone(), alarm: None })
    }
}
