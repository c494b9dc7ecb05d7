//! The calls that map memory. They use the recorded addresses where they can, so that pointers equal the real ones.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::*;
use spandrel_context::{CAPPED_ALLOCATIONS, PAGE_SIZE, Syscall, allocates};

use super::{Failure, Outcome};
use crate::{
    Machine,
    memory::{PAGE, Protection},
};

/// Far from where the kernel puts anything, so that later recorded mappings find their places free.
const UNRECORDED_MAPPINGS: u64 = 0x6000_0000_0000;
const END_OF_USER_SPACE: u64 = 1 << 47;

fn protection(bits: u64) -> Protection {
    let has = |flag| bits as i32 & flag != 0;
    Protection { readable: has(PROT_READ), writable: has(PROT_WRITE), executable: has(PROT_EXEC) }
}

fn pages(start: u64, length: u64) -> Result<std::ops::Range<u64>, Failure> {
    let end = length.checked_next_multiple_of(PAGE).and_then(|length| start.checked_add(length));
    match end {
        Some(end) if end <= END_OF_USER_SPACE && start.is_multiple_of(PAGE) => Ok(start..end),
        _ => Err(Failure::Errno(EINVAL)),
    }
}

impl Machine<'_> {
    pub(super) fn mapping_call(&mut self, number: i64) -> Option<Outcome> {
        Some(match number {
            SYS_brk => Ok(self.move_break()),
            SYS_mmap => self.map_call(),
            SYS_mremap => self.remap(),
            SYS_munmap | SYS_mprotect => {
                self.keep_in_step(number);
                pages(self.take(0), self.take(1)).map(|range| {
                    match number {
                        SYS_munmap => self.memory.map(range, None),
                        _ => self.memory.protect(range, protection(self.peek(2))),
                    }
                    0
                })
            }
            _ => return None,
        })
    }

    fn move_break(&mut self) -> u64 {
        self.keep_in_step(SYS_brk);
        let (old, new) = (self.kernel.process.program_break, self.take(0));
        if old.abs_diff(new) >= CAPPED_ALLOCATIONS.start || new == 0 || old >= END_OF_USER_SPACE {
            return old;
        }
        let (old_end, new_end) = (old.next_multiple_of(PAGE), new.next_multiple_of(PAGE));
        if new_end <= old_end {
            self.memory.map(new_end..old_end, None);
        } else if self.memory.is_free(&(old_end..new_end)) {
            self.memory.map(old_end..new_end, Some(Protection::DATA));
        } else {
            return old;
        }
        self.kernel.process().program_break = new;
        new
    }

    /// The recorded address if that is free, and else one of our own.
    fn place_mapping(&mut self, recorded: Option<&Syscall>, length: u64, only_reserves: bool) -> Outcome {
        // A record of another length says nothing about whether so much can be had.
        let recorded =
            recorded.filter(|call| length < CAPPED_ALLOCATIONS.start || call.arguments[1..3].contains(&length));
        match recorded.map(|call| call.result) {
            Some(failure @ ..0) => Err(Failure::Errno(failure.wrapping_neg() as i32)),
            Some(address) if self.memory.is_free(&pages(address as u64, length)?) => Ok(address as u64),
            None if CAPPED_ALLOCATIONS.contains(&length) && !only_reserves => Err(Failure::Capped),
            None if length >= CAPPED_ALLOCATIONS.end => Err(Failure::Errno(ENOMEM)),
            _ => Ok(self.memory.find_free(UNRECORDED_MAPPINGS, length.next_multiple_of(PAGE))),
        }
    }

    fn map_call(&mut self) -> Outcome {
        let (length, flags) = (self.take(1), self.take(3) as i32);
        let anonymous = flags & MAP_ANONYMOUS != 0;
        let input = self.kernel.bound_file(self.peek(4)).filter(|_| !anonymous);
        let recorded =
            if anonymous || input.is_some() { self.keep_in_step(SYS_mmap) } else { Some(self.find_record(SYS_mmap)?) };
        if length == 0 || input.is_some_and(|(_, seekable)| !seekable) {
            return Err(Failure::Errno(if length == 0 { EINVAL } else { ENODEV }));
        }
        let only_reserves = !allocates(self.peek(2), flags as u64);
        let start =
            if flags & MAP_FIXED != 0 { self.take(0) } else { self.place_mapping(recorded, length, only_reserves)? };
        let range = pages(start, length)?;
        self.memory.map(range.clone(), Some(Protection::DATA));
        if let Some((part, _)) = input {
            let offset = self.take(5);
            self.deliver(part, offset, start, range.end - start)?;
        } else if let Some(call) = recorded {
            for write in &call.writes {
                self.work += write.bytes.len() as u64 / 64;
                self.write_bytes(write.address.wrapping_sub(call.result as u64).wrapping_add(start), &write.bytes)?;
            }
        }
        self.memory.protect(range, protection(self.peek(2)));
        Ok(start)
    }

    fn remap(&mut self) -> Outcome {
        let recorded = self.keep_in_step(SYS_mremap);
        let (old, length) = (pages(self.take(0), self.take(1))?, self.take(2));
        let grown = pages(old.start, length).map_err(|_| Failure::Errno(ENOMEM))?;
        let stays = recorded.map_or(length < CAPPED_ALLOCATIONS.start, |call| call.result as u64 == old.start);
        if grown.end <= old.end {
            self.memory.map(grown.end..old.end, None);
        } else if stays && self.memory.is_free(&(old.end..grown.end)) {
            self.memory.map(old.end..grown.end, Some(Protection::DATA));
        } else if self.peek(3) as i32 & MREMAP_MAYMOVE == 0 {
            return Err(Failure::Errno(ENOMEM));
        } else {
            let start = self.place_mapping(recorded, length, false)?;
            self.memory.map(pages(start, length)?, Some(Protection::DATA));
            for page in old.clone().step_by(PAGE_SIZE) {
                self.copy_page(page, start + (page - old.start))?;
            }
            self.memory.map(old, None);
            return Ok(start);
        }
        Ok(old.start)
    }

    fn copy_page(&mut self, from: u64, to: u64) -> Result<(), Failure> {
        self.work += PAGE / 64;
        let mut bytes = [0; PAGE_SIZE];
        if self.memory.read_concrete(from, &mut bytes)? {
            return Ok(self.write_bytes(to, &bytes)?);
        }
        for offset in (0..PAGE).step_by(8) {
            let word = self.read(from + offset, 8)?;
            self.write(to + offset, 8, word)?;
        }
        Ok(())
    }
}
