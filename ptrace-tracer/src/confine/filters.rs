//! Which system calls go ahead without a stop. Each of them is harmless outside the process, and gives the same answer
//! in every run. All others stop for the tracer.

use std::ops::Range;

use libc::*;

use super::{
    bpf::{CALLER_HIGH, CALLER_LOW, Filter, Test, high, low},
    caps,
};

/// Where the heap checker keeps its guarded blocks.
pub(crate) const ARENA: Range<u64> = 0x3000_0000_0000..0x3100_0000_0000;
/// Marks a call as made by our own code in the tracee. It lets nothing through that confinement forbids.
pub(crate) const MARK: u32 = 0x5350_4e44;
/// The fork server's children are ours, so that we reap them and it gets no SIGCHLD.
pub(crate) const SERVER_CLONE_FLAGS: u32 = (CLONE_PARENT | SIGCHLD) as u32;
pub(crate) const OPEN_TO_CHANGE: u32 = (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u32;

/// These find a lock's owner by the id in its word, which is one that the kernel does not know.
pub(crate) const PRIORITY_LOCK_OPERATIONS: [i32; 4] =
    [FUTEX_LOCK_PI, FUTEX_LOCK_PI2, FUTEX_TRYLOCK_PI, FUTEX_UNLOCK_PI];
pub(crate) const CREDENTIAL_QUERIES: [i64; 7] =
    [SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups];
/// With these, an open asks for no right to write, yet before its third version Landlock lets it empty any file.
pub(crate) const TRUNCATING_WITHOUT_WRITING: [i32; 2] = [O_TRUNC | O_RDONLY, O_TRUNC | O_ACCMODE];
/// The libc crate lacks it.
const F_SETOWN_EX: i32 = 15;

/// Later calls, and those of the x32 interface, offer new ways to the same ends.
const FIRST_UNKNOWN_CALL: u32 = SYS_fchmodat2 as u32 + 1;

#[rustfmt::skip]
const ALWAYS: &[i64] = &[
    SYS_close, SYS_lseek, SYS_readv, SYS_writev, SYS_preadv, SYS_pwritev,
    SYS_preadv2, SYS_pwritev2, SYS_sendfile, SYS_splice, SYS_tee, SYS_copy_file_range, SYS_fadvise64, SYS_readahead,
    SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_sync_file_range, SYS_fstatfs, SYS_fgetxattr,
    SYS_flistxattr, SYS_dup, SYS_dup2, SYS_dup3, SYS_pipe, SYS_pipe2, SYS_eventfd, SYS_eventfd2,
    SYS_brk, SYS_munmap, SYS_mprotect, SYS_msync, SYS_mincore,
    SYS_epoll_create, SYS_epoll_create1, SYS_epoll_ctl, SYS_sched_yield, SYS_restart_syscall, SYS_pause,
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_sigaltstack,
    SYS_getrlimit, SYS_uname, SYS_clock_getres, SYS_sched_get_priority_max, SYS_sched_get_priority_min, SYS_exit,
];

/// Installed before `execve`, so that it also holds for the loader and for constructors.
pub(crate) fn for_program(is_server: bool) -> Vec<sock_filter> {
    let mut filter = Filter::default();
    filter.refuse_other_architectures();
    if is_server {
        stop_before_waits(&mut filter);
    }
    let in_guarded_block =
        [Test::AtLeast(high(1), (ARENA.start >> 32) as u32), Test::Below(high(1), (ARENA.end >> 32) as u32)];
    for number in [SYS_read, SYS_write, SYS_pread64, SYS_pwrite64] {
        filter.stop(number, &in_guarded_block);
        filter.allow(number, &[]);
    }
    let null = |pointer| [Test::Is(low(pointer), 0), Test::Is(high(pointer), 0)];
    // A wait that can time out moves the run's clock.
    for (number, milliseconds) in [(SYS_poll, 2), (SYS_epoll_wait, 3), (SYS_epoll_pwait, 3)] {
        filter.allow(number, &[Test::Is(low(milliseconds), 0)]);
        filter.allow(number, &[Test::AtLeast(low(milliseconds), 1 << 31)]);
    }
    for (number, limit) in [(SYS_select, 4), (SYS_pselect6, 4), (SYS_ppoll, 2), (SYS_epoll_pwait2, 3)] {
        filter.allow(number, &null(limit));
    }
    let modest = |length| [Test::Is(high(length), 0), Test::Below(low(length), caps::MEMORY_BYTES as u32)];
    filter.allow(SYS_mmap, &[&modest(1)[..], &[Test::Lacks(low(2), PROT_EXEC as u32)]].concat());
    filter.allow(SYS_mremap, &modest(2));
    filter.allow(SYS_madvise, &[Test::Below(low(2), MADV_HWPOISON as u32)]);
    for &number in ALWAYS.iter().chain(&CREDENTIAL_QUERIES) {
        filter.allow(number, &[]);
    }
    allow_harmless_requests(&mut filter);
    for command in [F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_GETLK, F_SETLK, F_SETLKW, F_GETPIPE_SZ] {
        filter.allow(SYS_fcntl, &[Test::Is(low(1), command as u32)]);
    }
    filter.allow(SYS_rt_sigaction, &null(1));
    filter.stop(SYS_rt_sigaction, &[Test::Is(low(0), SIGTRAP as u32), Test::IsNot(low(5), MARK)]);
    filter.allow(SYS_rt_sigaction, &[]);
    for operation in PRIORITY_LOCK_OPERATIONS {
        filter.stop(SYS_futex, &[Test::Masked(low(1), FUTEX_CMD_MASK as u32, operation as u32)]);
    }
    filter.allow(SYS_futex, &null(3));
    filter.allow(SYS_futex, &[Test::Lacks(low(1), FUTEX_WAIT_BITSET as u32 & !FUTEX_WAKE as u32)]);
    filter.allow(SYS_prlimit64, &[&null(2)[..], &[Test::Is(low(0), 0)]].concat());

    let marked = Test::Is(low(5), MARK);
    for number in [SYS_close_range, SYS_newfstatat, SYS_faccessat, SYS_readlinkat, SYS_getdents64] {
        filter.allow(number, &[marked]);
    }
    filter.allow(SYS_openat, &[marked, Test::Lacks(low(2), OPEN_TO_CHANGE)]);
    filter.allow(SYS_clone, &[marked, Test::Is(low(0), SERVER_CLONE_FLAGS)]);
    filter.otherwise_stop()
}

/// A server's tasks take turns, so no call that may block goes ahead unseen.
fn stop_before_waits(filter: &mut Filter) {
    #[rustfmt::skip]
    const WAITS: &[i64] = &[
        SYS_read, SYS_readv, SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait,
        SYS_epoll_pwait2, SYS_pause, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
    ];
    filter.allow(SYS_poll, &[Test::Is(low(5), MARK), Test::Is(low(2), 0)]);
    // These are the agent's.
    for number in [SYS_read, SYS_arch_prctl, SYS_clock_gettime] {
        filter.allow(number, &[Test::Is(low(5), MARK)]);
    }
    WAITS.iter().for_each(|&number| filter.stop(number, &[]));
    for operation in [FUTEX_WAIT, FUTEX_WAIT_BITSET] {
        filter.stop(SYS_futex, &[Test::Masked(low(1), FUTEX_CMD_MASK as u32, operation as u32)]);
    }
    for advice in [MADV_DONTFORK, MADV_WIPEONFORK] {
        filter.stop(SYS_madvise, &[Test::Is(low(2), advice as u32)]);
    }
    // With no address, it is a `write`.
    filter.allow(SYS_sendto, &[Test::Is(low(4), 0), Test::Is(high(4), 0), Test::Lacks(low(3), MSG_FASTOPEN as u32)]);
}

/// What a tracer would have judged call by call is refused outright. Landlock still guards the files' contents.
/// A server must have a network of its own.
pub(crate) fn for_debugger(is_confined: bool, is_server: bool) -> Vec<sock_filter> {
    #[rustfmt::skip]
    const REFUSED: &[i64] = &[
        SYS_socket, SYS_socketpair, SYS_io_uring_setup, SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop,
        SYS_semtimedop, SYS_semctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
        SYS_keyctl, SYS_add_key, SYS_chmod, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2, SYS_chown, SYS_fchown, SYS_lchown,
        SYS_fchownat, SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat, SYS_truncate, SYS_setxattr, SYS_lsetxattr,
        SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_kill, SYS_tkill, SYS_tgkill,
        SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_send_signal, SYS_ioctl, SYS_prlimit64, SYS_setpriority,
        SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr, SYS_ioprio_set,
    ];
    let mut filter = Filter::default();
    if is_confined {
        filter.refuse_other_architectures();
        for number in [SYS_kill, SYS_tgkill] {
            filter.allow(number, &[Test::Is(low(0), std::process::id())]);
        }
        filter.allow(SYS_prlimit64, &[Test::Is(low(0), 0)]);
        allow_harmless_requests(&mut filter);
        if is_server {
            for family in [AF_INET, AF_INET6, AF_NETLINK] {
                filter.allow(SYS_socket, &[Test::Is(low(0), family as u32)]);
            }
            // A Unix socket reaches the machine's services by their paths, whatever its network.
            for number in [SYS_socket, SYS_socketpair] {
                filter
                    .allow(number, &[Test::Is(low(0), AF_UNIX as u32), Test::Masked(low(1), 0xf, SOCK_STREAM as u32)]);
            }
            filter.refuse(SYS_connect, &[], EPERM);
            for request in [FIONBIO, SIOCGIFNAME, SIOCGIFFLAGS, SIOCGIFINDEX] {
                filter.allow(SYS_ioctl, &[Test::Is(low(1), request as u32)]);
            }
        }
        REFUSED.iter().for_each(|&number| filter.refuse(number, &[], EPERM));
        for (number, flags) in [(SYS_open, 1), (SYS_openat, 2)] {
            for wanted in TRUNCATING_WITHOUT_WRITING {
                filter.refuse(number, &[Test::Masked(low(flags), (O_TRUNC | O_ACCMODE) as u32, wanted as u32)], EACCES);
            }
        }
        // Its flags lie in memory, where a filter cannot see them.
        filter.refuse(SYS_openat2, &[], ENOSYS);
        // A descriptor's owner gets signals, and only the sixth version of Landlock keeps those within the run.
        for command in [F_SETOWN, F_SETOWN_EX] {
            filter.refuse(SYS_fcntl, &[Test::Is(low(1), command as u32)], EPERM);
        }
        filter.refuse_from(FIRST_UNKNOWN_CALL);
    }
    filter.otherwise_allow()
}

fn allow_harmless_requests(filter: &mut Filter) {
    for request in [TCGETS, TCGETS2, TIOCGWINSZ, TIOCGPGRP, FIONREAD, FIOCLEX, FIONCLEX] {
        filter.allow(SYS_ioctl, &[Test::Is(low(1), request as u32)]);
    }
}

/// Added once a run has changed its credentials, since from then on only we know them.
pub(crate) fn for_changed_credentials() -> Vec<sock_filter> {
    let mut filter = Filter::default();
    CREDENTIAL_QUERIES.iter().for_each(|&number| filter.stop(number, &[]));
    filter.otherwise_allow()
}

/// Added before a process is left to the agent, whose code is at `agent`. The program's own calls raise SIGSYS.
pub(crate) fn for_quick_runs(agent: &Range<u64>) -> Vec<sock_filter> {
    #[rustfmt::skip]
    const OF_THE_AGENT: &[i64] = &[
        SYS_mprotect, SYS_rt_sigreturn, SYS_read, SYS_write, SYS_openat, SYS_newfstatat, SYS_close, SYS_mmap,
        SYS_munmap, SYS_madvise, SYS_pread64, SYS_lseek, SYS_faccessat, SYS_readlinkat, SYS_getdents64, SYS_uname,
        SYS_getrlimit, SYS_clock_getres, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_sigaltstack, SYS_exit,
        SYS_arch_prctl, SYS_clock_gettime,
    ];
    let by_agent = [Test::Is(CALLER_HIGH, (agent.start >> 32) as u32), Test::Below(CALLER_LOW, agent.end as u32)];
    let mut filter = Filter::default();
    OF_THE_AGENT.iter().for_each(|&number| filter.allow(number, &by_agent));
    filter.otherwise_trap()
}
