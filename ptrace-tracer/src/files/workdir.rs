//! Lays a test's files out in the working directory, writing no more than has changed.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt},
    },
    path::{Component, Path, PathBuf},
};

use spandrel_core::system_test::{FileKind, TestFile};

use super::changes::{Left, changes};
use super::scratch::{Scratch, WORK};

/// Folders that `bytes_used` looks into. A run cannot create more.
const MAX_FOLDERS_MEASURED: usize = 2 * crate::confine::caps::CREATIONS as usize;

pub(crate) struct Workdir {
    pub scratch: Scratch,
    folder: PathBuf,
    support: Vec<TestFile>,
    /// How often its files have been made.
    pub generation: u64,
    /// The test files that the directory holds, unless a run may have changed it.
    laid_out: Option<Vec<TestFile>>,
}

impl Workdir {
    pub(crate) fn new(scratch: Scratch, support: Vec<TestFile>) -> Self {
        Self { folder: scratch.root().join(WORK), scratch, support, generation: 0, laid_out: None }
    }

    pub(crate) fn mark_changed(&mut self) {
        self.laid_out = None;
    }

    pub(crate) fn is_changed(&self) -> bool {
        self.laid_out.is_none()
    }

    /// Since `files` were laid out.
    pub(crate) fn changes(&self, files: &[TestFile], is_wanted: impl Fn(&[u8]) -> bool) -> BTreeMap<Vec<u8>, Left> {
        if !self.is_changed() {
            return BTreeMap::new();
        }
        changes(self.scratch.root(), files.iter().chain(&self.support), is_wanted)
    }

    pub(crate) fn path_of(&self, file: &TestFile) -> Option<PathBuf> {
        path_in(&self.folder, file)
    }

    pub(crate) fn lay_out(&mut self, files: &[TestFile]) -> io::Result<()> {
        let same_names = |present: &Vec<TestFile>| {
            present.len() == files.len()
                && present.iter().zip(files).all(|(old, new)| old.path == new.path && old.kind == new.kind)
        };
        if let Some(mut present) = self.laid_out.take().filter(same_names) {
            for (old, new) in present.iter_mut().zip(files).filter(|(old, new)| old.bytes != new.bytes) {
                self.rewrite(new)?;
                old.bytes.clone_from(&new.bytes);
            }
            self.laid_out = Some(present);
            return Ok(());
        }
        self.generation += 1;
        self.scratch.empty()?;
        let mut all_distinct = true;
        for file in files {
            all_distinct &= create(&self.folder, file)?;
        }
        // A test's own file hides a support file of the same name.
        for file in &self.support {
            create(&self.folder, file)?;
        }
        self.laid_out = all_distinct.then(|| files.to_vec());
        Ok(())
    }

    fn rewrite(&self, file: &TestFile) -> io::Result<()> {
        let Some(path) = self.path_of(file).filter(|_| file.kind != FileKind::Folder) else { return Ok(()) };
        let opened = File::options().write(true).open(path)?;
        opened.write_all_at(&file.bytes, 0)?;
        opened.set_len(file.bytes.len() as u64)
    }

    /// What the program's folders hold, as far as they can be read.
    pub(crate) fn bytes_used(&self) -> u64 {
        let mut waiting = self.scratch.folders().to_vec();
        let mut bytes = 0;
        for _ in 0..MAX_FOLDERS_MEASURED {
            let Some(folder) = waiting.pop() else { break };
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => waiting.push(entry.path()),
                    Ok(metadata) => bytes += metadata.blocks() * 512,
                    Err(_) => {}
                }
            }
        }
        bytes
    }
}

/// `None` for a name that would lead outside.
fn path_in(folder: &Path, file: &TestFile) -> Option<PathBuf> {
    let relative = Path::new(OsStr::from_bytes(&file.path));
    let stays_inside = relative.components().all(|component| matches!(component, Component::Normal(_)));
    (stays_inside && !file.path.is_empty()).then(|| folder.join(relative))
}

/// Says whether it could: a name that no file can have, or that is taken, is left out.
pub(crate) fn create(folder: &Path, file: &TestFile) -> io::Result<bool> {
    use io::ErrorKind::*;
    let Some(path) = path_in(folder, file) else { return Ok(false) };
    match create_entry(&path, file) {
        Ok(()) => Ok(true),
        Err(error) => match error.kind() {
            AlreadyExists | InvalidFilename | InvalidInput | IsADirectory | NotADirectory | NotFound => Ok(false),
            _ => Err(error),
        },
    }
}

/// Modes are set outright, so that our own umask does not show.
fn create_entry(path: &Path, file: &TestFile) -> io::Result<()> {
    let folder = if file.kind == FileKind::Folder { path } else { path.parent().unwrap_or(path) };
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if file.kind == FileKind::Folder {
        return Ok(());
    }
    let mut created = File::create_new(path)?;
    created.write_all(&file.bytes)?;
    created.set_permissions(Permissions::from_mode(if file.kind == FileKind::Executable { 0o755 } else { 0o644 }))
}
