//! Tasks that begin or end.

use std::io;

use spandrel_core::outcome::Ending;

use super::{
    holds,
    run::{Next, Run},
    signals::CRASHES,
};
use crate::{
    kernel::{Exit, Tid, arguments},
    syscall::Wait,
};

pub(super) fn on_spawned(run: &mut Run, parent: Tid) -> io::Result<Next> {
    let child = parent.event_task()?;
    let registers = parent.registers()?;
    let [flags, _, parent_slot, child_slot, ..] = arguments(&registers);
    let has = |flag: i32| registers.orig_rax == libc::SYS_clone as u64 && flags & flag as u64 != 0;

    let takes_turns = has(libc::CLONE_THREAD) && run.is_server();
    if !takes_turns {
        run.coverage.note_unflagged_flow();
        run.spawned += 1;
    }
    let id = run.tracee.world.ids.add_task(child);
    let space = run.tracee.tree.space(parent);
    if has(libc::CLONE_THREAD) && !takes_turns && !std::mem::replace(&mut space.loop_counters.are_stopped, true) {
        run.coverage.had_threads = true;
        run.binaries.coverage.stop_counting(parent, &space.placements);
    }
    if !run.tracee.tree.add_child(parent, child, has(libc::CLONE_THREAD))? {
        return Ok(Next::Go);
    }
    if has(libc::CLONE_CHILD_CLEARTID) {
        run.tracee.tree.task(child).id_word = child_slot;
    }
    // The kernel has stored the real id where the C library keeps it.
    if has(libc::CLONE_PARENT_SETTID) {
        parent.write(parent_slot, &id.to_le_bytes());
    }
    if has(libc::CLONE_CHILD_SETTID) {
        child.write(child_slot, &id.to_le_bytes());
    }
    if takes_turns {
        run.tracee.tree.task(child).wait = Some(Wait::FOR_FIRST_TURN);
        return Ok(Next::Go);
    }
    // A child that is already killed must not keep its parent stopped.
    let _ = run.resume(child, 0);
    Ok(Next::Go)
}

pub(super) fn on_gone(run: &mut Run, tid: Tid, exit: Exit) -> Next {
    let task = run.tracee.tree.task(tid);
    if let (process, true) = (task.process, task.wait.is_some() || matches!(exit, Exit::Signal(_))) {
        holds::let_die(run, process);
    }
    run.turns.may_have_signals |= run.tracee.tree.task(tid).process == tid;
    let Some(process) = run.tracee.tree.remove(tid) else { return Next::Stay };
    // Its flags are gone with it.
    run.coverage.note_unflagged_flow();
    let is_cut_off_by = |signal| {
        process.interruptions.first().is_some_and(|last| (last.signal, last.ending) == (signal, Ending::TimedOut))
    };
    match exit {
        Exit::Signal(signal) if is_cut_off_by(signal) => {
            run.final_stack = process.signalled.map(|(_, stack)| stack);
            run.recording.by_own_timer = true;
            return Next::End(Ending::TimedOut);
        }
        // A child that dies of SIGPIPE or SIGTERM is part of a pipeline's ordinary life.
        Exit::Signal(signal) if tid == run.tracee.tree.root || CRASHES.contains(&signal) => {
            run.final_stack = process.signalled.filter(|(last, _)| *last == signal).map(|(_, stack)| stack);
            return Next::End(Ending::Signalled { signal: signal as u8 });
        }
        Exit::Code(code) if tid == run.tracee.tree.root => run.root_ending = Some(Ending::Exited { code }),
        _ => {}
    }
    Next::Stay
}
