//! Our side of a server's run: send the request, half-close, and read the reply to its end.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Shutdown, SocketAddr, TcpStream},
    time::Duration,
};

use libc::*;
use spandrel_core::outcome::{Ending, Limit};

use crate::{
    confine::caps,
    files::streams::{FileId, Streams},
    kernel::{Stop, procfs},
    process_tree::Task,
};

/// On loopback a connection is made at once, unless the server's queue is full.
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Exchange {
    /// The sockets whose `bind` we have moved.
    pub moved: Vec<FileId>,
    /// Where the server really listens.
    pub address: Option<SocketAddr>,
    pub is_accepted: bool,
    client: Option<Client>,
}

struct Client {
    stream: TcpStream,
    /// `None` once we have half-closed.
    sent: Option<usize>,
    reply: Vec<u8>,
    has_reply_ended: bool,
}

impl Client {
    /// Moves what can be moved without waiting. An error means that the server has dropped the connection.
    fn pump(&mut self, request: &[u8]) {
        if let Some(sent) = self.sent {
            self.sent = match self.stream.write(&request[sent..]) {
                Ok(count) => Some(sent + count).filter(|&sent| sent < request.len()),
                Err(error) => Some(sent).filter(|_| error.kind() == ErrorKind::WouldBlock),
            };
            if self.sent.is_none() {
                let _ = self.stream.shutdown(Shutdown::Write);
            }
        }
        if !self.has_reply_ended {
            let room = caps::FILE_BYTES - self.reply.len() as u64;
            let read = (&self.stream).take(room).read_to_end(&mut self.reply);
            self.has_reply_ended = !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        }
    }
}

impl Exchange {
    /// The request is under way before the server next runs, so each run of a test reads it in the same pieces.
    pub(crate) fn open(moved: Vec<FileId>, address: SocketAddr, request: &[u8]) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, CONNECT_LIMIT)?;
        stream.set_nonblocking(true)?;
        let mut client = Client { stream, sent: Some(0), reply: Vec::new(), has_reply_ended: false };
        client.pump(request);
        Ok(Self { moved, address: Some(address), is_accepted: false, client: Some(client) })
    }

    /// The run goes on past the reply until the server is idle again, since it may yet crash as it tidies up.
    pub(crate) fn tend(&mut self, request: &[u8], tasks: &[Task], stop: Option<Stop>) -> Option<Ending> {
        let Exchange { client, is_accepted, .. } = self;
        let client = client.as_mut()?;
        client.pump(request);
        if client.reply.len() as u64 >= caps::FILE_BYTES {
            return Some(Ending::Capped(Limit::Output));
        }
        let only_call = match tasks {
            [] => return None,
            [task] => task.call.as_ref().map(|call| call.number),
            _ => None,
        };
        let is_idle = || matches!(stop, None | Some(Stop::Gone(_))) && are_idle(tasks);
        let is_over = match client.has_reply_ended {
            true => stop == Some(Stop::Syscall) && only_call.is_some_and(may_await_connection) || is_idle(),
            // It has left our connection open, and wants the next.
            false => *is_accepted && only_call.is_some_and(is_accept) && is_idle(),
        };
        is_over.then_some(Ending::Exited { code: 0 })
    }

    /// The reply takes the place of what the server has written to stdout.
    pub(crate) fn close(&mut self, request: &[u8], streams: &Streams) -> io::Result<()> {
        let Some(mut client) = self.client.take() else { return Ok(()) };
        client.pump(request);
        streams.replace_stdout(&client.reply)
    }
}

fn is_accept(number: i64) -> bool {
    matches!(number, SYS_accept | SYS_accept4)
}

pub(crate) fn may_await_connection(number: i64) -> bool {
    is_accept(number)
        || matches!(number, SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6)
        || matches!(number, SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2)
}

/// Dead tasks do not count: the threads of a crashed process end before the crash is reported.
fn are_idle(tasks: &[Task]) -> bool {
    let living = tasks.iter().filter_map(|task| Some((task, procfs::activity(task.tid).filter(|one| !one.is_dead)?)));
    let mut living = living.peekable();
    living.peek().is_some() && living.all(|(task, activity)| activity.is_blocked || task.asleep.is_some())
}
