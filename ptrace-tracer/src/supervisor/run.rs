//! The parts of one run. Each keeps its own state, and none knows of the supervisor.

use std::io;

use spandrel_core::outcome::{Ending, Stack};

use super::{budget::Budget, idle::Idleness, turns::Turns};
use crate::{
    binaries::Binaries,
    carve::Carver,
    coverage::EdgeCollector,
    files::{Files, streams::StdinPipe},
    heap::{HeapMonitor, HeapTask},
    kernel::{Resume, Tid},
    network::{Exchange, dormant::Dormant},
    pause::Prefix,
    policy::Policy,
    process_tree::AddressSpace,
    purpose::{Purpose, RunSpec},
    recording::{Observer, Recording},
    tracee::Tracee,
};

pub(super) const IDLE_ENDING: Ending = Ending::Exited { code: 0 };

pub(super) struct Run<'a> {
    pub spec: RunSpec<'a>,
    pub files: &'a mut Files,
    pub binaries: &'a mut Binaries,
    pub carver: &'a mut Carver,
    pub tracee: &'a mut Tracee,
    pub policy: Policy<'a>,
    pub coverage: EdgeCollector,
    pub recording: Recording,
    pub heap: HeapMonitor,
    pub exchange: Exchange,
    pub dormant: Dormant<'a>,
    pub turns: Turns,
    pub budget: Budget,
    pub idleness: Idleness,
    pub prefix: Prefix,
    pub stdin_pipe: Option<StdinPipe<'a>>,
    /// The first process is still a copy of ours.
    pub awaits_exec: bool,
    /// The tasks that it has started, but for a server's threads, which a quick run can start too.
    pub spawned: u32,
    /// How the first process has ended, while others go on.
    pub root_ending: Option<Ending>,
    /// Where the run was when a signal or a limit ended it.
    pub final_stack: Option<Stack>,
}

/// What to do with a task once its stop is dealt with.
pub(super) enum Next {
    Go,
    Deliver(i32),
    Stay,
    End(Ending),
    /// The run has come as far as it was to go, and stays alive.
    Park,
}

impl Run<'_> {
    pub(super) fn stack(&mut self, tid: Tid) -> io::Result<Stack> {
        self.binaries.stack(tid, &self.tracee.tree.space(tid).placements)
    }

    pub(super) fn with_heap<T>(&mut self, tid: Tid, action: impl FnOnce(&mut HeapMonitor, &mut HeapTask) -> T) -> T {
        let AddressSpace { heap: view, placements, .. } = self.tracee.tree.space(tid);
        let check = self.spec.purpose.heap_check();
        action(&mut self.heap, &mut HeapTask { tid, check, view, placements, binaries: self.binaries })
    }

    /// A server's own time limit starts once it is connected to.
    pub(super) fn note_connection(&mut self) {
        self.budget = Budget::new(self.spec.timeout);
        self.observe_connection();
    }

    pub(super) fn observe_connection(&mut self) {
        if let Some((observer, connection)) = self.recording.observer.as_mut().zip(self.exchange.connection) {
            observer.add_request(connection);
        }
    }

    pub(super) fn is_server(&self) -> bool {
        self.policy.rules.port.is_some()
    }

    /// A server's dry run does too, to explain why it does not listen.
    pub(super) fn notes_refusals(&self) -> bool {
        self.spec.purpose.observes() || matches!(self.spec.purpose, Purpose::ListModules) && self.is_server()
    }

    /// Whether idle waiting would be its end: it is no server, and has not left its only input unread.
    pub(super) fn may_idle(&self) -> bool {
        let test = self.spec.test;
        let has_only_stdin = test.files.is_empty() && !test.stdin.is_empty() && !test.stdin_is_pipe;
        !(self.is_server() || has_only_stdin && self.files.streams.is_stdin_at_start())
    }

    pub(super) fn sees_every_syscall(&self) -> bool {
        let (purpose, observer) = (self.spec.purpose, self.recording.observer.as_ref());
        self.notes_refusals()
            || matches!(purpose, Purpose::ListFiles)
            || purpose.seeks_panic()
            || matches!(purpose, Purpose::Locate(_))
            || purpose.pause().is_some()
            || self.tracee.world.randomness.has_open_device && !self.is_server()
            || observer.is_some_and(Observer::is_recording)
            || self.stdin_pipe.as_ref().is_some_and(|pipe| observer.is_some() || !pipe.is_done())
            || observer.is_some() && self.exchange.is_connected()
    }

    pub(super) fn resume(&mut self, tid: Tid, signal: i32) -> io::Result<()> {
        let sees_every_syscall = self.sees_every_syscall();
        let task = self.tracee.tree.task(tid);
        let how = match task.stepping_over {
            Some(_) => Resume::OneStep,
            None if sees_every_syscall || task.call.is_some() => Resume::ToSyscall,
            None => Resume::Freely,
        };
        tid.resume(how, signal)
    }
}
