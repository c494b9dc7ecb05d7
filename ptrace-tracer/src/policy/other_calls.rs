//! Memory, descriptors, and the calls that need no more than a yes or a no. One that is not listed is refused.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use libc::*;
use spandrel_context::{CAPPED_ALLOCATIONS, allocates};
use spandrel_core::outcome::{Ending, Limit};

use super::Policy;
use crate::syscall::{Call, Reply, refuse};

/// The bits of a socket's type that are no flags.
const SOCKET_KIND: i32 = 0xf;

pub(crate) fn judge(policy: &mut Policy, call: &mut Call) -> Reply {
    match call.number {
        SYS_prctl => match call.int(0) {
            // These would hide the process from us, or let it answer its own calls.
            PR_SET_DUMPABLE | PR_SET_SECCOMP | PR_SET_TSC | PR_SET_PTRACER => Reply::Answer(0),
            PR_SCHED_CORE => refuse(EINVAL),
            _ => Reply::Pass,
        },
        SYS_seccomp => Reply::Answer(0),
        SYS_socketpair if call.int(0) == AF_UNIX => {
            // A datagram socket could send to any address, even as half of a pair. This kind keeps messages apart too.
            if matches!(call.int(1) & SOCKET_KIND, SOCK_DGRAM | SOCK_RAW) && policy.is_confined() {
                call.passed[1] = (call.int(1) & !SOCKET_KIND | SOCK_SEQPACKET) as u64;
            }
            Reply::Pass
        }
        SYS_bind | SYS_listen if policy.is_confined() => policy.deny("listen on a socket", EACCES),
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
        | SYS_timer_gettime
        | SYS_timer_getoverrun
        | SYS_timerfd_create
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
        | SYS_chroot
        | SYS_shmdt
        | SYS_landlock_create_ruleset
        | SYS_landlock_add_rule
        | SYS_landlock_restrict_self => Reply::Pass,
        _ if !policy.is_confined() => Reply::Pass,
        number => policy.deny(format!("system call {number}"), ENOSYS),
    }
}

/// For `socket` and `connect` in a confined run. The C library looks for a local service whenever it looks a user up,
/// and it is no denial that none is there.
pub(crate) fn reach_out(policy: &mut Policy, call: &Call) -> Reply {
    if call.number == SYS_socket {
        let is_local = call.int(0) == AF_UNIX && call.int(1) & SOCKET_KIND == SOCK_STREAM;
        return if is_local { Reply::Pass } else { policy.deny("socket", EACCES) };
    }
    let address = call.tid.read(call.arguments[1], size_of::<sockaddr_un>().min(call.arguments[2] as u32 as usize));
    let name =
        address.strip_prefix(&(AF_UNIX as u16).to_le_bytes()).and_then(|name| name.split(|&byte| byte == 0).next());
    match name.map(|name| Path::new(OsStr::from_bytes(name))).filter(|path| path.is_absolute()) {
        // That cache only repeats what the library then reads for itself.
        Some(path) if !path.exists() || path.ends_with("nscd/socket") => refuse(ENOENT),
        Some(path) => policy.deny(format!("connect {}", path.as_os_str().as_bytes().escape_ascii()), EACCES),
        None => policy.deny("connect", EACCES),
    }
}

/// For a call that changes the mappings. `None` if it may go ahead.
pub(crate) fn limit_memory(call: &Call) -> Option<Reply> {
    let [_, length, third, flags, ..] = call.arguments;
    let allocated = match call.number {
        SYS_mmap if allocates(third, flags) => length,
        SYS_mremap => third,
        SYS_madvise if call.int(2) >= MADV_HWPOISON => return Some(refuse(EINVAL)),
        _ => 0,
    };
    CAPPED_ALLOCATIONS.contains(&allocated).then_some(Reply::End(Ending::Capped(Limit::Memory)))
}

pub(crate) fn control_descriptor(policy: &mut Policy, call: &Call) -> Reply {
    let is_harmless = match call.number {
        SYS_fcntl => {
            matches!(call.int(1), F_SETFL | F_OFD_GETLK..=F_OFD_SETLKW | F_SETPIPE_SZ | F_ADD_SEALS | F_GET_SEALS)
        }
        _ => call.arguments[1] as u32 == FIONBIO as u32,
    };
    // Others can signal a process, set a file's attributes or type into a terminal.
    match call.number {
        _ if is_harmless || !policy.is_confined() => Reply::Pass,
        SYS_fcntl => policy.deny(format!("fcntl {}", call.int(1)), EINVAL),
        _ => refuse(ENOTTY),
    }
}
