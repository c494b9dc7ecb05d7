//! A server's sockets. Its one port is moved to a free port of loopback, and it is told the port that it asked for.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    fs, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
};

use libc::*;

use super::Exchange;
use crate::{
    files::streams::{FileId, file_id},
    kernel::Tid,
    policy::Policy,
    syscall::{Call, Reply, refuse},
};

/// The kernel picks another for each connection.
const SHOWN_CLIENT_PORT: u16 = 49152;
/// Where a `sockaddr_in` or `sockaddr_in6` has its port, most significant byte first.
const PORT_OFFSET: u64 = 2;

fn socket_id(tid: Tid, descriptor: i32) -> Option<FileId> {
    fs::metadata(tid.descriptor_path(descriptor)).ok().map(|socket| file_id(&socket))
}

/// The family and port of an internet address.
fn read_address(tid: Tid, address: u64) -> Option<(i32, u16)> {
    let bytes = tid.read_exact(address, 4)?;
    let family = u16::from_le_bytes([bytes[0], bytes[1]]).into();
    [AF_INET, AF_INET6].contains(&family).then(|| (family, u16::from_be_bytes([bytes[2], bytes[3]])))
}

/// Many containers have no `::1`.
fn loopback(family: i32) -> IpAddr {
    match family {
        AF_INET => Ipv4Addr::LOCALHOST.into(),
        _ if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok() => Ipv6Addr::LOCALHOST.into(),
        _ => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
    }
}

/// With port 0, for which the kernel picks a free one.
fn address_bytes(host: IpAddr) -> Vec<u8> {
    match host {
        IpAddr::V4(host) => [&(AF_INET as u32).to_le_bytes()[..], &host.octets(), &[0; 8]].concat(),
        IpAddr::V6(host) => [&(AF_INET6 as u64).to_le_bytes()[..], &host.octets(), &[0; 4]].concat(),
    }
}

/// Asks the task itself, since taking a copy of its descriptor needs a capability in a container.
fn bound_address(call: &Call) -> io::Result<Option<SocketAddr>> {
    const ROOM: usize = size_of::<sockaddr_in6>();
    let buffer = [&[0; ROOM][..], &(ROOM as u32).to_le_bytes()].concat();
    let pushed = call.tid.push_buffer(call.stack_top, &buffer).ok_or(io::ErrorKind::OutOfMemory)?;
    call.tid.inject(SYS_getsockname, &[call.arguments[0], pushed.address, pushed.address + ROOM as u64])?;
    let address = read_address(call.tid, pushed.address);
    pushed.release(call.tid);
    Ok(address.map(|(family, port)| SocketAddr::new(loopback(family).to_canonical(), port)))
}

/// Overwrites the port in the address that the call has stored, if there was room for one.
fn show_port(call: &Call, port: u16) {
    if read_address(call.tid, call.arguments[1]).is_some_and(|(_, real)| real != 0) {
        call.tid.write(call.arguments[1] + PORT_OFFSET, &port.to_be_bytes());
    }
}

/// `None` leaves the call to the rules for all programs.
pub(crate) fn judge(policy: &mut Policy, exchange: &Exchange, call: &mut Call) -> Option<Reply> {
    let port = policy.rules.port?;
    let is_confined = policy.is_confined();
    Some(match call.number {
        SYS_socket
            if [AF_INET, AF_INET6].contains(&call.int(0))
                && call.int(1) & !(SOCK_CLOEXEC | SOCK_NONBLOCK) == SOCK_STREAM
                && [0, IPPROTO_TCP].contains(&call.int(2)) =>
        {
            Reply::Pass
        }
        SYS_bind => match read_address(call.tid, call.arguments[1])? {
            (family, asked) if asked == port => move_bind(call, family),
            (_, asked) if is_confined => policy.deny(format!("bind to port {asked}"), EACCES),
            _ => return None,
        },
        SYS_listen if socket_id(call.tid, call.int(0)).is_some_and(|socket| exchange.moved.contains(&socket)) => {
            Reply::Amend
        }
        // It would bind the socket to every address of the machine.
        SYS_listen if is_confined => policy.deny("listen on another port", EACCES),
        // This flag connects, and Landlock does not see it.
        SYS_sendto if is_confined && call.int(3) & MSG_FASTOPEN != 0 => policy.deny("connect", EACCES),
        SYS_sendmsg if is_confined && call.int(2) & MSG_FASTOPEN != 0 => policy.deny("connect", EACCES),
        SYS_accept | SYS_accept4 | SYS_getsockname | SYS_getpeername => Reply::Amend,
        _ => return None,
    })
}

fn move_bind(call: &mut Call, family: i32) -> Reply {
    call.substitute(1, &address_bytes(loopback(family)));
    if call.passed == call.arguments { refuse(ENOMEM) } else { Reply::Amend }
}

/// A step of the server's that the rest of the run must know of.
pub(crate) enum Progress {
    Listening(SocketAddr),
    Accepted(FileId),
}

/// For a call that `judge` has asked to amend. `port` is the one that the server asks for.
pub(crate) fn amend(exchange: &mut Exchange, call: &Call, result: i64, port: u16) -> io::Result<Option<Progress>> {
    match call.number {
        SYS_listen => return Ok(bound_address(call)?.filter(|_| result == 0).map(Progress::Listening)),
        SYS_accept | SYS_accept4 => {
            let connection = socket_id(call.tid, result as i32).inspect(|_| show_port(call, SHOWN_CLIENT_PORT));
            return Ok(connection.map(Progress::Accepted));
        }
        SYS_bind if result == 0 => exchange.moved.extend(socket_id(call.tid, call.int(0))),
        SYS_getsockname if result == 0 => show_port(call, port),
        SYS_getpeername if result == 0 => show_port(call, SHOWN_CLIENT_PORT),
        _ => {}
    }
    Ok(None)
}
