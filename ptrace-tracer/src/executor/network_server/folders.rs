//! A server's folders as its start-up left them. They are put back in place, since it may hold files open.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::files::streams::{FileId, file_id};

/// File times move in ticks of some milliseconds. With its time set back, a file shows even the promptest write.
const BACKDATING: Duration = Duration::from_secs(1);

pub(super) struct Folders {
    roots: Vec<PathBuf>,
    /// A folder sorts before what it holds.
    entries: BTreeMap<PathBuf, Entry>,
}

struct Entry {
    content: Content,
    metadata: Metadata,
    is_held_open: bool,
}

enum Content {
    Folder,
    File(Vec<u8>),
    Link(PathBuf),
    /// A named pipe or the like, which we cannot make again.
    Special,
}

fn backdate(file: &File) -> io::Result<()> {
    file.set_modified(SystemTime::now() - BACKDATING)
}

fn remove(path: &Path, metadata: &Metadata) -> io::Result<()> {
    if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// Visits all that is in the folders for which `visit` returns true. Links are not followed.
fn walk(roots: &[PathBuf], mut visit: impl FnMut(&Path, &Metadata) -> io::Result<bool>) -> io::Result<()> {
    let mut waiting = roots.to_vec();
    while let Some(path) = waiting.pop() {
        let metadata = path.symlink_metadata()?;
        if visit(&path, &metadata)? && metadata.is_dir() {
            waiting.extend(fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?);
        }
    }
    Ok(())
}

impl Folders {
    pub(super) fn note(roots: Vec<PathBuf>, held_open: &[FileId]) -> io::Result<Self> {
        let mut entries = BTreeMap::new();
        walk(&roots, |path, metadata| {
            let content = match metadata.file_type() {
                kind if kind.is_dir() => Content::Folder,
                kind if kind.is_symlink() => Content::Link(fs::read_link(path)?),
                kind if kind.is_file() => backdate(&File::open(path)?).and(fs::read(path)).map(Content::File)?,
                _ => Content::Special,
            };
            let is_held_open = held_open.contains(&file_id(metadata));
            entries.insert(path.into(), Entry { content, metadata: path.symlink_metadata()?, is_held_open });
            Ok(true)
        })?;
        Ok(Self { roots, entries })
    }

    /// Says whether it could. No process of the last run may be left, or it could swap a file for a link.
    pub(super) fn restore(&mut self) -> io::Result<bool> {
        let mut present = BTreeMap::new();
        walk(&self.roots, |path, now| {
            let is_original = self.entries.get(path).is_some_and(|entry| entry.is_same_file(now));
            if is_original {
                present.insert(path.to_owned(), now.clone());
            } else {
                remove(path, now)?;
            }
            Ok(is_original)
        })?;
        for (path, entry) in &mut self.entries {
            let now = present.get(path);
            if now.is_none() && (entry.is_held_open || matches!(entry.content, Content::Special)) {
                return Ok(false);
            }
            if !now.is_some_and(|now| entry.is_unchanged(now)) {
                entry.write(path)?;
            }
        }
        Ok(true)
    }
}

impl Entry {
    fn is_same_file(&self, now: &Metadata) -> bool {
        file_id(now) == file_id(&self.metadata) && now.file_type() == self.metadata.file_type()
    }

    fn is_unchanged(&self, now: &Metadata) -> bool {
        let stamp = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        now.permissions() == self.metadata.permissions() && (!now.is_file() || stamp(now) == stamp(&self.metadata))
    }

    fn write(&mut self, path: &Path) -> io::Result<()> {
        match &self.content {
            Content::Folder => fs::create_dir_all(path)?,
            Content::File(bytes) => {
                File::create(path).and_then(|mut file| file.write_all(bytes).and(backdate(&file)))?
            }
            Content::Link(target) => symlink(target, path)?,
            Content::Special => {}
        }
        if !self.metadata.is_symlink() {
            fs::set_permissions(path, self.metadata.permissions())?;
        }
        self.metadata = path.symlink_metadata()?;
        Ok(())
    }
}
