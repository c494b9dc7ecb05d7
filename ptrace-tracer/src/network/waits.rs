//! The calls in which a task may block, and what each waits for.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{fs, os::unix::fs::FileTypeExt, time::Duration};

use libc::*;

use crate::{
    files::streams::{FileId, file_id},
    kernel::procfs,
    syscall::{Awaited, Call, Reply, Wait},
    world::clock::{self, Clock},
};

/// No process has more descriptors.
const MAX_WATCHED: usize = 1024;

pub(crate) fn is_read(call: &Call) -> bool {
    matches!(call.number, SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg)
}

pub(crate) fn read_flags(call: &Call) -> i32 {
    match call.number {
        SYS_recvfrom | SYS_recvmmsg => call.int(3),
        SYS_recvmsg => call.int(2),
        _ => 0,
    }
}

/// What a read or an `accept` is made on, unless that never blocks.
pub(crate) fn source(call: &Call) -> Option<FileId> {
    let status = fs::metadata(call.tid.descriptor_path(call.int(0))).ok()?;
    let kind = status.file_type();
    (!kind.is_file() && !kind.is_dir() && !kind.is_char_device()).then(|| file_id(&status))
}

/// For a call on a `source`.
pub(crate) fn may_block(call: &Call) -> bool {
    read_flags(call) & MSG_DONTWAIT == 0
        && procfs::descriptor_flags(call.tid, call.int(0)).is_some_and(|flags| flags & O_NONBLOCK == 0)
}

pub(crate) fn for_input(call: &Call, deadline: Option<Duration>) -> Wait {
    let awaited = Awaited::Descriptors(vec![(call.int(0), POLLIN)]);
    Wait { awaited, deadline, unblocks_signals: false, is_entered: true }
}

fn polled(call: &Call) -> Option<Vec<(i32, i16)>> {
    let count = Some(call.arguments[1] as u32 as usize).filter(|&count| count <= MAX_WATCHED)?;
    let list = call.tid.read_exact(call.arguments[0], count * size_of::<pollfd>())?;
    let entry =
        |&[a, b, c, d, low, high, ..]: &[u8; 8]| (i32::from_le_bytes([a, b, c, d]), i16::from_le_bytes([low, high]));
    Some(list.as_chunks().0.iter().map(entry).filter(|(descriptor, _)| *descriptor >= 0).collect())
}

fn selected(call: &Call) -> Option<Vec<(i32, i16)>> {
    let (count, mut watched) = (usize::try_from(call.int(0)).ok()?.min(MAX_WATCHED), Vec::new());
    for (set, events) in call.arguments[1..].iter().zip([POLLIN, POLLOUT, POLLPRI]).filter(|(set, _)| **set != 0) {
        let bits = call.tid.read_exact(*set, count.div_ceil(8))?;
        watched.extend((0..count).filter(|at| bits[at / 8] >> (at % 8) & 1 == 1).map(|at| (at as i32, events)));
    }
    Some(watched)
}

/// For the calls that do nothing but wait. `None` for all others, and for one that the kernel will refuse.
pub(crate) fn of(call: &Call, clock: &mut Clock) -> Option<Wait> {
    let descriptors = |list: Vec<_>| if list.is_empty() { Awaited::Nothing } else { Awaited::Descriptors(list) };
    let is_waiting_futex = || matches!(call.int(1) & FUTEX_CMD_MASK, FUTEX_WAIT | FUTEX_WAIT_BITSET);
    let awaited = match call.number {
        SYS_poll | SYS_ppoll => descriptors(polled(call)?),
        SYS_select | SYS_pselect6 => descriptors(selected(call)?),
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => descriptors(vec![(call.int(0), POLLIN)]),
        SYS_futex if is_waiting_futex() => Awaited::Change { address: call.arguments[0], value: call.int(2) as u32 },
        SYS_wait4 if call.int(2) & WNOHANG == 0 => Awaited::Child,
        SYS_waitid if call.int(3) & WNOHANG == 0 => Awaited::Child,
        SYS_nanosleep | SYS_clock_nanosleep => clock::time_limit(call).map(|_| Awaited::Nothing)?,
        SYS_pause | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => Awaited::Nothing,
        _ => return None,
    };
    let unblocks_signals = match call.number {
        SYS_ppoll => call.arguments[3] != 0,
        SYS_epoll_pwait | SYS_epoll_pwait2 => call.arguments[4] != 0,
        SYS_pselect6 => call.tid.read_word(call.arguments[5]).is_some_and(|mask| mask != 0),
        number => matches!(number, SYS_rt_sigsuspend | SYS_rt_sigtimedwait),
    };
    Some(Wait { awaited, deadline: clock.deadline(call), unblocks_signals, is_entered: true })
}

/// Ends a wait whose time has passed on the run's clock. The kernel still fills in the events that have not come.
pub(crate) fn time_out(call: &mut Call) -> Reply {
    match call.number {
        SYS_futex => return Reply::Answer((-ETIMEDOUT).into()),
        SYS_rt_sigtimedwait => return Reply::Answer((-EAGAIN).into()),
        SYS_poll => call.passed[2] = 0,
        SYS_ppoll => call.substitute(2, &[0; size_of::<timespec>()]),
        SYS_epoll_wait | SYS_epoll_pwait => call.passed[3] = 0,
        SYS_epoll_pwait2 => call.substitute(3, &[0; size_of::<timespec>()]),
        SYS_select | SYS_pselect6 => call.substitute(4, &[0; size_of::<timespec>()]),
        _ => return Reply::Answer(0),
    }
    Reply::Pass
}
