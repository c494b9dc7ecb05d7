//! Whether a wait would end at once. The kernel is asked through a stopped task of the same process.

use std::{fs, io};

use libc::*;

use super::sockets::socket_id;
use crate::{
    confine::filters::MARK,
    files::streams::FileId,
    kernel::{Tid, word_bytes},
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

    /// The index of the first of these waits that is over.
    pub(crate) fn first_ready(&mut self, waits: &[&Wait]) -> io::Result<Option<usize>> {
        let watched = || {
            waits.iter().enumerate().flat_map(|(index, wait)| wait.descriptors().iter().map(move |one| (index, one)))
        };
        let list: Vec<_> = watched()
            .map(|(_, &(descriptor, events))| descriptor as u32 as u64 | (events as u16 as u64) << 32)
            .collect();
        for (index, wait) in waits.iter().enumerate() {
            let is_over = match wait.awaited {
                Awaited::Change { address, value } => self.tid.read(address, 4) != value.to_le_bytes(),
                Awaited::Child => self.has_news_of_children()?,
                Awaited::Descriptors(_) | Awaited::Nothing => false,
            };
            if is_over {
                return Ok(Some(index));
            }
        }
        if list.is_empty() {
            return Ok(None);
        }
        let (_, list) = self.call(SYS_poll, &word_bytes(&list), |at| [at, list.len() as u64, 0, 0, 0, MARK.into()])?;
        let has_events = list.chunks_exact(size_of::<pollfd>()).map(|entry| entry[6..] != [0, 0]);
        Ok(watched().zip(has_events).find(|(_, has_events)| *has_events).map(|((index, _), _)| index))
    }

    /// One has ended, or there is none.
    fn has_news_of_children(&mut self) -> io::Result<bool> {
        let options = (WEXITED | WNOHANG | WNOWAIT) as u64;
        let (result, info) =
            self.call(SYS_waitid, &[0; size_of::<siginfo_t>()], |at| [P_ALL.into(), 0, at, options, 0, 0])?;
        Ok(result < 0 || info.iter().any(|&byte| byte != 0))
    }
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
