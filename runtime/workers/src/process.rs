//! A forked process that cannot outlive its owner.

use std::io;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::sys::prctl::{set_child_subreaper, set_pdeathsig};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, setpgid};

/// Dropping it kills the process and waits for it.
pub struct WorkerProcess {
    pid: Pid,
    ended: Option<String>,
}

impl WorkerProcess {
    /// Runs `work` in a copy of this process, in which only the standard descriptors and `keep` are open.
    /// The caller must have a single thread.
    pub fn fork(keep: &[RawFd], work: impl FnOnce()) -> io::Result<Self> {
        let parent = getpid();
        let threads = std::fs::read_dir("/proc/self/task").map_or(1, Iterator::count);
        assert_eq!(threads, 1, "a fork would copy locks that other threads hold");
        // What a killed worker leaves then falls to us: see `clear_leftovers`.
        let _ = set_child_subreaper(true);
        // SAFETY: there is one thread, so the child's copy of memory is consistent.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            return Ok(Self { pid: child, ended: None });
        }
        // The parent may have died before the request took hold.
        let tied_to_parent = set_pdeathsig(Signal::SIGKILL).is_ok() && getppid() == parent;
        // Ctrl-C goes to the terminal's group, and must not reach the programs under test.
        let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
        close_all_but(keep);
        let finished = tied_to_parent && catch_unwind(AssertUnwindSafe(work)).is_ok();
        // SAFETY: leaving at once is the point: the parent's destructors and buffers must not run or flush here.
        unsafe { libc::_exit(if finished { 0 } else { 2 }) }
    }

    pub(crate) fn pid(&self) -> Pid {
        self.pid
    }

    /// Asks the worker to wind up: see `stop_is_pending`.
    pub fn request_stop(&self) {
        if self.ended.is_none() {
            let _ = kill(self.pid, Signal::SIGTERM);
        }
    }

    /// Whether a signal or a debugger holds it.
    pub fn is_stopped(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        status.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with(['T', 't']))
    }

    /// Kills the worker if it still lives, and says how it ended.
    pub fn end(&mut self) -> &str {
        let pid = self.pid;
        self.ended.get_or_insert_with(|| {
            let _ = kill(pid, Signal::SIGKILL);
            let mut status = 0;
            // SAFETY: `status` is a valid place for the result. nix's wrapper fails on real-time signals.
            while unsafe { libc::waitpid(pid.as_raw(), &mut status, 0) } < 0 && Errno::last() == Errno::EINTR {}
            match Signal::try_from(libc::WTERMSIG(status)) {
                Ok(signal) if libc::WIFSIGNALED(status) => format!("killed by {signal}"),
                _ => format!("exit status {}", libc::WEXITSTATUS(status)),
            }
        })
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        self.end();
    }
}

/// A child shares its parent's epoll set and locks for as long as it holds their descriptors.
fn close_all_but(keep: &[RawFd]) {
    let mut kept: Vec<u32> = keep.iter().map(|descriptor| *descriptor as u32).chain(0..=2).collect();
    kept.sort_unstable();
    kept.push(u32::MAX);
    for gap in kept.windows(2).filter(|pair| pair[1] - pair[0] > 1) {
        // SAFETY: the owners of these descriptors are the parent's values, which this process never uses or drops.
        unsafe { libc::syscall(libc::SYS_close_range, gap[0] + 1, gap[1] - 1, 0) };
    }
}
