//! Changes that Landlock does not govern: modes, owners, times and attributes, and in its early versions lengths.
//!
//! We open the file as the program would, and see where it is. The change is then made through that descriptor,
//! so that no other thread can swap the path for one outside.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
        },
    },
    path::{Path, PathBuf},
};

use libc::*;
use nix::{
    fcntl::{OFlag, OpenHow, ResolveFlag, openat2},
    sys::{
        stat::{UtimensatFlags, utimensat},
        time::TimeSpec,
    },
};
use spandrel_core::outcome::{Ending, Limit};

use super::Policy;
use crate::{
    confine::caps,
    files::{Files, streams::file_id},
    kernel::word,
    syscall::{Call, Reply, refuse},
    tracee::Tracee,
};

/// How a call names its file.
struct Target {
    /// The file itself if there is no path, or else the folder that the path starts from.
    descriptor: i32,
    path: Option<Vec<u8>>,
    follows_link: bool,
    /// The index of the first argument after these.
    rest: usize,
}

impl Target {
    fn of(call: &Call) -> Option<Self> {
        let at = |flags: i32| (call.int(0), flags & AT_SYMLINK_NOFOLLOW == 0, 2);
        let (descriptor, follows_link, rest) = match call.number {
            SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => {
                return Some(Self { descriptor: call.int(0), path: None, follows_link: true, rest: 1 });
            }
            SYS_utimensat | SYS_futimesat if call.arguments[1] == 0 => {
                return Some(Self { descriptor: call.int(0), path: None, follows_link: true, rest: 2 });
            }
            SYS_fchmodat | SYS_futimesat => at(0),
            SYS_fchmodat2 | SYS_utimensat => at(call.int(3)),
            SYS_fchownat => at(call.int(4)),
            SYS_lchown | SYS_lsetxattr | SYS_lremovexattr => (AT_FDCWD, false, 1),
            _ => (AT_FDCWD, true, 1),
        };
        let path = call.passed_path_at(*call.path_indices().first()?)?;
        // The C library changes a file that it has open under this name.
        let own_descriptor =
            path.strip_prefix(b"/proc/self/fd/").and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        Some(match own_descriptor {
            Some(descriptor) => Self { descriptor, path: None, follows_link, rest },
            None => Self {
                descriptor,
                path: Some(path).filter(|path| !path.is_empty() || descriptor == AT_FDCWD),
                follows_link,
                rest,
            },
        })
    }
}

pub(super) fn own_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The access and modification times that a call asks for, in the form of `utimensat`.
fn requested_times(call: &Call, address: u64) -> Option<[TimeSpec; 2]> {
    if address == 0 {
        return Some([TimeSpec::UTIME_NOW; 2]);
    }
    let bytes = call.tid.read_exact(address, if call.number == SYS_utime { 16 } else { 32 })?;
    let number = |index: usize| word(&bytes, 8 * index) as i64;
    Some([0, 1].map(|index| match call.number {
        SYS_utime => TimeSpec::new(number(index), 0),
        SYS_utimensat => TimeSpec::new(number(2 * index), number(2 * index + 1)),
        _ => TimeSpec::new(number(2 * index), number(2 * index + 1).saturating_mul(1000)),
    }))
}

pub(crate) fn change(policy: &mut Policy, tracee: &mut Tracee, call: &Call, files: &mut Files) -> Reply {
    files.workdir.mark_changed();
    if !policy.is_confined() {
        return Reply::Pass;
    }
    let Some(target) = Target::of(call) else { return refuse(EFAULT) };
    make_change(policy, tracee, call, files, &target)
        .unwrap_or_else(|error| refuse(error.raw_os_error().unwrap_or(EPERM)))
}

fn open_target(call: &Call, target: &Target) -> io::Result<File> {
    let start = if target.descriptor == AT_FDCWD {
        call.tid.proc_path("cwd")
    } else {
        call.tid.descriptor_path(target.descriptor)
    };
    let start = File::options().read(true).custom_flags(O_PATH).open(start)?;
    let Some(path) = &target.path else { return Ok(start) };
    let flags = OFlag::O_PATH | OFlag::O_CLOEXEC | if target.follows_link { OFlag::empty() } else { OFlag::O_NOFOLLOW };
    // Links under /proc/self would lead to our files, not the program's.
    let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS);
    Ok(openat2(start, Path::new(OsStr::from_bytes(path)), how)?.into())
}

fn make_change(
    policy: &mut Policy,
    tracee: &mut Tracee,
    call: &Call,
    files: &Files,
    target: &Target,
) -> io::Result<Reply> {
    let file = open_target(call, target)?;
    let (place, status) = (fs::read_link(own_path(&file))?, file.metadata()?);
    // Stdout stands for a file that the user could change, but the next run must find it as it was.
    if files.streams.ids.contains(&file_id(&status)) {
        return Ok(Reply::Answer(0));
    }
    if !policy.may_change(&place) {
        let place = place.as_os_str().as_bytes().escape_ascii();
        return Ok(policy.deny(format!("change the metadata of {place}"), EPERM));
    }
    if status.is_symlink() {
        return Ok(if call.number == SYS_fchmodat2 { refuse(EOPNOTSUPP) } else { Reply::Answer(0) });
    }
    let value = call.arguments[target.rest];
    match call.number {
        SYS_chmod | SYS_fchmod | SYS_fchmodat | SYS_fchmodat2 => {
            // We may be root, and must not leave a program that runs as root for anyone.
            fs::set_permissions(own_path(&file), Permissions::from_mode(value as u32 & 0o1777))?;
        }
        SYS_chown | SYS_fchown | SYS_lchown | SYS_fchownat => {
            let keeps = |index: usize, id: u32| [u32::MAX, id].contains(&(call.arguments[target.rest + index] as u32));
            // Root may give a file away, but ours stay ours, as its user id really does.
            if !policy.rules.is_powerless_root && (!keeps(0, status.uid()) || !keeps(1, status.gid())) {
                return Ok(refuse(EPERM));
            }
        }
        SYS_truncate if value as i64 > caps::FILE_BYTES as i64 => {
            return Ok(Reply::End(Ending::Capped(Limit::FileSize)));
        }
        SYS_truncate => nix::unistd::truncate(&own_path(&file), value as i64)?,
        SYS_utime | SYS_utimes | SYS_futimesat | SYS_utimensat => {
            let Some([accessed, modified]) = requested_times(call, value) else { return Ok(refuse(EFAULT)) };
            utimensat(nix::fcntl::AT_FDCWD, &own_path(&file), &accessed, &modified, UtimensatFlags::FollowSymlink)?;
            let shown = match modified.tv_nsec() {
                UTIME_OMIT => None,
                UTIME_NOW => Some([tracee.world.clock.start_seconds, 0]),
                nanoseconds => Some([modified.tv_sec() as u64, nanoseconds as u64]),
            };
            if let Some(time) = shown {
                tracee.world.file_status.set_time(file_id(&status), time);
            }
        }
        // Attributes are left to the kernel, which is safe only while nothing else runs. Those of the three
        // folders themselves would last into the next run.
        _ if tracee.tree.tasks.len() == 1 && !policy.rules.writable.contains(&place) => return Ok(Reply::Pass),
        _ => return Ok(refuse(EOPNOTSUPP)),
    }
    Ok(Reply::Answer(0))
}
