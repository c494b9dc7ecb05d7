//! A server's sockets. Its port is moved to a free one of loopback, or its path to a free abstract name, and it is told
//! the port that it asked for.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    fs, io,
    mem::offset_of,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
};

use libc::*;
use spandrel_core::port::Port;

use super::{Exchange, Listener, client::Address};
use crate::{
    files::streams::{FileId, file_id},
    kernel::{Tid, set_word, word},
    policy::Policy,
    syscall::{Call, Reply, refuse},
};

/// The kernel picks another for each connection.
const SHOWN_CLIENT_PORT: u16 = 49152;
/// Where a `sockaddr_in` or `sockaddr_in6` has its port, most significant byte first.
const PORT_OFFSET: u64 = 2;
const UNIX_FAMILY: [u8; 2] = (AF_UNIX as u16).to_le_bytes();
/// They only read, and tell no more than /proc/net does.
const INTERFACE_QUESTIONS: [u64; 7] =
    [SIOCGIFNAME, SIOCGIFCONF, SIOCGIFFLAGS, SIOCGIFADDR, SIOCGIFNETMASK, SIOCGIFMTU, SIOCGIFINDEX];

pub(crate) fn socket_id(tid: Tid, descriptor: i32) -> Option<FileId> {
    fs::metadata(tid.descriptor_path(descriptor)).ok().map(|socket| file_id(&socket))
}

/// The kernel gives each socket its protocol's name as an attribute.
pub(crate) fn is_udp(tid: Tid, descriptor: i32) -> bool {
    let (path, mut name) = (format!("{}\0", tid.descriptor_path(descriptor).display()), [0u8; 32]);
    // SAFETY: both strings end in a NUL, and `name` has the room that is given.
    unsafe { getxattr(path.as_ptr().cast(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len()) };
    name.starts_with(b"UDP")
}

/// The family and port of an internet address.
pub(crate) fn read_address(tid: Tid, address: u64) -> Option<(i32, u16)> {
    let bytes = tid.read_exact(address, 4)?;
    let family = u16::from_le_bytes([bytes[0], bytes[1]]).into();
    [AF_INET, AF_INET6].contains(&family).then(|| (family, u16::from_be_bytes([bytes[2], bytes[3]])))
}

/// The path in the address that `bind` or `connect` is given, as `Port::Unix` spells it.
pub(crate) fn read_path(call: &Call) -> Option<Vec<u8>> {
    let address = call.tid.read(call.arguments[1], size_of::<sockaddr_un>().min(call.arguments[2] as u32 as usize));
    let until_nul = |name: &[u8]| name.iter().copied().take_while(|&byte| byte != 0).collect::<Vec<_>>();
    match address.strip_prefix(&UNIX_FAMILY)? {
        [0, name @ ..] => Some([b"@".to_vec(), until_nul(name)].concat()),
        path => Some(until_nul(path)),
    }
}

/// `./s`, `s` and `/spandrel/work/s` are one path to the user.
pub(crate) fn is_same_path(asked: &[u8], named: &str) -> bool {
    let (asked, named) = (String::from_utf8_lossy(asked), named.trim_start_matches("./"));
    std::path::Path::new(&*asked).ends_with(named)
}

/// Many containers have no `::1`.
fn loopback(family: i32) -> IpAddr {
    match family {
        AF_INET => Ipv4Addr::LOCALHOST.into(),
        _ if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok() => Ipv6Addr::LOCALHOST.into(),
        _ => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
    }
}

/// For port 0 the kernel picks a free one.
fn address_bytes(host: IpAddr, port: u16) -> Vec<u8> {
    let head = |family: i32| [(family as u16).to_le_bytes(), port.to_be_bytes()].concat();
    match host {
        IpAddr::V4(host) => [&head(AF_INET)[..], &host.octets(), &[0; 8]].concat(),
        IpAddr::V6(host) => [&head(AF_INET6)[..], &[0; 4], &host.octets(), &[0; 4]].concat(),
    }
}

/// Has the task make a call on the socket that fills a buffer and gives its length. Taking a copy of its descriptor
/// needs a capability in a container.
fn ask(call: &Call, number: i64, between: &[u64]) -> io::Result<Vec<u8>> {
    const ROOM: usize = 32;
    let buffer = [&[0; ROOM][..], &(ROOM as u64).to_le_bytes()].concat();
    let pushed = call.tid.push_buffer(call.stack_top, &buffer).ok_or(io::ErrorKind::OutOfMemory)?;
    let asked = call
        .tid
        .inject(number, &[&call.arguments[..1], between, &[pushed.address, pushed.address + ROOM as u64]].concat());
    let mut answer = call.tid.read(pushed.address, buffer.len());
    pushed.release(call.tid);
    let length = asked.map(|_| word(&answer, ROOM))?;
    answer.truncate(ROOM.min(length as usize));
    Ok(answer)
}

fn bound_address(call: &Call) -> io::Result<(SocketAddr, IpAddr)> {
    let [family, _, high, low, ..] = ask(call, SYS_getsockname, &[])?[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let host = loopback(family.into());
    Ok((SocketAddr::new(host.to_canonical(), u16::from_be_bytes([high, low])), host))
}

fn set_option(tid: Tid, descriptor: u64, (level, name): (i32, i32), value: &[u8]) -> io::Result<u64> {
    tid.inject_with(SYS_setsockopt, value, |at| vec![descriptor, level as u64, name as u64, at, value.len() as u64])
}

/// Overwrites the port in an address that a call has stored, if there was room for one.
fn show_port(tid: Tid, address: u64, port: u16) {
    if read_address(tid, address).is_some_and(|(_, real)| real != 0) {
        tid.write(address + PORT_OFFSET, &port.to_be_bytes());
    }
}

fn is_moved(exchange: &Exchange, call: &Call) -> bool {
    socket_id(call.tid, call.int(0)).is_some_and(|socket| exchange.moved.contains(&socket))
}

/// `None` leaves the call to the rules for all programs.
pub(crate) fn judge(policy: &mut Policy, exchange: &Exchange, call: &mut Call) -> Option<Reply> {
    let (port, is_confined) = (policy.rules.port.as_ref()?, policy.is_confined());
    Some(match call.number {
        SYS_socket => match (call.int(0), call.int(1) & !(SOCK_CLOEXEC | SOCK_NONBLOCK), call.int(2)) {
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | IPPROTO_TCP) => Reply::Pass,
            (AF_INET | AF_INET6, SOCK_DGRAM, 0 | IPPROTO_UDP) if is_confined => Reply::Amend,
            // For the system's log, which is not there. This kind cannot send to an address.
            (AF_UNIX, SOCK_DGRAM, _) if is_confined => {
                call.passed[1] = (call.int(1) & !SOCK_DGRAM | SOCK_SEQPACKET) as u64;
                Reply::Pass
            }
            // It lists the interfaces. To change anything, or to reach another process, takes a capability.
            (AF_NETLINK, _, NETLINK_ROUTE) => Reply::Pass,
            _ => return None,
        },
        SYS_ioctl if INTERFACE_QUESTIONS.contains(&(call.arguments[1] as u32).into()) => Reply::Pass,
        // The first would refuse the stand-in for a missing `::1`, and the second hide our connection until we speak.
        SYS_setsockopt
            if [(IPPROTO_IPV6, IPV6_V6ONLY), (IPPROTO_TCP, TCP_DEFER_ACCEPT)].contains(&(call.int(1), call.int(2))) =>
        {
            Reply::Answer(0)
        }
        SYS_setsockopt if is_confined && is_joining_group(call) => Reply::Answer(0),
        SYS_bind => return judge_bind(policy, call),
        SYS_listen if is_moved(exchange, call) => Reply::Amend,
        // It would bind the socket to every address of the machine.
        SYS_listen if is_confined => policy.deny("listen on another port", EACCES),
        SYS_connect if is_to_client(exchange, call, call.arguments[1]) => Reply::Answer(0),
        SYS_connect if is_confined && read_path(call).is_some_and(|path| path == b"/dev/log") => refuse(ENOENT),
        SYS_sendto | SYS_sendmsg => return judge_send(policy, exchange, call),
        SYS_recvfrom | SYS_recvmsg if port.takes_datagrams() => Reply::Amend,
        SYS_accept | SYS_accept4 | SYS_getsockname | SYS_getpeername => Reply::Amend,
        _ => return None,
    })
}

/// The kernel would tell the network.
fn is_joining_group(call: &Call) -> bool {
    matches!(
        (call.int(1), call.int(2)),
        (IPPROTO_IP, IP_ADD_MEMBERSHIP | IP_ADD_SOURCE_MEMBERSHIP)
            | (IPPROTO_IPV6, IPV6_ADD_MEMBERSHIP)
            | (IPPROTO_IP | IPPROTO_IPV6, MCAST_JOIN_GROUP | MCAST_JOIN_SOURCE_GROUP)
    )
}

fn judge_bind(policy: &mut Policy, call: &mut Call) -> Option<Reply> {
    let port = policy.rules.port.as_ref()?;
    let own = match (read_address(call.tid, call.arguments[1]), read_path(call), port) {
        (Some((family, asked)), ..) if Some(asked) == port.number() => address_bytes(loopback(family), 0),
        (_, Some(path), Port::Unix(named)) if is_same_path(&path, named) => UNIX_FAMILY.into(),
        _ if !policy.is_confined() => return None,
        (Some((_, asked)), ..) => return Some(policy.deny(format!("bind to port {asked}"), EACCES)),
        (_, Some(path), _) => return Some(policy.deny(format!("bind to unix:{}", path.escape_ascii()), EACCES)),
        _ => call
            .tid
            .read_exact(call.arguments[1], size_of::<sockaddr_nl>())
            .filter(|own| own[..2] == [AF_NETLINK as u8, 0])?,
    };
    call.substitute(1, &own);
    if call.passed == call.arguments {
        return Some(refuse(ENOMEM));
    }
    call.passed[2] = own.len() as u64;
    Some(if own[0] == AF_NETLINK as u8 { Reply::Pass } else { Reply::Amend })
}

fn is_to_client(exchange: &Exchange, call: &Call, address: u64) -> bool {
    exchange.takes_datagrams()
        && read_address(call.tid, address).is_some_and(|(_, port)| port == SHOWN_CLIENT_PORT)
        && socket_id(call.tid, call.int(0)) == exchange.listener.as_ref().map(|listener| listener.socket)
}

/// A datagram for the client loses its address, and goes where its socket is connected to. No other is sent.
fn judge_send(policy: &mut Policy, exchange: &Exchange, call: &mut Call) -> Option<Reply> {
    let is_message = call.number == SYS_sendmsg;
    // This flag connects, and Landlock does not see it.
    if policy.is_confined() && call.int(if is_message { 2 } else { 3 }) & MSG_FASTOPEN != 0 {
        return Some(policy.deny("connect", EACCES));
    }
    let header = is_message.then(|| call.tid.read_exact(call.arguments[1], size_of::<msghdr>())).flatten();
    let address = header.as_ref().map_or(if is_message { 0 } else { call.arguments[4] }, |header| word(header, 0));
    let is_to_kernel = || call.tid.read(address, 2) == [AF_NETLINK as u8, 0];
    if address == 0 || is_to_kernel() {
        return None;
    } else if !is_to_client(exchange, call, address) {
        return policy.is_confined().then(|| policy.deny("send a datagram elsewhere", EACCES));
    }
    let Some(mut header) = header else {
        call.passed[4..].fill(0);
        return Some(Reply::Pass);
    };
    for field in [offset_of!(msghdr, msg_name), offset_of!(msghdr, msg_namelen), offset_of!(msghdr, msg_controllen)] {
        set_word(&mut header, field, 0);
    }
    call.substitute(1, &header);
    Some(if call.passed == call.arguments { refuse(ENOMEM) } else { Reply::Pass })
}

/// For a call that `judge` has asked to amend.
pub(crate) fn amend(exchange: &mut Exchange, call: &Call, result: i64, port: &Port) -> io::Result<()> {
    let (tid, socket) = (call.tid, || socket_id(call.tid, call.int(0)));
    match call.number {
        _ if result < 0 => {}
        // Landlock does not govern UDP. Only a capability undoes this.
        SYS_socket => drop(set_option(tid, result as u64, (SOL_SOCKET, SO_BINDTODEVICE), b"lo\0")?),
        SYS_bind => {
            exchange.moved.extend(socket());
            after_bind(exchange, call, port)?;
        }
        SYS_listen if exchange.listener.is_none() && !port.takes_datagrams() => {
            let address = match port {
                Port::Unix(_) => Address::Unix(ask(call, SYS_getsockname, &[])?.get(3..).unwrap_or_default().into()),
                _ => {
                    // Otherwise a reply's second piece may wait for a timer. Connections inherit it.
                    set_option(tid, call.arguments[0], (IPPROTO_TCP, TCP_NODELAY), &1i32.to_le_bytes())?;
                    Address::Tcp(bound_address(call)?.0)
                }
            };
            exchange.listener = socket().map(|socket| Listener { socket, address });
        }
        SYS_accept | SYS_accept4 => {
            show_port(tid, call.arguments[1], SHOWN_CLIENT_PORT);
            exchange.connection = exchange.connection.or_else(|| socket_id(tid, result as i32));
        }
        SYS_getsockname => port.number().into_iter().for_each(|number| show_port(tid, call.arguments[1], number)),
        SYS_getpeername => show_port(tid, call.arguments[1], SHOWN_CLIENT_PORT),
        SYS_recvfrom => show_port(tid, call.arguments[4], SHOWN_CLIENT_PORT),
        SYS_recvmsg => show_port(tid, tid.read_word(call.arguments[1]).unwrap_or(0), SHOWN_CLIENT_PORT),
        _ => {}
    }
    Ok(())
}

fn after_bind(exchange: &mut Exchange, call: &Call, port: &Port) -> io::Result<()> {
    if let Port::Unix(_) = port {
        // The server may go on to change the mode of its socket's file. Landlock decides whether there can be one.
        if read_path(call).is_some_and(|path| !path.starts_with(b"@")) {
            let _ = call.tid.inject(SYS_mknod, &[call.arguments[1] + 2, (S_IFREG | 0o777).into()]);
        }
    } else if port.takes_datagrams()
        && exchange.listener.is_none()
        && ask(call, SYS_getsockopt, &[SOL_SOCKET as u64, SO_TYPE as u64])? == SOCK_DGRAM.to_le_bytes()
    {
        let (server, host) = bound_address(call)?;
        let (address, client) = Address::of_udp(server)?;
        let client = address_bytes(host, client.port());
        call.tid.inject_with(SYS_connect, &client, |at| vec![call.arguments[0], at, client.len() as u64])?;
        exchange.listener = socket_id(call.tid, call.int(0)).map(|socket| Listener { socket, address });
    }
    Ok(())
}
