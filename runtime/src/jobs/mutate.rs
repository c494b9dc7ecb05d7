//! Running a batch of the system generator's tests.

use std::mem::take;

use anyhow::{Context, Result};
use spandrel_core::events::{Mutated, Mutation, SystemGenerator, Trimming};
use spandrel_core::outcome::Ending;
use spandrel_core::random::Random;
use spandrel_core::rewrite::{Rewrite, Slot};
use spandrel_core::schedule::{self, MUTANTS_PER_CUT_OFF};
use spandrel_core::state::Batch;
use spandrel_core::system_test::SystemTest;
use spandrel_core::trim::trim;
use spandrel_ptrace_tracer::Run;
use spandrel_workers::stop_is_pending;

use super::{Budget, Worker, ran_to_its_end};
use crate::generators::command;

/// An outside command's output is reported once there is this much of it.
const REPORT_BYTES: usize = 1 << 20;

impl Worker {
    pub(super) fn mutate(&mut self, budget: Budget, mutation: &Mutation) -> Result<()> {
        let allowed_end = mutation.next.saturating_add(budget.runs);
        let runs_left = |rest: &Mutation| rest.end.min(allowed_end).saturating_sub(rest.next);
        let source = self.campaign.batch(mutation).context("the job's test is missing")?;
        let (mut rest, mut batch) = (mutation.clone(), Mutated { job: budget.job, ..Mutated::default() });
        while runs_left(&rest) > 0 && !stop_is_pending() {
            let Some(mut test) = self.generate(&source, &rest, &mut batch.rewrites)? else { break };
            let mut run = self.tracer.run(&test, budget.timeout)?;
            batch.endings.push(run.ending);
            let skipped = if ran_to_its_end(run.ending) { 0 } else { MUTANTS_PER_CUT_OFF };
            (rest.next, rest.end) = (rest.next + 1, rest.end.saturating_sub(skipped));
            batch.skipped += skipped;
            if !run.new_edges.is_empty() && matches!(run.ending, Ending::Exited { .. }) {
                (test, batch.trimmings) = self.shorten(test, &mut run, Budget { runs: runs_left(&rest), ..budget })?;
                rest.next += batch.trimmings.len() as u32;
            }
            batch.find = self.find(&test, run, budget.timeout)?;
            let is_large = batch.rewrites.iter().map(|rewrite| rewrite.bytes.len()).sum::<usize>() > REPORT_BYTES;
            if batch.find.is_some() || !batch.trimmings.is_empty() || is_large || self.report_is_due() {
                self.report(take(&mut batch))?;
                batch.job = budget.job;
            }
        }
        if batch.endings.is_empty() { Ok(()) } else { self.report(batch) }
    }

    /// `None` if a stop was asked for while an outside command was at work.
    fn generate(&mut self, batch: &Batch, mutation: &Mutation, kept: &mut Vec<Rewrite>) -> Result<Option<SystemTest>> {
        let SystemGenerator::Command(outside) = self.campaign.stretch().policy.system.clone() else {
            return batch.mutant(&self.campaign, mutation.next).context("the batch's donors are missing").map(Some);
        };
        let parent = batch.parent();
        let slots = Slot::all(parent, mutation.vary, &mutation.unread);
        let random = &mut Random::new(mutation.seed, mutation.next.into());
        let rewrite = command::rewrite(&outside, parent, &slots, random, || self.heartbeat())
            .inspect_err(|error| self.link.report_fatal(error))?;
        let test = rewrite.as_ref().map(|rewrite| rewrite.applied_to(parent));
        kept.extend(rewrite);
        Ok(test)
    }

    /// Cuts are tried while the run's new edges still have their traps, so each costs about as much as any run.
    fn shorten(&mut self, test: SystemTest, run: &mut Run, budget: Budget) -> Result<(SystemTest, Vec<Trimming>)> {
        let mut trimmings = Vec::new();
        let mut is_failing = self.is_new_failure(&test, run, budget)?;
        let test = trim(test, self.campaign.stretch().policy.vary, budget.runs, |cut, shorter| {
            let trial = self.tracer.run(shorter, budget.timeout)?;
            self.heartbeat();
            let is_as_good =
                trial.ending == run.ending && run.new_edges.iter().all(|edge| trial.new_edges.contains(edge));
            // A cut that makes the program fail is the better find. The edges will be met again.
            let fails = self.is_new_failure(shorter, &trial, budget)?;
            let kept = if is_failing { is_as_good && fails } else { is_as_good || fails };
            trimmings.push(Trimming { cut, ending: trial.ending, kept });
            if kept {
                (*run, is_failing) = (trial, fails);
            }
            anyhow::Ok(kept)
        })?;
        Ok((test, trimmings))
    }

    fn is_new_failure(&mut self, test: &SystemTest, run: &Run, budget: Budget) -> Result<bool> {
        let symptom = if ran_to_its_end(run.ending) { self.symptom(test, run, budget.timeout)? } else { None };
        Ok(symptom.is_some_and(|symptom| schedule::is_news(&self.campaign, test, &symptom)))
    }
}
