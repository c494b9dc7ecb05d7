//! The ways to run a test.

mod execute;
mod heap;
mod start;
mod units;

use std::{collections::BTreeMap, time::Duration};

use spandrel_context::{Edge, Tally};
use spandrel_core::{events::Effort, outcome::Stack, system_test::SystemTest};

use crate::{
    coverage::Traps,
    error::{During, RunError, StartError},
    executor::Executor,
    files::changes::Left,
    heap_checker::HeapChecker,
    purpose::{Purpose, RunSpec},
    rejections::Rejections,
    report::{Located, Run, Screened, Screening, Survey},
    setup::Module,
    target::Target,
};
pub(crate) use start::RANDOM_ADDRESSES;

/// A run with fewer steps is not worth the making of a snapshot, only to see how many that spares.
const STEPS_WORTH_DIVIDING: u64 = 10_000;

/// Runs tests of one program. It belongs to the thread that started it.
pub struct Tracer {
    /// These go before the target, whose folder they work in.
    executor: Executor,
    /// These two are started when they are first needed.
    heap_checker: Option<HeapChecker>,
    survey_executor: Option<Executor>,
    rejections: Rejections,
    target: Target,
    dry_run: Option<SystemTest>,
    shortfalls: Tally,
}

impl Tracer {
    /// Indexed by `ModuleId`.
    pub fn modules(&self) -> &[Module] {
        &self.target.binaries.modules
    }

    /// Options and keywords, guessed from the program's constants.
    pub fn tokens(&self) -> Vec<Vec<u8>> {
        let modules = self.modules();
        self.target.binaries.driver.as_ref().map_or_else(|| modules[0].image.tokens(), |driver| driver.tokens(modules))
    }

    pub fn is_sanitized(&self) -> bool {
        self.target.binaries.is_sanitized
    }

    /// What is lost on this program and machine, by reason. Fixed at the start.
    pub fn shortfalls(&self) -> &Tally {
        &self.shortfalls
    }

    /// No later run reports these as new, or stops for them.
    pub fn learn(&mut self, edges: &[Edge]) {
        edges.iter().for_each(|&edge| self.target.binaries.coverage.learn(edge));
    }

    /// Whether a run that takes the edge can tell so.
    pub fn can_see(&self, edge: Edge) -> bool {
        self.target.binaries.coverage.can_see(edge)
    }

    /// From now on every run counts each way as a survey does, and not only the turns of loops.
    pub fn count_every_edge(&mut self) -> Result<(), StartError> {
        if self.target.binaries.coverage.count_every_way() { self.executor.restart(&mut self.target) } else { Ok(()) }
    }

    /// `timeout` counts the run's processor time and the time in which it is blocked.
    pub fn run(&mut self, test: &SystemTest, timeout: Duration) -> Result<Run, RunError> {
        let mut trace = self.execute(RunSpec::new(test, timeout, Purpose::Cover(Traps::Unlearnt)))?;
        Ok(self.conclude(&mut trace))
    }

    /// Makes quick runs. The first test gets a verdict, and so may others that have none. Their files' contents may
    /// differ, but not their names. No run of it counts as the last.
    pub fn screen(
        &mut self,
        screening: Screening,
        tests: &[SystemTest],
        verdicts: &mut [Option<Screened>],
        timeout: Duration,
    ) -> Result<(), RunError> {
        match screening {
            Screening::Coverage => {
                let spec = RunSpec::new(&tests[0], timeout, Purpose::Cover(Traps::Unlearnt));
                self.executor.screen(&mut self.target, spec, tests, verdicts)?;
                self.rejections.screen(&mut self.target, spec, tests, verdicts)
            }
            Screening::Canaries => {
                let (checker, target) = self.heap_checker()?;
                checker.screen(target, tests, verdicts, timeout)
            }
        }
    }

    /// A run and its stdout.
    pub fn run_captured(&mut self, test: &SystemTest, timeout: Duration) -> Result<(Run, Vec<u8>), RunError> {
        Ok((self.run(test, timeout)?, self.stdout()?))
    }

    /// That of the last run.
    pub fn stdout(&self) -> Result<Vec<u8>, RunError> {
        self.target.files.streams.stdout().during("read the program's stdout")
    }

    /// What a server said before the first message of `test`, and after each that it was sent. `None` unless the last
    /// run was of that dialogue.
    pub fn replies(&self, test: &SystemTest) -> Option<Vec<Vec<u8>>> {
        let (request, starts) = &self.target.last_dialogue;
        let stdout = self.stdout().ok().filter(|_| *request == test.request && !starts.is_empty())?;
        let ends = starts.iter().copied().chain([stdout.len()]);
        [0].iter().chain(starts).zip(ends).map(|(&start, end)| stdout.get(start..end).map(Vec::from)).collect()
    }

    /// What the last run, which was of `test`, has changed in its working directory and, under `~/`, in its home.
    /// If it wrote anything, that includes the paths that `is_wanted` chooses.
    pub fn written(&self, test: &SystemTest, is_wanted: impl Fn(&[u8]) -> bool) -> BTreeMap<Vec<u8>, Left> {
        self.target.files.workdir.changes(&test.files, is_wanted)
    }

    /// Changes `Setup::clock_seconds` for the runs to come.
    pub fn set_clock(&mut self, seconds: u64) {
        self.target.clock_seconds = seconds;
    }

    /// A slow run that tells all that the test covers and does.
    pub fn survey(&mut self, test: &SystemTest, timeout: Duration) -> Result<Survey, RunError> {
        let spec = |traps| RunSpec::new(test, timeout, Purpose::Survey(traps));
        let survey_executor = match self.survey_executor.take() {
            Some(survey_executor) => survey_executor,
            None => {
                let variables = self.target.variables.clone();
                Executor::start(&mut self.target, variables, Some(Traps::Flags))?
            }
        };
        let mut trace = self.survey_executor.insert(survey_executor).execute(&mut self.target, spec(Traps::Flags))?;
        if trace.coverage.has_given_up || self.has_panicked(&trace)? || self.may_be_smashed(&trace) {
            // It has met a signal, a second task or a panic, as no quick run may.
            let effort = Effort { start_up_steps: 0, later_steps: trace.steps, needs_fork: true };
            trace = self.execute(spec(Traps::All))?;
            return Ok(Survey { effort, ..self.describe(trace)? });
        }
        self.describe(trace)
    }

    /// Tells the steps of a survey's start-up from its later ones. That may take runs of its own.
    pub fn divide_effort(&mut self, test: &SystemTest, effort: Effort, timeout: Duration) -> Result<Effort, RunError> {
        let Some(executor) = self.survey_executor.as_mut().filter(|_| effort.later_steps >= STEPS_WORTH_DIVIDING)
        else {
            return Ok(effort);
        };
        let spec = RunSpec::new(test, timeout, Purpose::Survey(Traps::Flags));
        let start_up_steps = executor.start_up_steps(&mut self.target, spec)?;
        Ok(Effort { start_up_steps, later_steps: effort.later_steps.saturating_sub(start_up_steps), ..effort })
    }

    /// The same without edges: a process of its own, with no traps and no variables of ours.
    pub fn run_plain(&mut self, test: &SystemTest, timeout: Duration) -> Result<Survey, RunError> {
        let spec = RunSpec::new(test, timeout, Purpose::Plain);
        let mut trace = self.execute_plain(spec)?;
        self.blame_wrong_return(&mut trace, spec)?;
        let panic_stack = trace.recording.panic_stack.take();
        trace.take_panic(panic_stack);
        self.describe(trace)
    }

    /// A plain run in another world, counted from 1: it has other addresses, random bytes and measured times.
    pub fn run_elsewhere(&mut self, test: &SystemTest, timeout: Duration, world: u32) -> Result<Survey, RunError> {
        self.target.world = world;
        let trace = self.execute_plain(RunSpec::new(test, timeout, Purpose::Plain));
        self.target.world = 0;
        self.describe(trace?)
    }

    /// A plain run whose output is thrown away. The stacks show where it spent its later part.
    pub fn run_sampled(&mut self, test: &SystemTest, timeout: Duration) -> Result<(Run, Vec<Stack>), RunError> {
        let mut trace = self.execute_plain(RunSpec::new(test, timeout, Purpose::Sample))?;
        let run = self.conclude(&mut trace);
        let samples = trace.recording.samples.later_part().into_iter().chain(run.stack.clone()).collect();
        Ok((run, samples))
    }

    /// Where the program writes each of these places of its stderr, which are sorted, and where it exits.
    pub fn locate(&mut self, test: &SystemTest, timeout: Duration, places: &[u64]) -> Result<Located, RunError> {
        Ok(self.execute_once(RunSpec::new(test, timeout, Purpose::Locate(places)))?.recording.located)
    }
}
