//! The processes and threads of one run. None outlives its `Family`.

use std::time::{Duration, Instant};

use spandrel_core::outcome::Stack;

use crate::{
    coverage::Placement,
    hash::HashMap,
    heap::HeapView,
    kernel::{Tid, wait_for_group},
    syscalls::{Call, World},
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
        Self { tid, process, call: None, is_spawning: false, stepping_over: None, asleep: None }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Breakpoint {
    pub address: u64,
    pub beneath: u8,
}

/// What belongs to an address space: a fork copies it, and `execve` clears it.
#[derive(Clone, Default)]
pub(crate) struct Space {
    pub placements: Vec<Placement>,
    /// The fork server's code, or 0.
    pub own_code: u64,
    /// For each counter that has run out, by address, the turns at which it next does.
    pub turns_awaited: HashMap<u64, u32>,
    pub has_threads: bool,
    pub heap: HeapView,
    /// Set from `execve` until the program's first instruction, if that matters to us.
    pub entry: Option<Breakpoint>,
    pub unit_start: Option<Breakpoint>,
    /// The address of the program's argument count.
    pub initial_stack: u64,
    /// The program's own `sigaction` for SIGTRAP.
    pub trap_action: Option<Vec<u8>>,
    /// An index into the scouted programs.
    pub executed: Option<usize>,
}

pub(crate) struct Process {
    pub id: Tid,
    pub parent: Option<Tid>,
    pub space: Space,
    /// The last signal that may kill it, and where it was then.
    pub signalled: Option<(i32, Stack)>,
    pub processor_time: Option<Duration>,
}

impl Process {
    pub(crate) fn new(id: Tid, parent: Option<Tid>, space: Space) -> Self {
        Self { id, parent, space, signalled: None, processor_time: None }
    }
}

pub(crate) struct Family {
    /// The leader of the process group, which no member can leave.
    pub group: Tid,
    pub root: Tid,
    /// A process's first task comes before its others.
    pub tasks: Vec<Task>,
    pub processes: Vec<Process>,
    pub world: World,
    /// A task died in `clone`, so there may be one that we do not know.
    pub may_have_strays: bool,
}

impl Family {
    pub(crate) fn new(group: Tid, root: Tid, space: Space, world: &World) -> Self {
        Self {
            group,
            root,
            tasks: vec![Task::new(root, root)],
            processes: vec![Process::new(root, None, space)],
            world: world.for_root(root),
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

    pub(crate) fn space(&mut self, tid: Tid) -> &mut Space {
        &mut self.process(tid).space
    }

    /// Returns the process too if this was its first task, whose end the kernel reports last.
    pub(crate) fn remove(&mut self, tid: Tid) -> Option<Process> {
        self.may_have_strays |= self.tasks.iter().any(|task| task.tid == tid && task.is_spawning);
        self.tasks.retain(|task| task.tid != tid && task.process != tid);
        let index = self.processes.iter().position(|process| process.id == tid)?;
        Some(self.processes.remove(index))
    }

    /// Lets the processes live on, for another family to take over.
    pub(crate) fn release(mut self) {
        self.tasks.clear();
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
        if self.world.tasks_born() > 1 {
            self.group.reap_orphans();
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.end();
    }
}
