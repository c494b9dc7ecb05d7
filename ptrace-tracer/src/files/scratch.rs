//! The private folder that runs work in, and the fixed name under which they see it.

use std::{
    env,
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    process,
};

use nix::{
    fcntl::{Flock, FlockArg},
    sys::statvfs::{FsFlags, statvfs},
    unistd::{AccessFlags, access, geteuid},
};

const PREFIX: &str = "spandrel-scratch-";
pub(crate) const IN_MEMORY: &str = "/dev/shm";
/// The real name differs from one tracer to the next, and would show in the program's memory and output.
pub(crate) const SHOWN_ROOT: &str = "/spandrel";
pub(crate) const WORK: &str = "work";
pub(crate) const HOME: &str = "home";
pub(crate) const TEMPORARY: &str = "tmp";

pub(crate) struct Scratch {
    root: PathBuf,
    /// Tells tracers in other PID namespaces that the owner lives.
    _lock: Flock<File>,
}

/// The folder to keep scratch folders in: in memory if possible.
pub(crate) fn parent_folder(must_execute: bool) -> PathBuf {
    let usable = access(IN_MEMORY, AccessFlags::W_OK).is_ok()
        && statvfs(IN_MEMORY).is_ok_and(|mount| !must_execute || !mount.flags().contains(FsFlags::ST_NOEXEC));
    if usable { IN_MEMORY.into() } else { env::temp_dir() }
}

fn lock(folder: &Path) -> io::Result<Flock<File>> {
    Flock::lock(File::open(folder)?, FlockArg::LockExclusiveNonblock).map_err(|(_, errno)| errno.into())
}

impl Scratch {
    pub(crate) fn create(parent: &Path) -> io::Result<Self> {
        let prefix = format!("{PREFIX}{:07}-", process::id());
        let private = Permissions::from_mode(0o700);
        let root =
            tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir_in(parent.canonicalize()?)?.keep();
        let scratch = Self { _lock: lock(&root)?, root };
        scratch.folders().iter().try_for_each(|folder| DirBuilder::new().mode(0o700).create(folder))?;
        Ok(scratch)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Those that the program may write to.
    pub(crate) fn folders(&self) -> [PathBuf; 3] {
        [WORK, HOME, TEMPORARY].map(|name| self.root.join(name))
    }

    /// The real path, if the program's path leads into the scratch folder.
    pub(crate) fn real_path(&self, shown: &[u8]) -> Option<Vec<u8>> {
        replace_root(shown, SHOWN_ROOT.as_bytes(), self.root.as_os_str().as_bytes())
    }

    pub(crate) fn shown_path(&self, real: &[u8]) -> Option<Vec<u8>> {
        replace_root(real, self.root.as_os_str().as_bytes(), SHOWN_ROOT.as_bytes())
    }

    pub(crate) fn empty(&self) -> io::Result<()> {
        self.folders().iter().try_for_each(|folder| empty_folder(folder, &self.root))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Whatever stays is a leftover for the next start.
        let _ = remove(&self.root);
    }
}

pub(crate) fn replace_root(path: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    let rest = path.strip_prefix(from).filter(|rest| matches!(rest.first(), None | Some(b'/')))?;
    Some([to, rest].concat())
}

fn open_up(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Inner folders are moved to `spare` before they are emptied, so that no depth makes a path too long.
fn empty_folder(folder: &Path, spare: &Path) -> io::Result<()> {
    open_up(folder)?;
    let mut waiting = vec![folder.to_owned()];
    while let Some(current) = waiting.pop() {
        for entry in fs::read_dir(&current)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                let moved = spare.join(entry.metadata()?.ino().to_string());
                open_up(&entry.path())?;
                fs::rename(entry.path(), &moved)?;
                waiting.push(moved);
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        if current != folder {
            fs::remove_dir(current)?;
        }
    }
    Ok(())
}

fn remove(root: &Path) -> io::Result<()> {
    let folders: Vec<_> = fs::read_dir(root)?.collect::<Result<_, _>>()?;
    for entry in folders.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        empty_folder(&entry.path(), root)?;
    }
    fs::remove_dir_all(root)
}

/// Removes the scratch folders of this user's tracers whose process is dead and reaped.
pub fn remove_leftovers() {
    let entries = [IN_MEMORY.into(), env::temp_dir()].into_iter().filter_map(|parent| fs::read_dir(parent).ok());
    for entry in entries.flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('-')?.0.parse::<u32>().ok());
        let is_orphan = owner.is_some_and(|owner| !Path::new(&format!("/proc/{owner}")).exists())
            && entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == geteuid().as_raw());
        if is_orphan && let Ok(_lock) = lock(&entry.path()) {
            // It only takes room, and the next start tries again.
            let _ = remove(&entry.path());
        }
    }
}
