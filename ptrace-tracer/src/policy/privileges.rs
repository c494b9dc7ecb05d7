//! A program that is started as root may give up its privileges, though it never really had them.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use libc::*;

use crate::{
    confine::filters,
    credentials,
    launch::FILTER_FLAGS,
    process_tree::ProcessTree,
    syscall::{Call, Reply, refuse},
};

/// `None` for a call that has nothing to do with privileges.
pub(crate) fn judge(tree: &mut ProcessTree, call: &Call) -> Option<Reply> {
    let own = &mut tree.process(call.tid).credentials;
    Some(match call.number {
        number if credentials::is_change(number) => Reply::Amend,
        number if filters::CREDENTIAL_QUERIES.contains(&number) => own.tell(call),
        SYS_capset => Reply::Answer(0),
        SYS_prctl if matches!(call.int(0), PR_CAPBSET_DROP | PR_SET_SECUREBITS) => Reply::Answer(0),
        SYS_chroot if own.is_privileged() => {
            let Some(path) = call.passed_path_at(0) else { return Some(refuse(EFAULT)) };
            match call.start_folder(0).join(OsStr::from_bytes(&path)).join(".").canonicalize() {
                Ok(folder) => {
                    own.root_folder = folder.parent().is_some().then(|| folder.into_os_string().into_vec());
                    Reply::Answer(0)
                }
                Err(error) => refuse(error.raw_os_error().unwrap_or(ENOENT)),
            }
        }
        _ => return None,
    })
}

/// For a change of ids, once the kernel has turned it down. Gives its result.
pub(crate) fn change_ids(tree: &mut ProcessTree, call: &Call) -> io::Result<i64> {
    if !std::mem::replace(&mut tree.task(call.tid).has_changed_ids, true) {
        call.tid.add_filter(&filters::for_changed_credentials(), FILTER_FLAGS)?;
    }
    Ok(tree.process(call.tid).credentials.change(call))
}
