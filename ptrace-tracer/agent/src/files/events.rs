//! What is ready: `poll`, `select` and epoll sets.

use super::{
    Files,
    descriptors::{Kind, O_ACCMODE, O_WRONLY, Watch},
};
use crate::{
    linux::{Answer, EEXIST, ENOENT, EPERM, Failure, UNSUPPORTED, load, load_byte, load_int, require},
    memory::Memory,
};

/// The first two include the flags for normal data.
pub(crate) const POLLIN: u32 = 0x41;
pub(super) const POLLOUT: u32 = 0x104;
pub(super) const POLLERR: u32 = 8;
pub(super) const POLLHUP: u32 = 0x10;
pub(super) const POLLRDHUP: u32 = 0x2000;
const POLLPRI: u32 = 2;
const POLLNVAL: u32 = 0x20;
const ONE_SHOT: u32 = 1 << 30;
const EDGE_TRIGGERED: u32 = 1 << 31;
const MAX_POLLED: u32 = 1024;

pub(super) fn when(condition: bool, events: u32) -> u32 {
    if condition { events } else { 0 }
}

impl Files {
    /// `index` is among those opened.
    fn all_events(&self, index: usize) -> Result<u32, Failure> {
        let opened = &self.descriptors.opened[index];
        Ok(match opened.kind {
            Kind::Memory(_) | Kind::Null | Kind::Real(_) | Kind::Held(_) | Kind::Log => POLLIN | POLLOUT,
            // The whole input fits into it, so its writer has gone.
            Kind::Pipe(file) => when(opened.position < self.files[file].data.length, POLLIN) | POLLHUP,
            Kind::Random | Kind::Unknown => return Err(UNSUPPORTED),
            Kind::Listener => when(self.dialogue.is_queued, POLLIN),
            Kind::Connection => self.dialogue.events(),
            Kind::Channel(channel) => self.channel_events(channel),
            Kind::Counter => when(opened.position > 0, POLLIN) | POLLOUT,
            Kind::Epoll => when(self.next_ready(index, u32::MAX)?.is_some(), POLLIN),
            Kind::Quiet => when(opened.flags & O_ACCMODE == O_WRONLY, POLLOUT),
        })
    }

    /// As `poll` tells them.
    pub(crate) fn events(&self, descriptor: u64, wanted: u32) -> Result<u32, Failure> {
        let Ok(index) = self.descriptors.index(descriptor) else { return Ok(POLLNVAL) };
        Ok(self.all_events(index)? & (wanted | POLLERR | POLLHUP))
    }

    /// `put` gets the address of each entry's result, and that.
    pub(crate) fn poll(&self, list: u64, count: u32, mut put: impl FnMut(u64, u16) -> Answer) -> Answer {
        require(count <= MAX_POLLED)?;
        let mut ready = 0;
        for entry in (0..count).map(|index| list.wrapping_add(8 * u64::from(index))) {
            let (descriptor, wanted) = (load(entry) as i32, (load(entry) >> 32) as u16);
            let events = if descriptor < 0 { 0 } else { self.events(descriptor as u64, wanted.into())? };
            put(entry + 6, events as u16)?;
            ready += u64::from(events != 0);
        }
        Ok(ready)
    }

    /// `put` gets the address of each byte of the sets that is not zero, and what that becomes.
    pub(crate) fn select(&self, count: u32, sets: [u64; 3], mut put: impl FnMut(u64, u8) -> Answer) -> Answer {
        require(count <= MAX_POLLED)?;
        let mut ready = 0;
        for (set, wanted) in sets.into_iter().zip([POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI]) {
            // The kernel writes whole words back, which clears the bits past `count`.
            for byte in (0..u64::from(8 * count.div_ceil(64))).filter(|&byte| set != 0 && load_byte(set + byte) != 0) {
                let mut found = 0u8;
                for bit in (0..8).filter(|bit| load_byte(set + byte) >> bit & 1 == 1 && 8 * byte + bit < count.into()) {
                    let events = self.events(8 * byte + bit, wanted)?;
                    require(events != POLLNVAL)?;
                    found |= u8::from(events & wanted != 0) << bit;
                }
                put(set + byte, found)?;
                ready += u64::from(found.count_ones());
            }
        }
        Ok(ready)
    }

    /// Puts the watches on all that `is_woken` chooses at the end of their sets' queues, as the kernel does.
    pub(super) fn wake(&mut self, events: u32, is_woken: impl Fn(usize, Kind) -> bool) {
        let descriptors = &mut self.descriptors;
        for watch in descriptors.watches.iter_mut().filter(|watch| watch.queued == 0 && watch.events & events != 0) {
            if is_woken(watch.target.into(), descriptors.opened[usize::from(watch.target)].kind) {
                descriptors.last_queued += 1;
                watch.queued = descriptors.last_queued;
            }
        }
    }

    /// The first watch of the set's queue that has events, and those. It must have been queued by `latest`.
    fn next_ready(&self, set: usize, latest: u32) -> Result<Option<(usize, u32)>, Failure> {
        let mut first: Option<(usize, u32)> = None;
        let watches = &self.descriptors.watches;
        for (index, watch) in watches.iter().enumerate() {
            let is_earlier = first.is_none_or(|(other, _)| watch.queued < watches[other].queued);
            if usize::from(watch.set) == set && (1..=latest).contains(&watch.queued) && is_earlier {
                let events = self.all_events(watch.target.into())? & watch.events;
                first = (events != 0).then_some((index, events)).or(first);
            }
        }
        Ok(first)
    }

    fn set_index(&self, set: u64) -> Result<usize, Failure> {
        let index = self.descriptors.index(set)?;
        require(self.descriptors.opened[index].kind == Kind::Epoll).map(|()| index)
    }

    /// `epoll_wait`, with no time to wait.
    pub(crate) fn take_events(&mut self, memory: &mut Memory, set: u64, to: u64, room: i32) -> Answer {
        require(room > 0 && to != 0)?;
        let (set, latest, mut count) = (self.set_index(set)?, self.descriptors.last_queued, 0);
        while count < room as u64 {
            let Some((index, events)) = self.next_ready(set, latest)? else {
                let passed = self.descriptors.watches.iter_mut().filter(|watch| usize::from(watch.set) == set);
                passed.filter(|watch| watch.queued <= latest).for_each(|watch| watch.queued = 0);
                break;
            };
            self.descriptors.last_queued += 1;
            let watch = &mut self.descriptors.watches[index];
            memory.put(to + 12 * count, &[events, watch.data as u32, (watch.data >> 32) as u32])?;
            watch.queued = when(watch.events & (ONE_SHOT | EDGE_TRIGGERED) == 0, self.descriptors.last_queued);
            watch.events = when(watch.events & ONE_SHOT == 0, watch.events);
            count += 1;
        }
        Ok(count)
    }

    /// `epoll_ctl`.
    pub(crate) fn change_set(&mut self, set: u64, operation: u32, descriptor: u64, event: u64) -> Answer {
        const ADD: u32 = 1;
        const DELETE: u32 = 2;
        const MODIFY: u32 = 3;
        let (set_index, target) = (self.set_index(set)?, self.descriptors.index(descriptor)?);
        if self.descriptors.opened[target].kind.is_file() {
            return Err(Failure::Errno(EPERM));
        }
        let key = (set_index as u8, target as u8, descriptor as u8);
        let watches = &mut self.descriptors.watches;
        match (operation, watches.iter().position(|watch| (watch.set, watch.target, watch.descriptor) == key)) {
            (ADD, Some(_)) => return Err(Failure::Errno(EEXIST)),
            (DELETE | MODIFY, None) => return Err(Failure::Errno(ENOENT)),
            (DELETE | MODIFY, Some(index)) => watches.swap_remove(index),
            _ => require(operation == ADD)?,
        }
        if operation != DELETE {
            self.watch(set, descriptor, load_int(event) | POLLERR | POLLHUP, load(event.wrapping_add(4)), true)?;
        }
        Ok(0)
    }

    /// One that is not new has had its edge already.
    pub(super) fn watch(&mut self, set: u64, descriptor: u64, events: u32, data: u64, is_new: bool) -> Answer {
        let (set, target) = (self.set_index(set)?, self.descriptors.index(descriptor)?);
        require(self.descriptors.opened[target].kind != Kind::Epoll)?;
        let is_ready = self.all_events(target)? & events != 0 && (is_new || events & EDGE_TRIGGERED == 0);
        self.descriptors.last_queued += 1;
        let (queued, descriptor) = (when(is_ready, self.descriptors.last_queued), descriptor as u8);
        self.descriptors.watches.push(Watch {
            set: set as u8,
            target: target as u8,
            descriptor,
            events,
            data,
            queued,
        })?;
        Ok(0)
    }
}
