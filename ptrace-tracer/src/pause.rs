//! Stops a run just before it meets the hidden parts of its test, or does something that a fork would not copy.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::io;

use libc::*;

use crate::{
    confine::filters::OPEN_TO_CHANGE,
    files::scratch::{SHOWN_ROOT, WORK},
    kernel::Tid,
    syscall::Call,
};

/// A `stat` of stdin that is this few calls before its use belongs to that use.
const CALLS_OF_ONE_USE: usize = 6;

/// The parts of a test that a run must not meet, from most to fewest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Hidden {
    /// Also the arguments' text, though not their number.
    Everything,
    StdinAndFiles,
    Stdin,
}

#[derive(Clone, Copy)]
pub(crate) struct Pause {
    pub hidden: Hidden,
    /// The start and end of the pages that hold hidden text.
    pub slots: Option<(u64, u64)>,
    /// The index of a system call to stop before in any case.
    pub last_call: usize,
}

/// The system calls before a pause.
#[derive(Default)]
pub(crate) struct Prefix {
    /// For each, whether the run had no descriptor of its own before it. Copies would share its position.
    is_fork_point: Vec<bool>,
    /// The indices of those that tell the size of stdin.
    looks_at_size: Vec<usize>,
    open_descriptors: usize,
    /// One of them has found something in the working directory.
    pub has_seen_workdir: bool,
}

impl Prefix {
    pub(crate) fn first_look_at_size(&self) -> Option<usize> {
        self.looks_at_size.first().copied()
    }

    /// The latest call up to `limit` to pause before, or `None` if the pause itself will do.
    pub(crate) fn last_fork_point(&self, limit: usize) -> Option<usize> {
        let calls = self.is_fork_point.len();
        let back_up =
            |end: usize, &look: &usize| if (look..=look + CALLS_OF_ONE_USE).contains(&end) { look } else { end };
        let end = self.looks_at_size.iter().rev().fold(limit.min(calls), back_up);
        if end == calls && self.open_descriptors == 0 {
            return None;
        }
        self.is_fork_point.iter().take(end + 1).rposition(|&is_one| is_one).or(Some(0))
    }

    pub(crate) fn note_result(&mut self, call: &Call, result: i64) {
        let names_own_file =
            || call.stat_descriptor().is_none() && call.path().is_some_and(|path| may_be_in_workdir(&path));
        self.has_seen_workdir |= result >= 0 && names_own_file();
        match call.number {
            SYS_open | SYS_openat | SYS_socket if result >= 0 => self.open_descriptors += 1,
            SYS_close if result == 0 => self.open_descriptors = self.open_descriptors.saturating_sub(1),
            _ => {}
        }
    }
}

fn has_part(path: &[u8], part: &[u8]) -> bool {
    path.split(|&byte| byte == b'/').any(|found| found == part)
}

fn may_be_in_workdir(path: &[u8]) -> bool {
    let is_in = |folder: &str| path.starts_with(folder.as_bytes());
    !is_in("/") || is_in(&format!("{SHOWN_ROOT}/{WORK}")) || is_in(SHOWN_ROOT) && has_part(path, b"..")
}

impl Pause {
    fn hides(&self, address: u64) -> bool {
        self.slots.is_some_and(|(start, end)| (start..end).contains(&address))
    }

    fn protect(&self, tid: Tid, access: i32) -> io::Result<()> {
        self.slots
            .map_or(Ok(()), |(start, end)| tid.inject(SYS_mprotect, &[start, end - start, access as u64]).map(drop))
    }

    pub(crate) fn begin(&self, tid: Tid) -> io::Result<()> {
        self.protect(tid, PROT_NONE)
    }

    /// At the entry to a call. If that is the place, the task is left so that it makes the call when it goes on.
    pub(crate) fn stops_before(&self, call: &Call, prefix: &mut Prefix, is_confined: bool) -> io::Result<bool> {
        let index = prefix.is_fork_point.len();
        if index < self.last_call && self.lets_pass(call, is_confined) {
            prefix.is_fork_point.push(prefix.open_descriptors == 0);
            prefix.looks_at_size.extend((call.stat_descriptor() == Some(STDIN_FILENO)).then_some(index));
            return Ok(false);
        }
        call.tid.back_out()?;
        self.protect(call.tid, PROT_READ | PROT_WRITE).map(|()| true)
    }

    /// Says whether the fault is the first use of hidden text.
    pub(crate) fn stops_at_fault(&self, tid: Tid, address: u64) -> io::Result<bool> {
        if self.hides(address) { self.protect(tid, PROT_READ | PROT_WRITE).map(|()| true) } else { Ok(false) }
    }

    fn may_name(&self, call: &Call) -> bool {
        let Some(path) = call.path() else { return false };
        if ["/dev/null", "/dev/urandom", "/proc/self/exe", "/proc/self/maps"]
            .iter()
            .any(|&harmless| path == harmless.as_bytes())
        {
            return true;
        }
        // These lead to stdin and to things that change.
        !has_part(&path, b"proc")
            && !has_part(&path, b"dev")
            && (self.hidden == Hidden::Stdin || !may_be_in_workdir(&path))
    }

    fn lets_pass(&self, call: &Call, is_confined: bool) -> bool {
        let is_own = |descriptor: i32| descriptor > STDERR_FILENO;
        // Arguments that a call does not take are left over from other work, so this errs on the safe side.
        if call.arguments.iter().any(|&argument| self.hides(argument)) {
            return false;
        }
        match call.number {
            _ if call.stat_descriptor().is_some() => true,
            SYS_open | SYS_openat => call.open_flags() as u32 & OPEN_TO_CHANGE == 0 && self.may_name(call),
            SYS_stat | SYS_lstat | SYS_newfstatat | SYS_statx | SYS_access | SYS_faccessat | SYS_faccessat2
            | SYS_readlink | SYS_readlinkat | SYS_statfs => self.may_name(call),
            SYS_read | SYS_pread64 | SYS_close | SYS_getdents64 | SYS_fadvise64 => is_own(call.int(0)),
            SYS_lseek => is_own(call.int(0)) || (call.arguments[1], call.int(2)) == (0, SEEK_CUR),
            SYS_mmap => call.int(3) & MAP_ANONYMOUS != 0 || is_own(call.int(4)),
            SYS_ioctl => {
                [TCGETS, TCGETS2, TIOCGWINSZ].contains(&call.arguments[1])
                    || call.arguments[1] == FIOCLEX && is_own(call.int(0))
            }
            SYS_fcntl => [F_GETFD, F_GETFL].contains(&call.int(1)) || call.int(1) == F_SETFD && is_own(call.int(0)),
            // Rust's runtime asks whether the streams are open. Files are always ready.
            SYS_poll => call.int(2) == 0,
            SYS_futex => call.int(1) & FUTEX_CMD_MASK == FUTEX_WAKE,
            // They reach nothing. The C library tries them whenever it looks a user up.
            SYS_socket | SYS_connect => is_confined,
            SYS_madvise => [MADV_DONTNEED, MADV_NOHUGEPAGE, MADV_DONTDUMP].contains(&call.int(2)),
            SYS_prlimit64 => call.arguments[2] == 0,
            SYS_brk
            | SYS_munmap
            | SYS_mprotect
            | SYS_mremap
            | SYS_rt_sigaction
            | SYS_rt_sigprocmask
            | SYS_sigaltstack
            | SYS_getrandom
            | SYS_clock_gettime
            | SYS_gettimeofday
            | SYS_time
            | SYS_getpid
            | SYS_gettid
            | SYS_getppid
            | SYS_getuid
            | SYS_geteuid
            | SYS_getgid
            | SYS_getegid
            | SYS_getcwd
            | SYS_uname
            | SYS_sysinfo
            | SYS_sched_getaffinity
            | SYS_arch_prctl
            | SYS_set_tid_address
            | SYS_set_robust_list
            | SYS_rseq => true,
            _ => false,
        }
    }
}
