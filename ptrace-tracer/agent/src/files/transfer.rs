//! Reading, writing and mapping what is open.

use super::{
    Files,
    descriptors::{Kind, O_ACCMODE, O_APPEND, O_WRONLY, Opened},
};
use crate::{
    linux::{
        Answer, EBADF, EINVAL, ESPIPE, Failure, MAP_FIXED, MAP_PRIVATE, PAGE, PROT_READ, UNSUPPORTED, copy, number,
        page_end, program_range, require, syscall,
    },
    memory::Memory,
    reader::Bytes,
    world::World,
};

/// Moves the position on by what `transfer` says, unless the call has an offset of its own.
fn at_position(opened: &mut Opened, offset: Option<u64>, transfer: impl FnOnce(u64) -> Answer) -> Answer {
    require(offset.is_none_or(|offset| offset as i64 >= 0))?;
    let count = transfer(offset.unwrap_or(opened.position))?;
    opened.position += if offset.is_none() { count } else { 0 };
    Ok(count)
}

impl Files {
    pub(crate) fn read(
        &mut self,
        memory: &mut Memory,
        world: &mut World,
        descriptor: u64,
        Bytes { address, length }: Bytes,
        offset: Option<u64>,
    ) -> Answer {
        let opened = self.descriptors.get(descriptor)?;
        require(length as i64 >= 0)?;
        match opened.kind {
            _ if opened.flags & O_ACCMODE == O_WRONLY => Err(Failure::Errno(EBADF)),
            Kind::Pipe(_) if offset.is_some() => Err(Failure::Errno(ESPIPE)),
            Kind::Memory(file) | Kind::Pipe(file) => at_position(opened, offset, |position| {
                let bytes = self.files[file].bytes_at(position, length)?;
                memory.write(address, bytes.address, bytes.length)?;
                Ok(bytes.length)
            }),
            Kind::Null => Ok(0),
            Kind::Random => world.fill_with_random(memory, address, length),
            Kind::Real(real) => {
                memory.prepare_write(address, length)?;
                let call = if offset.is_some() { number::PREAD } else { number::READ };
                syscall(call, [real, address, length, offset.unwrap_or(0), 0, self.mark])
            }
            Kind::Held(real) => {
                memory.prepare_write(address, length)?;
                at_position(opened, offset, |position| syscall(number::PREAD, [real, address, length, position]))
            }
            _ => Err(UNSUPPORTED),
        }
    }

    pub(crate) fn write(&mut self, descriptor: u64, bytes: Bytes, offset: Option<u64>) -> Answer {
        let opened = self.descriptors.get(descriptor)?;
        require(bytes.length as i64 >= 0)?;
        program_range(bytes.address, bytes.length)?;
        match opened.kind {
            _ if opened.flags & O_ACCMODE == 0 => Err(Failure::Errno(EBADF)),
            Kind::Memory(index) if bytes.length > 0 => {
                let file = &mut self.files[index];
                if opened.flags & O_APPEND != 0 {
                    require(offset.is_none())?;
                    opened.position = file.data.length;
                }
                at_position(opened, offset, |position| {
                    file.write(self.buffers.address(index), position, bytes, self.facts.file_cap).map(|()| bytes.length)
                })
            }
            Kind::Memory(_) | Kind::Null => Ok(bytes.length),
            Kind::Log => {
                bytes.touch();
                self.has_logged = true;
                Ok(bytes.length)
            }
            _ if offset.is_some() => Err(UNSUPPORTED),
            Kind::Connection => self.reply(bytes),
            Kind::Channel(channel) => self.write_channel(channel, bytes),
            Kind::Counter => self.add_to_counter(descriptor, bytes),
            _ => Err(UNSUPPORTED),
        }
    }

    pub(crate) fn seek(&mut self, descriptor: u64, offset: u64, whence: u32) -> Answer {
        let opened = self.descriptors.get(descriptor)?;
        match opened.kind {
            Kind::Memory(file) => {
                let origin =
                    *[0, opened.position, self.files[file].data.length].get(whence as usize).ok_or(UNSUPPORTED)?;
                let position = (origin as i64).checked_add(offset as i64).filter(|&position| position >= 0);
                opened.position = position.ok_or(Failure::Errno(EINVAL))? as u64;
                Ok(opened.position)
            }
            Kind::Pipe(_) => Err(Failure::Errno(ESPIPE)),
            Kind::Null | Kind::Random => Ok(0),
            Kind::Real(real) => syscall(number::LSEEK, [real, offset, whence.into()]),
            Kind::Held(_) if whence <= 1 => {
                let position = opened.position.wrapping_mul(whence.into()).wrapping_add(offset);
                require(position as i64 >= 0)?;
                opened.position = position;
                Ok(position)
            }
            _ => Err(UNSUPPORTED),
        }
    }

    pub(crate) fn truncate(&mut self, descriptor: u64, length: u64) -> Answer {
        let opened = self.descriptors.get(descriptor)?;
        let Kind::Memory(file) = opened.kind else { return Err(UNSUPPORTED) };
        require(opened.flags & O_ACCMODE != 0)?;
        self.files[file].resize(self.buffers.address(file), length, self.facts.file_cap).map(|()| 0)
    }

    /// A copy will do for a mapping that is private, or that no one writes to.
    pub(crate) fn map(
        &mut self,
        memory: &mut Memory,
        [_, length, protection, flags, descriptor, offset]: [u64; 6],
    ) -> Answer {
        let opened = self.descriptors.get(descriptor)?;
        let is_private = flags & MAP_PRIVATE != 0;
        let is_unchanging = protection == PROT_READ && opened.flags & O_ACCMODE == 0;
        require((is_private || is_unchanging) && opened.flags & O_ACCMODE != O_WRONLY && offset.is_multiple_of(PAGE))?;
        match opened.kind {
            Kind::Memory(file) => {
                let bytes = self.files[file].bytes_at(offset, page_end(length))?;
                self.files[file].is_mapped = true;
                memory.map(length, protection, |address| {
                    copy(address, bytes.address, bytes.length);
                    bytes.length
                })
            }
            Kind::Real(real) | Kind::Held(real) => {
                let address = memory.map(length, protection, |_| length)?;
                memory.mappings.hand_over(&(address..address + length));
                let flags = MAP_PRIVATE | MAP_FIXED;
                syscall(number::MMAP, [address, length, protection, flags, real, offset]).map_err(|_| UNSUPPORTED)
            }
            _ => Err(UNSUPPORTED),
        }
    }
}
