//! Signals on their way to the program.

use std::io;

use libc::{
    SIGABRT, SIGALRM, SIGBUS, SIGCHLD, SIGCONT, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, SIGURG, SIGVTALRM,
    SIGWINCH, SIGXCPU, SIGXFSZ,
};
use spandrel_core::outcome::{Ending, Limit, Stack};

use super::{
    handlers,
    run::{Next, Run},
    traps,
};
use crate::{
    heap::Fault,
    kernel::{Tid, procfs, word},
};

pub(super) const CRASHES: [i32; 7] = [SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS];
const OF_TIMERS: [i32; 4] = [SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU];
const HARMLESS: [i32; 4] = [SIGCHLD, SIGCONT, SIGURG, SIGWINCH];

/// Offsets in `siginfo_t`. The sender's id and the faulting address share a place.
const CODE: usize = 8;
const SENDER_OR_ADDRESS: usize = 16;

pub(super) fn on_signal(run: &mut Run, tid: Tid, signal: i32) -> io::Result<Next> {
    let mut info = tid.signal_info()?;
    let code = word(&info, CODE) as i32;
    if code == libc::SI_KERNEL {
        let handled = match signal {
            SIGTRAP => traps::on_trap(run, tid)?,
            SIGSEGV => run.tracee.world.clock.answer_time_stamp(tid)?.then_some(Next::Go),
            _ => None,
        };
        if let Some(next) = handled {
            return Ok(next);
        }
    }
    if signal == SIGSEGV {
        let address = word(&info, SENDER_OR_ADDRESS);
        if run.spec.purpose.pause().map_or(Ok(false), |pause| pause.stops_at_fault(tid, address))? {
            return Ok(Next::Park);
        }
        if code > 0 {
            match run.with_heap(tid, |heap, task| heap.on_fault(task, (code != libc::SI_KERNEL).then_some(address)))? {
                Fault::HeapError => return Ok(Next::End(Ending::Signalled { signal: SIGSEGV as u8 })),
                Fault::Repaired => {
                    run.budget.excuse_trap();
                    return Ok(Next::Go);
                }
                Fault::Runaway => return Ok(Next::End(Ending::Capped(Limit::Memory))),
                Fault::NotOurs => {}
            }
        }
    }
    if signal == SIGXFSZ {
        let limit = if run.files.streams.is_output_full() { Limit::Output } else { Limit::FileSize };
        run.final_stack = Some(run.stack(tid)?);
        return Ok(Next::End(Ending::Capped(limit)));
    }

    let was_sent = matches!(code, libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE);
    if was_sent || signal == SIGCHLD {
        let sender = Tid(word(&info, SENDER_OR_ADDRESS) as i32);
        info[SENDER_OR_ADDRESS..][..4].copy_from_slice(&run.tracee.world.ids.shown_id(sender).to_le_bytes());
        tid.set_signal_info(&info)?;
    }
    let is_crash = CRASHES.contains(&signal);
    if is_crash && !was_sent {
        leave_trampoline(run, tid)?;
    }
    let is_unhandled = !HARMLESS.contains(&signal) && !procfs::handles_signal(tid, signal);
    // The kernel drops the handler for a fault whose signal is blocked.
    if let Some(ending) = is_unhandled.then(|| handlers::failure_in_hand(run, tid)).flatten() {
        return Ok(Next::End(ending));
    }
    let is_access = matches!(signal, SIGSEGV | SIGBUS) && !was_sent && code != libc::SI_KERNEL;
    let fault_address = is_access.then(|| word(&info, SENDER_OR_ADDRESS));
    if is_crash {
        handlers::note_fault(run, tid, signal, fault_address)?;
    } else if code == libc::SI_TIMER || code == libc::SI_KERNEL && OF_TIMERS.contains(&signal) {
        handlers::note_timer(run, tid, signal)?;
    }
    if is_crash || is_unhandled {
        // A handler that reports a crash and raises it again must not hide where it happened.
        let is_repeat =
            was_sent && run.tracee.tree.process(tid).signalled.as_ref().is_some_and(|(last, _)| *last == signal);
        if !is_repeat {
            run.tracee.tree.process(tid).signalled = Some((signal, Stack { fault_address, ..run.stack(tid)? }));
        }
    }
    Ok(Next::Deliver(signal))
}

/// A handler may look the faulting instruction up, as Go's and the C++ unwinder do.
fn leave_trampoline(run: &mut Run, tid: Tid) -> io::Result<()> {
    let mut registers = tid.registers()?;
    let placements = &run.tracee.tree.space(tid).placements;
    let original = run.binaries.coverage.original_address(placements, registers.rip);
    if original != registers.rip {
        run.binaries.coverage.uncover(tid, placements, original)?;
        registers.rip = original;
        tid.set_registers(&registers)?;
    }
    Ok(())
}
