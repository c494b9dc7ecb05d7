//! Our end of a server's socket. Nothing here waits.

use std::{
    io::{self, ErrorKind},
    net::{SocketAddr, TcpStream, UdpSocket},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        linux::net::SocketAddrExt,
        unix::net::{self as unix, UnixStream},
    },
    rc::Rc,
    time::Duration,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::socket::{MsgFlags, Shutdown, recv, send, setsockopt, shutdown, sockopt},
};

/// On loopback a connection is made at once, unless the server's queue is full.
const CONNECT_LIMIT: Duration = Duration::from_secs(1);
/// The most that UDP carries over IPv4.
const DATAGRAM_BYTES: usize = 65507;

/// Where a server really listens.
#[derive(Clone)]
pub(crate) enum Address {
    Tcp(SocketAddr),
    /// An abstract name.
    Unix(Vec<u8>),
    /// Our socket. It and the server's are connected to each other, for all the server's copies.
    Datagrams(Rc<OwnedFd>),
}

pub(super) struct Client {
    socket: Rc<OwnedFd>,
    pub takes_datagrams: bool,
    /// The server has closed the connection.
    pub is_closed: bool,
    buffer: Vec<u8>,
}

impl Address {
    pub(super) fn takes_datagrams(&self) -> bool {
        matches!(self, Self::Datagrams(_))
    }

    /// Also gives the address that the server is to connect its socket to.
    pub(super) fn of_udp(server: SocketAddr) -> io::Result<(Self, SocketAddr)> {
        let socket = UdpSocket::bind((server.ip(), 0))?;
        socket.connect(server)?;
        let own = socket.local_addr()?;
        Ok((Self::Datagrams(Rc::new(socket.into())), own))
    }
}

impl Client {
    pub(super) fn new(socket: Rc<OwnedFd>, takes_datagrams: bool) -> Self {
        Self { socket, takes_datagrams, is_closed: false, buffer: vec![0; 1 << 16] }
    }

    pub(super) fn connect(address: &Address) -> io::Result<Self> {
        let socket = match address {
            Address::Tcp(address) => {
                let stream = TcpStream::connect_timeout(address, CONNECT_LIMIT)?;
                stream.set_nodelay(true)?;
                // A close that lingers keeps its port for a minute, and runs would use them all up.
                setsockopt(&stream, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 })?;
                Rc::new(stream.into())
            }
            Address::Unix(name) => {
                Rc::new(UnixStream::connect_addr(&unix::SocketAddr::from_abstract_name(name)?)?.into())
            }
            Address::Datagrams(socket) => socket.clone(),
        };
        let mut client = Self::new(socket, address.takes_datagrams());
        if client.takes_datagrams {
            // Those that an earlier run has left.
            client.receive(&mut Vec::new(), usize::MAX);
        }
        Ok(client)
    }

    /// How much of it is dealt with. What the server no longer takes is dropped.
    pub(super) fn send(&mut self, bytes: &[u8]) -> usize {
        let piece = if self.takes_datagrams { &bytes[..bytes.len().min(DATAGRAM_BYTES)] } else { bytes };
        match send(self.socket.as_raw_fd(), piece, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL) {
            Ok(count) if !self.takes_datagrams => count,
            Err(Errno::EAGAIN) => 0,
            _ => bytes.len(),
        }
    }

    pub(super) fn half_close(&self) {
        let _ = shutdown(self.socket.as_raw_fd(), Shutdown::Write);
    }

    /// The end of a Unix socket's datagrams reads as an empty one.
    fn has_hung_up(&self) -> bool {
        poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::empty())], PollTimeout::ZERO) != Ok(0)
    }

    /// Adds what has come, until `replies` has `limit` bytes.
    pub(super) fn receive(&mut self, replies: &mut Vec<u8>, limit: usize) {
        while !self.is_closed && replies.len() < limit {
            match recv(self.socket.as_raw_fd(), &mut self.buffer, MsgFlags::MSG_DONTWAIT).map_err(io::Error::from) {
                Ok(count) if count > 0 || self.takes_datagrams && !self.has_hung_up() => {
                    replies.extend(&self.buffer[..count])
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                _ if self.takes_datagrams => break,
                _ => self.is_closed = true,
            }
        }
        replies.truncate(limit);
    }
}
