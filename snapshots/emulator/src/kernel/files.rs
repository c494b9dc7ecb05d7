//! Calls on descriptors: reading input from its bound bytes, and writing output.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::*;
use spandrel_context::Part;

use super::{
    Failure, Kernel, Outcome,
    descriptors::{File, Object},
};
use crate::Machine;

/// How much of standard output is kept.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

impl Kernel {
    /// An open file whose calls need no record, as they do for an input that is not bound.
    fn modelled_file(&self, descriptor: u64) -> Option<File> {
        let file = self.process.descriptors.get(descriptor as i32)?;
        (!matches!(file.object, Object::Input(part) if self.inputs.length(part).is_none())).then_some(file)
    }

    /// The part that a descriptor reads, if that is bound, and whether it can be mapped.
    pub(super) fn bound_file(&self, descriptor: u64) -> Option<(Part, bool)> {
        match self.modelled_file(descriptor)? {
            File { object: Object::Input(part), seekable, .. } => Some((part, seekable)),
            _ => None,
        }
    }
}

impl Machine<'_> {
    pub(super) fn file_call(&mut self, number: i64) -> Option<Outcome> {
        let descriptor = self.peek(0);
        Some(match (number, self.kernel.modelled_file(descriptor)) {
            (SYS_write | SYS_writev | SYS_pwrite64 | SYS_sendto | SYS_sendmsg, _) => self.write_output(number),
            (
                SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg,
                Some(file @ File { object: Object::Input(Part::Request), .. }),
            ) => self.read_message(number, file.position),
            (SYS_close, _) => {
                self.kernel.process().descriptors.close(descriptor as i32);
                self.replay(number)
            }
            (SYS_dup | SYS_dup2 | SYS_dup3, _) => self.duplicate(number),
            (SYS_fcntl, _) if matches!(self.peek(1) as i32, F_DUPFD | F_DUPFD_CLOEXEC) => self.duplicate(number),
            (SYS_read | SYS_readv | SYS_pread64 | SYS_preadv, Some(file)) => self.read_file(number, file),
            (SYS_lseek, Some(file)) => self.seek_file(file),
            (SYS_getdents64, Some(_)) => Ok(0),
            _ => return None,
        })
    }

    fn duplicate(&mut self, number: i64) -> Outcome {
        let recorded = match self.find_record(number) {
            Ok(call) if call.result < 0 => return Ok(call.result as u64),
            found => found.ok().map(|call| call.result as i32),
        };
        let (original, named) = (self.take(0) as i32, self.peek(1) as i32);
        let descriptors = &mut self.kernel.process().descriptors;
        let copy = if matches!(number, SYS_dup2 | SYS_dup3) { Some(named) } else { descriptors.choose(recorded) };
        let copy = copy.ok_or(Failure::Errno(EMFILE))?;
        match descriptors.get(original) {
            Some(file) => descriptors.set(copy, file),
            None => descriptors.close(copy),
        }
        Ok(copy as u64)
    }

    /// The buffers of a read or write, as addresses and lengths.
    pub(super) fn buffers(&mut self, is_vector: bool, start: u64, count: u64) -> Result<Vec<(u64, u64)>, Failure> {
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
        let (start, count) =
            if number == SYS_sendmsg { self.vector_of(self.peek(1))? } else { (self.peek(1), self.peek(2)) };
        for (address, length) in self.buffers(matches!(number, SYS_writev | SYS_sendmsg), start, count)? {
            if self.peek(0) as i32 == STDOUT_FILENO {
                let mut bytes = vec![0; (MAX_OUTPUT_BYTES - self.kernel.output.len()).min(length as usize)];
                self.work += bytes.len() as u64 / 8;
                self.read_bytes(address, &mut bytes)?;
                self.kernel.output.extend(bytes);
            }
            if self.peek(0) as i32 != STDERR_FILENO {
                self.emit(address, length)?;
            }
            total = total.saturating_add(length);
        }
        if total > i64::MAX as u64 { Err(Failure::Errno(EINVAL)) } else { Ok(total) }
    }

    fn read_file(&mut self, number: i64, file: File) -> Outcome {
        self.keep_in_step(number);
        let is_positioned = matches!(number, SYS_pread64 | SYS_preadv);
        let part = match file.object {
            _ if is_positioned && !file.seekable => return Err(Failure::Errno(ESPIPE)),
            Object::Folder => return Err(Failure::Errno(EISDIR)),
            Object::Sink => return Ok(0),
            Object::Input(part) => part,
        };
        let first = if is_positioned { self.take(3) } else { file.position };
        if first > i64::MAX as u64 {
            return Err(Failure::Errno(EINVAL));
        }
        let (start, count) = (self.take(1), self.take(2));
        let mut position = first;
        for (address, length) in self.buffers(matches!(number, SYS_readv | SYS_preadv), start, count)? {
            position += self.deliver(part, position, address, length)?;
        }
        if !is_positioned {
            self.move_to(position);
        }
        Ok(position - first)
    }

    fn seek_file(&mut self, file: File) -> Outcome {
        self.keep_in_step(SYS_lseek);
        self.track_seek();
        let origin = match (self.take(2) as i32, file.object) {
            _ if !file.seekable => return Err(Failure::Errno(ESPIPE)),
            (SEEK_CUR, _) => file.position,
            (SEEK_END, Object::Input(part)) => self.use_input(part),
            (SEEK_SET | SEEK_END, _) => 0,
            _ => return Err(Failure::Errno(EINVAL)),
        };
        let position = (origin as i64).checked_add(self.take(1) as i64).filter(|&position| position >= 0);
        let position = position.ok_or(Failure::Errno(EINVAL))? as u64;
        self.move_to(position);
        Ok(position)
    }

    pub(super) fn move_to(&mut self, position: u64) {
        let descriptor = self.peek(0) as i32;
        self.kernel.process().descriptors.seek(descriptor, position);
    }
}
