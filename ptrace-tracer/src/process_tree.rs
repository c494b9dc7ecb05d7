//! The processes and threads of one run. None outlives its `ProcessTree`.

use std::{
    io,
    time::{Duration, Instant},
};

use spandrel_core::outcome::{Ending, Stack};
use spandrel_image::Position;

use crate::{
    coverage::{LoopCounters, Placement},
    credentials::Credentials,
    heap::HeapView,
    kernel::{Stop, Tid, wait_for_group},
    syscall::{Call, Release, Wait},
};

pub(crate) struct Task {
    pub tid: Tid,
    pub process: Tid,
    /// The system call that it is in, if we have seen it begin and will see it end.
    pub call: Option<Call>,
    /// It has been let into `clone`, and we have not yet heard of a child.
    pub is_spawning: bool,
    /// A trap to put back once it has stepped past.
    pub stepping_over: Option<u64>,
    pub asleep: Option<Sleep>,
    /// What a server's task is held for, and then why it is let go.
    pub wait: Option<Wait>,
    pub release: Option<Release>,
    /// Where the kernel clears a thread's id when it ends.
    pub id_word: u64,
    /// It has the filter that stops its questions about its user and groups.
    pub has_changed_ids: bool,
}

/// A task that we hold stopped in place of a sleep.
#[derive(Clone, Copy)]
pub(crate) struct Sleep {
    /// On the run's own clock.
    pub until: Duration,
    pub really_until: Instant,
}

impl Task {
    pub(crate) fn new(tid: Tid, process: Tid) -> Self {
        Self {
            tid,
            process,
            call: None,
            is_spawning: false,
            stepping_over: None,
            asleep: None,
            wait: None,
            release: None,
            id_word: 0,
            has_changed_ids: false,
        }
    }

    /// We keep it stopped in place of a sleep or a wait.
    pub(crate) fn is_held(&self) -> bool {
        self.asleep.is_some() || self.wait.is_some()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Breakpoint {
    pub address: u64,
    pub beneath: u8,
}

/// What belongs to an address space: a fork copies it, and `execve` clears it.
#[derive(Clone, Default)]
pub(crate) struct AddressSpace {
    pub placements: Vec<Placement>,
    /// The fork server's code, or 0.
    pub stub_address: u64,
    pub loop_counters: LoopCounters,
    pub heap: HeapView,
    /// Set from `execve` until the program's first instruction, if that matters to us.
    pub entry: Option<Breakpoint>,
    pub unit_start: Option<Breakpoint>,
    /// The address of the program's argument count.
    pub initial_stack: u64,
    /// The program's own `sigaction` for SIGTRAP.
    pub trap_action: Option<Vec<u8>>,
    /// An index into the programs that the run lists.
    pub executed: Option<usize>,
}

/// A signal that stands for a failure unless the process survives it.
#[derive(Clone, Copy)]
pub(crate) struct Interruption {
    pub signal: i32,
    pub at: Position,
    pub ending: Ending,
    pub fault_address: Option<u64>,
}

pub(crate) struct Process {
    pub id: Tid,
    pub parent: Option<Tid>,
    pub space: AddressSpace,
    pub credentials: Credentials,
    /// The last signal that may kill it, and where it was then.
    pub signalled: Option<(i32, Stack)>,
    /// The latest faults and timers' signals, whose handlers it may still be in.
    pub interruptions: Vec<Interruption>,
    pub processor_time: Option<Duration>,
}

impl Process {
    pub(crate) fn new(id: Tid, parent: Option<Tid>, space: AddressSpace) -> Self {
        Self {
            id,
            parent,
            space,
            credentials: Credentials::default(),
            signalled: None,
            interruptions: Vec::new(),
            processor_time: None,
        }
    }
}

pub(crate) struct ProcessTree {
    /// The leader of the process group, which no member can leave.
    pub group: Tid,
    pub root: Tid,
    /// A process's first task comes before its others.
    pub tasks: Vec<Task>,
    pub processes: Vec<Process>,
    /// It has had more than one task.
    has_branched: bool,
    /// New tasks whose first stop came before their parent's.
    stopped_early: Vec<Tid>,
    /// A task died in `clone`, so there may be one that we do not know.
    may_have_strays: bool,
}

impl ProcessTree {
    pub(crate) fn new(group: Tid, root: Tid, space: AddressSpace) -> Self {
        Self {
            group,
            root,
            tasks: vec![Task::new(root, root)],
            processes: vec![Process::new(root, None, space)],
            has_branched: false,
            stopped_early: Vec::new(),
            may_have_strays: false,
        }
    }

    pub(crate) fn has(&self, tid: Tid) -> bool {
        self.tasks.iter().any(|task| task.tid == tid)
    }

    pub(crate) fn task(&mut self, tid: Tid) -> &mut Task {
        self.tasks.iter_mut().find(|task| task.tid == tid).expect("stops of unknown tasks are set aside")
    }

    pub(crate) fn process(&mut self, tid: Tid) -> &mut Process {
        let id = self.task(tid).process;
        self.processes.iter_mut().find(|process| process.id == id).expect("a process lasts as long as its tasks")
    }

    pub(crate) fn space(&mut self, tid: Tid) -> &mut AddressSpace {
        &mut self.process(tid).space
    }

    /// The next stop of any task, or `None` if a signal to us came first.
    pub(crate) fn next_stop(&self) -> io::Result<Option<(Tid, Stop)>> {
        // For a group the kernel looks at all our children, and many of those are parked.
        let is_alone = !self.has_branched && !self.tasks[0].is_spawning;
        if is_alone { self.root.next_stop() } else { wait_for_group(self.group) }
    }

    /// For the stop of a task that its parent has yet to report.
    pub(crate) fn set_aside(&mut self, tid: Tid) {
        self.stopped_early.push(tid);
    }

    /// Waits for the child's first stop, and says whether it is still alive.
    pub(crate) fn add_child(&mut self, parent: Tid, child: Tid, is_thread: bool) -> io::Result<bool> {
        self.has_branched = true;
        let task = self.task(parent);
        task.is_spawning = false;
        let process = task.process;
        self.tasks.push(Task::new(child, if is_thread { process } else { child }));
        if !is_thread {
            let Process { space, credentials, .. } = self.process(parent);
            let forked =
                Process { credentials: credentials.clone(), ..Process::new(child, Some(process), space.clone()) };
            self.processes.push(forked);
        }
        let has_stopped = self.stopped_early.extract_if(.., |tid| *tid == child).count() > 0;
        let is_gone = !has_stopped && matches!(child.wait()?, Stop::Gone(_)) || !child.is_ours();
        if is_gone {
            self.remove(child);
        }
        Ok(!is_gone)
    }

    /// For a process of the same group that no task of this tree has started.
    pub(crate) fn adopt(&mut self, process: Process) {
        self.has_branched = true;
        self.tasks.push(Task::new(process.id, process.id));
        self.processes.push(process);
    }

    /// Says whether the task is now stopped. One that waits for its `vfork` child cannot be.
    pub(crate) fn halt(&mut self, tid: Tid) -> bool {
        const TICKS_TO_STOP: u32 = 200;
        if self.task(tid).is_held() {
            return true;
        }
        let mut ticks = 0;
        let _ = tid.interrupt();
        while ticks < TICKS_TO_STOP {
            match wait_for_group(self.group) {
                Ok(Some((stopped, stop))) if stopped == tid => return !matches!(stop, Stop::Gone(_)),
                Ok(Some(_)) => {}
                Ok(None) => ticks += 1,
                Err(_) => break,
            }
        }
        false
    }

    /// Returns the process too if this was its first task, whose end the kernel reports last.
    pub(crate) fn remove(&mut self, tid: Tid) -> Option<Process> {
        self.may_have_strays |= self.tasks.iter().any(|task| task.tid == tid && task.is_spawning);
        self.tasks.retain(|task| task.tid != tid && task.process != tid);
        let index = self.processes.iter().position(|process| process.id == tid)?;
        Some(self.processes.remove(index))
    }

    /// Kills all that is left, and waits until it is gone.
    pub(crate) fn end(&mut self) {
        let mut tasks = std::mem::take(&mut self.tasks);
        self.processes.clear();
        let may_have_strays = std::mem::take(&mut self.may_have_strays) || tasks.iter().any(|task| task.is_spawning);
        if may_have_strays && self.group.leads_ours() {
            // This takes the fork server along, which is started again when it is next needed.
            Tid(-self.group.0).signal(libc::SIGKILL);
            while wait_for_group(self.group).is_ok() {}
            return;
        }
        tasks.retain(|task| task.tid.is_ours());
        tasks.iter().for_each(|task| task.tid.signal(libc::SIGKILL));
        tasks.iter().rev().for_each(|task| task.tid.reap());
        if self.has_branched {
            self.group.reap_orphans();
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.end();
    }
}
