//! Opening files and asking about them. Off the record only the test's own files, their folders and /dev/null exist.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::mem::offset_of;

use libc::*;
use spandrel_context::Part;

use super::{Failure, Outcome, descriptors::Object};
use crate::{Machine, memory::PAGE};

/// A call of the `stat` family.
struct Question {
    /// The argument that is the answer's buffer.
    buffer: usize,
    extended: bool,
}

impl Question {
    /// Where the answer has the file's size.
    fn size(&self) -> usize {
        if self.extended { offset_of!(statx, stx_size) } else { offset_of!(stat, st_size) }
    }

    /// An answer with all that programs go by, but the size.
    fn answer(&self, mode: u32, inode: u64) -> Vec<u8> {
        let mut bytes = vec![0; if self.extended { size_of::<statx>() } else { size_of::<stat>() }];
        let mut put = |plain, extended, value: u32| {
            bytes[if self.extended { extended } else { plain }..][..4].copy_from_slice(&value.to_le_bytes());
        };
        put(offset_of!(stat, st_mode), offset_of!(statx, stx_mode), mode);
        put(offset_of!(stat, st_ino), offset_of!(statx, stx_ino), inode as u32);
        put(offset_of!(stat, st_nlink), offset_of!(statx, stx_nlink), 1);
        put(offset_of!(stat, st_blksize), offset_of!(statx, stx_blksize), PAGE as u32);
        // `statx` must say which fields are valid. For `stat` the same number serves as any device.
        put(offset_of!(stat, st_dev), offset_of!(statx, stx_mask), STATX_BASIC_STATS);
        bytes
    }
}

impl Object {
    /// Programs compare these to find out whether they would write what they read.
    fn inode(self) -> u64 {
        match self {
            Self::Sink => 1 << 20,
            Self::Folder => 2 << 20,
            Self::Input(Part::File(index)) => (4 << 20) + u64::from(index),
            Self::Input(_) => 3 << 20,
        }
    }
}

impl Machine<'_> {
    pub(super) fn name_call(&mut self, number: i64) -> Option<Outcome> {
        let question = |buffer| Question { buffer, extended: number == SYS_statx };
        Some(match number {
            SYS_open => self.open(number, self.peek(1) as i32),
            SYS_openat => self.open(number, self.peek(2) as i32),
            SYS_creat => self.open(number, O_CREAT | O_WRONLY),
            SYS_fstat | SYS_stat | SYS_lstat => self.describe(number, &question(1)),
            SYS_newfstatat => self.describe(number, &question(2)),
            SYS_statx => self.describe(number, &question(4)),
            SYS_access | SYS_faccessat | SYS_faccessat2 | SYS_readlink | SYS_readlinkat => self.probe(number),
            _ => return None,
        })
    }

    /// What the call's path names, as far as the model knows. The name is pinned if it names anything.
    fn look_up(&mut self, number: i64, path: &[u8]) -> Result<Option<Object>, Failure> {
        let inputs = &self.kernel.inputs;
        let object = match inputs.named(path).filter(|&part| inputs.length(part).is_some()) {
            Some(part) => Object::Input(part),
            None if path == b"/dev/null" => Object::Sink,
            None if inputs.is_folder(path) => Object::Folder,
            None => return Ok(None),
        };
        self.pin_path(number, path.len())?;
        Ok(Some(object))
    }

    fn missing(&mut self) -> Failure {
        self.give_up("file taken to be missing");
        Failure::Errno(ENOENT)
    }

    pub(super) fn is_seekable(&self, object: Object) -> bool {
        let is_pipe = |part| self.context.files.iter().any(|file| file.part == part && !file.seekable);
        !matches!(object, Object::Input(part) if part == Part::Request || is_pipe(part))
    }

    fn open(&mut self, number: i64, flags: i32) -> Outcome {
        let (object, recorded) = match self.find_record(number) {
            Err(Failure::OffRecord) => (self.open_unrecorded(number, flags)?, None),
            found => match found? {
                call if call.result < 0 => return Ok(call.result as u64),
                call => {
                    let Some(part) = call.opened else {
                        self.kernel.process().descriptors.close(call.result as i32);
                        return Ok(call.result as u64);
                    };
                    (Object::Input(part), Some(call.result as i32))
                }
            },
        };
        let descriptor = self.kernel.process.descriptors.choose(recorded).ok_or(Failure::Errno(EMFILE))?;
        let seekable = self.is_seekable(object);
        self.kernel.process().descriptors.open(descriptor, object, seekable);
        Ok(descriptor as u64)
    }

    fn open_unrecorded(&mut self, number: i64, flags: i32) -> Result<Object, Failure> {
        let path = self.path_of(number)?.unwrap_or_default();
        let has = |flag| flags & flag == flag;
        match self.look_up(number, &path)? {
            Some(_) if has(O_CREAT | O_EXCL) => Err(Failure::Errno(EEXIST)),
            Some(Object::Folder) if flags & O_ACCMODE != O_RDONLY => Err(Failure::Errno(EISDIR)),
            Some(Object::Input(_) | Object::Sink) if has(O_DIRECTORY) => Err(Failure::Errno(ENOTDIR)),
            Some(Object::Input(_)) if has(O_TRUNC) => Ok(Object::Sink),
            Some(object) => Ok(object),
            None if has(O_CREAT) && !path.is_empty() => Ok(Object::Sink),
            None => Err(self.missing()),
        }
    }

    fn probe(&mut self, number: i64) -> Outcome {
        match self.replay(number) {
            Err(Failure::OffRecord) => {}
            recorded => return recorded,
        }
        let path = self.path_of(number)?.unwrap_or_default();
        match self.look_up(number, &path)? {
            None => Err(self.missing()),
            Some(_) if matches!(number, SYS_readlink | SYS_readlinkat) => Err(Failure::Errno(EINVAL)),
            Some(_) => Ok(0),
        }
    }

    /// Answers as recorded where it can, except that an input has its bound length.
    fn describe(&mut self, number: i64, question: &Question) -> Outcome {
        let path = self.path_of(number)?.unwrap_or_default();
        let flags = self.peek(if question.extended { 2 } else { 3 }) as i32;
        let is_relative = matches!(number, SYS_newfstatat | SYS_statx);
        let by_descriptor = number == SYS_fstat || (is_relative && path.is_empty() && flags & AT_EMPTY_PATH != 0);
        let object = match by_descriptor {
            true => self.kernel.process.descriptors.get(self.peek(0) as i32).map(|file| file.object),
            false => self.look_up(number, &path)?,
        };
        let buffer = self.take(question.buffer);
        match self.replay(number) {
            Ok(0) => {}
            Err(Failure::OffRecord) => {
                let object = object.or(by_descriptor.then_some(Object::Sink)).ok_or_else(|| self.missing())?;
                let kind = match object {
                    Object::Folder => S_IFDIR,
                    _ if self.is_seekable(object) => S_IFREG,
                    _ => S_IFIFO,
                };
                self.write_bytes(buffer, &question.answer(kind | 0o700, object.inode()))?;
            }
            failed => return failed,
        }
        if let Some(object @ Object::Input(part)) = object
            && self.is_seekable(object)
            && self.kernel.inputs.length(part).is_some()
        {
            let length = self.use_input(part);
            self.write(buffer.wrapping_add(question.size() as u64), 8, length.into())?;
        }
        Ok(0)
    }
}
