//! One writer at a time.
//!
//! The lock is a POSIX record lock, because a forked child does not inherit one: it ends with the writer's process,
//! whatever became of its workers. Such a lock also ends when its process closes *any* descriptor of the file, and it
//! does not exclude that process itself. So each process keeps a list of its locks, and asks that first.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    libc,
};

use crate::{WriteError, disk};

const LOCK_FILE: &str = "lock";
const WHOLE_FILE: libc::flock =
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };

/// Process, device and inode. The process tells a child that the entries it inherited are not its own.
type LockId = (u32, u64, u64);

fn held_locks() -> MutexGuard<'static, Vec<(LockId, File)>> {
    static HELD: Mutex<Vec<(LockId, File)>> = Mutex::new(Vec::new());
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

fn lock_id(metadata: fs::Metadata) -> LockId {
    (std::process::id(), metadata.dev(), metadata.ino())
}

fn is_among(held: &[(LockId, File)], path: &Path) -> bool {
    fs::metadata(path).map(lock_id).is_ok_and(|id| held.iter().any(|(other, _)| *other == id))
}

/// Whether a live process, this one included, is the journal's writer.
pub fn is_locked(dir: &Path) -> bool {
    let (path, held) = (dir.join(LOCK_FILE), held_locks());
    let mut conflict = WHOLE_FILE;
    is_among(&held, &path)
        || File::open(&path).is_ok_and(|file| fcntl(&file, FcntlArg::F_GETLK(&mut conflict)).is_ok())
            && conflict.l_type != libc::F_UNLCK as libc::c_short
}

/// The right to write a journal. No segment has been touched yet.
#[derive(Debug)]
pub struct Locked {
    pub(crate) dir: PathBuf,
    id: LockId,
}

impl Locked {
    pub(crate) fn take(dir: &Path) -> Result<Self, WriteError> {
        disk::create_folder(dir).map_err(WriteError::io(dir))?;
        let (path, mut held) = (dir.join(LOCK_FILE), held_locks());
        if is_among(&held, &path) {
            return Err(WriteError::InUse { dir: dir.into() });
        }
        let file = File::options().append(true).create(true).open(&path).map_err(WriteError::io(&path))?;
        fcntl(&file, FcntlArg::F_SETLK(&WHOLE_FILE)).map_err(|errno| match errno {
            Errno::EAGAIN | Errno::EACCES => WriteError::InUse { dir: dir.into() },
            other => WriteError::io(&path)(other.into()),
        })?;
        let id = lock_id(file.metadata().map_err(WriteError::io(&path))?);
        held.push((id, file));
        Ok(Self { dir: dir.into(), id })
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        held_locks().retain(|(id, _)| *id != self.id);
    }
}
