//! `stat` and its kin, with the numbers and dates that the tracer shows.

use super::{Files, contents::REGULAR, descriptors::Kind, names::Found, path::Path};
use crate::{
    linux::{AT_FDCWD, Answer, Failure, PAGE, UNSUPPORTED, address_of_mut, load_byte, number, require},
    memory::Memory,
    protocol::FileId,
};

const AT_SYMLINK_NOFOLLOW: u64 = 0x100;
const AT_EMPTY_PATH: u64 = 0x1000;

/// The kernel's `struct stat`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Status {
    device: u64,
    inode: u64,
    links: u64,
    mode: u32,
    user: u32,
    group: u32,
    padding: u32,
    special_device: u64,
    size: u64,
    block_size: u64,
    blocks: u64,
    accessed: [u64; 2],
    modified: [u64; 2],
    changed: [u64; 2],
    unused: [u64; 3],
}

impl Status {
    pub(super) fn kind(&self) -> u64 {
        u64::from(self.mode) & 0o170000
    }

    /// As a `struct statx`.
    fn extended(&self) -> [u64; 32] {
        const BASIC_FIELDS: u64 = 0x7ff;
        let pair = |low: u64, high: u64| low | high << 32;
        let split = |device: u64| pair((device >> 8) & 0xfff, device & 0xff | (device >> 12) & 0xffff_ff00);
        let mut words = [0; 32];
        words[..7].copy_from_slice(&[
            pair(BASIC_FIELDS, self.block_size),
            0,
            pair(self.links, self.user.into()),
            pair(self.group.into(), self.mode.into()),
            self.inode,
            self.size,
            self.blocks,
        ]);
        let devices = [split(self.special_device), split(self.device)];
        words[8..18]
            .copy_from_slice([self.accessed, self.changed, self.changed, self.modified, devices].as_flattened());
        words
    }
}

impl Files {
    fn kernels_status(&self, from: u64, path: &Path, flags: u64) -> Result<Status, Failure> {
        let mut status = Status::default();
        self.ask_kernel(number::NEWFSTATAT, [from, path.address(), address_of_mut(&mut status), flags])?;
        Ok(status)
    }

    pub(super) fn real_status(&self, from: u64, path: &Path, flags: u64) -> Result<Status, Failure> {
        let status = self.kernels_status(from, path, flags)?;
        let is_it = |log: Status| (log.device, log.inode) == (status.device, status.inode);
        let is_log = || self.logs.iter().any(|log| self.kernels_status(AT_FDCWD, log, 0).is_ok_and(is_it));
        require(!(self.has_logged && is_log())).map(|()| status)
    }

    /// For a descriptor of the kernel's.
    pub(super) fn descriptor_status(&self, real: u64) -> Result<Status, Failure> {
        self.real_status(real, &Path::EMPTY, AT_EMPTY_PATH)
    }

    /// Whether it was made for or by a run.
    pub(super) fn is_fresh(&self, status: &Status) -> bool {
        status.device == self.facts.scratch_device && status.changed[0] >= self.facts.fresh_since_seconds
    }

    fn shown_inode(&mut self, id: FileId) -> Result<u64, Failure> {
        let index = self.seen.iter().position(|&seen| seen == id).map_or_else(|| self.seen.push(id), Ok)?;
        Ok(self.facts.first_inode + index as u64)
    }

    fn as_fresh(&self, status: Status, inode: u64) -> Status {
        let date = [self.facts.file_seconds, 0];
        Status { device: self.facts.shown_device, inode, accessed: date, modified: date, changed: date, ..status }
    }

    fn shown(&mut self, real: Status) -> Result<Status, Failure> {
        if !self.is_fresh(&real) {
            return Ok(Status { accessed: real.modified, ..real });
        }
        let inode = self.shown_inode(FileId { device: real.device, inode: real.inode })?;
        Ok(self.as_fresh(real, inode))
    }

    fn status_of(&mut self, kind: Kind) -> Result<Status, Failure> {
        let device = |path: &[u8]| self.real_status(AT_FDCWD, &Path::join(path, b""), 0);
        let (index, has_size) = match kind {
            Kind::Memory(index) => (index, true),
            Kind::Pipe(index) => (index, false),
            Kind::Null => return self.shown(device(b"/dev/null")?),
            Kind::Random => return self.shown(device(b"/dev/urandom")?),
            Kind::Real(real) | Kind::Held(real) => return self.shown(self.descriptor_status(real)?),
            _ => return Err(UNSUPPORTED),
        };
        let file = self.files[index];
        let inode = if file.id == FileId::ZERO { index as u64 + 1 } else { self.shown_inode(file.id)? };
        let size = if has_size { file.data.length } else { 0 };
        let status = Status {
            links: file.links,
            mode: file.mode as u32,
            user: self.facts.user as u32,
            group: self.facts.group as u32,
            size,
            block_size: PAGE,
            blocks: size.next_multiple_of(PAGE) / 512,
            ..Status::default()
        };
        Ok(self.as_fresh(status, inode))
    }

    /// Without a path, it is that of the descriptor `from`.
    fn status(&mut self, from: u64, path: Option<u64>, flags: u64) -> Result<Status, Failure> {
        let Some(path) = path.filter(|&path| flags & AT_EMPTY_PATH == 0 || path != 0 && load_byte(path) != 0) else {
            require(from as i32 >= 0)?;
            let kind = self.descriptors.get(from)?.kind;
            return self.status_of(kind);
        };
        require(path != 0)?;
        match self.find(from, path, flags & AT_SYMLINK_NOFOLLOW == 0)? {
            Found::Memory(file) => self.status_of(Kind::Memory(file)),
            Found::Device(kind) => self.status_of(kind),
            Found::Real(path, is_own) => {
                let real = self.real_status(AT_FDCWD, &path, flags & AT_SYMLINK_NOFOLLOW)?;
                require(self.is_fresh(&real) == is_own)?;
                self.shown(real)
            }
        }
    }

    pub(crate) fn stat(&mut self, memory: &mut Memory, from: u64, path: Option<u64>, flags: u64, to: u64) -> Answer {
        require(to != 0)?;
        memory.put(to, &[self.status(from, path, flags)?])
    }

    pub(crate) fn statx(&mut self, memory: &mut Memory, from: u64, path: u64, flags: u64, to: u64) -> Answer {
        require(to != 0)?;
        memory.put(to, &self.status(from, Some(path), flags)?.extended())
    }

    pub(crate) fn change_mode(&mut self, descriptor: u64, mode: u64) -> Answer {
        let Kind::Memory(file @ 3..) = self.descriptors.get(descriptor)?.kind else { return Err(UNSUPPORTED) };
        self.files[file].mode = REGULAR | mode & 0o7777;
        Ok(0)
    }
}
