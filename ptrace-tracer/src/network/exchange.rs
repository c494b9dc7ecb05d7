//! Our side of a dialogue: which message is next, and what has come back.

use std::{io, ops::Range, time::Instant};

use spandrel_core::system_test::SystemTest;

use super::client::{Address, Client};
use crate::{confine::caps, files::streams::FileId, kernel::Tid};

/// A server that had less than this to say was not kept waiting for room.
const SURE_ROOM_BYTES: usize = 4096;

#[derive(Clone)]
pub(crate) struct Listener {
    pub socket: FileId,
    pub(super) address: Address,
}

#[derive(Default)]
pub(crate) struct Exchange {
    /// The sockets whose `bind` we have moved.
    pub moved: Vec<FileId>,
    pub listener: Option<Listener>,
    /// The server's end.
    pub connection: Option<FileId>,
    /// The task that has last read from that, and how many reads there were since we last sent.
    pub reader: Option<Tid>,
    pub reads: u32,
    /// How many messages are sent or under way, and when each of this process's was begun.
    pub sent: usize,
    pub sent_at: Vec<Instant>,
    pub replies: Vec<u8>,
    /// How much had come back before each message.
    pub reply_starts: Vec<usize>,
    /// The run is to stop when the server waits for the message after so many.
    pub parks_after: Option<usize>,
    /// The server has not read since our last message or half-close.
    pub is_unheard: bool,
    pub has_half_closed: bool,
    unsent: Range<usize>,
    client: Option<Client>,
}

impl Exchange {
    /// The same point of a dialogue, without its connection.
    pub(crate) fn for_copy(&self) -> Self {
        let Self { moved, listener, sent, replies, reply_starts, .. } = self;
        let (moved, listener, replies, reply_starts) =
            (moved.clone(), listener.clone(), replies.clone(), reply_starts.clone());
        Self { moved, listener, sent: *sent, replies, reply_starts, ..Self::default() }
    }

    pub(crate) fn connect(&mut self) -> io::Result<()> {
        let listener = self.listener.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let client = Client::connect(&listener.address)?;
        self.connection = client.takes_datagrams.then_some(listener.socket);
        self.client = Some(client);
        Ok(())
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.client.is_some()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.client.as_ref().is_some_and(|client| client.is_closed)
    }

    pub(crate) fn takes_datagrams(&self) -> bool {
        self.listener.as_ref().is_some_and(|listener| matches!(listener.address, Address::Udp(_)))
    }

    /// Whether a connection or a datagram may still be in the queue that the server's copies share.
    pub(crate) fn may_be_queued(&self) -> bool {
        self.connection.is_none() || self.takes_datagrams() && self.is_unheard
    }

    pub(crate) fn is_full(&self) -> bool {
        self.replies.len() as u64 >= caps::FILE_BYTES
    }

    pub(crate) fn has_sent_all(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Whether the server has taken all that there is so far, and can be given more.
    pub(crate) fn is_our_turn(&self) -> bool {
        !self.is_unheard && self.has_sent_all() && !self.is_closed() && !self.has_half_closed
    }

    pub(crate) fn note_read(&mut self, tid: Tid, only_peeks: bool) {
        (self.reader, self.reads) = (Some(tid), self.reads.saturating_add(1));
        self.is_unheard &= only_peeks && self.takes_datagrams();
    }

    /// Moves what can be moved without waiting, and says whether that may let the server go on.
    pub(crate) fn pump(&mut self, test: &SystemTest) -> bool {
        let before = self.replies.len();
        self.client.iter_mut().for_each(|client| client.receive(&mut self.replies, caps::FILE_BYTES as usize));
        self.send_rest(test) || self.replies.len() - before >= SURE_ROOM_BYTES
    }

    fn send_rest(&mut self, test: &SystemTest) -> bool {
        let Some(client) = self.client.as_mut().filter(|_| !self.unsent.is_empty()) else { return false };
        let count = client.send(&test.request[self.unsent.clone()]);
        self.unsent.start += count;
        count > 0
    }

    /// At our turn: sends the next message, or half-closes after the last. Gives the place in the request at which the
    /// server is to read, or `None` if there is nothing to do.
    pub(crate) fn speak(&mut self, test: &SystemTest) -> Option<usize> {
        let client = self.client.as_ref()?;
        let next = test.message_ranges().nth(self.sent);
        let start = next.as_ref().map_or(test.request.len(), |message| message.start);
        self.sent_at.push(Instant::now());
        match next {
            Some(message) => {
                (self.unsent, self.sent) = (message, self.sent + 1);
                self.reply_starts.push(self.replies.len());
                self.send_rest(test);
            }
            None if client.takes_datagrams => return None,
            None => {
                client.half_close();
                self.has_half_closed = true;
            }
        }
        (self.is_unheard, self.reads) = (true, 0);
        Some(start)
    }

    /// Takes the last replies.
    pub(crate) fn finish(&mut self) {
        self.client.iter_mut().for_each(|client| client.receive(&mut self.replies, caps::FILE_BYTES as usize));
    }
}
