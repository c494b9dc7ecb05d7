//! The calls that take a path. The names of the files in memory hide those of the real working directory.

use super::{
    Files,
    contents::{FOLDER, File, REGULAR},
    descriptors::{
        Kind, O_ACCMODE, O_APPEND, O_CLOEXEC, O_DIRECTORY, O_LARGEFILE, O_NOFOLLOW, O_NONBLOCK, O_RDWR, O_TMPFILE,
    },
    path::{Path, Place, locate},
};
use crate::{
    linux::{
        AT_FDCWD, Answer, EACCES, EEXIST, EINVAL, ENOENT, ENOTDIR, Failure, UNSUPPORTED, load_byte, number, require,
        syscall,
    },
    memory::Memory,
    protocol::FileId,
    reader::Bytes,
};

const O_CREAT: u64 = 0o100;
const O_EXCL: u64 = 0o200;
const O_NOCTTY: u64 = 0o400;
const O_TRUNC: u64 = 0o1000;
const KNOWN_FLAGS: u64 = O_ACCMODE
    | O_CREAT
    | O_EXCL
    | O_NOCTTY
    | O_TRUNC
    | O_APPEND
    | O_NONBLOCK
    | O_LARGEFILE
    | O_DIRECTORY
    | O_NOFOLLOW
    | O_CLOEXEC;
/// Well below the tracer's cap.
const MAX_CREATIONS: u32 = 1000;

#[derive(Clone, Copy)]
pub(super) struct Name {
    pub path: Path,
    /// `None` once it is removed.
    pub file: Option<usize>,
}

/// What a path names.
#[expect(clippy::large_enum_variant, reason = "the agent has no heap")]
pub(super) enum Found {
    Memory(usize),
    /// The kernel knows. The flag says that it lies in the run's own folders.
    Real(Path, bool),
    Device(Kind),
}

impl Files {
    fn name_index(&self, path: &Path) -> Option<usize> {
        self.names.iter().position(|name| name.path.text() == path.text())
    }

    fn locate(&self, from: u64, path: u64) -> Result<Place, Failure> {
        let server = &self.dialogue.server;
        require(server.has_changed_root == 0 && (server.has_changed_folder == 0 || load_byte(path) == b'/'))?;
        locate(&self.folder, from, path, self.is_servers)
    }

    fn look_up(&self, place: &Place) -> Result<Found, Failure> {
        Ok(match place {
            Place::Own(path) => match self.name_index(path) {
                Some(name) => Found::Memory(self.names[name].file.ok_or(Failure::Errno(ENOENT))?),
                None => Found::Real(*path, true),
            },
            Place::Machine(path) => Found::Real(*path, false),
            Place::Stdin => return Err(UNSUPPORTED),
            Place::Null => Found::Device(Kind::Null),
            Place::Random => Found::Device(Kind::Random),
        })
    }

    /// What `/dev/stdin` leads to, as long as that is the test's own stream.
    fn stdin(&mut self) -> Result<Kind, Failure> {
        let kind = self.descriptors.get(0).map_err(|_| UNSUPPORTED)?.kind;
        require(kind == Kind::Memory(0)).map(|()| kind)
    }

    pub(super) fn find(&mut self, from: u64, path: u64, follows_link: bool) -> Result<Found, Failure> {
        match self.locate(from, path)? {
            Place::Stdin if follows_link => self.stdin().map(|_| Found::Memory(0)),
            place => self.look_up(&place),
        }
    }

    /// The entry for a name that may be given to another file, made if need be. Real files cannot be replaced.
    fn changeable_name(&mut self, place: &Place) -> Result<usize, Failure> {
        let Place::Own(path) = place else { return Err(UNSUPPORTED) };
        if let Some(name) = self.name_index(path) {
            return Ok(name);
        }
        match self.real_status(AT_FDCWD, path, 0) {
            Err(Failure::Errno(ENOENT)) => {}
            other => return Err(other.err().unwrap_or(UNSUPPORTED)),
        }
        if let Some(parent) = path.parent() {
            require(parent.text() != b"../" && parent.text() != path.text())?;
            self.real_status(AT_FDCWD, &parent, 0)?;
        }
        Ok(self.names.push(Name { path: *path, file: None })?)
    }

    pub(crate) fn open(&mut self, from: u64, path: u64, flags: u64, mode: u64) -> Answer {
        let (flags, place) = (u64::from(flags as u32), self.locate(from, path)?);
        let writes = flags & O_ACCMODE != 0;
        if flags & O_TMPFILE == O_TMPFILE {
            return self.open_nameless(&place, flags, mode);
        }
        require(flags & !KNOWN_FLAGS == 0 && flags & O_ACCMODE != O_ACCMODE && (writes || flags & O_TRUNC == 0))?;
        self.descriptors.free_places()?;
        self.creations += u32::from(flags & O_CREAT != 0);
        require(self.creations < MAX_CREATIONS && (flags & O_DIRECTORY == 0 || !writes && flags & O_CREAT == 0))?;
        if matches!(place, Place::Stdin) {
            require(flags & !(O_LARGEFILE | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) == 0)?;
            return self.stdin().and_then(|kind| self.descriptors.open(kind, flags));
        }
        let kind = match self.look_up(&place) {
            Ok(Found::Memory(_) | Found::Device(_)) if flags & O_DIRECTORY != 0 => return Err(Failure::Errno(ENOTDIR)),
            Ok(Found::Memory(_) | Found::Device(_)) if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL => {
                return Err(Failure::Errno(EEXIST));
            }
            Ok(Found::Memory(file)) => {
                require(self.files[file].mode & 0o600 == 0o600)?;
                if flags & O_TRUNC != 0 {
                    require(!self.files[file].is_mapped)?;
                    self.files[file].data.length = 0;
                }
                Kind::Memory(file)
            }
            Ok(Found::Device(kind)) => require(kind == Kind::Null || !writes).map(|()| kind)?,
            _ if flags & O_CREAT != 0 => self.create(&place, mode)?,
            Ok(Found::Real(path, _)) if writes => return self.real_status(AT_FDCWD, &path, 0).and(Err(UNSUPPORTED)),
            Ok(Found::Real(path, is_own)) => self.open_real(&path, is_own, flags)?,
            Err(failure) => return Err(failure),
        };
        self.descriptors.open(kind, flags)
    }

    /// As `tmpfile` does it. The tracer too gives the run a file of its own for that.
    fn open_nameless(&mut self, place: &Place, flags: u64, mode: u64) -> Answer {
        require(matches!(place, Place::Machine(path) if path.text() == b"/tmp"))?;
        require(flags & !(O_TMPFILE | O_EXCL | O_LARGEFILE | O_CLOEXEC) == O_RDWR)?;
        self.descriptors.free_places()?;
        let file = self.new_file(mode, 0)?;
        self.descriptors.open(Kind::Memory(file), flags)
    }

    fn new_file(&mut self, mode: u64, links: u64) -> Result<usize, Failure> {
        let id = FileId { device: 0, inode: self.files.len() as u64 };
        Ok(self.files.push(File::new(id, REGULAR | mode & 0o7777 & !self.creation_mask, links, Bytes::NONE))?)
    }

    fn create(&mut self, place: &Place, mode: u64) -> Result<Kind, Failure> {
        let (name, file) = (self.changeable_name(place)?, self.new_file(mode, 1)?);
        self.names[name].file = Some(file);
        Ok(Kind::Memory(file))
    }

    fn open_real(&mut self, path: &Path, is_own: bool, flags: u64) -> Result<Kind, Failure> {
        let real = self.ask_kernel(number::OPENAT, [AT_FDCWD, path.address(), flags | O_NONBLOCK, 0])?;
        let is_ordinary = self
            .descriptor_status(real)
            .is_ok_and(|status| [REGULAR, FOLDER].contains(&status.kind()) && self.is_fresh(&status) == is_own);
        if !is_ordinary {
            syscall(number::CLOSE, [real])?;
        }
        require(is_ordinary).map(|()| Kind::Real(real))
    }

    /// Takes a name from its file.
    fn remove_name(&mut self, name: usize) -> Result<usize, Failure> {
        let file = self.names[name].file.take().ok_or(Failure::Errno(ENOENT))?;
        self.files[file].links = 0;
        Ok(file)
    }

    pub(crate) fn unlink(&mut self, from: u64, path: u64, flags: u64) -> Answer {
        require(flags as u32 == 0)?;
        let name = self.changeable_name(&self.locate(from, path)?)?;
        self.remove_name(name).map(|_| 0)
    }

    /// Each of the two is a descriptor and a path.
    pub(crate) fn rename(&mut self, old: [u64; 2], new: [u64; 2]) -> Answer {
        let old = self.changeable_name(&self.locate(old[0], old[1])?)?;
        let new = self.changeable_name(&self.locate(new[0], new[1])?)?;
        let file = self.remove_name(old)?;
        let _ = self.remove_name(new);
        (self.names[new].file, self.files[file].links) = (Some(file), 1);
        Ok(0)
    }

    pub(crate) fn access(&mut self, from: u64, path: u64, wanted: u64) -> Answer {
        require(wanted as u32 <= 7)?;
        let mode = match self.find(from, path, true)? {
            Found::Memory(file) => self.files[file].mode,
            Found::Device(_) => 0o600,
            Found::Real(path, _) => return self.ask_kernel(number::FACCESSAT, [AT_FDCWD, path.address(), wanted, 0]),
        };
        if (wanted & 7) << 6 & !mode == 0 { Ok(0) } else { Err(Failure::Errno(EACCES)) }
    }

    pub(crate) fn read_link(&mut self, memory: &mut Memory, from: u64, path: u64, buffer: Bytes) -> Answer {
        let Found::Real(path, _) = self.find(from, path, false)? else { return Err(Failure::Errno(EINVAL)) };
        memory.prepare_write(buffer.address, u64::from(buffer.length as u32))?;
        self.ask_kernel(number::READLINKAT, [AT_FDCWD, path.address(), buffer.address, buffer.length])
    }

    /// The run's own folders would lack the files in memory.
    pub(crate) fn list(&mut self, memory: &mut Memory, descriptor: u64, buffer: Bytes) -> Answer {
        let Kind::Real(real) = self.descriptors.get(descriptor)?.kind else { return Err(Failure::Errno(ENOTDIR)) };
        require(!self.is_fresh(&self.descriptor_status(real)?))?;
        memory.prepare_write(buffer.address, u64::from(buffer.length as u32))?;
        self.ask_kernel(number::GETDENTS, [real, buffer.address, buffer.length, 0])
    }

    pub(crate) fn current_folder(&self, memory: &mut Memory, buffer: Bytes) -> Answer {
        let length = self.folder.text().len() as u64 + 1;
        require(length <= buffer.length && self.dialogue.server.has_changed_folder == 0)?;
        memory.write(buffer.address, self.folder.address(), length)?;
        Ok(length)
    }
}
