//! All that a writer asks of the file system.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::format::{Cursor, segment_path};

/// The test double keeps, drops or garbles whatever was appended since the last `sync`.
pub(crate) trait Disk: Send {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
    /// After a crash the segment either has its whole header or does not exist. Appends go to it from now on.
    fn start_segment(&mut self, start: Cursor) -> io::Result<()>;
}

pub(crate) struct Files {
    dir: PathBuf,
    segment: File,
}

impl Files {
    pub(crate) fn create(dir: &Path, start: Cursor) -> io::Result<Self> {
        let segment = replace_atomically(&segment_path(dir, start.segment), &[&start.segment_header()])?;
        Ok(Self { dir: dir.into(), segment })
    }

    /// Cuts the segment off at `end`. The cut is synced, or an old frame could reappear after a new one.
    pub(crate) fn reopen(dir: &Path, end: Cursor) -> io::Result<Self> {
        let segment = File::options().append(true).open(segment_path(dir, end.segment))?;
        if segment.metadata()?.len() != end.offset {
            segment.set_len(end.offset)?;
        }
        segment.sync_all()?;
        // The last writer may have died between naming the segment and syncing the name.
        File::open(dir)?.sync_all()?;
        Ok(Self { dir: dir.into(), segment })
    }
}

impl Disk for Files {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.segment.write_all(bytes)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.segment.sync_data()
    }

    fn start_segment(&mut self, start: Cursor) -> io::Result<()> {
        *self = Self::create(&self.dir, start)?;
        Ok(())
    }
}

/// Returns the file, open at its end.
pub(crate) fn replace_atomically(path: &Path, pieces: &[&[u8]]) -> io::Result<File> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    let mut file = File::create(&draft)?;
    let written = pieces.iter().try_for_each(|piece| file.write_all(piece)).and_then(|()| file.sync_all());
    if let Err(error) = written.and_then(|()| fs::rename(&draft, path)) {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
        return Err(error);
    }
    sync_name(path)?;
    Ok(file)
}

/// Makes `dir` and its missing parents so that they survive a power loss.
pub(crate) fn create_folder(dir: &Path) -> io::Result<()> {
    let missing: Vec<_> = dir.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists()).collect();
    fs::create_dir_all(dir)?;
    missing.into_iter().try_for_each(sync_name)
}

/// Syncing a file does not sync the entry that names it.
fn sync_name(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}
