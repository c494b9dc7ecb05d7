//! The user's own record of what they gave, outside any output folder.
//!
//! Each grant is a file named by a hash, so shards that share a home need no lock.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access, geteuid};

use super::grant::Grant;
use crate::folder::Folder;

/// A hash of named lists.
#[derive(Clone, Default)]
pub(super) struct Key(blake3::Hasher);

impl Key {
    pub(super) fn add(&mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        for value in values {
            self.0.update(format!("{name} {}\n", value.as_ref().len()).as_bytes()).update(value.as_ref());
        }
    }
}

/// The grants for one subject in one output folder.
pub(super) struct Store {
    /// Grants are looked for in each, and kept in the last.
    directories: Vec<PathBuf>,
    key: Key,
    root: PathBuf,
}

impl Store {
    /// The folder must have begun its journal.
    pub(super) fn of(folder: &Folder, subject: &Key) -> Result<Self> {
        let (root, mut key) = (folder.root().canonicalize()?, subject.clone());
        // A copy has another inode or, where that is used again, a later birth. The device differs between machines.
        let journals = fs::metadata(folder.journals().folder())?;
        key.add("inode", [journals.ino().to_le_bytes()]);
        match journals.created().ok().and_then(|birth| birth.duration_since(UNIX_EPOCH).ok()) {
            Some(birth) if !birth.is_zero() => key.add("birth", [birth.as_nanos().to_le_bytes()]),
            _ => key.add("path", [root.as_os_str().as_bytes()]),
        }
        Ok(Self { directories: directories(), key, root })
    }

    pub(super) fn holds(&self, grant: &Grant) -> bool {
        self.directories.iter().any(|directory| directory.join(self.name_of(grant)).exists())
    }

    pub(super) fn keep(&self, grant: &Grant) -> Result<()> {
        if self.holds(grant) {
            return Ok(());
        }
        // Only the name counts. The text is for a person who wants to take the grant back.
        let text = format!("{}\n{}\n", self.root.display(), grant.as_typed());
        let directory = self.directories.last().context("neither XDG_STATE_HOME nor HOME is set")?;
        make_private(directory)
            .and_then(|()| fs::write(directory.join(self.name_of(grant)), text))
            .with_context(|| format!("cannot write to {}", directory.display()))
    }

    fn name_of(&self, grant: &Grant) -> String {
        let mut key = self.key.clone();
        key.add("grant", [grant.as_typed()]);
        key.0.finalize().to_string()
    }
}

/// A relative path would let the current folder supply grants.
fn directories() -> Vec<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = std::env::home_dir().map(|home| home.join(".local/state"));
    let state = named.into_iter().chain(usual).find(|path| path.is_absolute()).map(|path| path.join("spandrel/grants"));
    if state.as_deref().is_some_and(can_be_written) {
        return Vec::from_iter(state);
    }
    // A container or a service often has no home to write to.
    let temporary = std::env::temp_dir().join(format!("spandrel-grants-{}", geteuid()));
    let is_usable = temporary.is_absolute() && make_private(&temporary).is_ok() && is_private(&temporary);
    state.into_iter().chain(is_usable.then_some(temporary)).collect()
}

fn can_be_written(directory: &Path) -> bool {
    let nearest = directory.ancestors().find(|path| path.exists());
    nearest.is_some_and(|path| path.is_dir() && access(path, AccessFlags::W_OK).is_ok())
}

fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Another user may have made it first.
fn is_private(directory: &Path) -> bool {
    directory.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw() && it.mode() & 0o077 == 0)
}
