//! Renames and links from one folder to another, which the first version of Landlock refuses outright.
//!
//! We make those that stay within what the run may change, through descriptors, so that no thread can swap a folder.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    },
};

use libc::*;
use nix::{
    fcntl::{AtFlags, OFlag, OpenHow, RenameFlags, ResolveFlag, openat2, renameat2},
    unistd::linkat,
};

use super::{Policy, metadata::own_path};
use crate::syscall::Call;

/// The folder and the name that an argument leads to, if the run may change that folder.
fn entry(policy: &Policy, call: &Call, index: usize) -> Option<(OwnedFd, OsString)> {
    let path = call.passed_path_at(index)?;
    let last_byte = path.iter().rposition(|&byte| byte != b'/')?;
    let name_start = path[..last_byte].iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let (folder, name) = path.split_at(name_start);
    let start = File::options().read(true).custom_flags(O_PATH).open(call.start_folder(index)).ok()?;
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS);
    let folder = openat2(start, &[folder, b"."].concat()[..], how).ok()?;
    policy.may_change(&fs::read_link(own_path(&folder)).ok()?).then(|| (folder, OsStr::from_bytes(name).into()))
}

/// For a rename or link that the kernel has refused with `EXDEV`. `None` lets that stand.
pub(crate) fn make(policy: &Policy, call: &Call) -> Option<i64> {
    let &[from, to] = call.path_indices() else { return None };
    let ((old_folder, old_name), (new_folder, new_name)) = (entry(policy, call, from)?, entry(policy, call, to)?);
    let made = match call.number {
        SYS_link | SYS_linkat => {
            let follows = call.number == SYS_linkat && call.int(4) & AT_SYMLINK_FOLLOW != 0;
            // A link that is followed, also by a slash after its name, may lead anywhere.
            if old_name.as_bytes().ends_with(b"/") || follows && own_path(&old_folder).join(&old_name).is_symlink() {
                return None;
            }
            linkat(old_folder, &*old_name, new_folder, &*new_name, AtFlags::empty())
        }
        _ => {
            let flags = if call.number == SYS_renameat2 { call.arguments[4] as u32 } else { 0 };
            let flags = RenameFlags::from_bits_truncate(flags) - RenameFlags::RENAME_WHITEOUT;
            renameat2(old_folder, &*old_name, new_folder, &*new_name, flags)
        }
    };
    Some(made.map_or_else(|errno| -(errno as i64), |()| 0))
}
