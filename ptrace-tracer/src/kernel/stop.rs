//! Waiting for tracees. This uses libc, because nix's `waitpid` loses a status that holds a real-time signal.

use std::{io, mem::MaybeUninit};

use super::{Tid, checked, procfs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Code(u8),
    Signal(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The seccomp filter asks about a call.
    Filtered,
    /// Entry to or exit from a call, after `Resume::ToSyscall`.
    Syscall,
    Signal(i32),
    Spawned,
    Exec,
    /// A new task's first stop, an interrupt of ours, or job control.
    Paused,
    Gone(Exit),
}

impl Stop {
    fn decode(status: i32) -> Self {
        if libc::WIFEXITED(status) {
            return Stop::Gone(Exit::Code(libc::WEXITSTATUS(status) as u8));
        }
        if libc::WIFSIGNALED(status) {
            return Stop::Gone(Exit::Signal(libc::WTERMSIG(status)));
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
            (0, signal) => Stop::Signal(signal),
            (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Filtered,
            (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE, _) => Stop::Spawned,
            (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
            _ => Stop::Paused,
        }
    }
}

fn wait(target: i32) -> io::Result<Option<(Tid, Stop)>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    match checked(unsafe { libc::waitpid(target, &mut status, libc::__WALL) }) {
        Ok(tid) => Ok(Some((Tid(tid), Stop::decode(status)))),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(None),
        Err(error) => Err(error),
    }
}

/// The next stop in a process group, or `None` if a signal to us came first. Our other children are left alone.
pub(crate) fn wait_for_group(leader: Tid) -> io::Result<Option<(Tid, Stop)>> {
    wait(-leader.0)
}

/// The same, of any child or tracee.
pub(crate) fn wait_for_any() -> io::Result<Option<(Tid, Stop)>> {
    wait(-1)
}

impl Tid {
    /// The task's next stop, or `None` if a signal to us came first.
    pub(crate) fn next_stop(self) -> io::Result<Option<(Tid, Stop)>> {
        wait(self.0)
    }

    pub(crate) fn wait(self) -> io::Result<Stop> {
        loop {
            if let Some((_, stop)) = wait(self.0)? {
                return Ok(stop);
            }
            // The end of a process's first task is not reported until its other tasks are reaped.
            if procfs::activity(self).is_some_and(|activity| activity.is_dead && activity.threads > 1) {
                return Err(io::Error::from_raw_os_error(libc::ESRCH));
            }
        }
    }

    /// Waits until a killed task is gone.
    pub(crate) fn reap(self) {
        while self.wait().is_ok_and(|stop| !matches!(stop, Stop::Gone(_))) {}
    }

    /// Whether the id still names a task of ours. Once that is reaped, a stranger may get it.
    pub(crate) fn is_ours(self) -> bool {
        self.peek(libc::P_PID).is_some()
    }

    /// Whether the id still names a process group with a task of ours in it.
    pub(crate) fn leads_ours(self) -> bool {
        self.peek(libc::P_PGID).is_some()
    }

    /// Reaps the dead of this process group that have fallen to us because their parents are gone.
    pub(crate) fn reap_orphans(self) {
        while let Some((orphan, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED)) = self.peek(libc::P_PGID) {
            orphan.reap();
        }
    }

    /// The task that a wait would report, and its `CLD_` code: both 0 if none is ready. `None` if there is no such task.
    fn peek(self, kind: libc::idtype_t) -> Option<(Tid, i32)> {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: `info` has room for a `siginfo_t`, and is valid as zeros or as `waitid` fills it, with a process id.
        unsafe {
            let has_task = libc::waitid(kind, self.0 as u32, info.as_mut_ptr(), flags) == 0;
            has_task.then(|| (Tid(info.assume_init().si_pid()), info.assume_init().si_code))
        }
    }
}
