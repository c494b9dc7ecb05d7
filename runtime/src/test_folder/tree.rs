//! Reads files and folders that users name, within limits, and without waiting on a pipe.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::Read,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use spandrel_core::system_test::{FileKind, MAX_TEST_BYTES, TestFile};

use super::FolderError;

pub(crate) const MAX_TEST_ENTRIES: usize = 4096;
const MAX_SUPPORT_BYTES: usize = 256 << 20;
const MAX_SUPPORT_ENTRIES: usize = 50_000;

/// What file managers and archivers leave behind.
fn is_litter(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"._")
        || [".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini"].iter().any(|litter| name == *litter)
}

/// Sorted, so that a campaign does not depend on the file system's order, and without litter.
pub(crate) fn entries(folder: &Path) -> Result<Vec<OsString>, FolderError> {
    let list = fs::read_dir(folder).and_then(|list| list.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<OsString> = list.map_err(FolderError::read(folder))?;
    names.retain(|name| !is_litter(name));
    names.sort();
    Ok(names)
}

/// `path` in the form of `TestFile::path`, if it names something below the working directory.
pub(crate) fn plain_relative_path(path: &[u8]) -> Option<Vec<u8>> {
    let components: Vec<&[u8]> = path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b".")).collect();
    let stays_below = !path.starts_with(b"/") && !components.is_empty() && !components.contains(&&b".."[..]);
    stays_below.then(|| components.join(&b'/'))
}

/// How much more may be read into one test, or into the support files.
#[derive(Clone)]
pub(crate) struct Allowance {
    what: String,
    bytes: usize,
    max_bytes: usize,
    entries: usize,
    max_entries: usize,
}

impl Allowance {
    pub(crate) fn for_test(path: &Path) -> Self {
        let what = if path.is_dir() { format!("the seed {}", path.display()) } else { "a seed".into() };
        Self { what, bytes: 0, max_bytes: MAX_TEST_BYTES, entries: 0, max_entries: MAX_TEST_ENTRIES }
    }

    pub(crate) fn for_support() -> Self {
        let what = "the support files".into();
        Self { what, bytes: 0, max_bytes: MAX_SUPPORT_BYTES, entries: 0, max_entries: MAX_SUPPORT_ENTRIES }
    }

    pub(crate) fn read_file(&mut self, path: &Path) -> Result<Vec<u8>, FolderError> {
        let metadata = fs::metadata(path).map_err(FolderError::read(path))?;
        if !metadata.is_file() {
            return Err(FolderError::NotRegular { path: path.into() });
        }
        self.make_sure_of_room(metadata.len() as usize, path)?;
        self.read_stream(File::open(path).map_err(FolderError::read(path))?, path)
    }

    pub(crate) fn read_stream(&mut self, stream: impl Read, path: &Path) -> Result<Vec<u8>, FolderError> {
        let mut bytes = Vec::new();
        let one_too_many = (self.max_bytes - self.bytes + 1) as u64;
        stream.take(one_too_many).read_to_end(&mut bytes).map_err(FolderError::read(path))?;
        self.make_sure_of_room(bytes.len(), path)?;
        self.bytes += bytes.len();
        Ok(bytes)
    }

    fn make_sure_of_room(&self, bytes: usize, path: &Path) -> Result<(), FolderError> {
        if bytes > self.max_bytes - self.bytes {
            return Err(FolderError::TooLarge { path: path.into(), what: self.what.clone(), limit: self.max_bytes });
        }
        Ok(())
    }

    /// Adds to `files` the file or folder at `path`, under `name`. A link becomes a copy of what it leads to.
    pub(crate) fn read_tree(&mut self, path: &Path, name: &[u8], files: &mut Vec<TestFile>) -> Result<(), FolderError> {
        self.read_tree_except(path, name, files, &mut |_| false)
    }

    /// The same, without what `leaves_out` chooses below `path`.
    pub(crate) fn read_tree_except(
        &mut self,
        path: &Path,
        name: &[u8],
        files: &mut Vec<TestFile>,
        leaves_out: &mut dyn FnMut(&Path) -> bool,
    ) -> Result<(), FolderError> {
        self.descend(path, name, files, &[], leaves_out)
    }

    fn descend(
        &mut self,
        path: &Path,
        name: &[u8],
        files: &mut Vec<TestFile>,
        above: &[(u64, u64)],
        leaves_out: &mut dyn FnMut(&Path) -> bool,
    ) -> Result<(), FolderError> {
        self.entries += 1;
        if self.entries > self.max_entries {
            return Err(FolderError::TooMany { path: path.into(), what: self.what.clone(), limit: self.max_entries });
        }
        let metadata = fs::metadata(path).map_err(FolderError::read(path))?;
        if !metadata.is_dir() {
            let kind = if metadata.mode() & 0o100 == 0 { FileKind::Plain } else { FileKind::Executable };
            files.push(TestFile { path: name.into(), kind, bytes: self.read_file(path)? });
            return Ok(());
        }
        let identity = (metadata.dev(), metadata.ino());
        if above.contains(&identity) {
            return Err(FolderError::Loop { path: path.into() });
        }
        let (entries, above) = (entries(path)?, [above, &[identity]].concat());
        if entries.is_empty() {
            files.push(TestFile { path: name.into(), kind: FileKind::Folder, bytes: Vec::new() });
        }
        for entry in entries {
            let path = path.join(&entry);
            if !leaves_out(&path) {
                self.descend(&path, &[name, entry.as_bytes()].join(&b'/'), files, &above, leaves_out)?;
            }
        }
        Ok(())
    }
}
