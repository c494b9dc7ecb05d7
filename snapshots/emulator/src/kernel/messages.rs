//! A server's reads of its connection, which give one message at a time.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::mem::offset_of;

use libc::*;
use spandrel_context::{Part, Syscall};

use super::{Failure, Outcome};
use crate::Machine;

fn has_header(number: i64) -> bool {
    matches!(number, SYS_recvmsg | SYS_recvmmsg)
}

impl Machine<'_> {
    pub(super) fn read_message(&mut self, number: i64, first: u64) -> Outcome {
        let (recorded, size) = (self.keep_in_step(number), self.use_input(Part::Request));
        let mut breaks = self.kernel.inputs.breaks.iter().map(|&at| u64::from(at));
        let is_between = first == 0 || first >= size || breaks.clone().any(|at| at == first);
        let end = breaks.find(|&at| at > first).unwrap_or(size).max(first);
        // The next message comes only once the server waits for it.
        if is_between && recorded.is_some_and(|call| call.result == -i64::from(EAGAIN)) {
            return Err(Failure::Errno(EAGAIN));
        }
        let (mut start, mut count) = (self.take(1), self.peek(2));
        let flags = match number {
            SYS_recvfrom | SYS_recvmmsg => self.peek(3) as i32,
            SYS_recvmsg => count as i32,
            _ => 0,
        };
        let (header, has_header) = (start, has_header(number));
        if has_header {
            (start, count) = self.vector_of(start)?;
        } else {
            self.take(2);
        }
        self.tell_sender(number, recorded)?;
        let mut position = first;
        for (address, length) in self.buffers(has_header || number == SYS_readv, start, count)? {
            // A server that waits for all of it gets the later messages too.
            let room = if flags & MSG_WAITALL == 0 { end - position } else { length };
            position += self.deliver(Part::Request, position, address, length.min(room))?;
        }
        if flags & MSG_PEEK == 0 {
            self.move_to(position);
        }
        if number != SYS_recvmmsg {
            return Ok(position - first);
        }
        // The tracer lets it take one message.
        let length = (position - first) as u32;
        self.write_bytes(header.wrapping_add(offset_of!(mmsghdr, msg_len) as u64), &length.to_le_bytes())?;
        Ok(1)
    }

    /// The list of buffers that a `msghdr` names, and its length.
    pub(super) fn vector_of(&mut self, header: u64) -> Result<(u64, u64), Failure> {
        let mut field = |offset: usize| {
            let word = self.read(header.wrapping_add(offset as u64), 8)?;
            Ok::<_, Failure>(self.pin(word, "pinned argument of a system call"))
        };
        Ok((field(offset_of!(msghdr, msg_iov))?, field(offset_of!(msghdr, msg_iovlen))?))
    }

    /// What the kernel stores beside the data is the same for every message.
    fn tell_sender(&mut self, number: i64, recorded: Option<&Syscall>) -> Result<(), Failure> {
        let is_alike = |call: &&Syscall| {
            let mut pointers = [1, 4, 5].into_iter().take(if has_header(number) { 1 } else { 3 });
            i64::from(call.number) == number
                && call.result > 0
                && pointers.all(|index| call.arguments[index] == self.peek(index))
        };
        let tells = has_header(number) || number == SYS_recvfrom && self.peek(4) != 0;
        let alike = recorded.into_iter().chain(&self.context.syscalls).take_while(|_| tells).find(is_alike);
        for write in alike.iter().flat_map(|call| &call.writes).filter(|write| write.source.is_none()) {
            self.write_bytes(write.address, &write.bytes)?;
        }
        Ok(())
    }
}
