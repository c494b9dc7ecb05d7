//! The command's tasks, and what is done at each of their stops. Only those of a wanted start stop at system calls.

use std::{cell::RefCell, io, rc::Rc};

use spandrel_core::system_test::MAX_ARG_BYTES;

use super::{
    Seen, Wanted,
    clients::Clients,
    hooks::{Hook, Hooks, Traps},
    program_name::Execution,
    start::Recorder,
};
use crate::{
    hash::{HashMap, HashSet},
    kernel::{INT3, Registers, Resume, Stop, Tid, procfs},
    syscall::Call,
};

const STOP_SIGNALS: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

#[derive(Default)]
struct Task {
    process: i32,
    /// Shared among threads.
    traps: Rc<RefCell<Traps>>,
    /// The starts that it is, or descends from, outermost first.
    starts: Vec<Rc<RefCell<Recorder>>>,
    /// The trap that is lifted for its next instruction. Other threads pass it unseen until then.
    stepping_over: Option<u64>,
}

pub(super) struct Tasks {
    wanted: Wanted,
    pub hooks: Hooks,
    clients: Clients,
    all: HashMap<i32, Task>,
    pub seen: Vec<Seen>,
}

impl Tasks {
    pub(super) fn new(root: Tid, wanted: Wanted) -> Self {
        let functions = match &wanted {
            Wanted::Starts(_) => vec!["getenv".into()],
            Wanted::Buffers(calls) => calls.iter().map(|call| call.function.clone()).collect(),
            Wanted::Dialogues(_) => Vec::new(),
        };
        let all = HashMap::from_iter([(root.0, Task { process: root.0, ..Task::default() })]);
        Self { wanted, hooks: Hooks::new(functions), clients: Clients::default(), all, seen: Vec::new() }
    }

    /// Lets the task go on. One that cannot be looked at has been killed or guards its memory, and is only let go.
    pub(super) fn on_stop(&mut self, tid: Tid, stop: Stop) {
        if let Stop::Gone(_) = stop {
            return self.forget(tid);
        }
        let stepped_over = self.task(tid).stepping_over.take();
        if let Some(address) = stepped_over.filter(|_| stop != Stop::Exec) {
            let _ = tid.patch(address, INT3);
        }
        let mut signal = 0;
        match stop {
            Stop::Signal(libc::SIGTRAP) if self.on_trap(tid, stepped_over.is_some()).unwrap_or(false) => {}
            Stop::Signal(number) => signal = number,
            Stop::Paused if signal_field(tid, 0).is_ok_and(|number| STOP_SIGNALS.contains(&number)) => {
                return drop(tid.listen());
            }
            // The child may have stopped, run and ended before this is reported.
            Stop::Spawned => drop(tid.event_task().map(|child| child.is_ours().then(|| self.task(child)))),
            Stop::Exec => drop(self.on_exec(tid)),
            Stop::Syscall => drop(self.on_syscall(tid)),
            Stop::Paused | Stop::Filtered | Stop::Gone(_) => {}
        }
        let watches_clients = matches!(self.wanted, Wanted::Dialogues(_));
        let how = match self.task(tid) {
            Task { stepping_over: Some(_), .. } => Resume::OneStep,
            Task { starts, .. } if !starts.is_empty() => Resume::ToSyscall,
            _ if watches_clients => Resume::ToSyscall,
            _ => Resume::Freely,
        };
        let _ = tid.resume(how, signal);
    }

    /// Ends every start, and returns how many processes there still are.
    pub(super) fn forget_all(&mut self) -> usize {
        let processes: HashSet<_> = self.all.values().map(|task| task.process).collect();
        Vec::from_iter(self.all.keys().copied()).into_iter().for_each(|tid| self.forget(Tid(tid)));
        self.seen.extend(self.clients.finish());
        processes.len()
    }

    /// A start ends with the last of its tasks.
    fn forget(&mut self, tid: Tid) {
        let ended = self.all.remove(&tid.0).into_iter().flat_map(|task| task.starts).filter_map(Rc::into_inner);
        self.seen.extend(ended.filter_map(|recorder| recorder.into_inner().finish()));
    }

    /// A new one takes after its parent. That is still stopped at the fork, whichever of the two is reported first.
    fn task(&mut self, tid: Tid) -> &mut Task {
        if !self.all.contains_key(&tid.0) {
            let (process, parent) = procfs::lineage(tid).unwrap_or((tid, tid));
            let is_thread = process != tid;
            let mut task = Task { process: process.0, ..Task::default() };
            let origin = if is_thread { process } else { parent };
            if let Some(Task { traps, starts, .. }) = self.all.get(&origin.0) {
                task.traps = if is_thread { traps.clone() } else { Rc::new((**traps).clone()) };
                task.starts.clone_from(starts);
            }
            self.all.insert(tid.0, task);
        }
        self.all.entry(tid.0).or_default()
    }

    fn on_exec(&mut self, tid: Tid) -> io::Result<()> {
        self.task(tid).traps = Rc::default();
        // A thread that calls `execve` takes over the first task's id, and its own vanishes without a report.
        let former = tid.event_task()?;
        if former != tid {
            self.forget(former);
        }
        if let Wanted::Dialogues(_) = self.wanted {
            return Ok(());
        } else if let Wanted::Starts(name) = &self.wanted {
            let (execution, starts) = (Execution::if_of(name, tid)?, &mut self.task(tid).starts);
            if let Some(execution) = execution {
                starts.last().iter().for_each(|outer| outer.borrow_mut().note_inner_start(&execution));
                starts.push(Rc::new(Recorder::new(tid, execution)?.into()));
            } else if starts.is_empty() {
                return Ok(());
            }
        }
        let traps = self.task(tid).traps.clone();
        self.hooks.place(tid, &mut traps.borrow_mut())
    }

    fn on_syscall(&mut self, tid: Tid) -> io::Result<()> {
        if let Wanted::Dialogues(port) = &self.wanted {
            let registers = tid.registers()?;
            // On its way into a call, a task's result is `ENOSYS`.
            self.clients.after(port, Call::new(tid, &registers), registers.rax as i64);
            return Ok(());
        }
        let (Task { starts, traps, .. }, registers) = (self.task(tid), tid.registers()?);
        let (call, is_entering) = (Call::new(tid, &registers), tid.is_entering_syscall()?);
        for start in starts {
            match is_entering {
                true => start.borrow_mut().before(&call, traps.borrow().is_in_loader(registers.rip)),
                false => start.borrow_mut().after(&call, registers.rax as i64),
            }
        }
        Ok(())
    }

    /// Whether the SIGTRAP is ours.
    fn on_trap(&mut self, tid: Tid, has_stepped: bool) -> io::Result<bool> {
        // Another thread may have set the trap again before this one's step, so the address alone does not tell.
        let code = signal_field(tid, 8)?;
        if code != libc::SI_KERNEL {
            return Ok(has_stepped && code > 0);
        }
        let (mut registers, traps) = (tid.registers()?, self.task(tid).traps.clone());
        registers.rip -= 1;
        let Some(trap) = traps.borrow().at(registers.rip).cloned() else { return Ok(false) };
        tid.set_registers(&Registers { rip: trap.detour.unwrap_or(registers.rip), ..registers })?;
        match (trap.hook, &self.wanted) {
            (Hook::Loader, _) => drop(self.hooks.place(tid, &mut traps.borrow_mut())),
            (Hook::Function(index), Wanted::Buffers(calls)) => {
                self.seen.push(match calls[index].passing.read(tid, &registers) {
                    Ok(bytes) => Seen::Buffer(bytes, trap.file.to_path_buf()),
                    Err(reason) => Seen::Missed(reason),
                })
            }
            (Hook::Function(_), _) => {
                let name = tid.read_string(registers.rdi, MAX_ARG_BYTES).unwrap_or_default();
                self.task(tid).starts.iter().for_each(|start| start.borrow_mut().note_getenv(name.clone()));
            }
        }
        if trap.detour.is_none() {
            tid.patch(registers.rip, trap.beneath)?;
            self.task(tid).stepping_over = Some(registers.rip);
        }
        Ok(true)
    }
}

/// Of the `siginfo_t` of a stop: the signal is at 0, and its code at 8.
fn signal_field(tid: Tid, offset: usize) -> io::Result<i32> {
    Ok(crate::kernel::word(&tid.signal_info()?, offset) as i32)
}
