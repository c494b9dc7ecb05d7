//! A handler that ends the process does not undo the fault, or the hang, that called it.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{io, time::Duration};

use libc::*;
use spandrel_core::outcome::{Ending, Stack};
use spandrel_image::Position;

use super::run::Run;
use crate::{
    kernel::{Registers, Tid, procfs},
    process_tree::Interruption,
};

const REMEMBERED: usize = 8;
/// A watchdog has let a run work for at least this long, and has itself used at most one part in this many of that.
const WATCHED_TIME: Duration = Duration::from_millis(200);
const WATCHDOG_SHARE: u32 = 20;

pub(super) fn note_fault(run: &mut Run, tid: Tid, signal: i32, fault_address: Option<u64>) -> io::Result<()> {
    note(run, tid, &tid.registers()?, signal, Ending::Signalled { signal: signal as u8 }, fault_address);
    Ok(())
}

/// A timer that ends a wait for time or for events has done its ordinary job. One that cuts off work or a wait for
/// another task has ended a hang.
pub(super) fn note_timer(run: &mut Run, tid: Tid, signal: i32) -> io::Result<()> {
    let registers = tid.registers()?;
    #[rustfmt::skip]
    let was_waiting = matches!(
        registers.orig_rax as i64,
        SYS_pause | SYS_rt_sigsuspend | SYS_nanosleep | SYS_clock_nanosleep | SYS_restart_syscall | SYS_poll | SYS_ppoll
            | SYS_select | SYS_pselect6 | SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_accept | SYS_accept4
    );
    if was_waiting {
        run.tracee.tree.process(tid).interruptions.retain(|earlier| earlier.signal != signal);
    } else {
        note(run, tid, &registers, signal, Ending::TimedOut, None);
    }
    Ok(())
}

fn note(run: &mut Run, tid: Tid, registers: &Registers, signal: i32, ending: Ending, fault_address: Option<u64>) {
    let at = Position { rip: registers.rip, rsp: registers.rsp, rbp: registers.rbp };
    let latest = &mut run.tracee.tree.process(tid).interruptions;
    latest.insert(0, Interruption { signal, at, ending, fault_address });
    latest.truncate(REMEMBERED);
}

/// For a stopped task that is about to end its process: the failure whose handler it is in, if any.
pub(super) fn failure_in_hand(run: &mut Run, tid: Tid) -> Option<Ending> {
    if run.tracee.tree.process(tid).interruptions.is_empty() {
        return None;
    }
    let open = run.binaries.interruptions(tid).ok()?;
    let process = run.tracee.tree.process(tid);
    // `rip` may have moved back, for a system call to be made again.
    let noted = |at: &Position| {
        process.interruptions.iter().find(|one| one.at.rsp == at.rsp && one.at.rip.abs_diff(at.rip) <= 2)
    };
    let first = *open.iter().rev().find_map(noted)?;
    let stack = run.binaries.stack_from(tid, &process.space.placements, first.at).ok()?;
    run.final_stack = Some(Stack { fault_address: first.fault_address, ..stack });
    run.recording.by_own_timer = first.ending == Ending::TimedOut;
    Some(first.ending)
}

/// For a thread that is about to exit its process: a hang, if it has only slept while another is still at work.
pub(super) fn hang_cut_off_by(run: &mut Run, tid: Tid) -> Option<Ending> {
    let (process, worked) = (run.tracee.tree.task(tid).process, run.budget.charged());
    if tid == process || worked < WATCHED_TIME || !run.idleness.has_waited_for_time(tid) {
        return None;
    }
    procfs::thread_processor_time(tid).filter(|own| *own <= worked / WATCHDOG_SHARE)?;
    let mut others = run.tracee.tree.tasks.iter().filter(|task| task.tid != tid && !task.is_held());
    let busy = others.find(|task| procfs::activity(task.tid).is_some_and(|activity| !activity.is_blocked))?.tid;
    run.final_stack = run.tracee.tree.halt(busy).then(|| run.stack(busy).ok()).flatten();
    run.recording.by_own_timer = true;
    Some(Ending::TimedOut)
}
