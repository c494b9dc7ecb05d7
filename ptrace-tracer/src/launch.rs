//! Starts the program: forks, confines the child, and has it call `execve` under ptrace.

use std::{
    ffi::{CString, c_char},
    io::{self, Read, Write},
    os::{
        fd::{AsRawFd, BorrowedFd, RawFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    ptr,
};

use crate::{
    confine::{caps, filters},
    kernel::{Tid, checked},
};

/// The exit status of a child that did not get as far as the program.
pub(crate) const FAILED: u8 = 126;

pub(crate) struct Launch<'a> {
    pub program: &'a Path,
    /// `argv[0]`.
    pub name: &'a Path,
    pub arguments: &'a [Vec<u8>],
    pub environment: &'a [Vec<u8>],
    pub folder: &'a Path,
    pub streams: [BorrowedFd<'a>; 3],
    pub ruleset: Option<BorrowedFd<'a>>,
    pub has_fixed_addresses: bool,
    pub is_server: bool,
    pub passed: Option<Passed<BorrowedFd<'a>>>,
}

/// A file that the child has beside its streams.
#[derive(Clone, Copy)]
pub(crate) struct Passed<File> {
    pub file: File,
    pub descriptor: u32,
    pub outlives_exec: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Prepare,
    Confine,
    Filter,
    Exec,
}

pub(crate) struct Launched {
    pub tid: Tid,
    report: io::PipeReader,
}

impl Launched {
    /// Why the child did not get as far as the program. It must be dead.
    pub(crate) fn failure(&mut self) -> Option<(Step, io::Error)> {
        let mut report = [0; 2];
        self.report.read_exact(&mut report).ok()?;
        let step = [Step::Prepare, Step::Confine, Step::Filter, Step::Exec].get(usize::from(report[0]))?;
        Some((*step, io::Error::from_raw_os_error(report[1].into())))
    }
}

/// The kernel would stop at a NUL too.
fn c_string(bytes: &[u8]) -> CString {
    CString::new(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).expect("it ends before any NUL")
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

/// All that the child needs, made beforehand: another thread may hold the allocator's lock when we fork.
struct Prepared {
    program: CString,
    folder: CString,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    filter: Vec<libc::sock_filter>,
    streams: [RawFd; 3],
    passed: Option<Passed<RawFd>>,
    descriptors: u32,
    ruleset: Option<RawFd>,
    is_traced_by_us: bool,
    has_fixed_addresses: bool,
    /// What the pointers point to.
    _strings: [Vec<CString>; 2],
}

impl Launch<'_> {
    fn prepare(&self, is_traced_by_us: bool) -> Prepared {
        let name = c_string(self.name.as_os_str().as_bytes());
        let arguments: Vec<_> =
            [name].into_iter().chain(self.arguments.iter().map(|argument| c_string(argument))).collect();
        let environment: Vec<_> = self.environment.iter().map(|variable| c_string(variable)).collect();
        Prepared {
            program: c_string(self.program.as_os_str().as_bytes()),
            folder: c_string(self.folder.as_os_str().as_bytes()),
            arguments: pointers(&arguments),
            environment: pointers(&environment),
            _strings: [arguments, environment],
            filter: if is_traced_by_us {
                filters::for_program(self.is_server)
            } else {
                filters::for_debugger(self.ruleset.is_some(), self.is_server)
            },
            streams: self.streams.map(|stream| stream.as_raw_fd()),
            ruleset: self.ruleset.map(|ruleset| ruleset.as_raw_fd()),
            passed: self.passed.map(|Passed { file, descriptor, outlives_exec }| Passed {
                file: file.as_raw_fd(),
                descriptor,
                outlives_exec,
            }),
            descriptors: caps::descriptors(),
            is_traced_by_us,
            has_fixed_addresses: self.has_fixed_addresses,
        }
    }

    pub(crate) fn replace_this_process(&self) -> (Step, io::Error) {
        self.prepare(false).become_program()
    }

    pub(crate) fn start(&self) -> io::Result<Launched> {
        let prepared = self.prepare(true);
        // SAFETY: setpgid takes no pointer.
        let own_group = |child: Tid| checked(unsafe { libc::setpgid(child.0, child.0) }).map(drop);
        fork_traced(|| prepared.become_program(), own_group)
    }
}

/// Forks a child that calls `become_program` once `settle` has dealt with it and it is traced. Of what another thread
/// may have locked, that can use only the allocator, which the C library makes ready for a fork.
pub(crate) fn fork_traced(
    become_program: impl FnOnce() -> (Step, io::Error),
    settle: impl FnOnce(Tid) -> io::Result<()>,
) -> io::Result<Launched> {
    let (mut gate, mut gate_opener) = io::pipe()?;
    let (report, mut reporter) = io::pipe()?;
    // SAFETY: the child only readies itself for `execve`, and leaves by that or by `_exit`.
    let tid = Tid(checked(unsafe { libc::fork() })?);
    if tid.0 == 0 {
        drop(gate_opener);
        // Nothing runs untraced: if the parent dies first, the gate just closes.
        if gate.read_exact(&mut [0]).is_ok() {
            let (step, error) = become_program();
            let _ = reporter.write(&[step as u8, error.raw_os_error().unwrap_or(0) as u8]);
        }
        // SAFETY: `_exit` runs no handler of the parent's.
        unsafe { libc::_exit(FAILED.into()) }
    }
    if let Err(error) = settle(tid).and_then(|()| tid.seize()).and_then(|()| gate_opener.write_all(&[0])) {
        tid.signal(libc::SIGKILL);
        tid.reap();
        return Err(error);
    }
    Ok(Launched { tid, report })
}

/// For calls whose arguments are numbers or pointers to live memory of the right size.
macro_rules! syscall {
    ($number:ident $(, $argument:expr)*) => {{
        let arguments = [$($argument as usize),*];
        let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
        // SAFETY: every use below passes such arguments, and changes only the child, which runs no more of our code.
        checked(unsafe { libc::syscall(libc::$number, argument(0), argument(1), argument(2), argument(3), argument(4)) })
    }};
}

impl Prepared {
    fn become_program(&self) -> (Step, io::Error) {
        if let Err(error) = self.prepare() {
            return (Step::Prepare, error);
        }
        if let Some(Err(error)) = self.ruleset.map(confine) {
            return (Step::Confine, error);
        }
        let filter = libc::sock_fprog { len: self.filter.len() as u16, filter: self.filter.as_ptr().cast_mut() };
        if let Err(error) = syscall!(SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, FILTER_FLAGS, &raw const filter) {
            return (Step::Filter, error);
        }
        let _ = syscall!(SYS_execve, self.program.as_ptr(), self.arguments.as_ptr(), self.environment.as_ptr());
        (Step::Exec, io::Error::last_os_error())
    }

    fn prepare(&self) -> io::Result<()> {
        reset_signals()?;
        if self.is_traced_by_us {
            leave_terminal();
            let _ = syscall!(SYS_prctl, libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV);
        }
        self.arrange_descriptors()?;
        syscall!(SYS_chdir, self.folder.as_ptr())?;
        syscall!(SYS_umask, 0o022)?;
        limit(libc::RLIMIT_NOFILE, self.descriptors.into())?;
        limit(libc::RLIMIT_STACK, caps::STACK_BYTES)?;
        limit(libc::RLIMIT_FSIZE, caps::FILE_BYTES)?;
        // Too small for a core file, and the one value that also stops a dump to a pipe. See core(5).
        limit(libc::RLIMIT_CORE, 1)?;
        // Containers refuse this. The server notices, and reports what is lost.
        let _ = syscall!(SYS_personality, if self.has_fixed_addresses { libc::ADDR_NO_RANDOMIZE } else { 0 });
        // A huge page costs more to clear than a whole run.
        let _ = syscall!(SYS_prctl, libc::PR_SET_THP_DISABLE, 1);
        syscall!(SYS_prctl, libc::PR_SET_NO_NEW_PRIVS, 1).map(drop)
    }

    fn arrange_descriptors(&self) -> io::Result<()> {
        limit(libc::RLIMIT_NOFILE, u64::MAX)?;
        syscall!(SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)?;
        if let Some(Passed { file, descriptor, outlives_exec }) = self.passed {
            syscall!(SYS_dup2, file, descriptor)?;
            syscall!(SYS_fcntl, descriptor, libc::F_SETFD, if outlives_exec { 0 } else { libc::FD_CLOEXEC })?;
        }
        // Any of them may have one of the three numbers, so all move out of the way first.
        let [stdin, stdout, stderr] = self.streams.map(|stream| syscall!(SYS_fcntl, stream, libc::F_DUPFD_CLOEXEC, 3));
        [stdin?, stdout?, stderr?]
            .into_iter()
            .zip(0..)
            .try_for_each(|(copy, stream)| syscall!(SYS_dup2, copy, stream).map(drop))
    }
}

/// Without this flag, older kernels slow a filtered process down with a defence against speculation.
pub(crate) const FILTER_FLAGS: u64 = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;

fn reset_signals() -> io::Result<()> {
    let nothing = [0u64; 4];
    for signal in (1..=64).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)) {
        syscall!(SYS_rt_sigaction, signal, nothing.as_ptr(), 0, 8)?;
    }
    syscall!(SYS_rt_sigprocmask, libc::SIG_SETMASK, nothing.as_ptr(), 0, 8).map(drop)
}

/// So that the program cannot read the user's keys from /dev/tty. Without a terminal there is nothing to do.
fn leave_terminal() {
    if let Ok(terminal) = syscall!(SYS_open, c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK) {
        let _ = syscall!(SYS_ioctl, terminal, libc::TIOCNOTTY);
    }
}

fn limit(resource: u32, value: u64) -> io::Result<()> {
    let mut limits = [0u64; 2];
    syscall!(SYS_getrlimit, resource, limits.as_mut_ptr())?;
    limits = [value.min(limits[1]); 2];
    syscall!(SYS_setrlimit, resource, limits.as_ptr()).map(drop)
}

fn confine(ruleset: RawFd) -> io::Result<()> {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    // Root would otherwise be offered its capabilities again by `execve`, which then turns random addresses back on.
    // Other users may not drop these, and need not.
    for capability in 0..64 {
        let _ = syscall!(SYS_prctl, libc::PR_CAPBSET_DROP, capability);
    }
    let (header, no_capabilities) = ([CAPABILITY_VERSION_3, 0], [0u32; 6]);
    syscall!(SYS_capset, header.as_ptr(), no_capabilities.as_ptr())?;
    syscall!(SYS_landlock_restrict_self, ruleset, 0).map(drop)
}
