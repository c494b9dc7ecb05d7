//! Noticing that the program's files have been written or replaced while it is under test.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use spandrel_core::state::Campaign;

use super::path_of;

/// Device, inode, size and time. `None` for a file that is missing.
type Stamp = Option<(u64, u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.dev(), file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
}

pub(crate) struct Stamps(Vec<(PathBuf, Stamp)>);

impl Stamps {
    /// Take them before the program is started, so that no change falls in between.
    pub(crate) fn of(campaign: &Campaign) -> Self {
        let modules = campaign.build().modules.iter().map(|module| &module.path);
        let oracle = campaign.stretch().oracle.as_ref().map(|build| &build.program);
        let reference = campaign.environment().reference.as_ref().map(|reference| &reference.program);
        let paths =
            modules.chain([&campaign.created().program]).chain(oracle).chain(reference).map(|path| path_of(path));
        Self(paths.map(|path| (path.to_owned(), stamp(path))).collect())
    }

    pub(crate) fn first_changed(&self) -> Option<&Path> {
        self.0.iter().find(|(path, before)| stamp(path) != *before).map(|(path, _)| path.as_path())
    }
}
