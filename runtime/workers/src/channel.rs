//! Framed messages over a socket pair. Sending only queues, so two ends that both send cannot deadlock.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{setsockopt, sockopt};
use serde::{Serialize, de::DeserializeOwned};

use crate::signals::stop_is_pending;

/// A 16-bit kind and a 32-bit length.
const HEADER_BYTES: usize = 6;
/// Lets a worker go on while the coordinator waits for a sync.
const SEND_BUFFER_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 64 << 10;

pub struct Message {
    pub kind: u16,
    pub payload: Vec<u8>,
}

/// For another process of the same build. What outlives a build goes through `spandrel_core::format`.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("no value has a part of unknown length")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

/// Bytes that are added at the back and taken from the front.
#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    taken: usize,
}

impl Queue {
    fn waiting(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    fn take(&mut self, count: usize) {
        self.taken += count;
        if self.taken * 2 >= self.bytes.len() {
            self.bytes.drain(..self.taken);
            self.taken = 0;
        }
    }
}

pub struct Channel {
    socket: UnixStream,
    incoming: Queue,
    outgoing: Queue,
    closed: bool,
}

impl Channel {
    pub fn pair() -> io::Result<(Channel, Channel)> {
        let (one, other) = UnixStream::pair()?;
        Ok((Channel::over(one)?, Channel::over(other)?))
    }

    fn over(socket: UnixStream) -> io::Result<Channel> {
        socket.set_nonblocking(true)?;
        // The kernel may grant less, which costs only speed.
        let _ = setsockopt(&socket, sockopt::SndBuf, &SEND_BUFFER_BYTES);
        Ok(Channel { socket, incoming: Queue::default(), outgoing: Queue::default(), closed: false })
    }

    /// Readiness is edge-triggered: on any event for `token`, call `flush` and then `receive` until it gives `None`.
    pub fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(&mut SourceFd(&self.as_raw_fd()), token, Interest::READABLE | Interest::WRITABLE)
    }

    pub fn send(&mut self, kind: u16, payload: &[u8]) {
        let length = u32::try_from(payload.len()).expect("the limits on tests and contexts keep a message under 4 GiB");
        self.outgoing.bytes.extend(kind.to_le_bytes());
        self.outgoing.bytes.extend(length.to_le_bytes());
        self.outgoing.bytes.extend_from_slice(payload);
    }

    /// Writes as much as the socket takes. What is meant for an end that has gone is dropped.
    pub fn flush(&mut self) {
        while !self.outgoing.waiting().is_empty() {
            match self.socket.write(self.outgoing.waiting()) {
                Ok(count) => self.outgoing.take(count),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.outgoing = Queue::default(),
            }
        }
    }

    /// The next message, if all of it has arrived.
    pub fn receive(&mut self) -> Option<Message> {
        loop {
            if let Some(message) = self.take_message() {
                return Some(message);
            }
            let mut buffer = [0; READ_BYTES];
            match self.socket.read(&mut buffer) {
                Ok(count) if count > 0 => self.incoming.bytes.extend_from_slice(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Ok(_) | Err(_) => {
                    self.closed = true;
                    return None;
                }
            }
        }
    }

    /// Whether `receive` has reached the end of what the other side will ever send.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Waits for a message. `None` means that the other end has gone.
    pub fn receive_blocking(&mut self) -> io::Result<Option<Message>> {
        self.flush_blocking()?;
        loop {
            match self.receive() {
                None if !self.closed => self.wait(PollFlags::POLLIN, PollTimeout::NONE)?,
                message => return Ok(message),
            }
        }
    }

    /// Like `receive_blocking`, but gives up when a signal asks this process to stop.
    pub fn receive_unless_stopped(&mut self) -> io::Result<Option<Message>> {
        const SIGNAL_CHECK_MS: u8 = 50;
        loop {
            match self.receive() {
                None if !self.closed && !stop_is_pending() => self.wait(PollFlags::POLLIN, SIGNAL_CHECK_MS.into())?,
                message => return Ok(message),
            }
        }
    }

    /// Waits until all is written. Safe only towards an end that never blocks, as the coordinator does not.
    pub fn flush_blocking(&mut self) -> io::Result<()> {
        loop {
            self.flush();
            if self.outgoing.waiting().is_empty() {
                return Ok(());
            }
            self.wait(PollFlags::POLLOUT, PollTimeout::NONE)?;
        }
    }

    fn wait(&self, readiness: PollFlags, limit: PollTimeout) -> io::Result<()> {
        match poll(&mut [PollFd::new(self.socket.as_fd(), readiness)], limit) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn take_message(&mut self) -> Option<Message> {
        let (&[kind_low, kind_high, ref length @ ..], rest) =
            self.incoming.waiting().split_first_chunk::<HEADER_BYTES>()?;
        let payload = rest.get(..u32::from_le_bytes(*length) as usize)?.to_vec();
        self.incoming.take(HEADER_BYTES + payload.len());
        Some(Message { kind: u16::from_le_bytes([kind_low, kind_high]), payload })
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_can_send_more_than_the_socket_holds() {
        let (one, other) = Channel::pair().unwrap();
        let mut ends = [one, other];
        let sent: Vec<Vec<u8>> = (0..40).map(|index| vec![index as u8; index * 19_001]).collect();
        for end in &mut ends {
            (0..).zip(&sent).for_each(|(kind, payload)| end.send(kind, payload));
        }
        let mut received = [Vec::new(), Vec::new()];
        while received.iter().any(|messages| messages.len() < sent.len()) {
            for (end, messages) in ends.iter_mut().zip(&mut received) {
                end.flush();
                while let Some(message) = end.receive() {
                    assert_eq!(usize::from(message.kind), messages.len());
                    messages.push(message.payload);
                }
            }
        }
        assert!(received.iter().all(|messages| *messages == sent));
    }

    #[test]
    fn what_was_sent_before_closing_still_arrives() {
        let (mut one, mut other) = Channel::pair().unwrap();
        one.send(7, b"last words");
        one.flush();
        drop(one);
        assert_eq!(other.receive_blocking().unwrap().unwrap().payload.as_slice(), b"last words");
        assert!(other.receive_blocking().unwrap().is_none());
    }
}
