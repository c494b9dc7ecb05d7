//! A system call in progress.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Component, PathBuf},
    time::Duration,
};

use libc::*;
use spandrel_core::outcome::Ending;

use crate::kernel::{Registers, StackBuffer, Tid, arguments};

pub(crate) struct Call {
    pub tid: Tid,
    pub number: i64,
    /// As the program gave them.
    pub arguments: [u64; 6],
    /// As the kernel gets them.
    pub passed: [u64; 6],
    pub stack_top: u64,
    buffers: Vec<StackBuffer>,
    pub is_amended: bool,
    /// When it times out, on the run's own clock.
    pub deadline: Option<Duration>,
    /// A path of its may be that of a random device or a terminal.
    pub names_device: bool,
}

pub(crate) enum Reply {
    Pass,
    /// Skip the call, and return this.
    Answer(i64),
    /// Make the call, and then look at what it gave or change that.
    Amend,
    End(Ending),
}

pub(crate) fn refuse(errno: i32) -> Reply {
    Reply::Answer((-errno).into())
}

fn path_indices(number: i64) -> &'static [usize] {
    match number {
        SYS_open | SYS_creat | SYS_stat | SYS_lstat | SYS_access | SYS_readlink | SYS_statfs | SYS_chdir
        | SYS_chroot | SYS_execve | SYS_mkdir | SYS_mknod | SYS_rmdir | SYS_unlink | SYS_truncate | SYS_chmod
        | SYS_chown | SYS_lchown | SYS_utime | SYS_utimes | SYS_getxattr | SYS_lgetxattr | SYS_listxattr
        | SYS_llistxattr | SYS_setxattr | SYS_lsetxattr | SYS_removexattr | SYS_lremovexattr => &[0],
        SYS_openat
        | SYS_newfstatat
        | SYS_statx
        | SYS_faccessat
        | SYS_faccessat2
        | SYS_readlinkat
        | SYS_execveat
        | SYS_mkdirat
        | SYS_mknodat
        | SYS_unlinkat
        | SYS_fchmodat
        | SYS_fchmodat2
        | SYS_fchownat
        | SYS_futimesat
        | SYS_utimensat
        | SYS_inotify_add_watch => &[1],
        SYS_rename | SYS_link | SYS_symlink => &[0, 1],
        SYS_renameat | SYS_renameat2 | SYS_linkat => &[1, 3],
        SYS_symlinkat => &[0, 2],
        _ => &[],
    }
}

impl Call {
    pub(crate) fn new(tid: Tid, registers: &Registers) -> Self {
        let arguments = arguments(registers);
        Self {
            tid,
            number: registers.orig_rax as i64,
            arguments,
            passed: arguments,
            stack_top: registers.rsp,
            buffers: Vec::new(),
            is_amended: false,
            deadline: None,
            names_device: false,
        }
    }

    /// A call of that number with the same arguments.
    pub(crate) fn as_other(&self, number: i64) -> Self {
        Self { number, buffers: Vec::new(), ..*self }
    }

    /// An argument of C type `int`.
    pub(crate) fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    /// Passes a pointer to `bytes` in place of an argument.
    pub(crate) fn substitute(&mut self, index: usize, bytes: &[u8]) {
        if let Some(buffer) = self.tid.push_buffer(self.stack_top, bytes) {
            (self.passed[index], self.stack_top) = (buffer.address, buffer.address);
            self.buffers.push(buffer);
        }
    }

    /// Whether anything is left to do once the kernel has made it.
    pub(crate) fn needs_exit_stop(&self) -> bool {
        self.is_amended || self.passed != self.arguments || !self.buffers.is_empty()
    }

    pub(crate) fn release_buffers(&mut self) {
        self.buffers.drain(..).for_each(|buffer| buffer.release(self.tid));
    }

    /// Fills the buffer that an argument points to, unless that is null, and returns `result`.
    pub(crate) fn answer_with(&self, index: usize, bytes: &[u8], result: i64) -> Reply {
        let is_stored = self.arguments[index] == 0 || self.tid.write(self.arguments[index], bytes);
        if is_stored { Reply::Answer(result) } else { refuse(EFAULT) }
    }

    /// Which of its arguments are paths.
    pub(crate) fn path_indices(&self) -> &'static [usize] {
        path_indices(self.number)
    }

    pub(crate) fn path_at(&self, index: usize) -> Option<Vec<u8>> {
        self.tid.read_string(self.arguments[index], PATH_MAX as usize)
    }

    /// The same, as the kernel gets it.
    pub(crate) fn passed_path_at(&self, index: usize) -> Option<Vec<u8>> {
        self.tid.read_string(self.passed[index], PATH_MAX as usize)
    }

    /// Passes `path` in place of an argument.
    pub(crate) fn substitute_path(&mut self, index: usize, path: &[u8]) {
        self.substitute(index, &[path, &[0]].concat());
    }

    /// The name under /proc of the folder from which the path in an argument starts, if it is relative.
    pub(crate) fn start_folder(&self, index: usize) -> PathBuf {
        let has_descriptor =
            index > 0 && !matches!(self.number, SYS_rename | SYS_link | SYS_symlink | SYS_inotify_add_watch);
        match has_descriptor.then(|| self.int(index - 1)) {
            None | Some(AT_FDCWD) => self.tid.proc_path("cwd"),
            Some(descriptor) => self.tid.descriptor_path(descriptor),
        }
    }

    /// Where the path in an argument leads, with the links resolved as far as it exists. `None` within /proc, where
    /// that depends on who asks. The program may change the answer at any time, so no rule rests on it.
    pub(crate) fn place(&self, index: usize) -> Option<PathBuf> {
        let passed = self.passed_path_at(index)?;
        let path = fs::read_link(self.start_folder(index)).ok()?.join(OsStr::from_bytes(&passed));
        if ["/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"].iter().any(|own| path.starts_with(own)) {
            return None;
        }
        let (existing, resolved) = path.ancestors().find_map(|part| Some((part, part.canonicalize().ok()?)))?;
        let rest = path.strip_prefix(existing).ok()?;
        rest.components()
            .try_fold(resolved, |place, part| matches!(part, Component::Normal(_)).then(|| place.join(part)))
    }

    /// The first path that it names, as the program gave it.
    pub(crate) fn path(&self) -> Option<Vec<u8>> {
        self.path_at(*self.path_indices().first()?)
    }

    /// For `open`, `openat` and `creat`.
    pub(crate) fn open_flags(&self) -> i32 {
        match self.number {
            SYS_open => self.int(1),
            SYS_openat => self.int(2),
            _ => O_CREAT | O_WRONLY | O_TRUNC,
        }
    }

    /// The descriptor whose status it asks for, if it does.
    pub(crate) fn stat_descriptor(&self) -> Option<i32> {
        let has_no_path = || self.int(3) == AT_EMPTY_PATH && self.path().is_some_and(|path| path.is_empty());
        (self.number == SYS_fstat || self.number == SYS_newfstatat && has_no_path())
            .then(|| self.int(0))
            .filter(|&descriptor| descriptor >= 0)
    }
}
