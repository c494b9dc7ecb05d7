//! The program's table of descriptors.

use core::ops::Range;

use super::{Files, channels::Channel};
use crate::{
    linux::{Answer, EBADF, EINVAL, ENOTTY, ESPIPE, Failure, NO_ROOM, UNSUPPORTED, number, require, syscall},
    list::List,
    protocol::{self, MAX_DESCRIPTORS},
};

const MAX_OPENED: usize = 128;

pub(super) const O_ACCMODE: u64 = 3;
pub(super) const O_WRONLY: u64 = 1;
pub(super) const O_RDWR: u64 = 2;
pub(super) const O_APPEND: u64 = 0o2000;
pub(super) const O_NONBLOCK: u64 = 0o4000;
pub(super) const O_LARGEFILE: u64 = 0o100000;
pub(super) const O_DIRECTORY: u64 = 0o200000;
pub(super) const O_NOFOLLOW: u64 = 0o400000;
pub(super) const O_CLOEXEC: u64 = 0o2000000;
pub(super) const O_TMPFILE: u64 = 0o20000000 | O_DIRECTORY;

/// What is open. The numbers are among the files in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Memory(usize),
    Pipe(usize),
    Null,
    Random,
    /// A descriptor of the kernel's, for a file or a folder.
    Real(u64),
    /// The rest are a server's. See `protocol::Open`.
    Held(u64),
    Log,
    Listener,
    Connection,
    Channel(Channel),
    Counter,
    Epoll,
    Quiet,
    Unknown,
}

impl Kind {
    /// A read from it never waits.
    pub(crate) fn is_file(self) -> bool {
        matches!(self, Self::Memory(_) | Self::Null | Self::Random | Self::Real(_) | Self::Held(_) | Self::Log)
    }

    pub(crate) fn is_socket(self) -> bool {
        self == Self::Connection || matches!(self, Self::Channel(channel) if channel.is_socket())
    }
}

/// An entry of an epoll set. The first two numbers are among those opened.
#[derive(Clone, Copy)]
pub(super) struct Watch {
    pub set: u8,
    pub target: u8,
    pub descriptor: u8,
    pub events: u32,
    pub data: u64,
    /// Its turn in the queue of those that may be ready, or 0.
    pub queued: u32,
}

/// Duplicates share one.
#[derive(Clone, Copy)]
pub(super) struct Opened {
    pub kind: Kind,
    pub flags: u64,
    pub position: u64,
    descriptors: u32,
}

#[derive(Clone, Copy)]
struct Descriptor {
    /// Among those opened, from 1. 0 is closed.
    opened: u8,
    closes_on_exec: bool,
}

const CLOSED: Descriptor = Descriptor { opened: 0, closes_on_exec: false };

#[derive(Clone, Copy)]
pub(super) struct Descriptors {
    table: [Descriptor; MAX_DESCRIPTORS],
    pub opened: [Opened; MAX_OPENED],
    pub watches: List<Watch, MAX_OPENED>,
    pub last_queued: u32,
    /// None from here on is open.
    end: usize,
}

impl Descriptors {
    pub(super) const fn new() -> Self {
        Self {
            table: [CLOSED; _],
            opened: [Opened { kind: Kind::Memory(0), flags: 0, position: 0, descriptors: 0 }; _],
            watches: List::new(),
            last_queued: 0,
            end: 0,
        }
    }

    fn entry(&mut self, descriptor: u64) -> Result<&mut Descriptor, Failure> {
        self.table.get_mut(descriptor as u32 as usize).filter(|entry| entry.opened != 0).ok_or(Failure::Errno(EBADF))
    }

    /// Among those opened.
    pub(super) fn index(&self, descriptor: u64) -> Result<usize, Failure> {
        let opened = self.table.get(descriptor as u32 as usize).and_then(|entry| entry.opened.checked_sub(1));
        opened.map(usize::from).ok_or(Failure::Errno(EBADF))
    }

    pub(super) fn get(&mut self, descriptor: u64) -> Result<&mut Opened, Failure> {
        Ok(&mut self.opened[self.index(descriptor)?])
    }

    pub(super) fn is_open(&self, kind: Kind) -> bool {
        self.opened.iter().any(|opened| opened.descriptors > 0 && opened.kind == kind)
    }

    /// `original` is the descriptor that it is a duplicate of.
    pub(super) fn inherit(&mut self, given: &protocol::Descriptor, kind: Kind, original: Option<u64>) -> Answer {
        let (flags, closes_on_exec) = (given.flags & !O_CLOEXEC, given.flags & O_CLOEXEC != 0);
        if let Some(original) = original {
            return self.duplicate(original, given.number, closes_on_exec);
        }
        let (_, index) = self.free_places()?;
        // As in a fresh process, the held server keeps all but the connection open too.
        let descriptors = if kind == Kind::Connection { 1 } else { 2 };
        self.opened[index] = Opened { kind, flags, position: given.position, descriptors };
        self.set(given.number as usize, Descriptor { opened: index as u8 + 1, closes_on_exec });
        Ok(given.number)
    }

    fn lowest_free(&self, from: u64) -> Result<usize, Failure> {
        (from as u32 as usize..MAX_DESCRIPTORS).find(|&index| self.table[index].opened == 0).ok_or(NO_ROOM)
    }

    /// The next descriptor, and its place among those opened.
    pub(super) fn free_places(&self) -> Result<(usize, usize), Failure> {
        Ok((self.lowest_free(0)?, self.opened.iter().position(|opened| opened.descriptors == 0).ok_or(NO_ROOM)?))
    }

    pub(super) fn open(&mut self, kind: Kind, flags: u64) -> Answer {
        let (descriptor, index) = self.free_places()?;
        let large = if kind.is_file() { O_LARGEFILE } else { 0 };
        let shown = flags & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_TMPFILE | O_NOFOLLOW) | large;
        self.opened[index] = Opened { kind, flags: shown, position: 0, descriptors: 1 };
        self.set(descriptor, Descriptor { opened: index as u8 + 1, closes_on_exec: flags & O_CLOEXEC != 0 });
        Ok(descriptor as u64)
    }

    fn set(&mut self, number: usize, descriptor: Descriptor) {
        (self.table[number], self.end) = (descriptor, self.end.max(number + 1));
    }

    fn close(&mut self, descriptor: u64) -> Answer {
        let index = self.index(descriptor)?;
        let opened = &mut self.opened[index];
        opened.descriptors -= 1;
        if let (Kind::Real(real), 0) = (opened.kind, opened.descriptors) {
            let _ = syscall(number::CLOSE, [real]);
        }
        let is_gone = |watch: &Watch| opened.descriptors == 0 && [watch.set, watch.target].contains(&(index as u8));
        while let Some(watch) = self.watches.iter().position(is_gone) {
            self.watches.swap_remove(watch);
        }
        *self.entry(descriptor)? = CLOSED;
        Ok(0)
    }

    /// Those that may be open.
    fn within(&self, first: u32, last: u32) -> Range<u64> {
        first.into()..(self.end as u64).min(u64::from(last) + 1)
    }

    pub(super) fn close_all(&mut self) {
        self.watches.clear();
        for descriptor in self.within(0, u32::MAX) {
            let _ = self.close(descriptor);
        }
        self.end = 0;
    }

    fn duplicate(&mut self, old: u64, new: u64, closes_on_exec: bool) -> Answer {
        let (opened, new) = (self.entry(old)?.opened, u64::from(new as u32));
        if new >= MAX_DESCRIPTORS as u64 {
            return Err(NO_ROOM);
        }
        if old as u32 != new as u32 {
            self.get(old)?.descriptors += 1;
            let _ = self.close(new);
            self.set(new as usize, Descriptor { opened, closes_on_exec });
        }
        Ok(new)
    }
}

impl Files {
    pub(crate) fn kind(&self, descriptor: u64) -> Option<Kind> {
        self.descriptors.index(descriptor).ok().map(|index| self.descriptors.opened[index].kind)
    }

    pub(crate) fn blocks(&self, descriptor: u64) -> bool {
        self.descriptors.index(descriptor).is_ok_and(|index| self.descriptors.opened[index].flags & O_NONBLOCK == 0)
    }

    pub(crate) fn close(&mut self, descriptor: u64) -> Answer {
        let kind = self.descriptors.get(descriptor)?.kind;
        self.descriptors.close(descriptor).inspect(|_| self.after_close(kind))
    }

    pub(crate) fn close_range(&mut self, first: u32, last: u32, flags: u32) -> Answer {
        require(first <= last && flags == 0)?;
        for descriptor in self.descriptors.within(first, last) {
            let _ = self.close(descriptor);
        }
        Ok(0)
    }

    pub(crate) fn duplicate_onto(&mut self, old: u64, new: u64, flags: u64) -> Answer {
        let replaced = self.kind(new);
        let result = self.descriptors.duplicate(old, new, flags & O_CLOEXEC != 0);
        result.inspect(|_| replaced.into_iter().for_each(|kind| self.after_close(kind)))
    }

    pub(crate) fn sync(&mut self, descriptor: u64) -> Answer {
        require(matches!(self.descriptors.get(descriptor)?.kind, Kind::Memory(_) | Kind::Real(_) | Kind::Log))
            .map(|()| 0)
    }

    pub(crate) fn advise(&mut self, descriptor: u64) -> Answer {
        if matches!(self.descriptors.get(descriptor)?.kind, Kind::Pipe(_)) {
            Err(Failure::Errno(ESPIPE))
        } else {
            Ok(0)
        }
    }

    /// `fcntl`.
    pub(crate) fn control(&mut self, descriptor: u64, command: u32, argument: u64) -> Answer {
        const DUPLICATE: u32 = 0;
        const GET_DESCRIPTOR_FLAGS: u32 = 1;
        const SET_DESCRIPTOR_FLAGS: u32 = 2;
        const GET_FLAGS: u32 = 3;
        const SET_FLAGS: u32 = 4;
        const LOCK: u32 = 6;
        const WAIT_FOR_LOCK: u32 = 7;
        const DUPLICATE_TO_CLOSE_ON_EXEC: u32 = 1030;
        let descriptors = &mut self.descriptors;
        let opened = descriptors.get(descriptor)?;
        match command {
            DUPLICATE | DUPLICATE_TO_CLOSE_ON_EXEC => {
                descriptors.duplicate(descriptor, descriptors.lowest_free(argument)? as u64, command != DUPLICATE)
            }
            GET_DESCRIPTOR_FLAGS => Ok(descriptors.entry(descriptor)?.closes_on_exec.into()),
            SET_DESCRIPTOR_FLAGS => {
                descriptors.entry(descriptor)?.closes_on_exec = argument & 1 == 1;
                Ok(0)
            }
            GET_FLAGS => Ok(opened.flags),
            SET_FLAGS => {
                opened.flags = opened.flags & !(O_APPEND | O_NONBLOCK) | argument & (O_APPEND | O_NONBLOCK);
                Ok(0)
            }
            // No one else has these files.
            LOCK | WAIT_FOR_LOCK if matches!(opened.kind, Kind::Memory(_)) && opened.flags & O_ACCMODE == O_RDWR => {
                Ok(0)
            }
            _ => Err(UNSUPPORTED),
        }
    }

    /// `ioctl`.
    pub(crate) fn control_device(&mut self, descriptor: u64, request: u32) -> Answer {
        const TERMINAL_QUESTIONS: [u32; 4] = [0x5401, 0x802c_542a, 0x5413, 0x540f];
        const KEEP_ON_EXEC: u32 = 0x5450;
        const CLOSE_ON_EXEC: u32 = 0x5451;
        let kind = self.descriptors.get(descriptor)?.kind;
        if matches!(request, KEEP_ON_EXEC | CLOSE_ON_EXEC) {
            self.descriptors.entry(descriptor)?.closes_on_exec = request == CLOSE_ON_EXEC;
            return Ok(0);
        }
        require(TERMINAL_QUESTIONS.contains(&request))?;
        Err(Failure::Errno(if kind == Kind::Random { EINVAL } else { ENOTTY }))
    }
}
