//! In a lenient run, a change outside is made to a copy, and a socket seems to work. Landlock holds all the same.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use libc::*;
use nix::unistd::{AccessFlags, access};

use super::{Policy, files};
use crate::{
    confine::caps,
    files::{scratch::TEMPORARY, workdir::Workdir},
    syscall::{Call, Reply},
};

const MAX_COPIES: usize = 64;

/// Whether the user could change the file, or make it.
fn is_permitted(place: &Path) -> bool {
    let judged = if place.exists() { Some(place) } else { place.parent() };
    judged.is_some_and(|path| access(path, AccessFlags::W_OK).is_ok())
}

/// A folder's copy is empty, and so is a device's. No link is followed that the program may have put in its place.
fn make_copy(place: &Path, copy: &Path) -> io::Result<()> {
    match place.metadata() {
        Ok(status) if status.is_dir() => fs::create_dir(copy),
        Ok(status) if status.is_file() => {
            io::copy(&mut File::open(place)?.take(caps::FILE_BYTES), &mut File::create_new(copy)?).map(drop)
        }
        Ok(_) => File::create_new(copy).map(drop),
        Err(_) => Ok(()),
    }
}

/// Turns the call's paths to the copies, and answers it if that is all that it takes.
pub(crate) fn divert(policy: &mut Policy, call: &mut Call, workdir: &mut Workdir) -> Option<Reply> {
    for (index, place) in files::places(call) {
        let copy_of = |number: usize| workdir.scratch.root().join(TEMPORARY).join(format!(".copy.{number}"));
        let mut earlier = policy
            .copied
            .iter()
            .enumerate()
            .filter_map(|(number, copied)| Some((number, place.strip_prefix(copied).ok()?)));
        if let Some((number, rest)) = earlier.next() {
            let copy: PathBuf = copy_of(number).components().chain(rest.components()).collect();
            call.substitute_path(index, copy.as_os_str().as_bytes());
            continue;
        }
        let is_own_device =
            place.starts_with("/dev") && (policy.rules.readable.holds(&place) || place.starts_with("/dev/pts"));
        let is_denied = files::change_of(call).is_some() && !policy.may_change(&place) && !is_own_device;
        let copy = copy_of(policy.copied.len());
        if is_denied && is_permitted(&place) && policy.copied.len() < MAX_COPIES && make_copy(&place, &copy).is_ok() {
            workdir.mark_changed();
            policy.copied.push(place);
            call.substitute_path(index, copy.as_os_str().as_bytes());
        }
    }
    if policy.rules.port.is_some() {
        return None;
    }
    match call.number {
        SYS_socket => {
            let kind = SOCK_STREAM | call.int(1) & (SOCK_CLOEXEC | SOCK_NONBLOCK);
            call.passed[..3].copy_from_slice(&[AF_UNIX as u64, kind as u64, 0]);
            Some(Reply::Pass)
        }
        SYS_setsockopt => Some(Reply::Answer(0)),
        SYS_sendto if call.arguments[4] != 0 => Some(Reply::Answer(call.arguments[2] as i64)),
        _ => None,
    }
}
