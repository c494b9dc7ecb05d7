//! Opening, creating and removing files, which Landlock governs.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::path::PathBuf;

use libc::*;
use nix::unistd::{AccessFlags, access};

use super::{Policy, denial};
use crate::{
    confine::filters::{OPEN_TO_CHANGE, TRUNCATING_WITHOUT_WRITING},
    files::workdir::Workdir,
    syscall::{Call, Reply},
};

pub(crate) fn open(policy: &mut Policy, call: &Call, workdir: &mut Workdir) -> Reply {
    let flags = call.open_flags();
    if flags as u32 & OPEN_TO_CHANGE != 0 {
        if TRUNCATING_WITHOUT_WRITING.contains(&(flags & (O_TRUNC | O_ACCMODE))) && policy.is_confined() {
            return policy.deny("truncating a file that is not opened to write", EACCES);
        }
        if call.path().is_some_and(|path| path == b"/dev/null") {
            return Reply::Pass;
        }
        workdir.mark_changed();
        let may_create = flags & O_CREAT != 0 || flags & O_TMPFILE == O_TMPFILE;
        if may_create && let cap @ Reply::End(_) = create(policy, workdir) {
            return cap;
        }
    }
    if call.names_device { Reply::Amend } else { Reply::Pass }
}

pub(crate) fn create(policy: &mut Policy, workdir: &mut Workdir) -> Reply {
    workdir.mark_changed();
    policy.count_creation()
}

/// What the call does to the files that it names, in a word, if it changes them.
pub(super) fn change_of(call: &Call) -> Option<&'static str> {
    Some(match call.number {
        SYS_open | SYS_openat | SYS_creat if call.open_flags() as u32 & OPEN_TO_CHANGE != 0 => "write",
        SYS_mkdir | SYS_mkdirat | SYS_mknod | SYS_mknodat | SYS_symlink | SYS_symlinkat => "create",
        SYS_unlink | SYS_unlinkat | SYS_rmdir => "remove",
        SYS_rename | SYS_renameat | SYS_renameat2 => "rename",
        SYS_link | SYS_linkat => "link",
        _ => return None,
    })
}

/// The indices of the arguments that name files, and where each leads. What a new link is to hold is only text.
pub(super) fn places(call: &Call) -> Vec<(usize, PathBuf)> {
    let text = usize::from(matches!(call.number, SYS_symlink | SYS_symlinkat));
    call.path_indices()[text..].iter().filter_map(|&index| Some((index, call.place(index)?))).collect()
}

/// Landlock refuses in silence, so its refusals are picked out of the results.
pub(crate) fn note_refusal(policy: &mut Policy, call: &Call, result: i64) {
    if result != -i64::from(EACCES) && result != -i64::from(EXDEV) || !policy.is_confined() {
        return;
    }
    let reads = matches!(call.number, SYS_open | SYS_openat | SYS_execve | SYS_execveat);
    for (_, place) in places(call) {
        let verb = match change_of(call) {
            Some(verb) if !policy.may_change(&place) => verb,
            None if reads && !policy.rules.readable.holds(&place) && access(&place, AccessFlags::R_OK).is_ok() => {
                "read"
            }
            _ => continue,
        };
        policy.deny(denial::of_path(verb, &place), EACCES);
    }
}
