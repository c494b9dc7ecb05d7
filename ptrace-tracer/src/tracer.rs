//! The ways to run a test.

use std::time::Duration;

use spandrel_context::{Context, Edge, Location, ModuleId, Site, Tally};
use spandrel_core::{
    heap_error::Guard,
    outcome::{Ending, Stack},
    system_test::SystemTest,
};

use crate::{
    Checked, Module, NotCarved, Run, RunError, Setup, Start, StartError, Survey, Watch, Watched,
    coverage::{Coverage, Traps},
    error::During,
    heap::{self, HeapChecker},
    host::Host,
    kernel::procfs,
    modules,
    runner::Runner,
    scratch, service, start,
    supervise::{Findings, Order, Unit, panic},
};

/// A program that has not loaded its libraries by then is taken to have no more.
pub(crate) const SCOUT_LIMIT: Duration = Duration::from_secs(2);

const FLICKER_REPEATS: usize = 2;
pub(crate) const RANDOM_ADDRESSES: &str = "addresses are random here, so runs may differ";

/// Runs tests of one program. It belongs to the thread that started it.
pub struct Tracer {
    /// These go before the host, whose folder they work in.
    runner: Runner,
    /// These two are started when they are first needed.
    heap_checker: Option<HeapChecker>,
    recorder: Option<Runner>,
    host: Host,
    scout: Option<SystemTest>,
    shortfalls: Tally,
}

impl Tracer {
    /// One of the reasons in `shortfalls`.
    pub const CROWDED_JUMPS: &str = "jumps with no room for a trap on each way";

    pub fn start(setup: &Setup) -> Result<Self, StartError> {
        start::check_program(&setup.program)?;
        scratch::remove_leftovers();
        // Otherwise a run's orphans go to init, which in a container may never reap them.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let mut host = Host::new(setup)?;
        let (start_up, family) = host.first_run_to_entry()?;
        let mut scouted = Vec::new();
        if let Some(test) = &setup.scout {
            let order = Order { scout: true, ..Order::new(test, SCOUT_LIMIT, None) };
            let (findings, _) = host.run_anew(order, &host.variables.clone())?;
            if setup.port.is_some() {
                service::listening_address(&host, &findings)?;
            }
            scouted = findings.executed;
        }
        let executed =
            if scouted.first().is_some_and(|first| !first.linked.is_empty()) { &scouted } else { &start_up.executed };
        host.modules = modules::choose(setup, executed, &mut host.images)?;
        host.coverage = Coverage::new(&host.modules);
        let at_entry = modules::loaded(&host.modules, &procfs::mappings(family.root).during("look at the program")?);
        host.has_late_modules = at_entry.len() < host.modules.len();

        let mut shortfalls = Tally::default();
        shortfalls.add(RANDOM_ADDRESSES, (!procfs::has_fixed_addresses(family.root)).into());
        shortfalls.add("symbols are bound lazily, so units run through the loader", (!host.binds_now()).into());
        shortfalls.add(Self::CROWDED_JUMPS, host.coverage.crowded_branches() as u64);
        if let Some(obstacle) = heap::obstacle(&host.modules) {
            shortfalls.add(&format!("the program's heap is not checked: {obstacle}"), 1);
        }
        drop(family);
        let variables = host.variables.clone();
        let mut runner = Runner::start(&mut host, variables, Some(Traps::Unlearnt))?;
        setup.scout.iter().try_for_each(|test| runner.warm_up(&mut host, test))?;
        if let Some(obstacle) = runner.obstacle() {
            shortfalls.add(&format!("the program is started anew for each run: {obstacle}"), 1);
        }
        Ok(Self { runner, heap_checker: None, recorder: None, host, scout: setup.scout.clone(), shortfalls })
    }

    /// Indexed by `ModuleId`.
    pub fn modules(&self) -> &[Module] {
        &self.host.modules
    }

    /// What is lost on this program and machine, by reason. Fixed at the start.
    pub fn shortfalls(&self) -> &Tally {
        &self.shortfalls
    }

    /// No later run reports these as new, or stops for them.
    pub fn learn(&mut self, edges: &[Edge]) {
        edges.iter().for_each(|&edge| self.host.coverage.learn(edge));
    }

    /// `timeout` counts the run's processor time and the time in which it is blocked.
    pub fn run(&mut self, test: &SystemTest, timeout: Duration) -> Result<Run, RunError> {
        let mut findings = self.execute(Order::new(test, timeout, Some(Traps::Unlearnt)))?;
        Ok(self.conclude(&mut findings))
    }

    /// A run and its stdout.
    pub fn run_captured(&mut self, test: &SystemTest, timeout: Duration) -> Result<(Run, Vec<u8>), RunError> {
        Ok((self.run(test, timeout)?, self.stdout()?))
    }

    /// That of the last run.
    pub fn stdout(&self) -> Result<Vec<u8>, RunError> {
        self.host.streams.stdout().during("read the program's stdout")
    }

    /// Changes `Setup::clock_seconds` for the runs to come.
    pub fn set_clock(&mut self, seconds: u64) {
        self.host.clock_seconds = seconds;
    }

    /// A slow run that tells all that the test covers and does.
    pub fn survey(&mut self, test: &SystemTest, timeout: Duration) -> Result<Survey, RunError> {
        let order = |traps| Order { observe: true, ..Order::new(test, timeout, Some(traps)) };
        // A second copy of a server would cost more than its traps.
        if self.host.port.is_some() {
            let findings = self.execute(order(Traps::All))?;
            return self.describe(findings);
        }
        let recorder = match self.recorder.take() {
            Some(recorder) => recorder,
            None => {
                let variables = self.host.variables.clone();
                Runner::start(&mut self.host, variables, Some(Traps::Recording))?
            }
        };
        let mut findings = self.recorder.insert(recorder).execute(&mut self.host, order(Traps::Recording))?;
        if findings.is_unrecordable || self.has_panicked(&findings)? {
            findings = self.execute(order(Traps::All))?;
        }
        self.describe(findings)
    }

    /// The same without edges: a process of its own, with no traps and no variables of ours.
    pub fn run_plain(&mut self, test: &SystemTest, timeout: Duration) -> Result<Survey, RunError> {
        let order = Order { observe: true, seeks_panic: true, ..Order::new(test, timeout, None) };
        let (mut findings, _) = self.host.run_anew(order, &self.host.plain_variables.clone())?;
        let panic_stack = findings.panic_stack.take();
        findings.take_panic(panic_stack);
        self.describe(findings)
    }

    /// A plain run whose output is thrown away. If it times out, the stacks show where it spent its later part.
    pub fn run_patiently(&mut self, test: &SystemTest, timeout: Duration) -> Result<(Ending, Vec<Stack>), RunError> {
        let order = Order { patient: true, ..Order::new(test, timeout, None) };
        let (mut findings, _) = self.host.run_anew(order, &self.host.plain_variables.clone())?;
        let run = self.conclude(&mut findings);
        findings.samples.extend(run.stack);
        Ok((run.ending, findings.samples))
    }

    /// False if the program's allocator cannot be replaced, which `shortfalls` explains.
    pub fn checks_heap(&self) -> bool {
        heap::obstacle(&self.host.modules).is_none()
    }

    /// A run without edges, in which a misuse of the heap is caught. It needs `checks_heap`.
    pub fn run_checked(&mut self, test: &SystemTest, timeout: Duration, guard: Guard) -> Result<Checked, RunError> {
        let checker = match self.heap_checker.take() {
            Some(checker) => checker,
            None => HeapChecker::start(&mut self.host, self.scout.as_ref())?,
        };
        self.heap_checker.insert(checker).run(&mut self.host, test, timeout, guard)
    }

    pub fn carve(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
        start: Start,
    ) -> Result<(Run, Result<Context, NotCarved>), RunError> {
        let unit = Some(self.unit(start, None));
        let mut findings = self.execute(Order { unit, ..Order::new(test, timeout, Some(Traps::Unlearnt)) })?;
        let syscalls = findings.observer.take().map_or(Vec::new(), |observer| observer.record);
        let context = findings.context.take().unwrap_or(Err(NotCarved::NotReached));
        Ok((self.conclude(&mut findings), context.map(|context| Context { syscalls, ..context })))
    }

    pub fn watch(&mut self, test: &SystemTest, timeout: Duration, watch: &Watch) -> Result<Watched, RunError> {
        let unit = Some(self.unit(watch.start, Some(&watch.probes)));
        let traps = watch.goal.map_or(Traps::Unlearnt, Traps::UnlearntAnd);
        let mut findings = self.execute(Order { unit, ..Order::new(test, timeout, Some(traps)) })?;
        let goal_reached =
            watch.goal.is_some_and(|goal| findings.goal_count >= 1 << goal.bucket.min(Edge::LAST_BUCKET));
        Ok(Watched { run: self.conclude(&mut findings), values: findings.values, goal_reached })
    }

    fn unit<'a>(&self, start: Start, probes: Option<&'a [(Location, u32)]>) -> Unit<'a> {
        let entry = Site { module: ModuleId(0), offset: self.host.modules[0].image.entry() as u32 };
        let (site, skip) = match start {
            Start::Entry => (self.runner.first_instruction().unwrap_or(entry), 0),
            Start::Call { function, call } => (function, call),
        };
        Unit { site, skip, is_reached: false, probes }
    }

    fn execute(&mut self, order: Order) -> Result<Findings, RunError> {
        let mut findings = self.execute_once(order)?;
        // Which edges threads take depends on how they meet. Only those that come every time count as new.
        for _ in 0..FLICKER_REPEATS {
            let is_new = |edge: &Edge| !self.host.coverage.is_learnt(*edge);
            if !findings.had_threads || findings.ending == Some(Ending::TimedOut) || !findings.edges.iter().any(is_new)
            {
                break;
            }
            let mut again = self.execute_once(Order::new(order.test, order.timeout, order.traps))?.edges;
            again.sort_unstable();
            findings.edges.retain(|edge| self.host.coverage.is_learnt(*edge) || again.binary_search(edge).is_ok());
        }
        if self.has_panicked(&findings)? {
            let again =
                self.execute_once(Order { seeks_panic: true, ..Order::new(order.test, order.timeout, order.traps) })?;
            findings.take_panic(again.panic_stack);
        }
        Ok(findings)
    }

    fn execute_once(&mut self, order: Order) -> Result<Findings, RunError> {
        self.runner.execute(&mut self.host, order)
    }

    fn has_panicked(&self, findings: &Findings) -> Result<bool, RunError> {
        Ok(findings.ending == Some(panic::ENDING)
            && panic::is_message(&self.host.streams.stderr().during("read the program's stderr")?))
    }

    fn conclude(&self, findings: &mut Findings) -> Run {
        findings.edges.sort_unstable();
        findings.edges.dedup();
        let new_edges: Vec<_> =
            findings.edges.iter().copied().filter(|&edge| !self.host.coverage.is_learnt(edge)).collect();
        let ending = findings.ending.expect("only a start-up stops at the entry point");
        let stdout = (!new_edges.is_empty()).then(|| self.stdout().ok()).flatten();
        Run { ending, stack: findings.stack.take(), new_edges, stdout }
    }

    fn describe(&self, mut findings: Findings) -> Result<Survey, RunError> {
        Ok(Survey {
            run: self.conclude(&mut findings),
            edges: findings.edges,
            read: findings.observer.map_or(Vec::new(), |observer| observer.read.into_iter().collect()),
            stdout: self.stdout()?,
            stderr: self.host.streams.stderr().during("read the program's stderr")?,
            denied: findings.denied,
            spawned: findings.spawned,
        })
    }
}
