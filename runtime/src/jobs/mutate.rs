//! Running a batch of the system generator's tests.

use std::mem::take;

use anyhow::{Context, Result};
use spandrel_core::alarm::Symptom;
use spandrel_core::events::{ForkReason, Mutated, Mutation, OutsideCommand, QuickRuns, SystemGenerator, Trimming};
use spandrel_core::outcome::Ending;
use spandrel_core::random::Random;
use spandrel_core::rewrite::{Rewrite, Slot};
use spandrel_core::schedule;
use spandrel_core::state::Batch;
use spandrel_core::system_test::SystemTest;
use spandrel_core::trim::trim;
use spandrel_ptrace_tracer::{Run, Screened, Screening};

use super::walk::Walk;
use super::{Budget, Worker, ran_to_its_end};
use crate::differences::Lane;
use crate::generators::command;
use crate::program::Screener;

/// An outside command's output is reported once there is this much of it.
const REPORT_BYTES: usize = 1 << 20;

impl Worker {
    pub(super) fn mutate(&mut self, budget: Budget, mutation: &Mutation) -> Result<()> {
        let source = self.campaign.batch(mutation).context("the job's test is missing")?;
        let outside = match &self.campaign.stretch().policy.system {
            SystemGenerator::Command(outside) => Some(outside.clone()),
            _ => None,
        };
        let per_ms = self.scheduler.mutants_per_ms(&self.campaign, mutation);
        let mut screener = Screener::new(Screening::Coverage, per_ms, budget.timeout);
        let (mut walk, mut batch) = (Walk::new(mutation, budget), Mutated { job: budget.job, ..Mutated::default() });
        let mut lane = Lane::default();
        while let Some(numbers) = walk.step(&self.link) {
            let number = numbers.start;
            let (mut test, quick_ending) = match &outside {
                Some(outside) => {
                    let Some(rewrite) = self.rewrite(outside, &source, mutation, number)? else { break };
                    (batch.rewrites.push_mut(rewrite).made_in(source.parent()), None)
                }
                None => {
                    let make = |number| source.mutant(&self.campaign, number).context("the batch's donors are missing");
                    let mut second = None;
                    if let Some(pair) = &mut self.pair {
                        second = lane.take(
                            pair,
                            number,
                            screener.peek(&mut self.tracer, numbers.clone(), make)?,
                            budget.timeout,
                        )?;
                    }
                    let (test, verdict) = screener.take(&mut self.tracer, numbers, make)?;
                    let verdict = self.quick_verdict(&test, mutation.parent, verdict, second);
                    (test, self.quick_ending(verdict, &mut batch.quick))
                }
            };
            if let Some(ending) = quick_ending {
                batch.uneventful.add(number, ending);
            } else {
                let mut run = self.tracer.run(&test, budget.timeout)?;
                let ending = run.ending;
                let mut compared = self.compare(&test, &run, mutation.parent, false, budget.timeout)?;
                for ending in [ending].into_iter().chain(compared.ending) {
                    batch.skipped += walk.cut(self.scheduler.mutants_displaced(&self.campaign, mutation, ending));
                }
                if !run.new_edges.is_empty() && compared.suspect.is_none() && matches!(ending, Ending::Exited { .. }) {
                    let budget = Budget { runs: walk.ahead().len() as u32, ..budget };
                    (test, batch.trimmings) = self.shorten(test, &mut run, budget)?;
                    walk.pass_over(batch.trimmings.len() as u32);
                    compared = self.compare_anew(&test, mutation.parent, budget.timeout)?;
                }
                batch.find = self.find(&test, run, compared, budget.timeout)?;
                if batch.find.is_some() {
                    screener.note_learning();
                    lane.note_learning();
                }
                // A run that was cut off may end otherwise in a replay, so it must not be part of a digest.
                if outside.is_some() || batch.find.is_some() || !batch.trimmings.is_empty() || !ran_to_its_end(ending) {
                    batch.endings.push(ending);
                } else {
                    batch.uneventful.add(number, ending);
                }
            }
            let is_complete = match outside {
                Some(_) => {
                    let bytes: usize = batch.rewrites.iter().map(|rewrite| rewrite.bytes.len()).sum();
                    bytes > REPORT_BYTES || batch.find.is_some() || !batch.trimmings.is_empty()
                }
                None => !batch.endings.is_empty(),
            };
            if is_complete || walk.pace.is_report_due(self.reported) {
                self.report(take(&mut batch))?;
                batch.job = budget.job;
            }
        }
        if batch.mutants() == 0 { Ok(()) } else { self.report(batch) }
    }

    /// How the test ends, if that needs no fresh process. It is counted either way.
    fn quick_ending(&self, verdict: Screened, quick: &mut QuickRuns) -> Option<Ending> {
        count_verdict(
            match verdict {
                Screened::Uneventful { code, stderr, .. } if self.oracles.complains_of(code, &stderr) => {
                    Screened::NeedsFork(ForkReason::Failure)
                }
                verdict => verdict,
            },
            quick,
        )
    }

    /// `None` if a stop was asked for while the command was at work.
    fn rewrite(
        &mut self,
        outside: &OutsideCommand,
        batch: &Batch,
        mutation: &Mutation,
        number: u32,
    ) -> Result<Option<Rewrite>> {
        let slots = Slot::all(batch.parent(), mutation.vary, &mutation.unread);
        let random = &mut Random::new(mutation.seed, number.into());
        command::rewrite(outside, batch.parent(), &slots, random, || self.heartbeat())
            .inspect_err(|error| self.link.report_fatal(error))
    }

    /// Cuts are tried while the run's new edges still have their traps, so one that loses them all needs no fork.
    fn shorten(&mut self, test: SystemTest, run: &mut Run, budget: Budget) -> Result<(SystemTest, Vec<Trimming>)> {
        let mut trimmings = Vec::new();
        let mut is_failing = self.is_new_failure(&test, run, budget)?;
        let test = trim(test, self.campaign.stretch().policy.vary, budget.runs, |cut, shorter| {
            self.heartbeat();
            let mut verdict = [None];
            self.tracer.screen(Screening::Coverage, std::slice::from_ref(shorter), &mut verdict, budget.timeout)?;
            if let Some(ending) =
                verdict[0].take().and_then(|verdict| self.quick_ending(verdict, &mut QuickRuns::default()))
            {
                trimmings.push(Trimming { cut, ending, kept: false });
                return Ok(false);
            }
            let trial = self.tracer.run(shorter, budget.timeout)?;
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
        let is_unreported = |symptom: &Symptom| !self.own_symptoms.contains(&symptom.id);
        Ok(symptom.filter(is_unreported).is_some_and(|symptom| schedule::is_news(&self.campaign, test, &symptom)))
    }
}

/// How the test ends, if that needs no fresh process.
pub(super) fn count_verdict(verdict: Screened, quick: &mut QuickRuns) -> Option<Ending> {
    match verdict {
        Screened::Uneventful { code, is_rechecked, .. } => {
            (quick.runs, quick.rechecked) = (quick.runs + 1, quick.rechecked + u64::from(is_rechecked));
            Some(Ending::Exited { code })
        }
        Screened::NeedsFork(reason) => {
            quick.add_forked(reason, 1);
            None
        }
    }
}
