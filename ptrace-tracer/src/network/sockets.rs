//! A server's sockets. Its port is moved to a free one of loopback, or its path to a free abstract name, and it is told
//! the port that it asked for.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{fs, io, mem::offset_of};

use libc::*;
use spandrel_agent::turn_rules::MAX_SENT_AT_ONCE;
use spandrel_core::port::Port;

use super::{
    Exchange, Listener,
    listener::{CLIENT_NAME, CLIENT_PORT, UNIX_FAMILY, address_bytes, loopback, set_option},
};
use crate::{
    files::streams::{FileId, file_id},
    kernel::{Tid, set_word, word},
    policy::Policy,
    syscall::{Call, Reply, refuse},
};

/// Where a `sockaddr_in` or `sockaddr_in6` has its port, most significant byte first.
const PORT_OFFSET: u64 = 2;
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

/// For `bind` and `connect`.
fn given_path(call: &Call) -> Option<Vec<u8>> {
    read_path(call.tid, call.arguments[1], call.arguments[2])
}

/// The path in an address, as `Port::Unix` spells it.
pub(crate) fn read_path(tid: Tid, address: u64, length: u64) -> Option<Vec<u8>> {
    let address = tid.read(address, size_of::<sockaddr_un>().min(length as u32 as usize));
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

/// Overwrites the port in an address that a call has stored, if there was room for one.
fn show_port(tid: Tid, address: u64, port: u16) {
    if read_address(tid, address).is_some_and(|(_, real)| real != 0) {
        tid.write(address + PORT_OFFSET, &port.to_be_bytes());
    }
}

/// The kernel picks another port or name for each client.
fn show_client(tid: Tid, address: u64) {
    let name = tid.read(address, CLIENT_NAME.len());
    if name.strip_prefix(&CLIENT_NAME[..3]).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)) {
        tid.write(address, &CLIENT_NAME);
    }
    show_port(tid, address, CLIENT_PORT);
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
            // For the client, or for the system's log, which is not there. This kind cannot send to an address.
            (AF_UNIX, SOCK_DGRAM, _) if is_confined || matches!(port, Port::Unix(_)) => {
                call.passed[1] = (call.int(1) & !SOCK_DGRAM | SOCK_SEQPACKET) as u64;
                Reply::Amend
            }
            // It lists the interfaces. To change anything, or to reach another process, takes a capability.
            (AF_NETLINK, _, NETLINK_ROUTE) => Reply::Pass,
            _ => return None,
        },
        SYS_socketpair if (call.int(0), call.int(1) & !(SOCK_CLOEXEC | SOCK_NONBLOCK)) == (AF_UNIX, SOCK_STREAM) => {
            Reply::Amend
        }
        SYS_ioctl if INTERFACE_QUESTIONS.contains(&(call.arguments[1] as u32).into()) => Reply::Pass,
        // A master asks for a signal when a worker writes to it, and starts none if that is refused. It gets no such signal.
        SYS_ioctl if is_confined && call.arguments[1] as u32 == FIOASYNC as u32 => Reply::Answer(0),
        SYS_fcntl if is_confined && call.int(1) == F_SETOWN => Reply::Answer(0),
        // The first would refuse the stand-in for a missing `::1`, and the second hide our connection until we speak.
        SYS_setsockopt
            if [(IPPROTO_IPV6, IPV6_V6ONLY), (IPPROTO_TCP, TCP_DEFER_ACCEPT)].contains(&(call.int(1), call.int(2))) =>
        {
            Reply::Answer(0)
        }
        SYS_setsockopt if is_confined && names_other_hosts(call) => Reply::Answer(0),
        SYS_bind => return judge_bind(policy, call),
        SYS_listen if is_moved(exchange, call) => Reply::Amend,
        // It would bind the socket to every address of the machine.
        SYS_listen if is_confined => policy.deny("listen on another port", EACCES),
        SYS_connect if is_to_client(exchange, call, call.arguments[1]) => Reply::Answer(0),
        SYS_connect if is_confined && given_path(call).is_some_and(|path| path == b"/dev/log") => refuse(ENOENT),
        SYS_sendto | SYS_sendmsg | SYS_sendmmsg => return judge_send(policy, exchange, call),
        SYS_recvfrom | SYS_recvmsg if exchange.takes_datagrams() => Reply::Amend,
        // The next message comes only once the server has dealt with this one.
        SYS_recvmmsg => {
            call.passed[2] = u64::from(call.arguments[2] as u32).min(1);
            Reply::Amend
        }
        SYS_accept | SYS_accept4 | SYS_getsockname | SYS_getpeername => Reply::Amend,
        _ => return None,
    })
}

/// The kernel would tell the network of a group that is joined, and send packets by a route that is given.
fn names_other_hosts(call: &Call) -> bool {
    matches!(
        (call.int(1), call.int(2)),
        (IPPROTO_IP, IP_ADD_MEMBERSHIP | IP_ADD_SOURCE_MEMBERSHIP | IP_OPTIONS)
            | (IPPROTO_IPV6, IPV6_ADD_MEMBERSHIP | IPV6_RTHDR | IPV6_2292RTHDR | IPV6_2292PKTOPTIONS)
            | (IPPROTO_IP | IPPROTO_IPV6, MCAST_JOIN_GROUP | MCAST_JOIN_SOURCE_GROUP)
    )
}

fn judge_bind(policy: &mut Policy, call: &mut Call) -> Option<Reply> {
    let port = policy.rules.port.as_ref()?;
    let own = match (read_address(call.tid, call.arguments[1]), given_path(call), port) {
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
    let names_client = || {
        read_address(call.tid, address).is_some_and(|(_, port)| port == CLIENT_PORT)
            || call.tid.read(address, CLIENT_NAME.len()) == CLIENT_NAME
    };
    exchange.takes_datagrams()
        && names_client()
        && socket_id(call.tid, call.int(0)) == exchange.listener.as_ref().map(|listener| listener.socket)
}

/// A datagram for the client loses its address, and goes where its socket is connected to. No other is sent.
fn judge_send(policy: &mut Policy, exchange: &Exchange, call: &mut Call) -> Option<Reply> {
    // This flag connects, and Landlock does not see it.
    if policy.is_confined() && call.int(if call.number == SYS_sendmsg { 2 } else { 3 }) & MSG_FASTOPEN != 0 {
        return Some(policy.deny("connect", EACCES));
    }
    let length = match call.number {
        SYS_sendto => 0,
        SYS_sendmsg => size_of::<msghdr>(),
        _ => size_of::<mmsghdr>() * u64::from(call.arguments[2] as u32).min(MAX_SENT_AT_ONCE) as usize,
    };
    let Some(mut headers) = call.tid.read_exact(call.arguments[1], length) else { return Some(refuse(EFAULT)) };
    let mut addresses: Vec<_> = headers.chunks(size_of::<mmsghdr>()).map(|header| word(header, 0)).collect();
    addresses.extend((call.number == SYS_sendto).then_some(call.arguments[4]));
    addresses.retain(|&address| address != 0 && call.tid.read(address, 2) != [AF_NETLINK as u8, 0]);
    // Its control messages could name another interface or a route.
    let is_udp = call.number != SYS_sendto && is_udp(call.tid, call.int(0));
    if !addresses.iter().all(|&address| is_to_client(exchange, call, address)) {
        return policy.is_confined().then(|| policy.deny("send a datagram elsewhere", EACCES));
    } else if addresses.is_empty() && !is_udp && call.number != SYS_sendmmsg {
        return None;
    } else if call.number == SYS_sendto {
        call.passed[4..].fill(0);
        return Some(Reply::Pass);
    }
    for header in
        headers.chunks_mut(size_of::<mmsghdr>()).filter(|header| is_udp || addresses.contains(&word(header, 0)))
    {
        for field in [offset_of!(msghdr, msg_name), offset_of!(msghdr, msg_namelen), offset_of!(msghdr, msg_controllen)]
        {
            set_word(header, field, 0);
        }
    }
    call.substitute(1, &headers);
    if call.passed == call.arguments {
        return Some(refuse(ENOMEM));
    } else if call.number == SYS_sendmsg {
        return Some(Reply::Pass);
    }
    call.passed[2] = (length / size_of::<mmsghdr>()) as u64;
    Some(Reply::Amend)
}

/// For a call that `judge` has asked to amend.
pub(crate) fn amend(exchange: &mut Exchange, call: &Call, result: i64, port: &Port) -> io::Result<()> {
    let (tid, socket) = (call.tid, || socket_id(call.tid, call.int(0)));
    match call.number {
        _ if result < 0 => {}
        SYS_socket if call.int(0) == AF_UNIX => exchange.stand_ins.extend(socket_id(tid, result as i32)),
        // Landlock does not govern UDP. Only a capability undoes this.
        SYS_socket => drop(set_option(tid, result as u64, (SOL_SOCKET, SO_BINDTODEVICE), b"lo\0")?),
        SYS_socketpair => {
            let ends = tid.read_word(call.arguments[3]).unwrap_or(u64::MAX);
            let ends = socket_id(tid, ends as i32).zip(socket_id(tid, (ends >> 32) as i32));
            exchange.pairs.extend(ends.map(<[_; 2]>::from));
        }
        SYS_bind => {
            exchange.moved.extend(socket());
            after_bind(exchange, call, port)?;
        }
        SYS_listen if exchange.listener.is_none() && !port.takes_datagrams() => {
            exchange.listener = Some(Listener::of_stream(call, port)?);
        }
        SYS_accept | SYS_accept4 => {
            show_client(tid, call.arguments[1]);
            exchange.connection = exchange.connection.or_else(|| socket_id(tid, result as i32));
        }
        SYS_getsockname => port.number().into_iter().for_each(|number| show_port(tid, call.arguments[1], number)),
        SYS_getpeername => show_client(tid, call.arguments[1]),
        SYS_recvfrom => show_client(tid, call.arguments[4]),
        SYS_recvmsg | SYS_recvmmsg => show_client(tid, tid.read_word(call.arguments[1]).unwrap_or(0)),
        SYS_sendmmsg => {
            for length in (0..result as usize).map(|index| index * size_of::<mmsghdr>() + offset_of!(mmsghdr, msg_len))
            {
                tid.write(call.arguments[1] + length as u64, &tid.read(call.passed[1] + length as u64, 4));
            }
        }
        _ => {}
    }
    Ok(())
}

fn after_bind(exchange: &mut Exchange, call: &Call, port: &Port) -> io::Result<()> {
    // The server may go on to change the mode of its socket's file. Landlock decides whether there can be one.
    if given_path(call).is_some_and(|path| !path.starts_with(b"@")) {
        let _ = call.tid.inject(SYS_mknod, &[call.arguments[1] + 2, (S_IFREG | 0o777).into()]);
    }
    let is_stand_in = || socket_id(call.tid, call.int(0)).is_some_and(|socket| exchange.stand_ins.contains(&socket));
    match *port {
        _ if exchange.listener.is_some() => {}
        Port::Udp(number) if is_udp(call.tid, call.int(0)) => exchange.listener = Some(Listener::of_udp(call, number)?),
        Port::Unix(_) if is_stand_in() => exchange.listener = Some(Listener::of_stand_in(call)?),
        _ => {}
    }
    Ok(())
}
