//! Which memory each system call writes.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::mem::offset_of;

use libc::*;

use super::Call;
use crate::kernel::word;

/// The kernel's own structures, which are smaller than the C library's.
const TERMIOS_BYTES: usize = 36;
const SIGACTION_BYTES: usize = 32;
const SIGSET_BYTES: usize = 8;

fn message_header(call: &Call) -> Option<Vec<u8>> {
    matches!(call.number, SYS_recvmsg | SYS_recvmmsg)
        .then(|| call.tid.read_exact(call.arguments[1], size_of::<msghdr>()))?
}

/// The result that `read` would have given. A server's `recvmmsg` takes one message at a time.
pub(crate) fn bytes_read(call: &Call, result: i64) -> i64 {
    let length = || call.tid.read_word(call.arguments[1] + offset_of!(mmsghdr, msg_len) as u64);
    if call.number == SYS_recvmmsg && result > 0 { (length().unwrap_or(0) as u32).into() } else { result }
}

/// The sender, the control messages, and the fields of the header that tell of those.
fn beside_message(call: &Call) -> Vec<(u64, usize)> {
    let Some(header) = message_header(call) else { return Vec::new() };
    let (name_length, control_length) = (offset_of!(msghdr, msg_namelen), offset_of!(msghdr, msg_controllen));
    let buffers = [
        (word(&header, offset_of!(msghdr, msg_name)), word(&header, name_length) as u32 as usize),
        (word(&header, offset_of!(msghdr, msg_control)), word(&header, control_length) as usize),
        (call.arguments[1] + name_length as u64, size_of::<socklen_t>()),
        (call.arguments[1] + control_length as u64, size_of::<usize>() + size_of::<c_int>()),
    ];
    buffers.into_iter().filter(|&(address, length)| address != 0 && length > 0).collect()
}

/// The addresses and lengths that a `read` or one of its kin has filled, in order.
pub(crate) fn read_buffers(call: &Call, result: i64) -> Vec<(u64, usize)> {
    let mut left = bytes_read(call, result).max(0) as usize;
    match call.number {
        _ if left == 0 => Vec::new(),
        SYS_read | SYS_pread64 | SYS_recvfrom => vec![(call.arguments[1], left.min(call.arguments[2] as usize))],
        SYS_readv | SYS_preadv | SYS_preadv2 | SYS_recvmsg | SYS_recvmmsg => {
            let (list, count) = match message_header(call) {
                Some(header) => {
                    (word(&header, offset_of!(msghdr, msg_iov)), word(&header, offset_of!(msghdr, msg_iovlen)))
                }
                None => (call.arguments[1], call.arguments[2]),
            };
            let vectors = call.tid.read(list, size_of::<iovec>() * (count as i32).clamp(0, UIO_MAXIOV) as usize);
            let filled = |vector: &[u8]| {
                let length = left.min(word(vector, 8) as usize);
                left -= length;
                (length > 0).then_some((word(vector, 0), length))
            };
            vectors.chunks_exact(size_of::<iovec>()).filter_map(filled).collect()
        }
        _ => Vec::new(),
    }
}

/// The same for the other calls that succeeded.
pub(crate) fn other_buffers(call: &Call, result: usize) -> Vec<(u64, usize)> {
    let by_argument = match call.number {
        SYS_stat | SYS_lstat | SYS_fstat => vec![(1, size_of::<stat>())],
        SYS_newfstatat => vec![(2, size_of::<stat>())],
        SYS_statx => vec![(4, size_of::<statx>())],
        SYS_statfs | SYS_fstatfs => vec![(1, size_of::<statfs>())],
        SYS_getcwd | SYS_getrandom => vec![(0, result)],
        SYS_getdents64 | SYS_readlink => vec![(1, result)],
        SYS_recvfrom => {
            let length = call.tid.read(call.arguments[5], 1).first().map_or(0, |&length| length.into());
            vec![(4, size_of::<sockaddr_in6>().min(length)), (5, 4)]
        }
        SYS_recvmsg => return beside_message(call),
        SYS_recvmmsg => {
            let length = (call.arguments[1] + offset_of!(mmsghdr, msg_len) as u64, size_of::<c_uint>());
            return beside_message(call).into_iter().chain([length]).collect();
        }
        SYS_readlinkat | SYS_sched_getaffinity | SYS_getxattr | SYS_lgetxattr | SYS_fgetxattr => vec![(2, result)],
        SYS_clock_gettime | SYS_clock_getres => vec![(1, size_of::<timespec>())],
        SYS_gettimeofday => vec![(0, size_of::<timeval>()), (1, 8)],
        SYS_time | SYS_pipe | SYS_pipe2 => vec![(0, 8)],
        SYS_times => vec![(0, size_of::<tms>())],
        SYS_getrusage => vec![(1, size_of::<rusage>())],
        SYS_uname => vec![(0, size_of::<utsname>())],
        SYS_sysinfo => vec![(0, size_of::<sysinfo>())],
        SYS_getrlimit => vec![(1, size_of::<rlimit>())],
        SYS_prlimit64 => vec![(3, size_of::<rlimit>())],
        SYS_getgroups if call.int(0) > 0 => vec![(1, 4 * result)],
        SYS_getresuid | SYS_getresgid => vec![(0, 4), (1, 4), (2, 4)],
        SYS_getcpu => vec![(0, 4), (1, 4)],
        SYS_rt_sigaction => vec![(2, SIGACTION_BYTES)],
        SYS_rt_sigprocmask => vec![(2, SIGSET_BYTES)],
        SYS_sigaltstack => vec![(1, size_of::<stack_t>())],
        SYS_wait4 => vec![(1, 4), (3, size_of::<rusage>())],
        SYS_accept | SYS_accept4 | SYS_getsockname | SYS_getpeername => vec![(1, size_of::<sockaddr_in>()), (2, 4)],
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => vec![(1, size_of::<epoll_event>() * result)],
        SYS_socketpair => vec![(3, 8)],
        SYS_poll | SYS_ppoll => vec![(0, size_of::<pollfd>() * call.arguments[1] as u32 as usize)],
        SYS_select | SYS_pselect6 => {
            (1..=3).map(|set| (set, (call.int(0).clamp(0, FD_SETSIZE as i32) as usize).div_ceil(64) * 8)).collect()
        }
        SYS_fcntl if matches!(call.int(1), F_GETLK | F_OFD_GETLK) => vec![(2, size_of::<flock>())],
        SYS_ioctl => match call.arguments[1] as u32 as Ioctl {
            TCGETS => vec![(2, TERMIOS_BYTES)],
            TIOCGWINSZ => vec![(2, size_of::<winsize>())],
            FIONREAD => vec![(2, 4)],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    let buffers = by_argument.into_iter().map(|(index, length): (usize, usize)| (call.arguments[index], length));
    buffers.filter(|&(address, length)| address != 0 && length > 0).collect()
}
