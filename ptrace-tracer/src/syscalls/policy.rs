//! Sends each stopped call to its family. A call that is not listed here is refused.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::*;
use spandrel_core::outcome::{Ending, Limit};

use super::{Call, Reply, clock, file_status, identity, refuse};
use crate::{
    confine::caps,
    heap,
    kernel::{procfs, word},
    supervise::Supervisor,
};

/// The kernel refuses an allocation of this size on any machine, and the program must cope with that.
const IMPOSSIBLE_BYTES: u64 = 1 << 46;

impl Supervisor<'_> {
    pub(super) fn judge(&mut self, call: &mut Call) -> Reply {
        self.translate_paths(call);
        if let Some(reply) = self.judge_socket(call).or_else(|| self.judge_undoable(call)) {
            return reply;
        }
        self.snapshot = None;
        self.judge_lasting(call)
    }

    /// Calls after which the process can still be reset, unless their handler says otherwise.
    fn judge_undoable(&mut self, call: &mut Call) -> Option<Reply> {
        Some(match call.number {
            SYS_exit_group => self.exit_group(call),
            SYS_open | SYS_openat | SYS_creat => self.open(call),
            SYS_stat | SYS_lstat | SYS_fstat | SYS_newfstatat => self.stat(call),
            SYS_statx => Reply::Amend(file_status::amend_statx),
            SYS_getdents64 => Reply::Amend(file_status::amend_entries),
            SYS_readlink | SYS_readlinkat => Reply::Amend(super::files::amend_link),
            SYS_getcwd => self.current_folder(call),
            SYS_access | SYS_faccessat | SYS_faccessat2 | SYS_statfs | SYS_getxattr | SYS_lgetxattr | SYS_listxattr
            | SYS_llistxattr | SYS_capget | SYS_getitimer => Reply::Pass,
            SYS_mkdir | SYS_mkdirat | SYS_mknod | SYS_mknodat | SYS_symlink | SYS_symlinkat | SYS_link | SYS_linkat => {
                self.create()
            }
            SYS_unlink | SYS_unlinkat | SYS_rmdir | SYS_rename | SYS_renameat | SYS_renameat2 => {
                self.host.workdir.mark_changed();
                Reply::Pass
            }
            SYS_chmod | SYS_fchmod | SYS_fchmodat | SYS_fchmodat2 | SYS_chown | SYS_fchown | SYS_lchown
            | SYS_fchownat | SYS_utime | SYS_utimes | SYS_futimesat | SYS_utimensat | SYS_truncate | SYS_setxattr
            | SYS_lsetxattr | SYS_fsetxattr | SYS_removexattr | SYS_lremovexattr | SYS_fremovexattr => {
                self.change_metadata(call)
            }
            SYS_read | SYS_write | SYS_pread64 | SYS_pwrite64 => self.on_heap_transfer(call),
            heap::TRACER_CALL => self.on_allocator_call(call),
            SYS_sync | SYS_syncfs => Reply::Answer(0),

            SYS_mmap | SYS_mremap | SYS_munmap | SYS_mprotect | SYS_madvise => self.change_mappings(call),
            SYS_rt_sigaction => self.set_signal_action(call),

            SYS_clock_gettime | SYS_gettimeofday | SYS_time | SYS_times | SYS_getrusage => self.tell_time(call),
            SYS_nanosleep | SYS_clock_nanosleep | SYS_poll | SYS_select | SYS_pselect6 => self.sleep(call),
            SYS_futex => self.wait_until(call),
            SYS_sysinfo => Reply::Amend(clock::amend_system_info),
            SYS_getrandom => self.give_randomness(call),
            SYS_getpid | SYS_gettid | SYS_getppid | SYS_getpgrp | SYS_getpgid | SYS_getsid | SYS_setsid
            | SYS_setpgid => self.tell_id(call),
            SYS_sched_getaffinity | SYS_getcpu => identity::tell_processor(call),
            // They would reach other processes, or take a run off the core that it shares with us.
            SYS_sched_setaffinity | SYS_sched_setscheduler | SYS_sched_setparam | SYS_setpriority | SYS_ioprio_set => {
                Reply::Answer(0)
            }
            // The C library falls back on older calls, whose arguments a filter can see. Restartable sequences
            // would have the kernel write the core's number into the program's memory.
            SYS_clone3 | SYS_openat2 | SYS_rseq => refuse(ENOSYS),
            SYS_socket if self.host.is_confined() => self.deny("socket", EACCES),
            _ => return None,
        })
    }

    fn judge_lasting(&mut self, call: &mut Call) -> Reply {
        match call.number {
            SYS_clone | SYS_fork | SYS_vfork => self.spawn(call),
            SYS_wait4 | SYS_waitid => self.wait_for_child(call),
            SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => self.send_signal(call),
            SYS_set_tid_address => Reply::Amend(identity::amend_id),
            SYS_prlimit64 | SYS_sched_getparam | SYS_sched_getscheduler | SYS_sched_getattr => {
                self.act_on_task(call, 0)
            }
            SYS_getpriority => self.act_on_task(call, 1),
            SYS_memfd_create => self.create(),
            SYS_alarm | SYS_setitimer | SYS_timer_settime => {
                self.family.world.has_timers = true;
                Reply::Pass
            }
            SYS_fcntl | SYS_ioctl => self.control_descriptor(call),
            SYS_prctl => match call.int(0) {
                // These would hide the process from us, or let it answer its own calls.
                PR_SET_DUMPABLE | PR_SET_SECCOMP | PR_SET_TSC | PR_SET_PTRACER => Reply::Answer(0),
                PR_SCHED_CORE => refuse(EINVAL),
                _ => Reply::Pass,
            },
            SYS_seccomp => Reply::Answer(0),
            // A datagram socket could send to any address, even as half of a pair.
            SYS_socketpair
                if call.int(0) == AF_UNIX && call.int(1) & 0xf != SOCK_DGRAM && call.int(1) & 0xf != SOCK_RAW =>
            {
                Reply::Pass
            }
            SYS_brk
            | SYS_execve
            | SYS_execveat
            | SYS_chdir
            | SYS_fchdir
            | SYS_umask
            | SYS_close
            | SYS_close_range
            | SYS_flock
            | SYS_arch_prctl
            | SYS_set_robust_list
            | SYS_setrlimit
            | SYS_personality
            | SYS_membarrier
            | SYS_vmsplice
            | SYS_mlock
            | SYS_mlock2
            | SYS_munlock
            | SYS_mlockall
            | SYS_munlockall
            | SYS_get_mempolicy
            | SYS_timer_create
            | SYS_timer_gettime
            | SYS_timer_getoverrun
            | SYS_timer_delete
            | SYS_timerfd_create
            | SYS_timerfd_settime
            | SYS_timerfd_gettime
            | SYS_signalfd
            | SYS_signalfd4
            | SYS_inotify_init
            | SYS_inotify_init1
            | SYS_inotify_add_watch
            | SYS_inotify_rm_watch
            | SYS_sendto
            | SYS_recvfrom
            | SYS_sendmsg
            | SYS_recvmsg
            | SYS_shutdown
            | SYS_getsockopt
            | SYS_setsockopt
            | SYS_getsockname
            | SYS_getpeername
            | SYS_setuid
            | SYS_setgid
            | SYS_setreuid
            | SYS_setregid
            | SYS_setresuid
            | SYS_setresgid
            | SYS_setfsuid
            | SYS_setfsgid
            | SYS_setgroups
            | SYS_capset
            | SYS_landlock_create_ruleset
            | SYS_landlock_add_rule
            | SYS_landlock_restrict_self => Reply::Pass,
            _ if !self.host.is_confined() => Reply::Pass,
            number => self.deny(format!("system call {number}"), ENOSYS),
        }
    }

    fn change_mappings(&mut self, call: &Call) -> Reply {
        let [address, length, third, flags, ..] = call.arguments;
        let has = |bits: u64, bit: i32| bits & bit as u64 != 0;
        let allocated = match call.number {
            // Reserving addresses uses no memory; sanitizers and Go reserve terabytes.
            SYS_mmap if has(third, PROT_WRITE) && !has(flags, MAP_NORESERVE) => length,
            SYS_mremap => third,
            SYS_madvise if call.int(2) >= MADV_HWPOISON => return refuse(EINVAL),
            _ => 0,
        };
        if (caps::MEMORY_BYTES..IMPOSSIBLE_BYTES).contains(&allocated) {
            return Reply::End(Ending::Capped(Limit::Memory));
        }
        let changed = address..address.saturating_add(length.max(1));
        let picks_its_place = call.number == SYS_mmap && !has(flags, MAP_FIXED);
        let moves_over = call.number == SYS_mremap && has(flags, MREMAP_FIXED);
        self.snapshot.take_if(|kept| {
            moves_over || !picks_its_place && kept.iter().any(|range| procfs::overlap(range, &changed))
        });

        let maps_code = call.number == SYS_mmap && has(third, PROT_EXEC) && !has(flags, MAP_ANONYMOUS);
        if maps_code && (self.order.scout || self.host.has_late_modules) {
            return Reply::Amend(|supervisor, call, address| {
                supervisor.on_code_mapped(call.tid, address as u64).map(|()| address)
            });
        }
        Reply::Pass
    }

    fn set_signal_action(&mut self, call: &Call) -> Reply {
        const ACTION_BYTES: usize = 32;
        let signal = call.int(0);
        if (1..=64).contains(&signal) && ![SIGKILL, SIGSTOP].contains(&signal) {
            self.findings.changes.signal_actions |= 1 << (signal - 1);
        }
        if signal == SIGTRAP {
            let has_lasting_handler =
                |action: &Vec<u8>| word(action, 0) > SIG_IGN as u64 && word(action, 8) as i32 & SA_RESETHAND == 0;
            let action = call.tid.read_exact(call.arguments[1], ACTION_BYTES);
            self.family.space(call.tid).trap_action = action.filter(has_lasting_handler);
        }
        Reply::Pass
    }

    fn control_descriptor(&mut self, call: &Call) -> Reply {
        let is_harmless = match call.number {
            SYS_fcntl => {
                matches!(call.int(1), F_SETFL | F_OFD_GETLK..=F_OFD_SETLKW | F_SETPIPE_SZ | F_ADD_SEALS | F_GET_SEALS)
            }
            _ => call.arguments[1] as u32 == FIONBIO as u32,
        };
        self.host.streams.flags_changed = true;
        // Others can signal a process, set a file's attributes or type into a terminal.
        match call.number {
            _ if is_harmless || !self.host.is_confined() => Reply::Pass,
            SYS_fcntl => self.deny(format!("fcntl {}", call.int(1)), EINVAL),
            _ => refuse(ENOTTY),
        }
    }
}
