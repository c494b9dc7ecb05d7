//! The calls on a server's sockets.

use super::{
    Files,
    descriptors::{Kind, O_CLOEXEC, O_NONBLOCK, O_RDWR},
    events::POLLHUP,
    path::Path,
};
use crate::{
    linux::{
        Answer, EAGAIN, Failure, MSG_DONTWAIT, MSG_PEEK, UNSUPPORTED, load, load_byte, load_int, number, require,
        syscall,
    },
    memory::Memory,
    reader::Bytes,
};

const MSG_TRUNC: u64 = 0x20;
const MSG_WAITALL: u64 = 0x100;
/// MSG_NOSIGNAL, MSG_MORE and MSG_CMSG_CLOEXEC.
const IDLE_FLAGS: u64 = 0x4000 | 0x8000 | 0x4000_0000;
const SOCKET_LEVEL: u32 = 1;
const TCP_LEVEL: u32 = 6;

/// Fills a buffer as far as it has room, and sets the word that told of that to `length`.
fn tell(memory: &mut Memory, [to, room]: [u64; 2], value: &[u8], is_cut: bool) -> Answer {
    let fitting = &value[..value.len().min(load_int(room) as usize)];
    memory.put(to, fitting)?;
    memory.put(room, &[if is_cut { fitting } else { value }.len() as u32])
}

impl Files {
    pub(crate) fn accept(&mut self, memory: &mut Memory, from: u64, name: [u64; 2], flags: u64) -> Answer {
        let (kind, flags) = (self.descriptors.get(from)?.kind, u64::from(flags as u32));
        require(kind == Kind::Listener && flags & !(O_CLOEXEC | O_NONBLOCK) == 0)?;
        if !core::mem::take(&mut self.dialogue.is_queued) {
            return Err(Failure::Errno(EAGAIN));
        }
        let connection = self.descriptors.open(Kind::Connection, flags | O_RDWR)?;
        if name[0] != 0 {
            self.tell_peer(memory, connection, name)?;
        }
        Ok(connection)
    }

    /// Its length, if the socket is the one that we send datagrams to.
    pub(crate) fn waiting_datagram(&self, from: u64) -> Option<u64> {
        let is_ours = self.kind(from) == Some(Kind::Connection) && self.dialogue.standing.takes_datagrams;
        is_ours.then(|| self.dialogue.waiting().length)
    }

    /// Reads from what is no file.
    pub(crate) fn receive(
        &mut self,
        memory: &mut Memory,
        from: u64,
        buffers: impl IntoIterator<Item = Bytes>,
        flags: u64,
    ) -> Answer {
        let (kind, flags) = (self.descriptors.get(from)?.kind, u64::from(flags as u32));
        // With this flag TCP throws the bytes away.
        let is_discarding = flags & MSG_TRUNC != 0 && kind == Kind::Connection && self.is_tcp();
        require(
            flags & !((u64::from(is_discarding) * MSG_TRUNC) | MSG_PEEK | MSG_DONTWAIT | MSG_WAITALL | IDLE_FLAGS) == 0,
        )?;
        let (waiting, is_at_end) = match kind {
            Kind::Connection => (self.dialogue.waiting(), self.dialogue.is_at_end()),
            Kind::Channel(channel) if channel.from != 0 => {
                (self.queues.waiting(channel.from), !self.has_far_end(channel))
            }
            Kind::Counter => return self.take_counter(memory, from, buffers.into_iter().next().ok_or(UNSUPPORTED)?),
            _ => return Err(UNSUPPORTED),
        };
        let (mut count, mut room) = (0, 0u64);
        for Bytes { address, length } in buffers {
            let moved = length.min(waiting.length - count);
            memory.write(address, waiting.address + count, if is_discarding { 0 } else { moved })?;
            (count, room) = (count + moved, room.saturating_add(length));
        }
        // The kernel would wait where the tracer does not see it.
        let would_block = flags & MSG_DONTWAIT == 0 && self.blocks(from) && !is_at_end;
        require(room as i64 > 0 && !(would_block && (count == 0 || flags & MSG_WAITALL != 0 && count < room)))?;
        match kind {
            _ if count == 0 && !is_at_end => return Err(Failure::Errno(EAGAIN)),
            _ if flags & MSG_PEEK != 0 => {}
            Kind::Channel(channel) => self.queues.consume(channel.from, count),
            _ => self.dialogue.read += self.waiting_datagram(from).unwrap_or(count),
        }
        Ok(count)
    }

    /// Only a datagram has one.
    pub(crate) fn tell_sender(&self, memory: &mut Memory, from: u64, name: u64, room: u64) -> Answer {
        let sender = self.waiting_datagram(from).map_or(&Path::EMPTY, |_| &self.dialogue.peer_name);
        if name == 0 { Ok(0) } else { tell(memory, [name, room], sender.text(), false) }
    }

    /// `name` points to the address that is given, if any is.
    pub(crate) fn check_send(&self, to: u64, name: u64, flags: u64) -> Result<(), Failure> {
        // Its family and port, or all of a Unix socket's name.
        let client = self.dialogue.peer_name.text().iter().take(if self.dialogue.server.is_local == 0 { 4 } else { 8 });
        let is_to_client = || (name..).zip(client).all(|(address, &byte)| load_byte(address) == byte);
        require(self.kind(to).is_some_and(Kind::is_socket) && flags as u32 as u64 & !(MSG_DONTWAIT | IDLE_FLAGS) == 0)?;
        require(name == 0 || self.waiting_datagram(to).is_some() && is_to_client())
    }

    /// `offset` points to where the file is read from.
    pub(crate) fn send_file(&mut self, memory: &mut Memory, to: u64, from: u64, offset: u64, length: u64) -> Answer {
        let (Kind::Real(real) | Kind::Held(real)) = self.descriptors.get(from)?.kind else { return Err(UNSUPPORTED) };
        require(offset != 0 && self.kind(to) == Some(Kind::Connection))?;
        let (buffer, position) = (self.buffers.spare(), load(offset));
        let count = syscall(number::PREAD, [real, buffer.address, length.min(buffer.length), position])?;
        memory.put(offset, &[position + count])?;
        self.reply(Bytes { address: buffer.address, length: count })
    }

    fn require_connection(&mut self, socket: u64) -> Result<(), Failure> {
        require(self.descriptors.get(socket)?.kind == Kind::Connection)
    }

    pub(crate) fn shut_down(&mut self, socket: u64, how: u32) -> Answer {
        self.require_connection(socket)?;
        let dialogue = &mut self.dialogue;
        require(how <= 2 && !dialogue.standing.takes_datagrams && !dialogue.is_shut_for_writing)?;
        dialogue.is_shut_for_reading |= how != 1;
        dialogue.is_shut_for_writing |= how != 0;
        self.wake(POLLHUP, |_, kind| kind == Kind::Connection);
        Ok(0)
    }

    pub(crate) fn tell_own_name(&mut self, memory: &mut Memory, socket: u64, name: [u64; 2]) -> Answer {
        let is_ours = matches!(self.descriptors.get(socket)?.kind, Kind::Connection | Kind::Listener);
        require(is_ours && !self.dialogue.own_name.text().is_empty())?;
        tell(memory, name, self.dialogue.own_name.text(), false)
    }

    pub(crate) fn tell_peer(&mut self, memory: &mut Memory, socket: u64, name: [u64; 2]) -> Answer {
        self.require_connection(socket)?;
        require(!self.dialogue.is_shut_for_writing)?;
        tell(memory, name, self.dialogue.peer_name.text(), false)
    }

    fn is_tcp(&self) -> bool {
        self.dialogue.server.is_local == 0 && !self.dialogue.standing.takes_datagrams
    }

    /// Those that change nothing on loopback.
    pub(crate) fn set_option(&mut self, socket: u64, option: (u32, u32)) -> Answer {
        self.require_connection(socket)?;
        require(match option {
            // Reusing addresses, keeping alive, lingering, and the two time limits.
            (SOCKET_LEVEL, name) => matches!(name, 2 | 9 | 13 | 20 | 21),
            // No delay, the cork, three for keeping alive, quick acknowledgements, and the user's time limit.
            (TCP_LEVEL, name) => matches!(name, 1 | 3..=6 | 12 | 18) && self.is_tcp(),
            _ => false,
        })?;
        Ok(0)
    }

    pub(crate) fn tell_option(&mut self, memory: &mut Memory, socket: u64, option: (u32, u32), to: [u64; 2]) -> Answer {
        const TYPE: u32 = 3;
        const ERROR: u32 = 4;
        const NO_DELAY: u32 = 1;
        const TCP_INFO: u32 = 11;
        const ESTABLISHED: u8 = 1;
        const CLOSE_WAIT: u8 = 8;
        self.require_connection(socket)?;
        let (mut value, standing) = ([0u8; 232], self.dialogue.standing);
        let length = match option {
            (SOCKET_LEVEL, ERROR) => 4,
            (SOCKET_LEVEL, TYPE) if self.dialogue.server.is_local == 0 => {
                value[0] = 1 + u8::from(standing.takes_datagrams);
                4
            }
            // The tracer has set it.
            (TCP_LEVEL, NO_DELAY) if self.is_tcp() => {
                value[0] = 1;
                4
            }
            // All but its state differs from one fresh process to the next.
            (TCP_LEVEL, TCP_INFO) if self.is_tcp() && !self.dialogue.is_shut_for_writing => {
                value[0] = if standing.has_half_closed { CLOSE_WAIT } else { ESTABLISHED };
                value.len()
            }
            _ => return Err(UNSUPPORTED),
        };
        tell(memory, to, &value[..length], true)
    }

    /// `ioctl`.
    pub(crate) fn control_socket(&mut self, memory: &mut Memory, descriptor: u64, request: u32, to: u64) -> Answer {
        const BYTES_WAITING: u32 = 0x541b;
        const SET_NOT_BLOCKING: u32 = 0x5421;
        const INTERFACE_NAME: u32 = 0x8910;
        const LOOPBACK_INDEX: u32 = 1;
        let opened = self.descriptors.get(descriptor)?;
        match (request, opened.kind) {
            (SET_NOT_BLOCKING, _) => {
                opened.flags = opened.flags & !O_NONBLOCK | if load_int(to) == 0 { 0 } else { O_NONBLOCK };
                Ok(0)
            }
            (BYTES_WAITING, Kind::Connection) => memory.put(to, &[self.dialogue.waiting().length as u32]),
            (INTERFACE_NAME, Kind::Connection) if load_int(to + 16) == LOOPBACK_INDEX => memory.put(to, b"lo\0"),
            _ => self.control_device(descriptor, request),
        }
    }
}
