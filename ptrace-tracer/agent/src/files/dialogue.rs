//! The client's side of a server's run: the test's messages, and how far they have been sent and read.

use super::{
    Files, REPLIES,
    descriptors::Kind,
    events::{POLLHUP, POLLIN, POLLOUT, POLLRDHUP, when},
    path::Path,
};
use crate::{
    linux::{Answer, Failure, NO_ROOM, address_of_mut, load, number, syscall},
    protocol::Server,
    reader::{Bytes, Reader},
    turn_rules::Standing,
};

/// More might not fit into a socket's buffer, and then moves in pieces.
const MAX_BYTES_UNDER_WAY: u64 = 60 << 10;

pub(crate) struct Dialogue {
    pub(super) server: Server,
    /// The socket addresses of the two sides, and what comes beside a datagram.
    pub(super) own_name: Path,
    pub(super) peer_name: Path,
    control: Path,
    pub standing: Standing,
    request: Bytes,
    /// A word for each message.
    ends: Bytes,
    sent: u64,
    /// Places in the request.
    pub(super) read: u64,
    pub(super) delivered: u64,
    /// How much of the replies we have taken.
    taken: u64,
    /// The connection has yet to be accepted.
    pub(super) is_queued: bool,
    pub(super) is_shut_for_reading: bool,
    pub(super) is_shut_for_writing: bool,
    /// See `Batch::timed_messages` and `Reply::prefix_time`.
    pub timed_messages: u64,
    pub prefix_time: u64,
    began: u64,
}

impl Dialogue {
    pub(super) const fn new() -> Self {
        Self {
            server: Server::ZERO,
            own_name: Path::EMPTY,
            peer_name: Path::EMPTY,
            control: Path::EMPTY,
            standing: Standing::new(false),
            request: Bytes::NONE,
            ends: Bytes::NONE,
            sent: 0,
            read: 0,
            delivered: 0,
            taken: 0,
            is_queued: false,
            is_shut_for_reading: false,
            is_shut_for_writing: false,
            timed_messages: 0,
            prefix_time: 0,
            began: 0,
        }
    }

    pub(super) fn set_up(&mut self, server: Server, request: &mut Reader) {
        self.server = server;
        [self.own_name, self.peer_name, self.control] = [(); 3].map(|()| Path::from(request.bytes()));
    }

    pub(super) fn begin_run(&mut self, request: &mut Reader) {
        (self.request, self.ends, self.sent) = (request.bytes(), request.bytes(), self.server.sent);
        let start = self.sent.checked_sub(1).map_or(0, |last| load(self.ends.address + 8 * last));
        (self.read, self.delivered, self.taken) = (start, start, 0);
        self.standing = Standing::new(self.server.takes_datagrams != 0);
        (self.is_queued, self.is_shut_for_reading, self.is_shut_for_writing) = (!self.is_within(), false, false);
    }

    /// Whether the server has the connection at its snapshot.
    pub(crate) fn is_within(&self) -> bool {
        self.server.is_connected != 0
    }

    /// Whether the connection or a datagram waits in the queue that all the server's processes share.
    pub(crate) fn is_open_to_others(&self) -> bool {
        self.is_queued || self.standing.takes_datagrams && self.standing.is_unheard
    }

    pub(crate) fn control(&self) -> Bytes {
        Bytes { address: self.control.address(), length: self.control.text().len() as u64 }
    }

    pub(super) fn waiting(&self) -> Bytes {
        Bytes { address: self.request.address + self.read, length: self.delivered - self.read }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.standing.has_half_closed || self.is_shut_for_reading
    }

    pub(super) fn events(&self) -> u32 {
        when(self.read < self.delivered, POLLIN)
            | when(self.is_at_end(), POLLIN | POLLRDHUP)
            | when(self.is_at_end() && self.is_shut_for_writing, POLLHUP)
            | POLLOUT
    }
}

impl Files {
    pub(super) fn reply(&mut self, bytes: Bytes) -> Answer {
        let replies = &mut self.files[REPLIES];
        if self.dialogue.is_shut_for_writing
            || replies.data.length - self.dialogue.taken + bytes.length > MAX_BYTES_UNDER_WAY
        {
            return Err(NO_ROOM);
        }
        replies.write(self.buffers.address(REPLIES), replies.data.length, bytes, self.facts.file_cap)?;
        Ok(bytes.length)
    }

    pub(crate) fn take_replies(&mut self) {
        let dialogue = &mut self.dialogue;
        dialogue.taken = self.files[REPLIES].data.length;
        dialogue.standing.is_closed = !dialogue.standing.takes_datagrams
            && !dialogue.is_queued
            && (dialogue.is_shut_for_writing || !self.descriptors.is_open(Kind::Connection));
    }

    /// Sends the next message, or half-closes after the last. Says whether there was anything to do.
    pub(crate) fn speak(&mut self) -> Result<bool, Failure> {
        self.time_prefix();
        let dialogue = &mut self.dialogue;
        if dialogue.sent < dialogue.ends.length / 8 {
            dialogue.delivered = load(dialogue.ends.address + 8 * dialogue.sent);
            dialogue.sent += 1;
        } else if dialogue.standing.takes_datagrams {
            return Ok(false);
        } else {
            dialogue.standing.has_half_closed = true;
        }
        dialogue.standing.note_speech();
        if dialogue.waiting().length > MAX_BYTES_UNDER_WAY {
            return Err(NO_ROOM);
        }
        let events = POLLIN | when(dialogue.is_at_end(), POLLHUP);
        self.wake(events, |_, kind| kind == Kind::Connection);
        Ok(true)
    }

    fn time_prefix(&mut self) {
        const MONOTONIC: u64 = 1;
        let Dialogue { server, sent, timed_messages, prefix_time, began, .. } = &mut self.dialogue;
        if *timed_messages > server.sent && [server.sent, *timed_messages].contains(sent) {
            let mut time = [0u64; 2];
            let _ = syscall(number::CLOCK_GETTIME, [MONOTONIC, address_of_mut(&mut time), 0, 0, 0, self.mark]);
            let now = time[0] * 1_000_000_000 + time[1];
            if *sent == server.sent { *began = now } else { *prefix_time += now - *began }
        }
    }
}
