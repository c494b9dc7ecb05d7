//! Paths: the scratch folder's fixed name, and what opening or creating a file means for the run.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{fs, io, os::unix::ffi::OsStringExt};

use libc::*;
use spandrel_core::outcome::{Ending, Limit};

use super::{Call, Reply, clock, refuse};
use crate::{
    confine::{caps, filters::OPEN_TO_CHANGE},
    scratch::{SHOWN_ROOT, TEMPORARY},
    supervise::Supervisor,
};

/// Which arguments of a call are paths.
fn path_indices(number: i64) -> &'static [usize] {
    match number {
        SYS_open | SYS_creat | SYS_stat | SYS_lstat | SYS_access | SYS_readlink | SYS_statfs | SYS_chdir
        | SYS_execve | SYS_mkdir | SYS_mknod | SYS_rmdir | SYS_unlink | SYS_truncate | SYS_chmod | SYS_chown
        | SYS_lchown | SYS_utime | SYS_utimes | SYS_getxattr | SYS_lgetxattr | SYS_listxattr | SYS_llistxattr
        | SYS_setxattr | SYS_lsetxattr | SYS_removexattr | SYS_lremovexattr => &[0],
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

fn path_at(call: &Call, index: usize) -> Option<Vec<u8>> {
    call.tid.read_string(call.arguments[index], PATH_MAX as usize)
}

/// The first path that the call names, as the program gave it.
pub(crate) fn path_argument(call: &Call) -> Option<Vec<u8>> {
    path_at(call, *path_indices(call.number).first()?)
}

pub(super) fn open_flags(call: &Call) -> i32 {
    match call.number {
        SYS_open => call.int(1),
        SYS_openat => call.int(2),
        _ => O_CREAT | O_WRONLY | O_TRUNC,
    }
}

impl Supervisor<'_> {
    /// The path that the kernel must get, if that is not the one the program gave.
    pub(super) fn real_path(&self, path: &[u8]) -> Option<Vec<u8>> {
        self.host.workdir.scratch.real_path(path).or_else(|| {
            let rest = path.strip_prefix(b"/proc/")?;
            let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
            let tid = self.family.world.real_id(str::from_utf8(digits).ok()?.parse().ok()?)?;
            Some([format!("/proc/{}", tid.0).as_bytes(), rest].concat())
        })
    }

    pub(super) fn translate_paths(&mut self, call: &mut Call) {
        for &index in path_indices(call.number) {
            let Some(mut path) = path_at(call, index) else { continue };
            // `tmpfile` pays no heed to TMPDIR.
            if call.number == SYS_openat && open_flags(call) & O_TMPFILE == O_TMPFILE && path == b"/tmp" {
                path = format!("{SHOWN_ROOT}/{TEMPORARY}").into();
            }
            if let Some(mut real) = self.real_path(&path) {
                real.push(0);
                call.substitute(index, &real);
            }
            call.names_random_device |= path.ends_with(b"random");
        }
    }

    pub(super) fn open(&mut self, call: &Call) -> Reply {
        let flags = open_flags(call);
        if flags as u32 & OPEN_TO_CHANGE != 0 {
            // Before its third version, Landlock lets this empty any file.
            if flags & O_TRUNC != 0 && flags & O_ACCMODE == O_RDONLY && self.host.is_confined() {
                return self.deny("truncating a file that is opened to read", EACCES);
            }
            if path_argument(call).is_some_and(|path| path == b"/dev/null") {
                return Reply::Pass;
            }
            self.host.workdir.mark_changed();
            if flags & O_CREAT != 0 || flags & O_TMPFILE == O_TMPFILE {
                return self.create();
            }
        }
        if !call.names_random_device {
            return Reply::Pass;
        }
        Reply::Amend(|supervisor, call, descriptor| {
            supervisor.reads_randomness |= clock::is_random_device(call.tid, descriptor as i32);
            Ok(descriptor)
        })
    }

    pub(super) fn create(&mut self) -> Reply {
        self.host.workdir.mark_changed();
        self.creations += 1;
        if self.creations > caps::CREATIONS { Reply::End(Ending::Capped(Limit::FileSize)) } else { Reply::Pass }
    }

    pub(super) fn current_folder(&mut self, call: &Call) -> Reply {
        let real = fs::read_link(call.tid.proc_path("cwd")).unwrap_or_default().into_os_string().into_vec();
        let Some(mut shown) = self.host.workdir.scratch.shown_path(&real) else { return Reply::Pass };
        if shown.ends_with(b" (deleted)") {
            return refuse(ENOENT);
        }
        shown.push(0);
        if shown.len() as u64 > call.arguments[1] {
            refuse(ERANGE)
        } else {
            call.answer_with(0, &shown, shown.len() as i64)
        }
    }

    /// Landlock refuses in silence, so its refusals are picked out of the results.
    pub(super) fn note_refusal(&mut self, call: &Call, result: i64) {
        let verb = match call.number {
            _ if result != -i64::from(EACCES) && result != -i64::from(EXDEV) => return,
            SYS_open | SYS_openat | SYS_creat if open_flags(call) as u32 & OPEN_TO_CHANGE != 0 => "write",
            SYS_mkdir | SYS_mkdirat | SYS_mknod | SYS_mknodat => "create",
            SYS_unlink | SYS_unlinkat | SYS_rmdir => "remove",
            SYS_rename | SYS_renameat | SYS_renameat2 => "rename",
            SYS_link | SYS_linkat | SYS_symlink | SYS_symlinkat => "link",
            _ => return,
        };
        let paths = path_indices(call.number).iter().filter_map(|&index| path_at(call, index));
        let paths: Vec<_> = paths.map(|path| path.escape_ascii().to_string()).collect();
        self.deny(format!("{verb} {}", paths.join(" ")), EACCES);
    }
}

pub(super) fn amend_link(supervisor: &mut Supervisor, call: &Call, length: i64) -> io::Result<i64> {
    let buffer = call.arguments[if call.number == SYS_readlink { 1 } else { 2 }];
    let real = call.tid.read(buffer, length.max(0) as usize);
    let Some(mut shown) = supervisor.host.workdir.scratch.shown_path(&real) else { return Ok(length) };
    let shown_length = shown.len();
    shown.resize(real.len(), 0);
    call.tid.write(buffer, &shown);
    Ok(shown_length as i64)
}
