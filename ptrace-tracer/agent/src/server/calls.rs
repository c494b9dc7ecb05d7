//! The system calls that only a server's quick runs make, or make in a way of their own. None of them waits any more.

use crate::{
    calls::{self, Handler, Process, buffers, bytes, each_buffer},
    files::Kind,
    linux::{Answer, MSG_WAITFORONE, load_int, load_words, require},
    reader::Bytes,
    turn_rules::MAX_SENT_AT_ONCE,
};

/// The places in a `struct msghdr`, and in the `struct mmsghdr` that begins with one.
const NAME_LENGTH: u64 = 8;
const CONTROL_LENGTH: u64 = 40;
const FLAGS: u64 = 48;
const MOVED: u64 = 56;
const HEADER_BYTES: u64 = 64;

pub(crate) fn handler(number: u64, arguments: [u64; 6]) -> Option<Handler> {
    let own = on_sockets(number).or_else(|| on_events(number)).or_else(|| on_threads(number));
    own.or_else(|| calls::handler(number, arguments))
}

fn on_sockets(number: u64) -> Option<Handler> {
    Some(match number {
        // read, readv
        0 => |it, [from, to, length, ..]| match it.files.kind(from).is_none_or(Kind::is_file) {
            true => it.read(from, bytes(to, length), None),
            false => it.files.receive(&mut it.memory, from, [bytes(to, length)], 0),
        },
        19 => |it, [from, list, count, ..]| match it.files.kind(from).is_none_or(Kind::is_file) {
            true => each_buffer(list, count, |buffer| it.read(from, buffer, None)),
            false => it.files.receive(&mut it.memory, from, buffers(list, count)?, 0),
        },
        // recvfrom, recvmsg, recvmmsg
        45 => |it, [from, to, length, flags, name, name_length]| {
            require(it.files.kind(from).is_some_and(Kind::is_socket))?;
            let count = it.files.receive(&mut it.memory, from, [bytes(to, length)], flags)?;
            it.files.tell_sender(&mut it.memory, from, name, name_length).map(|_| count)
        },
        47 => |it, [from, header, flags, ..]| it.receive_message(from, header, flags),
        299 => |it, [from, headers, count, flags, ..]| {
            require(count as u32 > 0)?;
            let count = it.receive_message(from, headers, flags & !MSG_WAITFORONE)?;
            it.memory.put(headers + MOVED, &[count as u32]).map(|_| 1)
        },
        // sendto, sendmsg, sendmmsg, sendfile
        44 => |it, [to, from, length, flags, name, _]| {
            it.files.check_send(to, name, flags).and_then(|()| it.files.write(to, bytes(from, length), None))
        },
        46 => |it, [to, header, flags, ..]| it.send_message(to, header, flags),
        307 => |it, [to, headers, count, flags, ..]| {
            let count = u64::from(count as u32).min(MAX_SENT_AT_ONCE);
            for header in (0..count).map(|index| headers + index * HEADER_BYTES) {
                let moved = it.send_message(to, header, flags)?;
                it.memory.put(header + MOVED, &[moved as u32])?;
            }
            Ok(count)
        },
        40 => |it, [to, from, offset, length, ..]| it.files.send_file(&mut it.memory, to, from, offset, length),
        // accept, accept4, shutdown
        43 => |it, [from, name, length, ..]| it.files.accept(&mut it.memory, from, [name, length], 0),
        288 => |it, [from, name, length, flags, ..]| it.files.accept(&mut it.memory, from, [name, length], flags),
        48 => |it, [socket, how, ..]| it.files.shut_down(socket, how as u32),
        // getsockname, getpeername, setsockopt, getsockopt, ioctl
        51 => |it, [socket, name, length, ..]| it.files.tell_own_name(&mut it.memory, socket, [name, length]),
        52 => |it, [socket, name, length, ..]| it.files.tell_peer(&mut it.memory, socket, [name, length]),
        54 => |it, [socket, level, option, ..]| it.files.set_option(socket, (level as u32, option as u32)),
        55 => |it, [socket, level, option, to, length, _]| {
            it.files.tell_option(&mut it.memory, socket, (level as u32, option as u32), [to, length])
        },
        16 => |it, [descriptor, request, argument, ..]| {
            it.files.control_socket(&mut it.memory, descriptor, request as u32, argument)
        },
        _ => return None,
    })
}

fn on_events(number: u64) -> Option<Handler> {
    Some(match number {
        // poll, ppoll; select, pselect6
        7 | 271 => |it, [list, count, ..]| it.files.poll(list, count as u32, |to, events| it.memory.put(to, &[events])),
        23 | 270 => |it, [count, read, write, urgent, ..]| {
            it.files.select(count as u32, [read, write, urgent], |to, bits| it.memory.put(to, &[bits]))
        },
        // epoll_create, epoll_create1, epoll_ctl; epoll_wait, epoll_pwait, epoll_pwait2
        213 => |it, _| it.files.open_special(Kind::Epoll, 0, 0),
        291 => |it, [flags, ..]| it.files.open_special(Kind::Epoll, flags, 0),
        233 => |it, [set, operation, target, event, ..]| it.files.change_set(set, operation as u32, target, event),
        232 | 281 | 441 => |it, [set, to, room, ..]| it.files.take_events(&mut it.memory, set, to, room as i32),
        // pipe, pipe2, eventfd2
        22 => |it, [to, ..]| it.files.open_pipe(&mut it.memory, to, 0),
        293 => |it, [to, flags, ..]| it.files.open_pipe(&mut it.memory, to, flags),
        290 => |it, [count, flags, ..]| it.files.open_special(Kind::Counter, flags, u64::from(count as u32)),
        _ => return None,
    })
}

fn on_threads(number: u64) -> Option<Handler> {
    Some(match number {
        // futex: a wait ends when its word changes, so a wake does nothing.
        202 => |_, [_, operation, ..]| require(matches!(operation & 0x7f, 1 | 10)).map(|()| 0),
        // set_robust_list
        273 => |_, _| Ok(0),
        _ => return None,
    })
}

impl Process {
    fn receive_message(&mut self, from: u64, header: u64, flags: u64) -> Answer {
        const TRUNCATED: u32 = 0x20;
        const CONTROL_TRUNCATED: u32 = 8;
        require(self.files.kind(from).is_some_and(Kind::is_socket))?;
        let [name, _, list, count, control, room] = load_words(header);
        let waiting = self.files.waiting_datagram(from);
        let count = self.files.receive(&mut self.memory, from, buffers(list, count)?, flags)?;
        self.files.tell_sender(&mut self.memory, from, name, header + NAME_LENGTH)?;
        let Bytes { address, length } = waiting.map_or(Bytes::NONE, |_| self.files.dialogue.control());
        let is_lost = length > 0 && (control == 0 || room == 0);
        require(is_lost || length <= room)?;
        let length = if is_lost { 0 } else { length };
        self.memory.write(control, address, length)?;
        self.memory.put(header + CONTROL_LENGTH, &[length])?;
        let is_cut = waiting.is_some_and(|whole| whole > count);
        self.memory.put(header + FLAGS, &[u32::from(is_cut) * TRUNCATED + u32::from(is_lost) * CONTROL_TRUNCATED])?;
        Ok(count)
    }

    fn send_message(&mut self, to: u64, header: u64, flags: u64) -> Answer {
        let [name, _, list, count, _, control_length] = load_words(header);
        // The tracer drops what goes with a datagram's address.
        require(control_length == 0 || name != 0 && load_int(header + NAME_LENGTH) > 0)?;
        self.files.check_send(to, name, flags)?;
        each_buffer(list, count, |buffer| self.files.write(to, buffer, None))
    }
}
