//! Opening, creating and removing files, which Landlock governs.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::*;

use super::Policy;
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

/// Landlock refuses in silence, so its refusals are picked out of the results.
pub(crate) fn note_refusal(policy: &mut Policy, call: &Call, result: i64) {
    let verb = match call.number {
        _ if result != -i64::from(EACCES) && result != -i64::from(EXDEV) => return,
        SYS_open | SYS_openat | SYS_creat if call.open_flags() as u32 & OPEN_TO_CHANGE != 0 => "write",
        SYS_mkdir | SYS_mkdirat | SYS_mknod | SYS_mknodat => "create",
        SYS_unlink | SYS_unlinkat | SYS_rmdir => "remove",
        SYS_rename | SYS_renameat | SYS_renameat2 => "rename",
        SYS_link | SYS_linkat | SYS_symlink | SYS_symlinkat => "link",
        _ => return,
    };
    let paths = call.path_indices().iter().filter_map(|&index| call.path_at(index));
    let paths: Vec<_> = paths.map(|path| path.escape_ascii().to_string()).collect();
    policy.deny(format!("{verb} {}", paths.join(" ")), EACCES);
}
