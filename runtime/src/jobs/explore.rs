//! Carving a call, finding its parameters, and exploring it.

use anyhow::{Context as _, Result};
use spandrel_context::{Context, Finder, Goal, Parameter, Query};
use spandrel_core::events::{Carved, Explored, Mapping, PageHash, Pages, Queried, Rerun, Unit};
use spandrel_core::lift;
use spandrel_core::system_test::SystemTest;
use spandrel_explorer::{self as explorer, Generator, Input, Request};
use spandrel_ptrace_tracer::{Start, Watch};

use super::{Terms, Worker, recording_limit};

/// Budgets at the least effort, in units of about one emulated instruction.
const MATCH_BUDGET: u64 = 3_000_000;
const EXACT_BUDGET: u64 = 12_000_000;
const BUDGET_GROWTH_PER_EFFORT: u64 = 3;

pub(super) fn start_of(mapping: Mapping) -> Start {
    match mapping {
        Mapping::Match { function, call } => Start::Call { function, call },
        Mapping::Exact => Start::Entry,
    }
}

impl Worker {
    pub(super) fn explore(&mut self, terms: Terms, unit: Unit) -> Result<()> {
        let test = self.campaign.test(unit.test).context("the job's test is missing")?.clone();
        let (run, context) = self.tracer.carve(&test, recording_limit(terms.timeout), start_of(unit.mapping))?;
        let runs = vec![Rerun { assignments: Vec::new(), ending: run.ending }];
        let mut explored = Explored { job: terms.job, runs, ..Default::default() };
        match context {
            Ok(context) => self.explore_context(terms, unit, &test, context, &mut explored)?,
            Err(reason) => explored.dropped.add(&format!("carve: {reason}"), 1),
        }
        self.report(explored)
    }

    fn explore_context(
        &mut self,
        terms: Terms,
        unit: Unit,
        test: &SystemTest,
        context: Context,
        explored: &mut Explored,
    ) -> Result<()> {
        let parts = test.varying_parts(self.campaign.stretch().policy.vary);
        let inputs: Vec<Input> =
            parts.into_iter().filter_map(|part| Some(Input { part, bytes: test.part(part)? })).collect();
        let parameters = match unit.mapping {
            Mapping::Match { .. } => self.map(terms, unit, test, &context, &inputs, explored)?,
            Mapping::Exact => Vec::new(),
        };
        let (mapping, budget) = match unit.mapping {
            Mapping::Match { .. } => (explorer::Mapping::Match(&parameters), MATCH_BUDGET),
            Mapping::Exact => (explorer::Mapping::Exact, EXACT_BUDGET),
        };
        let budget = budget * BUDGET_GROWTH_PER_EFFORT.pow(unit.effort.into());
        let (mut queries, mut touched): (Vec<Query>, Vec<u64>) = Default::default();
        let generators = [unit.symbolic.then_some(Generator::Symbolic), unit.fuzz.then_some(Generator::Fuzz)];
        for generator in generators.into_iter().flatten() {
            let is_taken = |goal: Goal| explored.candidates.iter().any(|candidate| candidate.goal == goal);
            let wanted = |goal: Goal| self.campaign.progress().wants(goal, unit.mapping) && !is_taken(goal);
            let may_add_arguments = self.campaign.stretch().policy.vary.args;
            let request = Request {
                inputs: &inputs,
                may_add_arguments,
                mapping,
                generator,
                wanted: &wanted,
                budget,
                seed: unit.seed,
            };
            let mut exploration = explorer::explore(&context, &request);
            for candidate in &mut exploration.candidates {
                if let Finder::Query(index) = &mut candidate.finder {
                    *index += queries.len() as u32;
                }
            }
            match generator {
                Generator::Symbolic => {
                    explored.work.symbolic += exploration.work;
                    explored.cut_short = exploration.work >= budget;
                }
                Generator::Fuzz => explored.work.fuzz += exploration.work,
            }
            explored.unit_runs += exploration.unit_runs;
            explored.candidates.append(&mut exploration.candidates);
            explored.tokens.append(&mut exploration.tokens);
            explored.dropped.merge(&exploration.tally);
            queries.append(&mut exploration.queries);
            touched.append(&mut exploration.touched);
            self.show_life();
        }
        let known_tokens = self.campaign.progress().tokens();
        explored.tokens.retain(|token| !known_tokens.contains(token));
        explored.carved = true;
        explored.parameters = parameters.len() as u32;
        explored.queries = queries.len() as u64;
        let gave_up = queries.iter().filter(|query| query.answer == spandrel_context::Answer::Unknown);
        explored.too_hard = gave_up.map(|query| query.goal).collect();
        self.report_context(terms, context, parameters, touched)?;
        if queries.is_empty() { Ok(()) } else { self.report(Queried { job: terms.job, queries }) }
    }

    /// The values that match a piece of the input, and that follow it when it changes.
    fn map(
        &mut self,
        terms: Terms,
        unit: Unit,
        test: &SystemTest,
        context: &Context,
        inputs: &[Input],
        explored: &mut Explored,
    ) -> Result<Vec<Parameter>> {
        let Explored { runs, dropped, .. } = explored;
        let matches = explorer::find_matches(context, inputs, dropped);
        let mut failure = None;
        let parameters = explorer::weed_out(context, inputs, &matches, dropped, |probe| {
            let changed = lift::apply(test, &probe.assignments).filter(|_| runs.len() < terms.runs as usize)?;
            let watch = Watch { start: start_of(unit.mapping), probes: probe.places.clone(), goal: None };
            let watched =
                self.tracer.watch(&changed, terms.timeout * 2, &watch).map_err(|error| failure = Some(error)).ok()?;
            runs.push(Rerun { assignments: probe.assignments.clone(), ending: watched.run.ending });
            self.show_life();
            watched.values
        });
        failure.map_or(Ok(parameters), |error| Err(error.into()))
    }

    /// Journals the context with the pages that the unit touched: the rest had no bearing on what was found.
    fn report_context(
        &mut self,
        terms: Terms,
        context: Context,
        parameters: Vec<Parameter>,
        mut touched: Vec<u64>,
    ) -> Result<()> {
        touched.sort_unstable();
        let (mut pages, mut new_pages) = (Vec::new(), Vec::new());
        for page in context.pages.iter().filter(|page| touched.binary_search(&page.address).is_ok()) {
            let hash: PageHash = *blake3::hash(&page.bytes[..]).as_bytes().first_chunk().expect("a hash has 32 bytes");
            pages.push((page.address, hash));
            if self.pages_sent.insert(hash) {
                new_pages.push((hash, page.bytes.to_vec()));
            }
        }
        if !new_pages.is_empty() {
            self.report(Pages { pages: new_pages })?;
        }
        let Context { registers, regions, program_break, modules, routines, strings, files, syscalls, .. } = context;
        self.report(Carved {
            job: terms.job,
            registers: Box::new(registers),
            regions,
            pages,
            program_break,
            modules,
            routines,
            strings,
            files,
            syscalls,
            parameters,
        })
    }
}
