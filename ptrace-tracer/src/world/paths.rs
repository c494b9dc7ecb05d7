//! The fixed names under which a run sees the scratch folder, and its own processes in /proc.

use std::{
    ffi::{CStr, OsStr},
    fs,
    mem::offset_of,
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use libc::*;

use super::ids::Ids;
use crate::{
    files::scratch::{Scratch, TEMPORARY, replace_root},
    syscall::{Call, Reply, refuse},
};

/// How one process's paths differ from the real ones.
pub(crate) struct View<'a> {
    pub scratch: &'a Scratch,
    pub ids: &'a Ids,
    /// Where `chroot` has put it.
    pub root_folder: Option<&'a [u8]>,
}

impl View<'_> {
    pub(crate) fn translate(&self, call: &mut Call) {
        for &index in call.path_indices() {
            let Some(path) = call.path_at(index) else { continue };
            if let Some(real) = self.real_path(call, index, &path) {
                call.substitute_path(index, &real);
            }
            call.names_device |= path.ends_with(b"random") || path.starts_with(b"/dev/pts/");
        }
    }

    /// The path that the kernel must get, if that is not the one the program gave.
    fn real_path(&self, call: &mut Call, index: usize, path: &[u8]) -> Option<Vec<u8>> {
        if !path.starts_with(b"/") {
            let is_in_proc = || fs::read_link(call.start_folder(index)).is_ok_and(|folder| folder.starts_with("/proc"));
            let real = path.first().is_some_and(u8::is_ascii_digit).then(|| self.with_real_ids(path))?;
            return (real != path && is_in_proc()).then_some(real);
        }
        if let Some(root) = self.root_folder {
            return Some([root, path].concat());
        }
        if path.starts_with(b"/proc/") {
            return self
                .thread_name_file(call, path)
                .or_else(|| Some(self.with_real_ids(path)).filter(|real| real != path));
        }
        // `tmpfile` pays no heed to TMPDIR.
        if call.number == SYS_openat && call.open_flags() & O_TMPFILE == O_TMPFILE && path == b"/tmp" {
            return Some(self.temporary(b""));
        }
        // `shm_open` and `sem_open` keep their objects here. Those that the machine lacks are the run's own.
        match path.strip_prefix(b"/dev/shm/").filter(|name| !name.contains(&b'/')) {
            Some(name) => fs::symlink_metadata(OsStr::from_bytes(path))
                .is_err()
                .then(|| self.temporary(&[b".shm.", name].concat())),
            None => self.scratch.real_path(path),
        }
    }

    fn temporary(&self, name: &[u8]) -> Vec<u8> {
        self.scratch.root().join(TEMPORARY).join(OsStr::from_bytes(name)).into_os_string().into_vec()
    }

    fn with_real_ids(&self, path: &[u8]) -> Vec<u8> {
        let real =
            |part: &[u8]| Some(self.ids.real_id(str::from_utf8(part).ok()?.parse().ok()?)?.0.to_string().into_bytes());
        path.split(|&byte| byte == b'/')
            .map(|part| real(part).unwrap_or_else(|| part.into()))
            .collect::<Vec<_>>()
            .join(&b'/')
    }

    /// A thread names another by writing to /proc, which Landlock can only allow as a whole. A file stands in for that.
    fn thread_name_file(&self, call: &mut Call, path: &[u8]) -> Option<Vec<u8>> {
        let id =
            path.strip_prefix(b"/proc/self/task/")?.strip_suffix(b"/comm").filter(|_| call.number == SYS_openat)?;
        self.ids.real_id(str::from_utf8(id).ok()?.parse().ok()?)?;
        let file = self.temporary(&[b".name.", id].concat());
        if call.open_flags() & O_ACCMODE == O_RDONLY {
            return fs::metadata(OsStr::from_bytes(&file)).is_ok().then_some(file);
        }
        (call.passed[2], call.passed[3]) = ((call.open_flags() | O_CREAT | O_TRUNC) as u64, 0o600);
        Some(file)
    }
}

/// For a listing of a process's threads, of `length` bytes. Gives its new length, or `None` for any other folder.
pub(crate) fn amend_thread_list(call: &Call, length: i64, ids: &Ids) -> Option<i64> {
    const NAME: usize = offset_of!(dirent64, d_name);
    const LENGTH: usize = offset_of!(dirent64, d_reclen);
    fs::read_link(call.tid.descriptor_path(call.int(0)))
        .ok()
        .filter(|path| path.starts_with("/proc") && path.ends_with("task"))?;
    let (real, mut shown) = (call.tid.read(call.arguments[1], length.try_into().ok()?), Vec::new());
    let mut rest = &real[..];
    while let Some(header) = rest.get(..NAME) {
        let record;
        (record, rest) = rest.split_at_checked(u16::from_le_bytes([header[LENGTH], header[LENGTH + 1]]).into())?;
        let name = CStr::from_bytes_until_nul(record.get(NAME..)?).ok()?.to_str().ok()?;
        let own = name.parse().ok().and_then(|id| ids.real_id(id));
        let name = own.map_or(name.into(), |tid| ids.shown_id(tid).to_string());
        let mut record = [header, name.as_bytes()].concat();
        let size = (record.len() + 1).next_multiple_of(8);
        record.resize(size, 0);
        record[LENGTH..][..2].copy_from_slice(&(size as u16).to_le_bytes());
        shown.extend(record);
    }
    (shown.len() <= call.int(2) as usize && call.tid.write(call.arguments[1], &shown)).then_some(shown.len() as i64)
}

pub(crate) fn current_folder(call: &Call, view: &View) -> Reply {
    let real = fs::read_link(call.tid.proc_path("cwd")).unwrap_or_default().into_os_string().into_vec();
    let below_root = view.root_folder.and_then(|root| replace_root(&real, root, b""));
    let below_root = below_root.map(|path| if path.is_empty() { b"/".into() } else { path });
    let Some(mut shown) = below_root.or_else(|| view.scratch.shown_path(&real)) else { return Reply::Pass };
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

pub(crate) fn amend_link(call: &Call, length: i64, scratch: &Scratch) -> i64 {
    let buffer = call.arguments[if call.number == SYS_readlink { 1 } else { 2 }];
    let real = call.tid.read(buffer, length.max(0) as usize);
    let Some(mut shown) = scratch.shown_path(&real) else { return length };
    let shown_length = shown.len();
    shown.resize(real.len(), 0);
    call.tid.write(buffer, &shown);
    shown_length as i64
}
