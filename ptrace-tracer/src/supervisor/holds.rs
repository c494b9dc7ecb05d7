//! A server's task is held before each call that would block, and let into it once it would not.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::io;

use libc::*;
use spandrel_agent::turn_rules::LOOKS_OF_A_WAIT;

use super::{run::Run, traps};
use crate::{
    confine::filters::ARENA,
    kernel::{Registers, SYSCALL, Tid},
    network::waits,
    recording::Unit,
    syscall::{Awaited, Call, Release, Reply, refuse},
};

pub(super) enum Verdict {
    Held,
    /// It is out of the call, and is to enter it again.
    Again,
    Reply(Reply),
    /// The call is for the usual rules.
    Judge,
}

pub(super) fn on_call(run: &mut Run, call: &mut Call) -> io::Result<Verdict> {
    run.budget.excuse_syscall_stop();
    run.turns.has_moved = true;
    if let Some(ending) = run.turns.ending.filter(|_| call.number == SYS_exit_group) {
        return Ok(Verdict::Reply(Reply::End(ending)));
    }
    let release = run.tracee.tree.task(call.tid).release.take();
    match call.number {
        _ if waits::is_read(call) => return on_input(run, call, release),
        SYS_accept | SYS_accept4 => return on_input(run, call, release),
        SYS_exit_group | SYS_execve | SYS_execveat => {
            let process = run.tracee.tree.task(call.tid).process;
            // An `execve` that fails leaves the other threads as they are.
            if call.number == SYS_exit_group {
                let_die(run, process);
            }
            return Ok(Verdict::Judge);
        }
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => {
            run.turns.may_have_signals = true
        }
        // Each test gets a fork of the server, which must lack none of its memory. Older kernels refuse the second too.
        SYS_madvise if call.int(2) == MADV_DONTFORK => return Ok(Verdict::Reply(Reply::Answer(0))),
        SYS_madvise if call.int(2) == MADV_WIPEONFORK => return Ok(Verdict::Reply(refuse(EINVAL))),
        _ => {}
    }
    let passed = match call.number {
        SYS_wait4 | SYS_waitid => Verdict::Judge,
        _ => Verdict::Reply(Reply::Pass),
    };
    match release {
        Some(Release::TimedOut) => return Ok(Verdict::Reply(waits::time_out(call))),
        Some(_) => return Ok(passed),
        None => {}
    }
    let Some(wait) = waits::of(call, &mut run.tracee.world.clock) else {
        // The usual rules know nothing of these, since other programs make them without a stop.
        return Ok(if matches!(call.number, SYS_pause | SYS_rt_sigsuspend) { passed } else { Verdict::Judge });
    };
    let only_looks = wait.deadline.is_some_and(|deadline| deadline <= run.tracee.world.clock.elapsed());
    if only_looks && !has_looked_enough(run) {
        return Ok(Verdict::Reply(waits::time_out(call)));
    }
    run.turns.looks = 0;
    run.tracee.tree.task(call.tid).wait = Some(wait);
    Ok(Verdict::Held)
}

fn has_looked_enough(run: &mut Run) -> bool {
    run.turns.looks += 1;
    run.turns.looks >= LOOKS_OF_A_WAIT
}

fn on_input(run: &mut Run, call: &Call, release: Option<Release>) -> io::Result<Verdict> {
    let source = waits::source(call);
    let is_ours = source.is_some() && source == run.exchange.connection && waits::is_read(call);
    let has_input = is_ours && run.exchange.standing.has_input();
    if source.is_some() && release.is_none() && !has_input {
        let may_block = waits::may_block(call);
        if may_block || has_looked_enough(run) {
            let deadline = (!may_block).then(|| run.tracee.world.clock.elapsed());
            (run.tracee.tree.task(call.tid).wait, run.turns.looks) = (Some(waits::for_input(call, deadline)), 0);
            return Ok(Verdict::Held);
        }
    }
    if is_ours && run.recording.awaited_unit.is_some_and(|unit| unit.site == Unit::FIRST_READ) {
        let registers = call.tid.back_out()?;
        traps::on_unit_start(run, call.tid, &registers);
        run.tracee.tree.task(call.tid).release = Some(Release::Ready);
        return Ok(Verdict::Again);
    } else if is_ours {
        run.exchange.note_read(call.tid, waits::read_flags(call) & MSG_PEEK != 0);
    }
    let is_plain = call.number == SYS_readv || call.number == SYS_read && !ARENA.contains(&call.arguments[1]);
    Ok(if is_plain { Verdict::Reply(Reply::Pass) } else { Verdict::Judge })
}

/// The kernel ends the tasks of a dying process, held or not. Until it has told us, they are not idle.
pub(super) fn let_die(run: &mut Run, process: Tid) {
    run.tracee.tree.tasks.iter_mut().filter(|task| task.process == process).for_each(|task| task.wait = None);
    run.dormant.forget(process);
}

/// A signal that comes just before the call that a task was held for must interrupt that call.
pub(super) fn before_signal(run: &mut Run, tid: Tid) -> io::Result<()> {
    /// See errno.h in the kernel. The first is made again after a handler with `SA_RESTART`, and the second is not.
    const RESTART_SYS: i64 = -512;
    const RESTART_NO_HANDLER: i64 = -514;
    if run.tracee.tree.task(tid).release.take() != Some(Release::Signalled) {
        return Ok(());
    }
    let before = tid.registers()?;
    let restarts = matches!(
        before.rax as i64,
        SYS_read
            | SYS_readv
            | SYS_recvfrom
            | SYS_recvmsg
            | SYS_recvmmsg
            | SYS_accept
            | SYS_accept4
            | SYS_wait4
            | SYS_waitid
            | SYS_futex
    );
    let rax = if restarts { RESTART_SYS } else { RESTART_NO_HANDLER } as u64;
    tid.set_registers(&Registers { rip: before.rip + SYSCALL.len() as u64, orig_rax: before.rax, rax, ..before })
}

/// Whether a held task waits for nothing but time.
pub(super) fn sleeps(run: &Run, tid: Tid) -> bool {
    let mut waits = run.tracee.tree.tasks.iter().filter(|task| task.tid == tid).flat_map(|task| &task.wait);
    waits.any(|wait| wait.awaited == Awaited::Nothing && wait.deadline.is_some())
}
