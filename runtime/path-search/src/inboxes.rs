//! How a task reaches the worker that owns it, without passing the coordinator.
//!
//! Each worker has one datagram socket that all others write to. That takes descriptors in proportion to the workers
//! and not to their square, and a replacement inherits the socket with whatever is waiting in it.

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixDatagram;

use spandrel_context::Task;
use spandrel_core::paths::Routing;
use spandrel_workers::{decode, encode};

pub(crate) struct Inboxes {
    /// The end to read and the end to write, by worker.
    sockets: Vec<(UnixDatagram, UnixDatagram)>,
}

impl Inboxes {
    pub(crate) fn new(workers: u32) -> io::Result<Self> {
        let pair = |_| {
            let (read, write) = UnixDatagram::pair()?;
            read.set_nonblocking(true)?;
            write.set_nonblocking(true)?;
            Ok((read, write))
        };
        Ok(Self { sockets: (0..workers).map(pair).collect::<io::Result<_>>()? })
    }

    pub(crate) fn read_end(&self, worker: u32) -> RawFd {
        self.sockets[worker as usize].0.as_raw_fd()
    }

    pub(crate) fn write_ends(&self) -> impl Iterator<Item = RawFd> {
        self.sockets.iter().map(|(_, write)| write.as_raw_fd())
    }

    /// Sends tasks from the end of `waiting` until the socket is full. It never blocks, so two workers that send to
    /// each other cannot deadlock.
    pub(crate) fn send(&self, worker: u32, waiting: &mut Vec<Task>) -> io::Result<()> {
        while !waiting.is_empty() {
            let mut bytes = 0;
            let fits = |task: &&Task| {
                bytes += Routing::message_bytes(task);
                bytes <= Routing::DATAGRAM_BYTES
            };
            let count = waiting.iter().rev().take_while(fits).count().max(1);
            let mut tasks = waiting.split_off(waiting.len() - count);
            if let Err(error) = self.sockets[worker as usize].1.send(&encode(&tasks)) {
                waiting.append(&mut tasks);
                return if is_transient(&error) { Ok(()) } else { Err(error) };
            }
        }
        Ok(())
    }

    pub(crate) fn receive(&self, worker: u32) -> io::Result<Vec<Task>> {
        let (mut tasks, mut buffer) = (Vec::new(), [0; Routing::DATAGRAM_BYTES]);
        loop {
            match self.sockets[worker as usize].0.recv(&mut buffer) {
                Ok(length) => tasks.extend(decode::<Vec<Task>>(&buffer[..length])?),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(tasks),
                Err(error) => return Err(error),
            }
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
        || error.raw_os_error() == Some(libc::ENOBUFS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_socket_delays_tasks_and_loses_none() {
        let inboxes = Inboxes::new(1).unwrap();
        let sent: Vec<Task> =
            (0..3000).map(|id| Task { id, model: vec![id; id as usize % 900], ..Task::default() }).collect();
        let (mut waiting, mut received, mut rounds) = (sent.clone(), Vec::new(), 0);
        while !waiting.is_empty() {
            inboxes.send(0, &mut waiting).unwrap();
            received.extend(inboxes.receive(0).unwrap());
            rounds += 1;
        }
        received.sort_by_key(|task| task.id);
        assert!(rounds > 1 && received == sent);
    }
}
