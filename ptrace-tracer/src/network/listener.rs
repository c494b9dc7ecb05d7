//! The socket that a server gets its client on, and how we reach that.

use std::{
    io,
    mem::offset_of,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    os::fd::AsRawFd,
    rc::Rc,
};

use libc::*;
use nix::sys::socket::{self as sockets, AddressFamily, SockFlag, SockType, UnixAddr};
use spandrel_core::port::Port;

use super::client::{Address, Client};
use crate::{
    files::streams::{FileId, file_id},
    kernel::{Tid, procfs, set_word, word},
    syscall::Call,
};

pub(super) const UNIX_FAMILY: [u8; 2] = (AF_UNIX as u16).to_le_bytes();
/// What the server is told of its client. The name has the form of those that the kernel picks.
pub(super) const CLIENT_PORT: u16 = 49152;
pub(super) const CLIENT_NAME: [u8; 8] = *b"\x01\0\0c0000";

#[derive(Clone)]
pub(crate) struct Listener {
    pub socket: FileId,
    pub(super) address: Address,
    /// The server's address, if that is the same in every run, and the client's.
    pub shown_names: [Vec<u8>; 2],
}

/// Many containers have no `::1`.
pub(super) fn loopback(family: i32) -> IpAddr {
    match family {
        AF_INET => Ipv4Addr::LOCALHOST.into(),
        _ if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok() => Ipv6Addr::LOCALHOST.into(),
        _ => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
    }
}

/// For port 0 the kernel picks a free one.
pub(super) fn address_bytes(host: IpAddr, port: u16) -> Vec<u8> {
    let head = |family: i32| [(family as u16).to_le_bytes(), port.to_be_bytes()].concat();
    match host {
        IpAddr::V4(host) => [&head(AF_INET)[..], &host.octets(), &[0; 8]].concat(),
        IpAddr::V6(host) => [&head(AF_INET6)[..], &[0; 4], &host.octets(), &[0; 4]].concat(),
    }
}

pub(super) fn set_option(tid: Tid, descriptor: u64, (level, name): (i32, i32), value: &[u8]) -> io::Result<u64> {
    tid.inject_with(SYS_setsockopt, value, |at| vec![descriptor, level as u64, name as u64, at, value.len() as u64])
}

/// That of the call's socket. The task is asked, since taking a copy of its descriptor needs a capability in a container.
fn real_name(call: &Call) -> io::Result<Vec<u8>> {
    const ROOM: usize = 32;
    let buffer = [&[0; ROOM][..], &(ROOM as u64).to_le_bytes()].concat();
    let pushed = call.tid.push_buffer(call.stack_top, &buffer).ok_or(io::ErrorKind::OutOfMemory)?;
    let asked = call.tid.inject(SYS_getsockname, &[call.arguments[0], pushed.address, pushed.address + ROOM as u64]);
    let mut answer = call.tid.read(pushed.address, buffer.len());
    pushed.release(call.tid);
    let length = asked.map(|_| word(&answer, ROOM))?;
    answer.truncate(ROOM.min(length as usize));
    Ok(answer)
}

fn abstract_name(call: &Call) -> io::Result<Vec<u8>> {
    Ok(real_name(call)?.get(UNIX_FAMILY.len() + 1..).unwrap_or_default().into())
}

/// Also gives the host as the socket spells it.
fn bound_address(call: &Call) -> io::Result<(SocketAddr, IpAddr)> {
    let [family, _, high, low, ..] = real_name(call)?[..] else { return Err(io::ErrorKind::InvalidData.into()) };
    let host = loopback(family.into());
    Ok((SocketAddr::new(host.to_canonical(), u16::from_be_bytes([high, low])), host))
}

impl Listener {
    fn new(call: &Call, address: Address, shown_names: [Vec<u8>; 2]) -> io::Result<Self> {
        Ok(Self { socket: file_id(&call.tid.descriptor_path(call.int(0)).metadata()?), address, shown_names })
    }

    /// After a `listen`.
    pub(super) fn of_stream(call: &Call, port: &Port) -> io::Result<Self> {
        let Some(number) = port.number() else {
            return Self::new(call, Address::Unix(abstract_name(call)?), [Vec::new(), UNIX_FAMILY.into()]);
        };
        // Otherwise a reply's second piece may wait for a timer. Connections inherit it.
        set_option(call.tid, call.arguments[0], (IPPROTO_TCP, TCP_NODELAY), &1i32.to_le_bytes())?;
        let (server, host) = bound_address(call)?;
        Self::new(call, Address::Tcp(server), [number, CLIENT_PORT].map(|port| address_bytes(host, port)))
    }

    /// After a `bind`.
    pub(super) fn of_udp(call: &Call, number: u16) -> io::Result<Self> {
        let (server, host) = bound_address(call)?;
        let (address, client) = Address::of_udp(server)?;
        let client = address_bytes(host, client.port());
        call.tid.inject_with(SYS_connect, &client, |at| vec![call.arguments[0], at, client.len() as u64])?;
        Self::new(call, address, [number, CLIENT_PORT].map(|port| address_bytes(host, port)))
    }

    /// After the `bind` of what passes for a Unix datagram socket. A connection to us takes its place, which keeps
    /// messages apart too, and can reach no one else.
    pub(super) fn of_stand_in(call: &Call) -> io::Result<Self> {
        let (tid, descriptor) = (call.tid, call.arguments[0]);
        let flags = procfs::descriptor_flags(tid, call.int(0)).unwrap_or(0);
        tid.inject(SYS_listen, &[descriptor, 1])?;
        let ours = sockets::socket(AddressFamily::Unix, SockType::SeqPacket, SockFlag::SOCK_CLOEXEC, None)?;
        sockets::bind(ours.as_raw_fd(), &UnixAddr::new_unnamed())?;
        sockets::connect(ours.as_raw_fd(), &UnixAddr::new_abstract(&abstract_name(call)?)?)?;
        let accepted = tid.inject(SYS_accept4, &[descriptor, 0, 0, (flags & O_NONBLOCK) as u64])?;
        tid.inject(SYS_dup3, &[accepted, descriptor, (flags & O_CLOEXEC) as u64])?;
        tid.inject(SYS_close, &[accepted])?;
        Self::new(call, Address::Datagrams(Rc::new(ours)), [Vec::new(), CLIENT_NAME.into()])
    }

    pub(crate) fn is_local(&self) -> bool {
        self.shown_names[1].starts_with(&UNIX_FAMILY)
    }

    /// The control messages that the server has asked to get with each datagram. A stopped copy takes one to find out.
    pub(crate) fn beside_datagram(&self, copy: Tid, descriptor: u64) -> io::Result<Vec<u8>> {
        const ROOM: usize = 248;
        const HEADER: usize = size_of::<msghdr>();
        let pushed = copy.push_buffer(copy.registers()?.rsp, &[0; HEADER + ROOM]).ok_or(io::ErrorKind::OutOfMemory)?;
        let mut header = [0; HEADER];
        set_word(&mut header, offset_of!(msghdr, msg_control), pushed.address + HEADER as u64);
        set_word(&mut header, offset_of!(msghdr, msg_controllen), ROOM as u64);
        copy.write(pushed.address, &header);
        Client::connect(&self.address)?.send(&[0]);
        copy.inject(SYS_recvmsg, &[descriptor, pushed.address, MSG_DONTWAIT as u64])?;
        let filled = copy.read(pushed.address, HEADER + ROOM);
        pushed.release(copy);
        let length = word(&filled, offset_of!(msghdr, msg_controllen)) as usize;
        Ok(filled.into_iter().skip(HEADER).take(length).collect())
    }
}
