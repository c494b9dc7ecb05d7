//! Whether a wait would end at once.

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
};

use libc::*;
use nix::poll::{PollFd, PollFlags, PollTimeout};

use super::sockets::socket_id;
use crate::{
    confine::filters::MARK,
    files::streams::FileId,
    kernel::{Tid, checked, word_bytes},
    syscall::{Awaited, Wait},
};

/// A task that can make calls for us.
pub(crate) struct Asker {
    pub tid: Tid,
    /// See `Wait::is_entered`. Asking takes it out of its call.
    pub is_entered: bool,
}

impl Asker {
    /// Gives `data` as the call has left it.
    fn call(&mut self, number: i64, data: &[u8], arguments: impl Fn(u64) -> [u64; 6]) -> io::Result<(i64, Vec<u8>)> {
        let registers = self.tid.registers()?;
        let pushed = self.tid.push_buffer(registers.rsp, data).ok_or(io::ErrorKind::OutOfMemory)?;
        let result = match std::mem::take(&mut self.is_entered) {
            true => self.tid.back_out_through(number, arguments(pushed.address)).map(|(_, result)| result),
            false => self.tid.inject_raw(number, &arguments(pushed.address)),
        }?;
        let data =
            if result == 0 && number == SYS_poll { Vec::new() } else { self.tid.read(pushed.address, data.len()) };
        pushed.release(self.tid);
        Ok((result, data))
    }

    /// The index of the first of these waits that is over. Copies of the descriptors of `process` take no stop, but a
    /// container may refuse them.
    pub(crate) fn first_ready(&mut self, waits: &[&Wait], process: Option<Tid>) -> io::Result<Option<usize>> {
        let watched = || {
            waits.iter().enumerate().flat_map(|(index, wait)| wait.descriptors().iter().map(move |one| (index, one)))
        };
        for (index, wait) in waits.iter().enumerate() {
            let is_over = match wait.awaited {
                // The idle threads of a pool all wait for the same.
                _ if index > 0 && waits[index - 1].awaited == wait.awaited => false,
                Awaited::Change { address, value } => self.tid.read(address, 4) != value.to_le_bytes(),
                Awaited::FirstTurn => true,
                Awaited::Child => self.has_news_of_children()?,
                Awaited::Descriptors(_) | Awaited::Nothing => false,
            };
            if is_over {
                return Ok(Some(index));
            }
        }
        let list: Vec<_> = watched().map(|(_, one)| *one).collect();
        let has_events = self.have_events(&list, process)?;
        Ok(watched().zip(has_events).find(|(_, has_events)| *has_events).map(|((index, _), _)| index))
    }

    fn have_events(&mut self, list: &[(i32, i16)], process: Option<Tid>) -> io::Result<Vec<bool>> {
        if list.is_empty() {
            return Ok(Vec::new());
        }
        process.and_then(|process| poll_copies(process, list).ok()).map_or_else(|| self.poll(list), Ok)
    }

    fn poll(&mut self, list: &[(i32, i16)]) -> io::Result<Vec<bool>> {
        let entry = |&(descriptor, events): &(i32, i16)| u64::from(descriptor as u32) | u64::from(events as u16) << 32;
        let entries = word_bytes(&Vec::from_iter(list.iter().map(entry)));
        let (_, entries) = self.call(SYS_poll, &entries, |at| [at, list.len() as u64, 0, 0, 0, MARK.into()])?;
        Ok(entries.chunks_exact(size_of::<pollfd>()).map(|entry| entry[6..] != [0, 0]).collect())
    }

    /// One has ended, or there is none.
    fn has_news_of_children(&mut self) -> io::Result<bool> {
        let options = (WEXITED | WNOHANG | WNOWAIT) as u64;
        let (result, info) =
            self.call(SYS_waitid, &[0; size_of::<siginfo_t>()], |at| [P_ALL.into(), 0, at, options, 0, 0])?;
        Ok(result < 0 || info.iter().any(|&byte| byte != 0))
    }
}

/// Whether a read of each would not wait. The process is stopped outside any call.
pub(crate) fn have_input(process: Tid, descriptors: &[i32]) -> io::Result<Vec<bool>> {
    let list = Vec::from_iter(descriptors.iter().map(|&descriptor| (descriptor, POLLIN)));
    Asker { tid: process, is_entered: false }.have_events(&list, Some(process))
}

fn poll_copies(process: Tid, list: &[(i32, i16)]) -> io::Result<Vec<bool>> {
    let new_descriptor = |number: i64, of: i32, argument: i32| {
        // SAFETY: neither call takes a pointer, and each gives a new descriptor.
        unsafe { checked(syscall(number, of, argument, 0)).map(|new| OwnedFd::from_raw_fd(new as i32)) }
    };
    let process = new_descriptor(SYS_pidfd_open, process.0, 0)?;
    let copies = list.iter().map(|&(descriptor, _)| new_descriptor(SYS_pidfd_getfd, process.as_raw_fd(), descriptor));
    let copies = copies.collect::<io::Result<Vec<_>>>()?;
    let events = list.iter().map(|&(_, events)| PollFlags::from_bits_truncate(events));
    let mut entries: Vec<_> =
        copies.iter().zip(events).map(|(copy, events)| PollFd::new(copy.as_fd(), events)).collect();
    nix::poll::poll(&mut entries, PollTimeout::ZERO)?;
    Ok(entries.iter().map(|entry| entry.any() != Some(false)).collect())
}

/// An entry of an epoll set.
pub(crate) struct Watch {
    pub descriptor: i32,
    pub events: u32,
    pub data: u64,
    pub inode: u64,
}

/// Nothing if the descriptor is no epoll set. See proc_pid_fdinfo(5).
pub(crate) fn epoll_set(tid: Tid, descriptor: i32) -> Vec<Watch> {
    let watch = |line: &str| {
        let after = |name: &str| line.split_once(name)?.1.split_ascii_whitespace().next();
        let hex = |name: &str| u64::from_str_radix(after(name)?, 16).ok();
        let descriptor = after("tfd:")?.parse().ok()?;
        Some(Watch { descriptor, events: hex("events:")? as u32, data: hex("data:")?, inode: hex("ino:")? })
    };
    let text = fs::read_to_string(tid.proc_path(&format!("fdinfo/{descriptor}"))).unwrap_or_default();
    text.lines().filter_map(watch).collect()
}

pub(crate) fn watches(tid: Tid, wait: &Wait, socket: FileId) -> bool {
    wait.descriptors().iter().any(|&(descriptor, _)| {
        socket_id(tid, descriptor) == Some(socket) || epoll_set(tid, descriptor).iter().any(|one| one.inode == socket.1)
    })
}
