//! Our side of a server's run: send the request, half-close, and read the reply to its end.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Shutdown, SocketAddr, TcpStream},
    time::Duration,
};

use libc::*;
use spandrel_core::outcome::{Ending, Limit};

use super::{Supervisor, budget::Budget, family::Task};
use crate::{
    confine::caps,
    kernel::{Stop, procfs},
    streams::FileId,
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
}

fn is_accept(number: i64) -> bool {
    matches!(number, SYS_accept | SYS_accept4)
}

fn may_await_connection(number: i64) -> bool {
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

impl Supervisor<'_> {
    /// For a copy of a server that listens already.
    pub(crate) fn join(&mut self, exchange: Exchange) {
        self.findings.exchange = exchange;
        self.budget = Budget::new(self.order.timeout);
    }

    pub(crate) fn on_listening(&mut self, address: SocketAddr) -> io::Result<()> {
        let exchange = &mut self.findings.exchange;
        if self.order.until_wait {
            exchange.address.get_or_insert(address);
        } else if exchange.address.is_none() {
            let exchange = Exchange::open(std::mem::take(&mut exchange.moved), address, &self.order.test.request)?;
            self.join(exchange);
        }
        Ok(())
    }

    pub(crate) fn on_accepted(&mut self, connection: FileId) {
        if !std::mem::replace(&mut self.findings.exchange.is_accepted, true) {
            self.findings.observer.iter_mut().for_each(|observer| observer.add_request(connection));
        }
    }

    /// Whether a start-up has got as far as it was to go, now that a task enters this call.
    pub(crate) fn has_started_up(&self, number: i64) -> bool {
        self.order.until_wait
            && self.findings.exchange.address.is_some()
            && (may_await_connection(number) || self.family.tasks.len() > 1)
    }

    /// The run goes on past the reply until the server is idle again, since it may yet crash as it tidies up.
    pub(super) fn tend_exchange(&mut self, stop: Option<Stop>) -> Option<Ending> {
        let Exchange { client, is_accepted, .. } = &mut self.findings.exchange;
        let client = client.as_mut()?;
        client.pump(&self.order.test.request);
        if client.reply.len() as u64 >= caps::FILE_BYTES {
            return Some(Ending::Capped(Limit::Output));
        }
        let only_call = match &self.family.tasks[..] {
            [] => return None,
            [task] => task.call.as_ref().map(|call| call.number),
            _ => None,
        };
        let is_idle = || matches!(stop, None | Some(Stop::Gone(_))) && are_idle(&self.family.tasks);
        let is_over = match client.has_reply_ended {
            true => stop == Some(Stop::Syscall) && only_call.is_some_and(may_await_connection) || is_idle(),
            // It has left our connection open, and wants the next.
            false => *is_accepted && only_call.is_some_and(is_accept) && is_idle(),
        };
        is_over.then_some(Ending::Exited { code: 0 })
    }

    /// The reply takes the place of what the server has written to stdout.
    pub(super) fn close_exchange(&mut self) -> io::Result<()> {
        let Some(mut client) = self.findings.exchange.client.take() else { return Ok(()) };
        client.pump(&self.order.test.request);
        self.host.streams.replace_stdout(&client.reply)
    }
}
