//! What a run has made of its working directory and its home.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use spandrel_core::system_test::{FileKind, TestFile};

use super::scratch::{HOME, WORK};

/// Of new content in all. Sparse files cost a program nothing to make.
const MAX_BYTES_READ: u64 = 64 << 20;

/// What a run has left at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Left {
    File {
        bytes: Vec<u8>,
        is_executable: bool,
    },
    /// A file that is closed to us, or past the limit of what is read.
    Unread {
        size: u64,
    },
    EmptyFolder,
    Link(Vec<u8>),
    /// A named pipe or the like.
    Special,
    Removed,
}

/// By path, with `~/` before those in the home. Of `given` files, the first of each name counts. Links are not followed.
pub(super) fn changes<'a>(
    root: &Path,
    given: impl DoubleEndedIterator<Item = &'a TestFile>,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> BTreeMap<Vec<u8>, Left> {
    let mut given: BTreeMap<&[u8], &TestFile> = given.rev().map(|file| (&file.path[..], file)).collect();
    let (mut changes, mut room) = (BTreeMap::new(), MAX_BYTES_READ);
    let mut waiting = vec![(root.join(HOME), b"~".to_vec()), (root.join(WORK), Vec::new())];
    while let Some((path, name)) = waiting.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let (before, size) = (given.remove(&name[..]), metadata.len());
        let left = if metadata.is_dir() {
            let mut entries: Vec<_> =
                fs::read_dir(&path).into_iter().flatten().flatten().map(|one| one.file_name()).collect();
            entries.sort();
            let prefix = if name.is_empty() { Vec::new() } else { [&name[..], b"/"].concat() };
            waiting.extend(entries.iter().map(|entry| (path.join(entry), [&prefix, entry.as_bytes()].concat())));
            if !entries.is_empty() || path.parent() == Some(root) {
                continue;
            }
            Left::EmptyFolder
        } else if metadata.is_symlink() {
            Left::Link(fs::read_link(&path).unwrap_or_default().as_os_str().as_bytes().to_vec())
        } else if !metadata.is_file() {
            Left::Special
        } else {
            let cost = if before.is_some_and(|file| file.bytes.len() as u64 == size) { 0 } else { size };
            let bytes = room.checked_sub(cost).inspect(|rest| room = *rest).and_then(|_| fs::read(&path).ok());
            bytes.map_or(Left::Unread { size }, |bytes| Left::File {
                bytes,
                is_executable: metadata.mode() & 0o100 != 0,
            })
        };
        if !before.is_some_and(|file| left.is(file)) || is_wanted(&name) {
            changes.insert(name, left);
        }
    }
    let removed = given.into_values().filter(|file| file.kind != FileKind::Folder);
    changes.extend(removed.map(|file| (file.path.clone(), Left::Removed)));
    changes
}

impl Left {
    pub(crate) fn is(&self, given: &TestFile) -> bool {
        match self {
            Self::File { bytes, is_executable } => {
                given.kind == if *is_executable { FileKind::Executable } else { FileKind::Plain }
                    && *bytes == given.bytes
            }
            other => *other == Self::EmptyFolder && given.kind == FileKind::Folder,
        }
    }
}
