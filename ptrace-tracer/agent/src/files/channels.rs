//! The pipes, socket pairs and event counters by which a server's threads talk to each other.

use super::{
    Files,
    descriptors::{Kind, O_CLOEXEC, O_NONBLOCK, O_RDWR, O_WRONLY},
    events::{POLLERR, POLLHUP, POLLIN, POLLOUT, POLLRDHUP, when},
};
use crate::{
    linux::{Answer, EAGAIN, Failure, NO_ROOM, address_of, address_of_mut, copy, load, require},
    memory::Memory,
    protocol::MAX_QUEUES,
    reader::Bytes,
};

/// The least that a pipe holds.
const QUEUE_BYTES: usize = 4096;

/// One end, by the queues that it reads and writes. They count from 1, and 0 is none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Channel {
    pub from: u8,
    pub to: u8,
}

impl Channel {
    pub(super) fn is_socket(self) -> bool {
        self.from != 0 && self.to != 0
    }

    fn far_end(self) -> Kind {
        Kind::Channel(Self { from: self.to, to: self.from })
    }
}

pub(super) struct Queues {
    lengths: [usize; MAX_QUEUES + 1],
    bytes: [[u8; QUEUE_BYTES]; MAX_QUEUES + 1],
    count: u8,
}

impl Queues {
    pub(super) const fn new() -> Self {
        Self { lengths: [0; _], bytes: [[0; _]; _], count: 0 }
    }

    /// Those of the snapshot are empty.
    pub(super) fn begin_run(&mut self, count: u8) {
        (self.lengths, self.count) = ([0; _], count);
    }

    pub(super) fn waiting(&self, queue: u8) -> Bytes {
        Bytes { address: address_of(&self.bytes[usize::from(queue)]), length: self.lengths[usize::from(queue)] as u64 }
    }

    pub(super) fn consume(&mut self, queue: u8, count: u64) {
        let (bytes, length) = (&mut self.bytes[usize::from(queue)], &mut self.lengths[usize::from(queue)]);
        *length -= count as usize;
        let start = address_of_mut(bytes);
        copy(start, start + count, *length as u64);
    }
}

impl Files {
    pub(super) fn has_far_end(&self, channel: Channel) -> bool {
        self.descriptors.is_open(channel.far_end())
    }

    pub(super) fn channel_events(&self, channel: Channel) -> u32 {
        let when_alone = match channel {
            Channel { to: 0, .. } => POLLHUP,
            Channel { from: 0, .. } => POLLERR,
            _ => POLLIN | POLLRDHUP | POLLHUP,
        };
        when(self.queues.waiting(channel.from).length > 0, POLLIN)
            | when(channel.to != 0, POLLOUT)
            | when(!self.has_far_end(channel), when_alone)
    }

    pub(super) fn write_channel(&mut self, channel: Channel, bytes: Bytes) -> Answer {
        // Otherwise a signal is due.
        require(self.has_far_end(channel))?;
        let (queue, length) =
            (&mut self.queues.bytes[usize::from(channel.to)], &mut self.queues.lengths[usize::from(channel.to)]);
        *length += bytes.copy_into(queue[*length..].get_mut(..bytes.length as usize).ok_or(NO_ROOM)?);
        self.wake(POLLIN, |_, kind| kind == channel.far_end());
        Ok(bytes.length)
    }

    /// For a kind that has lost a descriptor.
    pub(super) fn after_close(&mut self, closed: Kind) {
        if let Kind::Channel(channel) = closed {
            self.wake(POLLHUP, |_, kind| kind == channel.far_end());
        }
    }

    pub(super) fn add_to_counter(&mut self, descriptor: u64, bytes: Bytes) -> Answer {
        require(bytes.length == 8)?;
        let (index, added) = (self.descriptors.index(descriptor)?, load(bytes.address));
        let count = &mut self.descriptors.opened[index].position;
        *count = count.checked_add(added).filter(|&sum| sum < u64::MAX).ok_or(NO_ROOM)?;
        self.wake(POLLIN, |other, _| other == index);
        Ok(8)
    }

    pub(super) fn take_counter(&mut self, memory: &mut Memory, descriptor: u64, to: Bytes) -> Answer {
        require(to.length >= 8 && to.address != 0)?;
        match core::mem::take(&mut self.descriptors.get(descriptor)?.position) {
            0 => Err(Failure::Errno(EAGAIN)),
            count => memory.put(to.address, &[count]).map(|_| 8),
        }
    }

    /// An epoll set, or a counter with that value.
    pub(crate) fn open_special(&mut self, kind: Kind, flags: u64, value: u64) -> Answer {
        require(flags as u32 as u64 & !(O_CLOEXEC | O_NONBLOCK) == 0)?;
        let descriptor = self.descriptors.open(kind, flags | O_RDWR)?;
        self.descriptors.get(descriptor)?.position = value;
        Ok(descriptor)
    }

    pub(crate) fn open_pipe(&mut self, memory: &mut Memory, to: u64, flags: u64) -> Answer {
        require(flags as u32 as u64 & !(O_CLOEXEC | O_NONBLOCK) == 0 && usize::from(self.queues.count) < MAX_QUEUES)?;
        self.queues.count += 1;
        let reading = Channel { from: self.queues.count, to: 0 };
        let ends = [
            self.descriptors.open(Kind::Channel(reading), flags)? as u32,
            self.descriptors.open(reading.far_end(), flags | O_WRONLY)? as u32,
        ];
        memory.put(to, &ends)
    }
}
