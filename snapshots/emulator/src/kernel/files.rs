//! Reading input from its bound bytes, and writing output.

use std::mem::offset_of;

use libc::*;
use spandrel_context::{OpenFile, Part};

use super::{Failure, Kernel, Outcome};
use crate::{Machine, Word, memory::PAGE};

/// How much of standard output is kept.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

impl Kernel {
    pub(super) fn file(&self, descriptor: u64) -> Option<OpenFile> {
        self.process.files.iter().find(|file| file.descriptor == descriptor as i32).copied()
    }

    /// An open file whose content is bound, and its length.
    pub(super) fn bound_file(&self, descriptor: u64) -> Option<(OpenFile, u64)> {
        let file = self.file(descriptor)?;
        Some((file, self.length(file.part)?))
    }

    fn length(&self, part: Part) -> Option<u64> {
        self.inputs.iter().find(|(bound, _)| *bound == part).map(|(_, bytes)| bytes.len() as u64)
    }

    fn seek(&mut self, descriptor: i32, position: u64) {
        for file in self.process().files.iter_mut().filter(|file| file.descriptor == descriptor) {
            file.position = position;
        }
    }
}

impl Machine<'_> {
    #[allow(non_upper_case_globals)]
    pub(super) fn file_call(&mut self, number: i64) -> Option<Outcome> {
        let descriptor = self.peek(0);
        Some(match (number, self.kernel.bound_file(descriptor)) {
            (SYS_write | SYS_writev | SYS_pwrite64, _) => self.write_output(number),
            (SYS_close, _) => {
                self.kernel.process().files.retain(|file| file.descriptor != descriptor as i32);
                self.replay(number)
            }
            (SYS_read | SYS_readv | SYS_recvfrom | SYS_pread64, Some((file, _))) => self.read_input(number, file),
            (SYS_lseek, Some((file, length))) => self.seek_input(file, length),
            (SYS_fstat | SYS_newfstatat | SYS_stat | SYS_lstat | SYS_statx, _) => self.describe(number),
            _ => return None,
        })
    }

    /// The buffers of a read or write, as addresses and lengths.
    fn buffers(&mut self, is_vector: bool, start: u64, count: u64) -> Result<Vec<(u64, u64)>, Failure> {
        if !is_vector {
            return Ok(vec![(start, count)]);
        }
        if count > UIO_MAXIOV as u64 {
            return Err(Failure::Errno(EINVAL));
        }
        let mut field = |index: u64| {
            let word = self.read(start.wrapping_add(8 * index), 8)?;
            Ok::<_, Failure>(self.pin(word, "pinned argument of a system call"))
        };
        (0..count).map(|index| Ok((field(2 * index)?, field(2 * index + 1)?))).collect()
    }

    fn write_output(&mut self, number: i64) -> Outcome {
        if let Some(failed) = self.keep_in_step(number).filter(|call| call.result < 0) {
            return Ok(failed.result as u64);
        }
        let mut total = 0u64;
        for (address, length) in self.buffers(number == SYS_writev, self.peek(1), self.peek(2))? {
            if self.peek(0) as i32 == STDOUT_FILENO {
                let mut bytes = vec![0; (MAX_OUTPUT_BYTES - self.kernel.output.len()).min(length as usize)];
                self.work += bytes.len() as u64 / 8;
                self.read_bytes(address, &mut bytes)?;
                self.kernel.output.extend(bytes);
            }
            total = total.saturating_add(length);
        }
        if total > i64::MAX as u64 { Err(Failure::Errno(EINVAL)) } else { Ok(total) }
    }

    fn read_input(&mut self, number: i64, file: OpenFile) -> Outcome {
        self.keep_in_step(number);
        if number == SYS_pread64 && !file.seekable {
            return Err(Failure::Errno(ESPIPE));
        }
        let first = if number == SYS_pread64 { self.take(3) } else { file.position };
        let (start, count) = (self.take(1), self.take(2));
        let mut position = first;
        for (address, length) in self.buffers(number == SYS_readv, start, count)? {
            position += self.deliver(file.part, position, address, length)?;
        }
        let peeks = number == SYS_recvfrom && self.peek(3) as i32 & MSG_PEEK != 0;
        if number != SYS_pread64 && !peeks {
            self.kernel.seek(file.descriptor, position);
        }
        Ok(position - first)
    }

    /// Copies up to `length` bytes of a bound part into memory, and says how many there were.
    pub(super) fn deliver(&mut self, part: Part, position: u64, address: u64, length: u64) -> Outcome {
        let content = self.kernel.inputs.iter().find(|(bound, _)| *bound == part).map_or(&[][..], |(_, bytes)| bytes);
        let rest = content.get(position as usize..).unwrap_or(&[]);
        let words: &[Word] = &rest[..rest.len().min(length as usize)];
        self.work += words.len() as u64 / 8;
        self.memory.write_concrete(address, &words.iter().map(|word| word.bits as u8).collect::<Vec<u8>>())?;
        for (address, word) in (address..).zip(words).filter(|(_, word)| word.is_symbolic()) {
            self.memory.write(address, 1, word.bits, word.expr.map(|expr| (expr, 1)))?;
        }
        Ok(words.len() as u64)
    }

    fn seek_input(&mut self, file: OpenFile, length: u64) -> Outcome {
        self.keep_in_step(SYS_lseek);
        let origin = match self.take(2) as i32 {
            _ if !file.seekable => return Err(Failure::Errno(ESPIPE)),
            SEEK_SET => 0,
            SEEK_CUR => file.position,
            SEEK_END => length,
            _ => return Err(Failure::Errno(EINVAL)),
        };
        let position =
            (origin as i64).checked_add(self.take(1) as i64).and_then(|position| u64::try_from(position).ok());
        let position = position.ok_or(Failure::Errno(EINVAL))?;
        self.kernel.seek(file.descriptor, position);
        Ok(position)
    }

    /// The buffer of a `stat` call that asks about a descriptor rather than a name.
    #[allow(non_upper_case_globals)]
    pub(super) fn stat_buffer(&self, number: i64) -> Option<u64> {
        match number {
            SYS_fstat => Some(self.peek(1)),
            SYS_newfstatat if self.peek(3) as i32 & AT_EMPTY_PATH != 0 => Some(self.peek(2)),
            SYS_statx if self.peek(2) as i32 & AT_EMPTY_PATH != 0 => Some(self.peek(4)),
            _ => None,
        }
    }

    /// `stat` and its kin answer as recorded, except that an open input has its bound length.
    fn describe(&mut self, number: i64) -> Outcome {
        let recorded = self.replay(number);
        let Some((buffer, (file, length))) = self.stat_buffer(number).zip(self.kernel.bound_file(self.peek(0))) else {
            return recorded;
        };
        let field = |offset: usize| buffer.wrapping_add(offset as u64);
        if recorded.is_err() {
            if number == SYS_statx {
                return recorded;
            }
            self.write_bytes(buffer, &[0; size_of::<stat>()])?;
            let mode = if file.seekable { S_IFREG } else { S_IFIFO } | 0o600;
            self.write(field(offset_of!(stat, st_mode)), 4, u64::from(mode).into())?;
            self.write(field(offset_of!(stat, st_blksize)), 8, PAGE.into())?;
        }
        if file.seekable {
            let size = if number == SYS_statx { offset_of!(statx, stx_size) } else { offset_of!(stat, st_size) };
            self.write(field(size), 8, length.into())?;
        }
        recorded.or(Ok(0))
    }
}
