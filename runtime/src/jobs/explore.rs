//! Carving a call, finding its parameters, and exploring it.

use anyhow::{Context as _, Result};
use spandrel_context::{Context, Edge, Goal, Parameter};
use spandrel_core::anatomy::Anatomy;
use spandrel_core::events::{Carved, Explored, Mapping, PageHash, Pages, Queried, Rerun, TestIndex, Unit, Work};
use spandrel_core::mutate::Sources;
use spandrel_core::system_test::SystemTest;
use spandrel_explorer::{self as explorer, Input, Request};
use spandrel_ptrace_tracer::{NotCarved, Start, Watch};

use super::{Budget, Worker};
use crate::names::unit_name;
use crate::program::recording_limit;

/// How long a generator goes on without a find at the least effort, in units of about one emulated instruction.
const MATCH_PATIENCE: u64 = 400_000;
const EXACT_PATIENCE: u64 = 1_500_000;
/// A whole run reads all of a large input before it gets to the last bytes.
const PATIENCE_PER_BYTE: u64 = 16;
const PATIENCE_GROWTH_PER_EFFORT: u64 = 3;
/// How many more tests one carve may serve to dissect.
const DISSECTED_WITH_ONE: usize = 15;
/// How many of the functions that cannot be carved for one reason `status` names. `log` has them all.
const MAX_NAMED_FAILURES: usize = 8;
/// A system call's write of this many bytes is journaled once, as a page is.
const LONG_WRITE: usize = 256;

pub(super) fn start_of(mapping: Mapping) -> Start {
    match mapping {
        Mapping::Match { function, call } => Start::Call { function, call },
        Mapping::Exact => Start::Entry,
    }
}

impl Worker {
    pub(super) fn explore(&mut self, budget: Budget, unit: Unit) -> Result<()> {
        let test = self.campaign.test(unit.test).context("the job's test is missing")?;
        let (run, context) = self.carve(&test, recording_limit(budget.timeout), start_of(unit.mapping))?;
        let runs = vec![Rerun { assignments: Vec::new(), ending: run.ending }];
        let mut explored = Explored { job: budget.job, runs, ..Default::default() };
        let leaves_whole_runs = self.campaign.stretch().policy.has_both_tiers() && unit.mapping != Mapping::Exact;
        match context {
            Ok(context) if leaves_whole_runs && explorer::is_whole_program(&context) => {
                explored.dropped.add("carve: start-up code and main are left to exact mapping", 1);
            }
            Ok(context) => self.explore_context(budget, unit, &test, context, &mut explored)?,
            Err(reason) => explored.dropped.add(&self.carve_failure(reason, unit.mapping), 1),
        }
        self.report(explored)
    }

    fn carve_failure(&self, reason: NotCarved, mapping: Mapping) -> String {
        let why = format!("carve: {reason}");
        let named = format!("{why}, at {}", unit_name(self.campaign.build(), mapping));
        let earlier = || self.campaign.progress().counts().dropped.iter().map(|(text, _)| text);
        let has_room = earlier().filter(|text| text.starts_with(&why)).count() < MAX_NAMED_FAILURES;
        // A call that is not reached is no obstacle: it is how a function's last call is found.
        let is_obstacle = !matches!(reason, NotCarved::NotReached);
        if is_obstacle && (has_room || earlier().any(|text| text == named)) { named } else { why }
    }

    fn explore_context(
        &mut self,
        budget: Budget,
        unit: Unit,
        test: &SystemTest,
        context: Context,
        explored: &mut Explored,
    ) -> Result<()> {
        let vary = self.campaign.stretch().policy.vary;
        let parameters = match unit.mapping {
            Mapping::Match { .. } => self.map(budget, unit, test, &context, &Input::all_of(test, vary), explored)?,
            Mapping::Exact => Vec::new(),
        };
        let (mapping, patience) = match unit.mapping {
            Mapping::Match { .. } => (explorer::Mapping::Match(&parameters), MATCH_PATIENCE),
            Mapping::Exact => (explorer::Mapping::Exact, EXACT_PATIENCE + PATIENCE_PER_BYTE * test.size() as u64),
        };
        let old = self.old_context(budget, unit, test)?;
        let progress = self.campaign.progress();
        let (donors, tokens) = (progress.donors(), progress.tokens());
        let request = Request {
            test,
            sources: Sources { donors, tokens, vary, unread: &[], longest: u32::MAX },
            mapping,
            anatomy: progress.anatomies().of(unit.test),
            solve: unit.symbolic,
            fuzz: unit.fuzz,
            is_wanted: &|goal| self.scheduler.wants(&self.campaign, goal, unit.mapping) && self.is_measured(goal),
            is_due: &|attempt| self.scheduler.is_due(&self.campaign, attempt, &unit),
            is_handed_over: &|edge| {
                unit.mapping == Mapping::Exact
                    && self.scheduler.hands_over_new_functions(&self.campaign)
                    && self.enters_new_function(edge)
            },
            staleness: &|edge| self.scheduler.staleness(&self.campaign, edge),
            heartbeat: &|| self.heartbeat(),
            patience: patience * PATIENCE_GROWTH_PER_EFFORT.pow(unit.effort.into()),
            effort: unit.effort,
            share: unit.share,
            seed: unit.seed,
        };
        let began = std::time::Instant::now();
        let mut dissected = vec![unit.test];
        let mut found = if unit.only_dissects() {
            // The context knows only its own test's files.
            let paths = |test: &SystemTest| Vec::from_iter(test.files.iter().map(|file| file.path.clone()));
            let others = self.scheduler.undissected(&self.campaign).into_iter().take(DISSECTED_WITH_ONE);
            let others = others.filter_map(|index| Some((index, self.campaign.test(index)?)));
            let others = others.filter(|(_, other)| paths(other) == paths(test)).map(|(index, other)| {
                dissected.push(index);
                other
            });
            explorer::dissect(&context, &request, progress.anatomies().codecs(), others)
        } else {
            explorer::explore(&context, &request)
        };
        old.iter().for_each(|old| self.explore_old(unit, [&context, old], &request, &mut found));
        explored.micros = began.elapsed().as_micros() as u64;
        let anatomies = dissected.into_iter().zip(found.anatomies);
        let is_news = |(test, anatomy): &(TestIndex, Anatomy)| {
            progress.anatomies().of(*test).is_none_or(|known| known.layers().count() < anatomy.layers().count())
        };
        explored.anatomies = anatomies.filter(is_news).collect();
        explored.work = Work { symbolic: found.solving_work, fuzz: found.fuzzing_work };
        explored.dropped.merge(&found.tally);
        if unit.only_dissects() {
            return Ok(());
        }
        explored.carved = true;
        explored.parameters = parameters.len() as u32;
        explored.unit_runs = found.unit_runs;
        explored.queries = found.queries.len() as u64;
        // The fuzzer never runs out of things to try.
        explored.cut_short = found.cut_short || self.campaign.stretch().policy.fuzz;
        explored.candidates = found.candidates;
        explored.resisted = found.resisted;
        explored.tokens = found.tokens.into_iter().filter(|token| !tokens.contains(token)).collect();
        explored.passed = found.passed.into_iter().filter(|passed| self.passed_sent.insert(*passed)).collect();
        self.report_context(budget, context, parameters, found.touched)?;
        if found.queries.is_empty() { Ok(()) } else { self.report(Queried { job: budget.job, queries: found.queries }) }
    }

    fn enters_new_function(&self, edge: Edge) -> bool {
        let function = self.campaign.build().function_at(edge.target());
        let is_entry = edge.is_block() && function.is_some_and(|(start, info)| start == edge.target() && info.callable);
        is_entry && !self.campaign.progress().has_reached(Goal::Edge(edge))
    }

    /// The emulator also starts blocks after calls and in the PLT, where no system run can confirm them.
    fn is_measured(&self, goal: Goal) -> bool {
        let Goal::Edge(edge) = goal else { return true };
        self.can_see(edge)
    }

    /// The values that match a piece of the input, and that follow it when it changes.
    fn map(
        &mut self,
        budget: Budget,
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
            let changed =
                self.campaign.with_values(test, &probe.assignments).filter(|_| runs.len() < budget.runs as usize)?;
            let watch = Watch { start: start_of(unit.mapping), probes: probe.places.clone(), goal: None };
            let watched =
                self.watch(&changed, budget.timeout * 2, &watch).map_err(|error| failure = Some(error)).ok()?;
            runs.push(Rerun { assignments: probe.assignments.clone(), ending: watched.run.ending });
            self.heartbeat();
            watched.values
        });
        failure.map_or(Ok(parameters), Err)
    }

    /// Journals the context with the pages that the unit touched: the rest had no bearing on what was found.
    fn report_context(
        &mut self,
        budget: Budget,
        context: Context,
        parameters: Vec<Parameter>,
        mut touched: Vec<u64>,
    ) -> Result<()> {
        touched.sort_unstable();
        let Context { registers, regions, pages, program_break, modules, routines, strings, files, mut syscalls } =
            context;
        let mut new_pages = Vec::new();
        let mut store = |bytes: &[u8]| {
            let hash: PageHash = *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes");
            new_pages.extend(self.pages_sent.insert(hash).then(|| (hash, bytes.to_vec())));
            hash
        };
        let pages = pages.iter().filter(|page| touched.binary_search(&page.address).is_ok());
        let pages = pages.map(|page| (page.address, store(&page.bytes[..]))).collect();
        let mut long_writes = Vec::new();
        for (call, syscall) in (0..).zip(&mut syscalls) {
            for (index, write) in (0..).zip(&mut syscall.writes).filter(|(_, write)| write.bytes.len() >= LONG_WRITE) {
                long_writes.push(((call, index), store(&std::mem::take(&mut write.bytes))));
            }
        }
        if !new_pages.is_empty() {
            self.report(Pages { pages: new_pages })?;
        }
        self.report(Carved {
            job: budget.job,
            registers: Box::new(registers),
            regions,
            pages,
            program_break,
            modules,
            routines,
            strings,
            files,
            syscalls,
            long_writes,
            parameters,
        })
    }
}
