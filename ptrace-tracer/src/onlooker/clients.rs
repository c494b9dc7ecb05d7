//! What the command's tasks send to a server. Each write is a message, and each socket a dialogue.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::mem::offset_of;

use libc::*;
use spandrel_core::{dialogue::MAX_MESSAGES, port::Port, system_test::MAX_TEST_BYTES};

use super::Seen;
use crate::{
    files::streams::FileId,
    network::sockets::{self, is_same_path, read_address, read_path, socket_id},
    syscall::{Call, effects},
};

#[derive(Default)]
pub(super) struct Clients(Vec<Dialogue>);

struct Dialogue {
    socket: FileId,
    is_connected: bool,
    messages: Vec<Vec<u8>>,
    bytes: usize,
}

/// The read that would fill the same buffers.
fn as_read(number: i64) -> Option<i64> {
    match number {
        SYS_write | SYS_sendto => Some(SYS_read),
        SYS_writev => Some(SYS_readv),
        SYS_sendmsg => Some(SYS_recvmsg),
        _ => None,
    }
}

impl Clients {
    /// For a call that has ended.
    pub(super) fn after(&mut self, port: &Port, call: Call, result: i64) {
        for header in (0..if call.number == SYS_sendmmsg { result } else { 0 })
            .map(|index| index as u64 * size_of::<mmsghdr>() as u64)
        {
            let mut one = call.as_other(SYS_sendmsg);
            one.arguments[1] += header;
            let length = call.tid.read_word(one.arguments[1] + offset_of!(mmsghdr, msg_len) as u64).unwrap_or(0);
            self.after(port, one, (length as u32).into());
        }
        let is_connecting = call.number == SYS_connect && [0, -EINPROGRESS].contains(&(result as i32));
        let Some(read) = as_read(call.number).filter(|_| result > 0).or(is_connecting.then_some(SYS_connect)) else {
            return;
        };
        let Some(socket) = socket_id(call.tid, call.int(0)) else { return };
        let [address, name_length] = match call.number {
            SYS_connect => [call.arguments[1], call.arguments[2]],
            SYS_sendto => [call.arguments[4], call.arguments[5]],
            SYS_sendmsg => [0, 8].map(|field| call.tid.read_word(call.arguments[1] + field).unwrap_or(0)),
            _ => [0; 2],
        };
        let names_server = match port {
            Port::Unix(named) => {
                read_path(call.tid, address, name_length).is_some_and(|path| is_same_path(&path, named))
            }
            _ => {
                read_address(call.tid, address).map(|(_, number)| number) == port.number()
                    && sockets::is_udp(call.tid, call.int(0)) == port.takes_datagrams()
            }
        };
        if names_server && self.0.iter().all(|dialogue| dialogue.socket != socket) {
            self.0.push(Dialogue { socket, is_connected: false, messages: Vec::new(), bytes: 0 });
        }
        let Some(dialogue) = self.0.iter_mut().rfind(|dialogue| dialogue.socket == socket) else { return };
        if is_connecting {
            dialogue.is_connected = names_server;
        } else if names_server || address == 0 && dialogue.is_connected {
            dialogue.bytes += result as usize;
            let call = call.as_other(read);
            let pieces = effects::read_buffers(&call, result)
                .into_iter()
                .map(|(address, length)| call.tid.read(address, length));
            dialogue.messages.extend((dialogue.bytes <= MAX_TEST_BYTES).then(|| pieces.flatten().collect()));
        }
    }

    pub(super) fn finish(&mut self) -> impl Iterator<Item = Seen> {
        self.0.drain(..).filter(|dialogue| dialogue.bytes > 0).map(|dialogue| match dialogue {
            _ if dialogue.bytes > MAX_TEST_BYTES => Seen::Missed("it holds more than 16 MiB"),
            _ if dialogue.messages.len() > MAX_MESSAGES => Seen::Missed("it has more than 1024 messages"),
            Dialogue { messages, .. } => Seen::Dialogue(messages),
        })
    }
}
