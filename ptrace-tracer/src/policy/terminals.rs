//! Pseudo-terminals that a run makes for itself.
//!
//! Their far ends lie in /dev/pts among the user's own terminals, and Landlock cannot tell them apart. So it refuses
//! them all, and we open those of the run and hand them over.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    fs::{self, File},
    io::{self, IoSlice},
    mem::offset_of,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{FileTypeExt, MetadataExt, OpenOptionsExt},
            net::UnixListener,
        },
    },
    path::Path,
};

use libc::*;
use nix::sys::socket::{self, ControlMessage, MsgFlags};

use crate::{
    kernel::{Tid, procfs, set_word, word},
    process_tree::ProcessTree,
    syscall::{Call, Reply},
};

/// The major device number of every far end, whose minor number is its index.
const FAR_END_MAJOR: u32 = 136;
/// None of these types into a terminal, or reaches beyond it.
const SETTINGS: [Ioctl; 16] = [
    TIOCGPTN, TIOCSPTLCK, TIOCPKT, TIOCOUTQ, TIOCSWINSZ, TCSETS, TCSETSW, TCSETSF, TCSETS2, TCSETSW2, TCSETSF2, TCFLSH,
    TCSBRK, TCXONC, TIOCEXCL, TIOCNXCL,
];

/// That of the terminal whose near end the descriptor is.
fn index_of_master(tid: Tid, descriptor: i32) -> Option<i32> {
    procfs::descriptor_field(tid, descriptor, "tty-index:")
}

/// An index is not given to anyone else while the run holds its near end.
fn is_own(tree: &ProcessTree, index: i32) -> bool {
    let holds =
        |tid: Tid| procfs::descriptors(tid).into_iter().flatten().any(|one| index_of_master(tid, one) == Some(index));
    tree.processes.iter().any(|process| holds(process.id))
}

/// `None` unless the `ioctl` is a harmless one on a terminal of the run.
pub(crate) fn control(tree: &ProcessTree, call: &Call) -> Option<Reply> {
    let reply = match call.arguments[1] as u32 as Ioctl {
        TIOCGPTPEER => Reply::Amend,
        // Sessions and groups are only pretended.
        TIOCSCTTY | TIOCNOTTY | TIOCSPGRP => Reply::Answer(0),
        request if SETTINGS.contains(&request) => Reply::Pass,
        _ => return None,
    };
    let file =
        fs::metadata(call.tid.descriptor_path(call.int(0))).ok().filter(|file| file.file_type().is_char_device())?;
    let is_own_far_end = || major(file.rdev()) == FAR_END_MAJOR && is_own(tree, minor(file.rdev()) as i32);
    (index_of_master(call.tid, call.int(0)).is_some() || is_own_far_end()).then_some(reply)
}

/// For an open or a `TIOCGPTPEER` that Landlock has refused. Gives the descriptor if the terminal is the run's own.
pub(crate) fn open_far_end(tree: &ProcessTree, call: &Call, private_folder: &Path) -> Option<i64> {
    let (index, flags) = match call.number {
        SYS_ioctl => (index_of_master(call.tid, call.int(0))?, call.int(2)),
        _ => (str::from_utf8(call.path()?.strip_prefix(b"/dev/pts/")?).ok()?.parse().ok()?, call.open_flags()),
    };
    let mut options = File::options();
    options.read(flags & O_ACCMODE != O_WRONLY).write(flags & O_ACCMODE != O_RDONLY);
    options.custom_flags(O_NOCTTY | flags & O_NONBLOCK);
    let file = is_own(tree, index).then(|| options.open(format!("/dev/pts/{index}")))?.ok()?;
    hand_over(call.tid, &file, flags & O_CLOEXEC, &private_folder.join("socket"))
        .ok()
        .map(|descriptor| descriptor as i64)
}

/// Gives the task a copy of `file` as its lowest free descriptor, over a socket of ours at `address`.
fn hand_over(tid: Tid, file: &File, flags: i32, address: &Path) -> io::Result<u64> {
    let _ = fs::remove_file(address);
    let listener = UnixListener::bind(address)?;
    let socket = tid.inject(SYS_socket, &[AF_UNIX as u64, SOCK_STREAM as u64])?;
    let name = [&(AF_UNIX as u16).to_le_bytes(), address.as_os_str().as_bytes()].concat();
    tid.inject_with(SYS_connect, &name, |address| vec![socket, address, name.len() as u64])?;
    let (ours, _) = listener.accept()?;
    let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
    socket::sendmsg::<()>(ours.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
    let received = receive_descriptor(tid, socket)?;
    tid.inject(SYS_dup3, &[received, socket, flags as u64])?;
    tid.inject(SYS_close, &[received])?;
    Ok(socket)
}

fn receive_descriptor(tid: Tid, socket: u64) -> io::Result<u64> {
    const CONTROL: usize = size_of::<msghdr>();
    const CONTROL_BYTES: usize = size_of::<cmsghdr>() + 8;
    let mut message = [0; CONTROL + CONTROL_BYTES];
    let buffer = tid.push_buffer(tid.registers()?.rsp, &message).ok_or(io::ErrorKind::OutOfMemory)?;
    set_word(&mut message, offset_of!(msghdr, msg_control), buffer.address + CONTROL as u64);
    set_word(&mut message, offset_of!(msghdr, msg_controllen), CONTROL_BYTES as u64);
    tid.write(buffer.address, &message);
    let filled =
        tid.inject(SYS_recvmsg, &[socket, buffer.address]).map(|_| tid.read_exact(buffer.address, message.len()));
    buffer.release(tid);
    // Without a free number, the kernel drops the descriptor and leaves the header blank.
    let filled = filled?.filter(|message| word(message, CONTROL) != 0).ok_or(io::Error::from_raw_os_error(EMFILE))?;
    Ok(u64::from(word(&filled, CONTROL + size_of::<cmsghdr>()) as u32))
}
