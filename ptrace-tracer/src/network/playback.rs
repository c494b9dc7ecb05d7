//! A dialogue with a server that a debugger holds. No tracer of ours moves its port, so it gets a network of its own.

use std::{
    fs,
    io::{self, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::Path,
    rc::Rc,
    thread,
    time::Duration,
};

use nix::{
    sched::{CloneFlags, unshare},
    sys::{prctl, signal::Signal},
    unistd::{ForkResult, fork, getegid, geteuid, setsid},
};
use spandrel_core::{port::Port, system_test::SystemTest};

use super::client::{Address, Client};
use crate::kernel::{Tid, checked, procfs};

const LOOK_EVERY: Duration = Duration::from_millis(10);

/// Moves this process, which has one thread and is to become the server, to a network with nothing but loopback, and
/// leaves a client there. `folder` is the server's working directory.
pub(crate) fn start(port: &Port, test: &SystemTest, folder: &Path) -> io::Result<()> {
    let (user, group, server) = (geteuid(), getegid(), Tid(std::process::id() as i32));
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    raise_loopback()?;
    // Where it cannot be changed, only the ports below 1024 are lost.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    // SAFETY: the process has one thread, or it could not have had a user namespace.
    if let ForkResult::Child = unsafe { fork() }? {
        // Ctrl-C is for the debugger.
        let _ = setsid().and(prctl::set_pdeathsig(Signal::SIGKILL));
        play(port, test, folder, server);
        // Its end would be a signal to the server.
        loop {
            thread::park();
        }
    }
    Ok(())
}

fn raise_loopback() -> io::Result<()> {
    let mut request = [0u8; size_of::<libc::ifreq>()];
    request[..2].copy_from_slice(b"lo");
    request[libc::IFNAMSIZ] = libc::IFF_UP as u8;
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: the request reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, request.as_ptr()) }).map(drop)
}

/// One that the debugger has stopped does not wait.
fn await_turn(server: Tid, mut meanwhile: impl FnMut()) {
    let is_waiting = |task: io::Result<fs::DirEntry>| {
        let tid = task.ok().and_then(|task| task.file_name().to_str()?.parse().ok());
        tid.and_then(|tid| procfs::activity(Tid(tid))).is_some_and(|activity| activity.is_blocked)
    };
    let mut quiet_looks = 0;
    while quiet_looks < 2 {
        thread::sleep(LOOK_EVERY);
        meanwhile();
        let is_quiet = fs::read_dir(server.proc_path("task")).is_ok_and(|mut tasks| tasks.all(is_waiting));
        quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
    }
}

fn connect(port: &Port, folder: &Path) -> Option<Client> {
    let hosts = |number| [SocketAddr::from((Ipv4Addr::LOCALHOST, number)), (Ipv6Addr::LOCALHOST, number).into()];
    match port {
        Port::Tcp(number) => hosts(*number).into_iter().find_map(|host| Client::connect(&Address::Tcp(host)).ok()),
        Port::Udp(number) => {
            // The network is the server's alone, so any socket with that port is its own.
            let is_bound =
                |table: &str| fs::read_to_string(table).is_ok_and(|text| text.contains(&format!(":{number:04X} ")));
            let (host, _) = hosts(*number)
                .into_iter()
                .zip(["/proc/net/udp", "/proc/net/udp6"])
                .find(|(_, table)| is_bound(table))?;
            Client::connect(&Address::of_udp(host).ok()?.0).ok()
        }
        Port::Unix(path) => match path.strip_prefix('@') {
            Some(name) => Client::connect(&Address::Unix(name.into())).ok(),
            // Any other socket is not the server's, which can make none there.
            None => {
                let path = folder.join(path).canonicalize().ok().filter(|path| path.starts_with(folder))?;
                Some(Client::new(Rc::new(UnixStream::connect(path).ok()?.into()), false))
            }
        },
    }
}

fn play(port: &Port, test: &SystemTest, folder: &Path, server: Tid) {
    let mut client = loop {
        await_turn(server, || {});
        if let Some(client) = connect(port, folder) {
            break client;
        }
    };
    let show_replies = |client: &mut Client| {
        let mut replies = Vec::new();
        client.receive(&mut replies, usize::MAX);
        let _ = io::stdout().write_all(&replies).and(io::stdout().flush());
    };
    for mut rest in test.messages() {
        while !rest.is_empty() {
            await_turn(server, || show_replies(&mut client));
            rest = &rest[client.send(rest)..];
        }
    }
    await_turn(server, || show_replies(&mut client));
    if !client.takes_datagrams {
        client.half_close();
    }
    while !client.is_closed {
        await_turn(server, || show_replies(&mut client));
    }
}
