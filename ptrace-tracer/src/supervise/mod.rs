//! Follows one run from stop to stop until it ends.

mod budget;
mod exchange;
mod family;
mod lifecycle;
pub(crate) mod panic;
mod samples;
mod signals;
mod traps;

use std::{io, time::Duration};

use spandrel_context::{Context, Edge, Location, Site};
use spandrel_core::{
    outcome::{Ending, Stack},
    system_test::SystemTest,
};

use crate::hash::HashMap;
use crate::{
    NotCarved,
    carve::Observer,
    coverage::Traps,
    heap::{HeapFindings, Layout},
    host::Host,
    kernel::{Resume, Stop, Tid, wait_for_group},
    modules::Executed,
    start::START_UP_LIMIT,
    streams::Feed,
    syscalls::{Pause, Prefix},
};
use budget::Budget;
pub(crate) use exchange::Exchange;
pub(crate) use family::{Family, Sleep, Space};

/// What a run is for.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    pub test: &'a SystemTest,
    pub timeout: Duration,
    /// `None` leaves the program's code as it is.
    pub traps: Option<Traps>,
    pub unit: Option<Unit<'a>>,
    /// Note which inputs are read and what is denied.
    pub observe: bool,
    /// List the programs and libraries that are loaded.
    pub scout: bool,
    pub until_entry: bool,
    pub seeks_panic: bool,
    pub heap: Option<Layout>,
    /// Throw the output away, so that no cap ends the run, and sample the stack.
    pub patient: bool,
    /// Stop a server at its first wait for a connection, and send it none.
    pub until_wait: bool,
    pub pause: Option<Pause>,
}

impl<'a> Order<'a> {
    /// Whether it only looks for new edges.
    pub(crate) fn is_ordinary(&self) -> bool {
        self.traps == Some(Traps::Unlearnt)
            && self.unit.is_none()
            && self.pause.is_none()
            && !self.observe
            && !self.seeks_panic
    }

    pub(crate) fn carves(&self) -> bool {
        self.unit.is_some_and(|unit| unit.probes.is_none())
    }

    pub(crate) fn new(test: &'a SystemTest, timeout: Duration, traps: Option<Traps>) -> Self {
        Self {
            test,
            timeout,
            traps,
            unit: None,
            observe: false,
            scout: false,
            until_entry: false,
            seeks_panic: false,
            heap: None,
            until_wait: false,
            patient: false,
            pause: None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Unit<'a> {
    pub site: Site,
    /// How many arrivals at `site` to let pass.
    pub skip: u32,
    pub is_reached: bool,
    /// `None` takes the whole context.
    pub probes: Option<&'a [(Location, u32)]>,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// `None` if the run was stopped at a fork point.
    pub ending: Option<Ending>,
    pub stack: Option<Stack>,
    pub samples: Vec<Stack>,
    /// In no order, and with repeats.
    pub edges: Vec<Edge>,
    pub goal_count: u32,
    pub values: Option<Vec<Vec<u8>>>,
    pub context: Option<Result<Context, NotCarved>>,
    pub observer: Option<Observer>,
    pub denied: Vec<String>,
    pub executed: Vec<Executed>,
    pub changes: Changes,
    pub had_threads: bool,
    pub spawned: u32,
    pub panic_stack: Option<Stack>,
    pub heap: HeapFindings,
    pub exchange: Exchange,
    pub prefix: Prefix,
    /// The run did something that `Traps::Recording` cannot follow, and was given up.
    pub is_unrecordable: bool,
}

/// What a run did to its process beyond what every reset undoes.
#[derive(Default)]
pub(crate) struct Changes {
    /// The process is stopped at its `exit_group`, and the other fields list all its changes.
    pub can_be_undone: bool,
    /// A bit for each signal whose action was set, from signal 1.
    pub signal_actions: u64,
}

/// What to do with a task once its stop is dealt with.
pub(crate) enum Next {
    Go,
    Deliver(i32),
    Stay,
    End(Ending),
    AtEntry,
}

pub(crate) struct Supervisor<'a> {
    pub host: &'a mut Host,
    pub family: &'a mut Family,
    pub order: Order<'a>,
    pub findings: Findings,
    pub feed: Option<Feed<'a>>,
    /// The mappings that a reset relies on, while all that the run has done can be undone.
    pub snapshot: Option<&'a [std::ops::Range<u64>]>,
    /// The program has opened a random device, so each read must be looked at.
    pub reads_randomness: bool,
    pub creations: u32,
    pub budget: Budget,
    root_ending: Option<Ending>,
    /// The task that has been interrupted for a sample.
    sampled: Option<Tid>,
    /// New tasks whose first stop came before their parent's.
    early: Vec<Tid>,
    /// For each trap on a jump, how often it was hit and where the jump first went.
    jump_trap_hits: HashMap<u64, (u32, u32)>,
    /// The last trap was on a jump, and counted the goal.
    jump_counted_goal: bool,
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ECHILD))
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(host: &'a mut Host, family: &'a mut Family, order: Order<'a>, feed: Option<Feed<'a>>) -> Self {
        let stdin = feed.as_ref().map_or(host.streams.ids[0], |feed| feed.id);
        let carves = order.carves();
        let observer = (order.observe || carves).then(|| Observer::new(&host.workdir, order.test, stdin));
        // A server's own limit starts once it listens.
        let budget = Budget::new(if host.port.is_some() { START_UP_LIMIT } else { order.timeout });
        Self {
            host,
            family,
            order,
            findings: Findings { observer, ..Findings::default() },
            feed,
            snapshot: None,
            reads_randomness: false,
            creations: 0,
            budget,
            root_ending: None,
            sampled: None,
            early: Vec::new(),
            jump_trap_hits: HashMap::default(),
            jump_counted_goal: false,
        }
    }

    /// For a process that is stopped before the program's first instruction.
    pub(crate) fn start(mut self) -> io::Result<Findings> {
        let root = self.family.root;
        if self.order.unit.is_some() {
            self.plant(root)?;
        }
        self.apply_heap_layout(root);
        self.order.pause.map_or(Ok(()), |pause| pause.begin(root))?;
        self.resume(root, 0)?;
        self.follow()
    }

    /// For a process that is already running.
    pub(crate) fn follow(mut self) -> io::Result<Findings> {
        self.host.ticker.start()?;
        let ending = self.until_end();
        self.host.ticker.stop()?;
        self.findings.ending = ending?;
        self.close_exchange()?;
        if self.order.traps == Some(Traps::Recording) && self.findings.ending.is_some() {
            let root = self.family.root;
            self.findings.is_unrecordable |= !self.family.has(root)
                || !self.host.coverage.read_record(root, &self.family.space(root).placements, &mut self.findings.edges);
        }
        Ok(self.findings)
    }

    fn until_end(&mut self) -> io::Result<Option<Ending>> {
        while !self.family.tasks.is_empty() {
            // For a group the kernel looks at all our children, and many of those are parked.
            let is_alone = self.family.world.tasks_born() == 1 && !self.family.tasks[0].is_spawning;
            let stopped = if is_alone { self.family.root.next_stop() } else { wait_for_group(self.family.group) }?;
            if let Some((tid, stop)) = stopped {
                match self.on_stop(tid, stop) {
                    Ok(Next::End(ending)) => return Ok(Some(ending)),
                    Ok(Next::AtEntry) => return Ok(None),
                    Ok(_) => {}
                    // Its end still arrives through `wait`.
                    Err(error) if is_gone(&error) || tid.registers().is_err_and(|error| is_gone(&error)) => {}
                    Err(error) => return Err(error),
                }
            }
            if self.findings.is_unrecordable {
                return Ok(Some(Ending::TimedOut));
            }
            if let Some(ending) = self.tend_exchange(stopped.map(|(_, stop)| stop)).or_else(|| self.check_budget()) {
                return Ok(Some(ending));
            }
        }
        Ok(Some(self.root_ending.unwrap_or(Ending::Signalled { signal: libc::SIGKILL as u8 })))
    }

    fn on_stop(&mut self, tid: Tid, stop: Stop) -> io::Result<Next> {
        if !self.family.has(tid) {
            self.early.push(tid);
            return Ok(Next::Stay);
        }
        if !matches!(stop, Stop::Filtered | Stop::Syscall | Stop::Signal(libc::SIGTRAP | libc::SIGSEGV)) {
            self.snapshot = None;
        }
        let next = match stop {
            Stop::Gone(exit) => self.on_gone(tid, exit),
            Stop::Exec => self.on_exec(tid)?,
            _ if self.finish_step(tid, stop)? => Next::Go,
            Stop::Filtered => self.on_filtered(tid)?,
            Stop::Syscall => self.on_syscall(tid)?,
            Stop::Signal(signal) => self.on_signal(tid, signal)?,
            Stop::Spawned => self.on_spawned(tid)?,
            Stop::Paused => self.on_paused(tid)?,
        };
        if matches!(next, Next::Deliver(_)) || stop == Stop::Spawned {
            self.give_up_recording();
        }
        match next {
            Next::Deliver(_) if self.order.pause.is_some() => return Ok(Next::End(Ending::TimedOut)),
            Next::Go => self.resume(tid, 0)?,
            Next::Deliver(signal) => self.resume(tid, signal)?,
            Next::Stay | Next::End(_) | Next::AtEntry => {}
        }
        Ok(next)
    }

    fn give_up_recording(&mut self) {
        self.findings.is_unrecordable = self.order.traps == Some(Traps::Recording);
    }

    pub(crate) fn sees_every_syscall(&self) -> bool {
        let is_recording = self.findings.observer.as_ref().is_some_and(Observer::is_recording);
        let carves_from_pipe = self.findings.observer.is_some() && self.feed.is_some();
        let is_feeding = self.feed.as_ref().is_some_and(|feed| !feed.is_done());
        self.order.observe
            || self.order.seeks_panic
            || self.order.pause.is_some()
            || self.reads_randomness
            || is_recording
            || carves_from_pipe
            || is_feeding
            || self.findings.exchange.address.is_some()
    }

    fn resume(&mut self, tid: Tid, signal: i32) -> io::Result<()> {
        let sees_every_syscall = self.sees_every_syscall();
        let task = self.family.task(tid);
        let how = match task.stepping_over {
            Some(_) => Resume::OneStep,
            None if sees_every_syscall || task.call.is_some() => Resume::ToSyscall,
            None => Resume::Freely,
        };
        tid.resume(how, signal)
    }
}
