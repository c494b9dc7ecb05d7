//! The ways to run a test.

use std::{collections::BTreeMap, time::Duration};

use spandrel_context::{Context, Edge, ModuleId, Site, Tally};
use spandrel_core::{
    events::Effort,
    heap_error::{Allocation, Guard, HeapError},
    outcome::{Ending, Limit, Stack},
    system_test::SystemTest,
};

use crate::{
    coverage::{Coverage, Traps},
    driver::Driver,
    error::{During, NotCarved, RunError, StartError},
    executor::{Executor, exec, network_server},
    files::{changes::Left, scratch},
    heap_checker::{self, HeapChecker},
    kernel::procfs,
    modules::{self, Executed},
    purpose::{DRY_RUN_LIMIT, Purpose, RunSpec},
    recording::{Unit, panic, returns},
    rejections::Rejections,
    report::{Checked, Located, Run, Screened, Screening, Start, Survey, Watch, Watched},
    sanitizers,
    setup::{Module, Setup},
    supervisor::Trace,
    target::Target,
};

const FLICKER_REPEATS: usize = 2;
/// A run with fewer steps is not worth the making of a snapshot, only to see how many that spares.
const STEPS_WORTH_DIVIDING: u64 = 10_000;
pub(crate) const RANDOM_ADDRESSES: &str = "addresses are random here, so runs may differ";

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
    /// Two of the reasons in `shortfalls`.
    pub const CROWDED_JUMPS: &str = "jumps with no room for a trap on each way";
    pub const CROWDED_CHOICES: &str = "conditional moves and sets with no room for a trap";
    const UNREPEATABLE: &str = "the server's runs do not repeat: the first seed took other edges or got other replies";

    pub fn start(setup: &Setup) -> Result<Self, StartError> {
        exec::check_program(&setup.program)?;
        scratch::remove_leftovers();
        // Otherwise a run's orphans go to init, which in a container may never reap them.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let mut target = Target::new(setup)?;
        let (start_up, tracee) = exec::first_run_to_entry(&mut target)?;
        let mut listed = Vec::new();
        if let Some(test) = &setup.dry_run {
            let spec = RunSpec::new(test, DRY_RUN_LIMIT, Purpose::ListModules);
            let variables = target.variables.clone();
            let (trace, _) = exec::run(&mut target, spec, &variables)?;
            network_server::ensure_listening(&target, &trace)?;
            listed = trace.recording.executed;
        }
        let executed = if listed.first().is_some_and(|first| !first.linked.is_empty()) {
            &listed
        } else {
            &start_up.recording.executed
        };
        target.rules.confine_reads(start_up.recording.executed.iter().chain(&listed).flat_map(Executed::files))?;
        target.binaries.modules = match &mut target.binaries.driver {
            Some(driver) => driver.choose_modules(setup, &executed[0], &mut target.binaries.images)?,
            None => modules::choose(setup, executed, &mut target.binaries.images)?,
        };
        target.binaries.coverage = Coverage::new(&target.binaries.modules);
        target.binaries.is_sanitized = sanitizers::are_among(&target.binaries.modules);
        if target.binaries.is_sanitized {
            target.keeps_stderr = true;
            sanitizers::ask_for_speed(&mut target.variables);
        }
        if target.binaries.is_sanitized && target.binaries.modules.iter().any(sanitizers::can_recover) {
            sanitizers::ask_to_recover(&mut target.variables);
            sanitizers::ask_to_recover(&mut target.plain_variables);
        }
        let at_entry =
            modules::loaded(&target.binaries.modules, &procfs::mappings(tracee.root()).during("look at the program")?);
        target.binaries.has_late_modules = at_entry.len() < target.binaries.modules.len();

        let mut shortfalls = Tally::default();
        shortfalls.add(RANDOM_ADDRESSES, (!procfs::has_fixed_addresses(tracee.root())).into());
        shortfalls.add("symbols are bound lazily, so units run through the loader", (!target.binds_now()).into());
        shortfalls.add(Self::CROWDED_JUMPS, target.binaries.coverage.crowded_branches() as u64);
        shortfalls.add(Self::CROWDED_CHOICES, target.binaries.coverage.crowded_choices() as u64);
        if let Some(obstacle) = heap_checker::obstacle(&target.binaries.modules) {
            shortfalls.add(&format!("the program's heap is not checked: {obstacle}"), 1);
        }
        drop(tracee);
        let variables = target.variables.clone();
        let mut executor = Executor::start(&mut target, variables, Some(Traps::Unlearnt))?;
        setup.dry_run.iter().try_for_each(|test| executor.warm_up(&mut target, test))?;
        if let Some(obstacle) = executor.obstacle() {
            shortfalls.add(&format!("the program is started anew for each run: {obstacle}"), 1);
        }
        if let Some(test) = setup.dry_run.as_ref().filter(|_| setup.port.is_some()) {
            let mut shown = || {
                let trace =
                    executor.execute(&mut target, RunSpec::new(test, DRY_RUN_LIMIT, Purpose::Cover(Traps::All)))?;
                let edges = std::collections::BTreeSet::from_iter(trace.coverage.edges);
                Ok::<_, RunError>((trace.ending != Some(Ending::TimedOut)).then_some((edges, trace.exchange.replies)))
            };
            shortfalls.add(Self::UNREPEATABLE, (shown()? != shown()?).into());
        }
        Ok(Self {
            executor,
            heap_checker: None,
            survey_executor: None,
            rejections: Rejections::default(),
            target,
            dry_run: setup.dry_run.clone(),
            shortfalls,
        })
    }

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
            Screening::HeapWrites => {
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
        // Flags are read from one process.
        if self.executor.has_workers() {
            let trace = self.execute(spec(Traps::All))?;
            return self.describe(trace);
        }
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

    /// False if the program's allocator cannot be replaced, which `shortfalls` explains.
    pub fn checks_heap(&self) -> bool {
        heap_checker::obstacle(&self.target.binaries.modules).is_none()
    }

    /// A run without edges, which catches the first misuse of the heap that `passes` does not let by. It needs
    /// `checks_heap`.
    pub fn run_checked(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
        guard: Guard,
        passes: &dyn Fn(&HeapError) -> bool,
    ) -> Result<Checked, RunError> {
        let (checker, target) = self.heap_checker()?;
        checker.run(target, test, timeout, guard, passes)
    }

    /// A cheap run without edges that tells only whether the heap was written amiss, and then where a guard should
    /// go to catch that. It needs `checks_heap`.
    pub fn run_with_canaries(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
    ) -> Result<(Ending, Option<Guard>), RunError> {
        let (checker, target) = self.heap_checker()?;
        checker.run_with_canaries(target, test, timeout)
    }

    /// Some of the blocks that nothing points to at exit, from as many places as there are. `None` if the heap is too
    /// large to be searched. It needs `checks_heap`.
    pub fn find_leaks(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
    ) -> Result<(Ending, Option<Vec<Allocation>>), RunError> {
        let (checker, target) = self.heap_checker()?;
        checker.find_leaks(target, test, timeout)
    }

    fn heap_checker(&mut self) -> Result<(&mut HeapChecker, &mut Target), RunError> {
        let checker = match self.heap_checker.take() {
            Some(checker) => checker,
            None => HeapChecker::start(&mut self.target, self.dry_run.as_ref())?,
        };
        Ok((self.heap_checker.insert(checker), &mut self.target))
    }

    pub fn carve(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
        start: Start,
    ) -> Result<(Run, Result<Context, NotCarved>), RunError> {
        let mut trace = self.execute(RunSpec::new(test, timeout, Purpose::Carve(self.unit(start))))?;
        let syscalls = trace.recording.observer.take().map_or(Vec::new(), |observer| observer.record);
        let context = trace.recording.context.take().unwrap_or(Err(NotCarved::NotReached));
        Ok((self.conclude(&mut trace), context.map(|context| Context { syscalls, ..context })))
    }

    pub fn watch(&mut self, test: &SystemTest, timeout: Duration, watch: &Watch) -> Result<Watched, RunError> {
        let purpose = Purpose::Watch { unit: self.unit(watch.start), probes: &watch.probes, goal: watch.goal };
        let mut trace = self.execute(RunSpec::new(test, timeout, purpose))?;
        let goal_reached =
            watch.goal.is_some_and(|goal| trace.coverage.goal_count >= 1 << goal.bucket.min(Edge::LAST_BUCKET));
        Ok(Watched { run: self.conclude(&mut trace), values: trace.recording.values, goal_reached })
    }

    fn unit(&self, start: Start) -> Unit {
        let entry = Site { module: ModuleId(0), offset: self.target.binaries.modules[0].image.entry() as u32 };
        let (site, skip) = match start {
            Start::Entry if self.target.binaries.driver.is_some() => (Driver::DELIVERY, 0),
            Start::Entry if self.target.rules.port.is_some() => (Unit::FIRST_READ, 0),
            Start::Entry => (entry, 0),
            Start::Call { function, call } => (function, call),
        };
        Unit { site, skip }
    }

    fn execute(&mut self, spec: RunSpec) -> Result<Trace, RunError> {
        let mut trace = self.execute_once(spec)?;
        let traps = spec.purpose.traps().expect("runs without traps are made elsewhere");
        // Which edges threads take depends on how they meet. Only those that come every time count as new.
        for _ in 0..FLICKER_REPEATS {
            let is_new = |edge: &Edge| !self.target.binaries.coverage.is_learnt(*edge);
            if !trace.coverage.had_threads
                || trace.ending == Some(Ending::TimedOut)
                || !trace.coverage.edges.iter().any(is_new)
            {
                break;
            }
            let mut again = self.execute_once(RunSpec { purpose: Purpose::Cover(traps), ..spec })?.coverage.edges;
            again.sort_unstable();
            trace
                .coverage
                .edges
                .retain(|edge| self.target.binaries.coverage.is_learnt(*edge) || again.binary_search(edge).is_ok());
        }
        if self.has_panicked(&trace)? {
            let again = self.execute_once(RunSpec { purpose: Purpose::LocatePanic(traps), ..spec })?;
            trace.take_panic(again.recording.panic_stack);
        }
        self.blame_wrong_return(&mut trace, spec)?;
        Ok(trace)
    }

    fn may_be_smashed(&self, trace: &Trace) -> bool {
        const FAULTS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGTRAP];
        matches!(trace.ending, Some(Ending::Signalled { signal }) if FAULTS.contains(&signal.into()))
            && trace.stack.as_ref().is_some_and(|stack| returns::may_follow_wrong_return(stack, self.modules()))
    }

    /// A crash that follows a return through a smashed stack counts as a SIGSEGV at that return, wherever it led.
    fn blame_wrong_return(&mut self, trace: &mut Trace, spec: RunSpec) -> Result<(), RunError> {
        if self.may_be_smashed(trace) {
            let timeout = spec.timeout + DRY_RUN_LIMIT;
            let again = self.execute_plain(RunSpec { purpose: Purpose::CheckReturns, timeout, ..spec })?;
            if let Some(frame) = again.recording.returns.last_wrong() {
                trace.ending = Some(Ending::Signalled { signal: libc::SIGSEGV as u8 });
                trace.stack = Some(Stack { frames: vec![frame], fault_address: None });
            }
        }
        Ok(())
    }

    fn execute_once(&mut self, spec: RunSpec) -> Result<Trace, RunError> {
        self.executor.execute(&mut self.target, spec)
    }

    fn execute_plain(&mut self, spec: RunSpec) -> Result<Trace, RunError> {
        let variables = self.target.plain_variables.clone();
        Ok(exec::run(&mut self.target, spec, &variables)?.0)
    }

    fn has_panicked(&self, trace: &Trace) -> Result<bool, RunError> {
        Ok(trace.ending == Some(panic::ENDING)
            && panic::is_message(&self.target.files.streams.stderr().during("read the program's stderr")?))
    }

    fn conclude(&mut self, trace: &mut Trace) -> Run {
        trace.coverage.edges.sort_unstable();
        trace.coverage.edges.dedup();
        let mut new_edges: Vec<_> = trace
            .coverage
            .edges
            .iter()
            .copied()
            .filter(|&edge| !self.target.binaries.coverage.is_learnt(edge))
            .collect();
        let ending = trace.end();
        self.rejections.judge(&self.target, ending, &mut new_edges);
        let stdout = (!new_edges.is_empty()).then(|| self.stdout().ok()).flatten();
        let stderr =
            self.target.keeps_stderr.then(|| self.target.files.streams.stderr().ok()).flatten().unwrap_or_default();
        let has_grown = ending == Ending::Capped(Limit::Memory) && trace.recording.growth.is_steady();
        Run {
            ending,
            stack: trace.stack.take(),
            has_grown,
            by_own_timer: trace.recording.by_own_timer,
            stderr,
            new_edges,
            stdout,
        }
    }

    fn describe(&mut self, mut trace: Trace) -> Result<Survey, RunError> {
        let needs_fork = self.executor.quick_obstacle().is_some()
            || trace.recording.observer.as_ref().is_some_and(|observer| observer.needs_fork);
        Ok(Survey {
            effort: Effort { start_up_steps: 0, later_steps: trace.steps, needs_fork },
            run: self.conclude(&mut trace),
            edges: trace.coverage.edges,
            read: trace.recording.observer.map_or(Vec::new(), |observer| observer.read.into_iter().collect()),
            stdout: self.stdout()?,
            stderr: self.target.files.streams.stderr().during("read the program's stderr")?,
            denied: trace.denied,
            spawned: trace.spawned,
        })
    }
}
