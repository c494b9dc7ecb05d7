//! The files that a start names, each as it was before the start first touched it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{Read, Seek, SeekFrom},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Component, Path, PathBuf},
};

use spandrel_core::system_test::MAX_TEST_BYTES;

pub(super) const TOO_LARGE: &str = "it holds more than 16 MiB";
const TOO_MANY: &str = "it names more than 100,000 files";
const MAX_FILES: usize = 100_000;
/// More than a test may hold, since some will turn out to be the system's.
const MAX_HELD_BYTES: usize = 4 * MAX_TEST_BYTES;

pub enum Content {
    /// It was only looked at, or written.
    Unread,
    Read(Vec<u8>),
    /// It was read, and this is why there is no copy.
    Missed(&'static str),
}

pub enum Entry {
    Nothing,
    Folder,
    /// Or a pipe, whose content is what was read from it.
    File {
        is_executable: bool,
        content: Content,
    },
    /// A device or a socket.
    Other,
}

pub struct TouchedFile {
    pub entry: Entry,
    /// How it was spelt, if that was an absolute path or one from the folder that the program began in.
    pub names: BTreeSet<PathBuf>,
    is_changed: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    pub reads: bool,
    pub changes: bool,
}

pub(super) type Identity = (u64, u64);

pub(super) fn identity(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

pub(super) fn read_regular(path: &Path, position: u64) -> Result<Vec<u8>, &'static str> {
    const UNREADABLE: &str = "its file cannot be read";
    let file = path.metadata().ok().filter(|file| file.is_file()).ok_or(UNREADABLE)?;
    let size = file.len().saturating_sub(position);
    if size > MAX_TEST_BYTES as u64 {
        return Err(TOO_LARGE);
    }
    let (mut file, mut bytes) = (File::open(path).or(Err(UNREADABLE))?, Vec::new());
    file.seek(SeekFrom::Start(position)).and_then(|_| file.take(size).read_to_end(&mut bytes)).or(Err(UNREADABLE))?;
    Ok(bytes)
}

impl Content {
    pub(super) fn append(&mut self, more: &[u8]) {
        match self {
            Content::Unread => *self = Content::Read(more.into()),
            Content::Read(bytes) if bytes.len() + more.len() <= MAX_TEST_BYTES => bytes.extend(more),
            Content::Read(_) => *self = Content::Missed(TOO_LARGE),
            Content::Missed(_) => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Files {
    /// By absolute path, without `.` and `..`.
    touched: BTreeMap<PathBuf, TouchedFile>,
    pipes: BTreeMap<Identity, PathBuf>,
    held_bytes: usize,
}

impl Files {
    /// Call it before the program acts on the absolute `path`, which this process reaches as `reachable`.
    pub(super) fn touch(&mut self, path: &Path, reachable: &Path, name: Option<&Path>, how: Use) {
        if self.touched.len() > MAX_FILES {
            return;
        }
        let mut place = PathBuf::new();
        for component in path.components() {
            if component == Component::ParentDir {
                self.touch_folder(&place);
                place.pop();
            } else {
                place.push(component);
            }
        }
        if !self.touched.contains_key(&place) && !reachable.exists() {
            place.parent().into_iter().for_each(|parent| self.touch_folder(parent));
        }
        let file = self.touched.entry(place.clone()).or_insert_with(|| TouchedFile::at(reachable));
        file.names.extend(name.map(Path::to_owned));
        if let Entry::File { content: content @ Content::Unread, .. } = &mut file.entry
            && how.reads
            && !file.is_changed
        {
            if reachable.is_file() {
                let bytes = if self.held_bytes > MAX_HELD_BYTES { Err(TOO_LARGE) } else { read_regular(reachable, 0) };
                self.held_bytes += bytes.as_ref().map_or(0, Vec::len);
                *content = bytes.map_or_else(Content::Missed, Content::Read);
            } else {
                self.pipes.extend(identity(reachable).map(|pipe| (pipe, place)));
            }
        }
        file.is_changed |= how.changes;
    }

    /// One that must be there, though the program does not name it by itself.
    fn touch_folder(&mut self, path: &Path) {
        self.touched.entry(path.into()).or_insert_with(|| TouchedFile::at(path));
    }

    /// What has been read so far from a pipe that was opened by name.
    pub(super) fn pipe(&mut self, pipe: Identity) -> Option<&mut Content> {
        match &mut self.touched.get_mut(self.pipes.get(&pipe)?)?.entry {
            Entry::File { content, .. } => Some(content),
            _ => None,
        }
    }

    pub(super) fn finish(self) -> Result<BTreeMap<PathBuf, TouchedFile>, &'static str> {
        if self.touched.len() > MAX_FILES { Err(TOO_MANY) } else { Ok(self.touched) }
    }
}

impl TouchedFile {
    fn at(path: &Path) -> Self {
        let entry = match path.metadata() {
            Err(_) => Entry::Nothing,
            Ok(file) if file.is_dir() => Entry::Folder,
            Ok(file) if file.is_file() || file.file_type().is_fifo() => {
                Entry::File { is_executable: file.mode() & 0o100 != 0, content: Content::Unread }
            }
            Ok(_) => Entry::Other,
        };
        Self { entry, names: BTreeSet::new(), is_changed: false }
    }
}
