//! Our side of a dialogue: which message is next, and what has come back.

use std::{io, ops::Range, time::Instant};

use spandrel_agent::turn_rules::Standing;
use spandrel_core::system_test::SystemTest;

use super::{Listener, client::Client};
use crate::{confine::caps, files::streams::FileId, kernel::Tid};

/// A server that had less than this to say was not kept waiting for room.
const SURE_ROOM_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Exchange {
    /// The sockets whose `bind` we have moved.
    pub moved: Vec<FileId>,
    /// The Unix datagram sockets, which are really of another kind.
    pub stand_ins: Vec<FileId>,
    /// The ends of each pair of stream sockets.
    pub pairs: Vec<[FileId; 2]>,
    pub listener: Option<Listener>,
    /// The server's end.
    pub connection: Option<FileId>,
    /// The task that has last read from that.
    pub reader: Option<Tid>,
    pub standing: Standing,
    /// How many messages are sent or under way, and when each of this process's was begun.
    pub sent: usize,
    pub sent_at: Vec<Instant>,
    pub replies: Vec<u8>,
    /// How much had come back before each message.
    pub reply_starts: Vec<usize>,
    /// The run is to stop when the server waits for the message after so many.
    pub parks_after: Option<usize>,
    unsent: Range<usize>,
    client: Option<Client>,
}

impl Exchange {
    /// The same point of a dialogue, without its connection.
    pub(crate) fn for_copy(&self) -> Self {
        Self {
            moved: self.moved.clone(),
            pairs: self.pairs.clone(),
            listener: self.listener.clone(),
            sent: self.sent,
            replies: self.replies.clone(),
            reply_starts: self.reply_starts.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn connect(&mut self) -> io::Result<()> {
        let listener = self.listener.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let client = Client::connect(&listener.address)?;
        self.connection = client.takes_datagrams.then_some(listener.socket);
        (self.standing, self.client) = (Standing::new(client.takes_datagrams), Some(client));
        Ok(())
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.client.is_some()
    }

    pub(crate) fn takes_datagrams(&self) -> bool {
        self.listener.as_ref().is_some_and(|listener| listener.address.takes_datagrams())
    }

    /// Whether a connection or a datagram may still be in the queue that the server's copies share.
    pub(crate) fn may_be_queued(&self) -> bool {
        self.connection.is_none() || self.takes_datagrams() && self.standing.is_unheard
    }

    pub(crate) fn is_full(&self) -> bool {
        self.replies.len() as u64 >= caps::FILE_BYTES
    }

    pub(crate) fn has_sent_all(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Whether the server has taken all that there is so far, and can be given more.
    pub(crate) fn is_our_turn(&self) -> bool {
        self.standing.is_our_turn() && self.has_sent_all()
    }

    pub(crate) fn note_read(&mut self, tid: Tid, only_peeks: bool) {
        self.reader = Some(tid);
        self.standing.note_read(only_peeks);
    }

    /// Moves what can be moved without waiting, and says whether that may let the server go on.
    pub(crate) fn pump(&mut self, test: &SystemTest) -> bool {
        let before = self.replies.len();
        self.take_replies();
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
                self.standing.has_half_closed = true;
            }
        }
        self.standing.note_speech();
        Some(start)
    }

    pub(crate) fn take_replies(&mut self) {
        if let Some(client) = &mut self.client {
            client.receive(&mut self.replies, caps::FILE_BYTES as usize);
            self.standing.is_closed = client.is_closed;
        }
    }
}
