//! Putting a unit's candidates to the test of a real run.

use anyhow::{Context, Result};
use spandrel_context::{Candidate, Goal};
use spandrel_core::alarm::Failure;
use spandrel_core::events::{Find, Lift, LiftOutcome, Lifted, Unit, Verdict};
use spandrel_core::lift::{self, Observed};
use spandrel_core::outcome::Ending;
use spandrel_ptrace_tracer::Watch;
use spandrel_workers::stop_is_pending;

use super::explore::start_of;
use super::{Budget, Worker};

/// A watched run stops at the function's every call until the carved one.
const WATCH_SLOWDOWN: u32 = 2;

impl Worker {
    pub(super) fn lift(&mut self, budget: Budget, job: &Lift) -> Result<()> {
        let mut runs = 0;
        for candidate in &job.candidates {
            let outcome = self.try_candidate(Budget { runs: budget.runs - runs, ..budget }, job.unit, candidate)?;
            runs += outcome.run_count() as u32;
            self.report(Lifted { job: budget.job, outcome })?;
            if runs >= budget.runs || stop_is_pending() {
                break;
            }
        }
        Ok(())
    }

    fn try_candidate(&mut self, budget: Budget, unit: Unit, candidate: &Candidate) -> Result<LiftOutcome> {
        let edge = match candidate.goal {
            Goal::Edge(edge) => Some(edge),
            Goal::Fault { .. } | Goal::Difference(_) => None,
        };
        if self.campaign.progress().has_reached(candidate.goal) || self.own_goals.contains(&candidate.goal) {
            return Ok(LiftOutcome::Overtaken);
        }
        let parent = &self.campaign.test(unit.test).context("the job's test is missing")?;
        let Some(test) = self.campaign.with_values(parent, &candidate.assignments).filter(|test| test != parent) else {
            return Ok(LiftOutcome::Unliftable);
        };
        let expectations = lift::expectations(parent, &candidate.assignments);
        let probes = expectations.iter().map(|expected| (expected.location, expected.wanted.len() as u32)).collect();
        let watch = Watch { start: start_of(unit.mapping), probes, goal: edge };
        let mut watched = self.watch(&test, budget.timeout * WATCH_SLOWDOWN, &watch)?;
        let ending = watched.run.ending;
        // Only a watch counts a loop's turns, so the run does not report this edge by itself.
        watched.run.new_edges.extend(edge.filter(|edge| watched.goal_reached && edge.bucket > 0));
        let crashed = matches!(Failure::of(ending), Some(Failure::Signal(_)));
        let is_fault = matches!(candidate.goal, Goal::Fault { .. });
        let compared = self.compare(&test, &watched.run, unit.test, edge.is_none(), budget.timeout * WATCH_SLOWDOWN)?;
        let differs = compared.difference.is_some();
        let mut find = self.find(&test, watched.run, compared, budget.timeout)?;
        let (checks, caught) = match ending {
            Ending::Exited { .. } if is_fault => {
                self.examine_fully(&test, Budget { runs: budget.runs - 1, ..budget })?
            }
            _ => (Vec::new(), None),
        };
        let crashed = crashed || caught.is_some();
        if let Some(symptom) = caught.filter(|symptom| self.is_news(&test, symptom)) {
            let bare = || Box::new(Find { test, new_edges: Vec::new(), symptom: None, expected: None });
            find.get_or_insert_with(bare).symptom = Some(symptom);
        }
        let observed = Observed {
            goal_reached: match candidate.goal {
                Goal::Edge(_) => watched.goal_reached,
                Goal::Fault { .. } => crashed,
                Goal::Difference(_) => differs,
            },
            found_something_new: find.as_ref().is_some_and(|find| crashed || !find.new_edges.is_empty()),
            values: watched.values.as_deref(),
        };
        let verdict = lift::judge(&expectations, &observed);
        if is_fault && verdict == Verdict::Confirmed {
            self.own_goals.insert(candidate.goal);
        }
        Ok(LiftOutcome::Ran { verdict, ending, checks, find })
    }
}
