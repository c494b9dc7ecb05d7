//! Tasks that begin, run another program, or end.

use std::{fs, io};

use spandrel_core::outcome::Ending;

use super::{
    Next, Space, Supervisor,
    family::{Breakpoint, Process, Task},
    signals::CRASHES,
};
use crate::{
    initial_stack::InitialStack,
    kernel::{Exit, INT3, Stop, Tid, arguments, procfs},
    modules::{self, Executed},
};

impl Supervisor<'_> {
    pub(super) fn on_spawned(&mut self, parent: Tid) -> io::Result<Next> {
        let child = parent.event_task()?;
        let registers = parent.registers()?;
        let [flags, _, parent_slot, child_slot, ..] = arguments(&registers);
        let has = |flag: i32| registers.orig_rax == libc::SYS_clone as u64 && flags & flag as u64 != 0;

        let id = self.family.world.add_task(child);
        self.findings.spawned += 1;
        let task = self.family.task(parent);
        task.is_spawning = false;
        let process = task.process;
        self.family.tasks.push(Task::new(child, if has(libc::CLONE_THREAD) { process } else { child }));
        if !has(libc::CLONE_THREAD) {
            let space = self.family.space(parent).clone();
            self.family.processes.push(Process::new(child, Some(process), space));
        } else if let space = self.family.space(parent)
            && !std::mem::replace(&mut space.has_threads, true)
        {
            self.findings.had_threads = true;
            self.host.coverage.stop_counting(parent, &space.placements);
        }

        let has_stopped = self.early.contains(&child);
        self.early.retain(|&tid| tid != child);
        if !has_stopped && matches!(child.wait()?, Stop::Gone(_)) || !child.is_ours() {
            self.family.remove(child);
            return Ok(Next::Go);
        }
        // The kernel has stored the real id where the C library keeps it.
        if has(libc::CLONE_PARENT_SETTID) {
            parent.write(parent_slot, &id.to_le_bytes());
        }
        if has(libc::CLONE_CHILD_SETTID) {
            child.write(child_slot, &id.to_le_bytes());
        }
        // A child that is already killed must not keep its parent stopped.
        let _ = self.resume(child, 0);
        Ok(Next::Go)
    }

    pub(super) fn on_exec(&mut self, tid: Tid) -> io::Result<Next> {
        // A thread that calls `execve` takes over the first task's id, and its own vanishes without a report.
        let former = tid.event_task()?;
        if former != tid {
            self.family.remove(former);
        }
        *self.family.task(tid) = Task::new(tid, tid);

        let stack = InitialStack::read(tid, tid.registers()?.rsp)?;
        stack.hide_vdso(tid);
        if let Some(address) = stack.value(libc::AT_RANDOM) {
            tid.write(address, &self.family.world.random_bytes(16));
        }
        let mut space = Space { initial_stack: stack.address, ..Space::default() };
        let may_need_traps = self.order.traps.is_some() && (self.host.has_late_modules || self.runs_the_program(tid));
        if let Some(address) =
            stack.value(libc::AT_ENTRY).filter(|_| self.order.until_entry || self.order.scout || may_need_traps)
        {
            space.entry = Some(Breakpoint { address, beneath: tid.patch(address, INT3)? });
        }
        if self.order.scout {
            space.executed = Some(self.findings.executed.len());
            self.findings.executed.push(Executed {
                program: fs::read_link(tid.proc_path("exe"))?,
                by_first_process: tid == self.family.root,
                linked: Vec::new(),
                loaded_later: Vec::new(),
            });
        }
        if !std::mem::replace(self.family.space(tid), space).placements.is_empty() {
            self.give_up_recording();
        }
        Ok(Next::Go)
    }

    fn runs_the_program(&self, tid: Tid) -> bool {
        fs::read_link(tid.proc_path("exe")).is_ok_and(|path| self.host.modules.iter().any(|module| module.path == path))
    }

    /// The loader has done its work, and the program's first instruction is next.
    pub(super) fn on_entry(&mut self, tid: Tid) -> io::Result<Next> {
        if let Some(index) = self.family.space(tid).executed {
            let mappings = procfs::mappings(tid)?;
            self.findings.executed[index].linked =
                modules::code_files(&mappings).map(|code| code.path.clone()).collect();
        }
        if self.order.until_entry && tid == self.family.root {
            return Ok(Next::AtEntry);
        }
        self.plant(tid)?;
        Ok(Next::Go)
    }

    /// The program has mapped a file's code at `address`, as `dlopen` does.
    pub(crate) fn on_code_mapped(&mut self, tid: Tid, address: u64) -> io::Result<()> {
        let space = self.family.space(tid);
        if space.entry.is_some() {
            return Ok(());
        }
        let executed = space.executed;
        let mappings = procfs::mappings(tid)?;
        let Some(code) = modules::code_files(&mappings).find(|code| code.range.contains(&address)) else {
            return Ok(());
        };
        if let Some(index) = executed {
            self.findings.executed[index].loaded_later.push(code.path.clone());
        }
        let Some(module) = self.host.modules.iter().position(|module| module.path == code.path) else { return Ok(()) };
        // It may have been closed and opened again, which leaves none of our traps.
        let space = self.family.space(tid);
        let was_placed = space.placements.extract_if(.., |placement| placement.module.0 as usize == module).count() > 0;
        space.unit_start.take_if(|start| code.range.contains(&start.address));
        if was_placed {
            self.give_up_recording();
        }
        self.plant(tid)
    }

    pub(super) fn on_gone(&mut self, tid: Tid, exit: Exit) -> Next {
        let Some(process) = self.family.remove(tid) else { return Next::Stay };
        match exit {
            // A child that dies of SIGPIPE or SIGTERM is part of a pipeline's ordinary life.
            Exit::Signal(signal) if tid == self.family.root || CRASHES.contains(&signal) => {
                self.findings.stack = process.signalled.filter(|(last, _)| *last == signal).map(|(_, stack)| stack);
                return Next::End(Ending::Signalled { signal: signal as u8 });
            }
            Exit::Code(code) if tid == self.family.root => self.root_ending = Some(Ending::Exited { code }),
            _ => {}
        }
        Next::Stay
    }
}
