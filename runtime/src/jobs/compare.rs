//! What the jobs do besides in a campaign that has a second program.

use std::time::{Duration, Instant};

use anyhow::Result;
use spandrel_context::{Context, Edge, ModuleId};
use spandrel_core::alarm::{Counterpart, Difference, Symptom};
use spandrel_core::events::{ForkReason, Mapping, Origin, TestIndex, Unit};
use spandrel_core::outcome::Ending;
use spandrel_core::schedule;
use spandrel_core::system_test::SystemTest;
use spandrel_explorer::{self as explorer, Exploration, Request};
use spandrel_ptrace_tracer::{NotCarved, Run, Screened, Start, Survey, Watch, Watched};

use super::{Budget, Worker, ran_to_its_end};
use crate::differences::{Answer, Pair};
use crate::program::recording_limit;
use crate::program::reference::ReferenceTracer;

/// What the second program's run of a test adds to the program's own.
#[derive(Default)]
pub(super) struct Compared {
    pub ending: Option<Ending>,
    pub new_edges: Vec<Edge>,
    pub is_compared: bool,
    pub difference: Option<Difference>,
    /// The difference, if it is worth a triage.
    pub suspect: Option<Symptom>,
    /// What the run of a seed took.
    pub micros: Option<u64>,
}

/// The second program, if `module` is one of its own.
fn holding(pair: &mut Option<Pair>, module: Option<ModuleId>) -> Option<&mut ReferenceTracer> {
    pair.as_mut().map(|pair| &mut pair.second).filter(|second| module.is_some_and(|module| second.holds(module)))
}

fn module_of(start: Start) -> Option<ModuleId> {
    if let Start::Call { function, .. } = start { Some(function.module) } else { None }
}

impl Worker {
    /// Tells each program's tracer of its own.
    pub(super) fn learn(&mut self, edges: &[Edge]) {
        let own_modules = self.tracer.modules().len() as u32;
        self.tracer.learn(&Vec::from_iter(edges.iter().copied().filter(|edge| edge.module.0 < own_modules)));
        self.pair.iter_mut().for_each(|pair| pair.second.learn(edges));
    }

    pub(super) fn can_see(&self, edge: Edge) -> bool {
        match self.pair.as_ref().filter(|pair| pair.second.holds(edge.module)) {
            Some(pair) => pair.second.can_see(edge) && self.is_only_old(edge),
            None => self.tracer.can_see(edge),
        }
    }

    /// In the program that holds the function. The run is the program's own, as each in the journal is.
    pub(super) fn carve(
        &mut self,
        test: &SystemTest,
        limit: Duration,
        start: Start,
    ) -> Result<(Run, Result<Context, NotCarved>)> {
        match holding(&mut self.pair, module_of(start)) {
            Some(second) => Ok((self.tracer.run(test, limit)?, second.carve(test, limit, start)?)),
            None => Ok(self.tracer.carve(test, limit, start)?),
        }
    }

    /// Like `carve`.
    pub(super) fn watch(&mut self, test: &SystemTest, limit: Duration, watch: &Watch) -> Result<Watched> {
        match holding(&mut self.pair, module_of(watch.start).or(watch.goal.map(|goal| goal.module))) {
            Some(second) => Ok(Watched { run: self.tracer.run(test, limit)?, ..second.watch(test, limit, watch)? }),
            None => Ok(self.tracer.watch(test, limit, watch)?),
        }
    }

    fn is_due(&self, suspect: &Symptom, is_notable: bool) -> bool {
        !self.own_symptoms.contains(&suspect.site) && schedule::is_difference_due(&self.campaign, suspect, is_notable)
    }

    /// The verdict on a mutant of `parent`, given both programs' quick runs.
    pub(super) fn quick_verdict(
        &self,
        test: &SystemTest,
        parent: TestIndex,
        mut own: Screened,
        other: Option<Screened>,
    ) -> Screened {
        let (Some(pair), Some(mut other), Some(answer)) = (&self.pair, other, Answer::of_quick(&mut own)) else {
            return own;
        };
        let Some(other) = Answer::of_quick(&mut other) else { return other };
        match pair.suspect(test, &answer, &other, parent.0) {
            Some(suspect) if self.is_due(&suspect, false) => Screened::NeedsFork(ForkReason::Differs),
            _ => own,
        }
    }

    /// `run` must be the tracer's last, of a test that was made from `parent`.
    pub(super) fn compare(
        &mut self,
        test: &SystemTest,
        run: &Run,
        parent: TestIndex,
        is_notable: bool,
        limit: Duration,
    ) -> Result<Compared> {
        let Some(pair) = &mut self.pair else { return Ok(Compared::default()) };
        let own = Answer::of_run(&self.tracer, test, run)?;
        let Some((run, other)) = pair.run(test, &own, limit)? else { return Ok(Compared::default()) };
        let suspect = pair.suspect(test, &own, &other, parent.0);
        Ok(Compared {
            ending: Some(run.ending),
            new_edges: if ran_to_its_end(run.ending) { run.new_edges } else { Vec::new() },
            difference: suspect.as_ref().and_then(|suspect| suspect.failure.difference()),
            suspect: suspect.filter(|suspect| self.is_due(suspect, is_notable)),
            ..Compared::default()
        })
    }

    /// For a test that the tracer has run others since.
    pub(super) fn compare_anew(&mut self, test: &SystemTest, parent: TestIndex, limit: Duration) -> Result<Compared> {
        if self.pair.is_none() {
            return Ok(Compared::default());
        }
        let run = self.tracer.run(test, limit)?;
        self.compare(test, &run, parent, false, limit)
    }

    /// Adds to `survey`, which must be the tracer's last run, what the second program covers and reads.
    pub(super) fn survey_second(
        &mut self,
        budget: Budget,
        index: TestIndex,
        test: &SystemTest,
        survey: &mut Survey,
    ) -> Result<Compared> {
        let (Some(pair), limit) = (&mut self.pair, recording_limit(budget.timeout)) else {
            return Ok(Compared::default());
        };
        let own = Answer::of_survey(&self.tracer, test, survey);
        let second = pair.survey(test, &own, limit)?.filter(|(second, _)| ran_to_its_end(second.run.ending));
        let Some((second, other)) = second else { return Ok(Compared::default()) };
        // With their traps, the run that times a seed would take many times as long.
        pair.second.learn(if ran_to_its_end(survey.run.ending) { &second.edges } else { &[] });
        survey.edges.extend(second.edges);
        if pair.counterpart() == Counterpart::Old {
            survey.read.extend(second.read);
            survey.read.sort_unstable();
            survey.read.dedup();
        }
        survey.effort.needs_fork |= second.effort.needs_fork;
        let is_seed = matches!(self.campaign.progress().origins()[index.0 as usize], Origin::Seed(_));
        let (is_compared, began) = (pair.compares(&own, &other), Instant::now());
        let timed = is_seed.then(|| pair.run(test, &own, limit)).transpose()?;
        let (micros, suspect) =
            (timed.map(|_| began.elapsed().as_micros() as u64), pair.suspect(test, &own, &other, index.0));
        Ok(Compared {
            difference: suspect.as_ref().and_then(|suspect| suspect.failure.difference()),
            suspect: suspect.filter(|suspect| is_seed || self.is_due(suspect, true)),
            is_compared,
            micros,
            ..Compared::default()
        })
    }

    /// The old program's whole run, if the solver is to follow that of the program itself.
    pub(super) fn old_context(&mut self, budget: Budget, unit: Unit, test: &SystemTest) -> Result<Option<Context>> {
        let is_wanted = unit.mapping == Mapping::Exact && unit.symbolic;
        let Some(pair) = self.pair.as_mut().filter(|pair| is_wanted && pair.counterpart() == Counterpart::Old) else {
            return Ok(None);
        };
        Ok(pair.second.carve(test, recording_limit(budget.timeout), Start::Entry)?.ok())
    }

    /// Looks for inputs that set the two runs apart, and explores the code that only the old program has.
    pub(super) fn explore_old(
        &self,
        unit: Unit,
        [new, old]: [&Context; 2],
        request: &Request,
        found: &mut Exploration,
    ) {
        if unit.effort == 0 {
            found.absorb(explorer::tell_apart(new, old, request));
        }
        let progress = self.campaign.progress();
        let mut edges = progress.coverage_of(unit.test).iter().map(|number| progress.edges()[number as usize]);
        if edges.any(|edge| self.is_only_old(edge)) {
            found.absorb(explorer::explore(old, request));
        }
    }

    /// The old program's functions count as callable only if the new one has not the same.
    fn is_only_old(&self, edge: Edge) -> bool {
        edge.module.0 as usize >= self.tracer.modules().len()
            && self.campaign.build().function_at(edge.source()).is_some_and(|(_, function)| function.callable)
    }
}
