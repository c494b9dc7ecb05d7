//! Finding a call in the record, and giving its answer again.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::*;
use spandrel_context::Syscall;

use super::{Failure, Outcome, descriptors::Object};
use crate::Machine;

/// How many recorded calls are searched, so that one call costs a bounded time.
const MAX_SEARCHED: usize = 1 << 12;
const MAX_PATH_BYTES: u64 = 4096;
/// `getrandom` may give less than it is asked for.
const MAX_RANDOM_BYTES: u64 = 4096;
/// Any will do: it only comes back to us in `tgkill`.
const PROCESS_ID: u64 = 2;

/// What makes two calls of one number the same call.
struct Identity {
    /// The argument that is a path.
    path: Option<usize>,
    /// The arguments that must agree. They are compared in their low halves, as most are `int`s.
    agreeing: &'static [usize],
    /// Making the call again gives the same answer, so any recorded one will do.
    repeats: bool,
}

fn identity(number: i64) -> Identity {
    let (path, agreeing, repeats): (_, &[usize], _) = match number {
        SYS_open => (Some(0), &[1], true),
        SYS_openat => (Some(1), &[0, 2], true),
        SYS_stat | SYS_lstat | SYS_statfs | SYS_readlink | SYS_access => (Some(0), &[], true),
        SYS_newfstatat | SYS_statx | SYS_readlinkat | SYS_faccessat | SYS_faccessat2 => (Some(1), &[0], true),
        SYS_creat | SYS_unlink | SYS_mkdir | SYS_rmdir | SYS_chdir | SYS_chmod | SYS_rename => (Some(0), &[], false),
        SYS_unlinkat | SYS_mkdirat | SYS_fchmodat | SYS_renameat | SYS_renameat2 => (Some(1), &[], false),
        SYS_fcntl | SYS_ioctl | SYS_flock | SYS_prlimit64 | SYS_dup2 | SYS_dup3 => (None, &[0, 1], true),
        SYS_fstat | SYS_fstatfs | SYS_fsync | SYS_fdatasync | SYS_close | SYS_rt_sigaction | SYS_getrlimit
        | SYS_clock_gettime => (None, &[0], true),
        SYS_getpid
        | SYS_getppid
        | SYS_gettid
        | SYS_getuid
        | SYS_geteuid
        | SYS_getgid
        | SYS_getegid
        | SYS_getcwd
        | SYS_uname
        | SYS_sysinfo
        | SYS_time
        | SYS_gettimeofday
        | SYS_getrusage
        | SYS_sched_getaffinity
        | SYS_umask
        | SYS_rt_sigprocmask
        | SYS_sigaltstack => (None, &[], true),
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_getdents64 | SYS_write | SYS_writev | SYS_dup => {
            (None, &[0], false)
        }
        SYS_pread64 => (None, &[0, 2, 3], true),
        SYS_lseek => (None, &[0, 1, 2], false),
        SYS_getrandom => (None, &[1], true),
        SYS_mmap => (None, &[1, 2, 3, 4, 5], false),
        SYS_mremap => (None, &[0, 1, 2], false),
        _ => (None, &[], false),
    };
    Identity { path, agreeing, repeats }
}

/// The calls that a run may make more or fewer of without being on another course.
fn is_incidental(call: &Syscall) -> bool {
    match call.number.into() {
        SYS_mmap => call.arguments[3] as i32 & MAP_ANONYMOUS != 0,
        number => {
            matches!(
                number,
                SYS_brk | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg
            )
        }
    }
}

impl<'a> Machine<'a> {
    fn agrees(&self, call: &Syscall, number: i64, identity: &Identity) -> bool {
        i64::from(call.number) == number
            && identity.agreeing.iter().all(|&index| call.arguments[index] as u32 == self.peek(index) as u32)
    }

    /// Steps past the record of a call that has a model, if that record comes next.
    pub(super) fn keep_in_step(&mut self, number: i64) -> Option<&'a Syscall> {
        let identity = identity(number);
        let ahead = self.context.syscalls.iter().enumerate().skip(self.kernel.process.next_record);
        let mut ahead = ahead.take(MAX_SEARCHED);
        let (index, call) = ahead.find(|(_, call)| self.agrees(call, number, &identity) || !is_incidental(call))?;
        self.agrees(call, number, &identity).then(|| {
            self.kernel.process().next_record = index + 1;
            call
        })
    }

    /// The next record of this call, or an earlier one if the call repeats.
    pub(super) fn find_record(&mut self, number: i64) -> Result<&'a Syscall, Failure> {
        let identity = identity(number);
        for &argument in identity.agreeing {
            self.take(argument);
        }
        let path = self.path_of(number)?;
        let same = |call: &Syscall| {
            self.agrees(call, number, &identity) && path.as_ref().zip(call.path.as_ref()).is_none_or(|(a, b)| a == b)
        };
        let (behind, ahead) = self.context.syscalls.split_at(self.kernel.process.next_record);
        let found = ahead.iter().take(MAX_SEARCHED).position(same);
        let earlier = || behind.iter().rev().take(MAX_SEARCHED).find(|call| identity.repeats && same(call));
        let call = found.map(|distance| &ahead[distance]).or_else(earlier).ok_or(Failure::OffRecord)?;
        if let Some(path) = &path {
            self.pin_path(number, path.len())?;
        }
        // A question asked early must not pass over the calls that are still to come.
        let opens = call.opened.is_some() || number == SYS_open || number == SYS_openat;
        if let Some(distance) = found
            && (opens || !identity.repeats || ahead[..distance].iter().all(is_incidental))
        {
            self.kernel.process().next_record += distance + 1;
        }
        Ok(call)
    }

    /// The path that the call names, if it is of a kind that names one.
    pub(super) fn path_of(&mut self, number: i64) -> Result<Option<Vec<u8>>, Failure> {
        let Some(argument) = identity(number).path else { return Ok(None) };
        let start = self.take(argument);
        let mut path = Vec::new();
        for address in start..start.saturating_add(MAX_PATH_BYTES) {
            match self.read(address, 1)?.bits as u8 {
                0 => return Ok(Some(path)),
                byte => path.push(byte),
            }
        }
        Err(Failure::Errno(ENAMETOOLONG))
    }

    /// Holds the call's path, which has `length` bytes, to its value.
    pub(super) fn pin_path(&mut self, number: i64, length: usize) -> Result<(), Failure> {
        let Some(start) = identity(number).path.map(|argument| self.peek(argument)) else { return Ok(()) };
        for address in start..=start + length as u64 {
            let byte = self.read(address, 1)?;
            self.pin(byte, "pinned byte of a file name");
        }
        Ok(())
    }

    pub(super) fn replay(&mut self, number: i64) -> Outcome {
        let call = match self.find_record(number) {
            Err(Failure::OffRecord) => return self.improvise(number),
            found => found?,
        };
        for write in &call.writes {
            // The buffer may be elsewhere this time: it moves with the argument that pointed at it.
            let argument = call.arguments.iter().position(|&argument| argument == write.address);
            let address = argument.map_or(write.address, |argument| self.take(argument));
            if address != 0 {
                self.write_bytes(address, &write.bytes)?;
            }
        }
        if let Some(object) = call.opened.map(Object::Input) {
            let seekable = self.is_seekable(object);
            self.kernel.process().descriptors.open(call.result as i32, object, seekable);
        }
        Ok(call.result as u64)
    }

    fn answer_with_zeros(&mut self, argument: usize, length: u64) -> Outcome {
        match self.take(argument) {
            0 => {}
            buffer => self.write_bytes(buffer, &vec![0; length as usize])?,
        }
        Ok(length)
    }

    /// Answers for calls that tell a program nothing, or that it can do without.
    fn improvise(&mut self, number: i64) -> Outcome {
        match number {
            SYS_close | SYS_rt_sigprocmask | SYS_rt_sigaction | SYS_fadvise64 | SYS_madvise | SYS_sched_yield => Ok(0),
            SYS_futex if self.peek(1) as i32 & FUTEX_CMD_MASK == FUTEX_WAKE => Ok(0),
            SYS_getpid | SYS_gettid => Ok(PROCESS_ID),
            SYS_ioctl => Err(Failure::Errno(ENOTTY)),
            SYS_getrandom => self.answer_with_zeros(0, self.peek(1).min(MAX_RANDOM_BYTES)),
            SYS_clock_gettime => self.answer_with_zeros(1, size_of::<timespec>() as u64).and(Ok(0)),
            SYS_gettimeofday => self.answer_with_zeros(0, size_of::<timeval>() as u64).and(Ok(0)),
            SYS_time => self.answer_with_zeros(0, size_of::<time_t>() as u64).and(Ok(0)),
            SYS_nanosleep | SYS_clock_nanosleep => Ok(0),
            SYS_copy_file_range | SYS_sendfile | SYS_splice => Err(Failure::Errno(ENOSYS)),
            SYS_fcntl if matches!(self.peek(1) as i32, F_GETFD | F_SETFD | F_SETFL | F_SETLK | F_SETLKW) => Ok(0),
            SYS_flock | SYS_fsync | SYS_fdatasync => Ok(0),
            SYS_fcntl if self.peek(1) as i32 == F_GETFL => Ok(O_RDWR as u64),
            _ => Err(Failure::OffRecord),
        }
    }
}
