//! The user's own record of what they gave, outside any output folder.
//!
//! Each grant is a file named by a hash, so shards that share a home need no lock.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};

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
    directory: PathBuf,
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
        Ok(Self { directory: state_home()?.join("spandrel/grants"), key, root })
    }

    pub(super) fn holds(&self, grant: &Grant) -> bool {
        self.path_of(grant).exists()
    }

    pub(super) fn keep(&self, grant: &Grant) -> Result<()> {
        if self.holds(grant) {
            return Ok(());
        }
        // Only the name counts. The text is for a person who wants to take the grant back.
        let text = format!("{}\n{}\n", self.root.display(), grant.as_typed());
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.directory);
        made.and_then(|()| fs::write(self.path_of(grant), text))
            .with_context(|| format!("cannot write to {}", self.directory.display()))
    }

    fn path_of(&self, grant: &Grant) -> PathBuf {
        let mut key = self.key.clone();
        key.add("grant", [grant.as_typed()]);
        self.directory.join(key.0.finalize().to_hex().as_str())
    }
}

/// A relative path would let the current folder supply grants.
fn state_home() -> Result<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = std::env::home_dir().map(|home| home.join(".local/state"));
    named.into_iter().chain(usual).find(|path| path.is_absolute()).context("neither XDG_STATE_HOME nor HOME is set")
}
