//! The fixed names under which a run sees the scratch folder, and its own processes in /proc.

use std::{fs, os::unix::ffi::OsStringExt};

use libc::*;

use super::ids::Ids;
use crate::{
    files::scratch::{SHOWN_ROOT, Scratch, TEMPORARY},
    syscall::{Call, Reply, refuse},
};

/// The path that the kernel must get, if that is not the one the program gave.
pub(crate) fn real_path(path: &[u8], scratch: &Scratch, ids: &Ids) -> Option<Vec<u8>> {
    scratch.real_path(path).or_else(|| {
        let rest = path.strip_prefix(b"/proc/")?;
        let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let tid = ids.real_id(str::from_utf8(digits).ok()?.parse().ok()?)?;
        Some([format!("/proc/{}", tid.0).as_bytes(), rest].concat())
    })
}

pub(crate) fn translate(call: &mut Call, scratch: &Scratch, ids: &Ids) {
    for &index in call.path_indices() {
        let Some(mut path) = call.path_at(index) else { continue };
        // `tmpfile` pays no heed to TMPDIR.
        if call.number == SYS_openat && call.open_flags() & O_TMPFILE == O_TMPFILE && path == b"/tmp" {
            path = format!("{SHOWN_ROOT}/{TEMPORARY}").into();
        }
        if let Some(mut real) = real_path(&path, scratch, ids) {
            real.push(0);
            call.substitute(index, &real);
        }
        call.names_random_device |= path.ends_with(b"random");
    }
}

pub(crate) fn current_folder(call: &Call, scratch: &Scratch) -> Reply {
    let real = fs::read_link(call.tid.proc_path("cwd")).unwrap_or_default().into_os_string().into_vec();
    let Some(mut shown) = scratch.shown_path(&real) else { return Reply::Pass };
    if shown.ends_with(b" (deleted)") {
        return refuse(ENOENT);
    }
    shown.push(0);
    if shown.len() as u64 > call.arguments[1] {
        refuse(ERANGE)
    } else {
        call.answer_with(0, &shown, shown.len() as i64)
    }
}

pub(crate) fn amend_link(call: &Call, length: i64, scratch: &Scratch) -> i64 {
    let buffer = call.arguments[if call.number == SYS_readlink { 1 } else { 2 }];
    let real = call.tid.read(buffer, length.max(0) as usize);
    let Some(mut shown) = scratch.shown_path(&real) else { return length };
    let shown_length = shown.len();
    shown.resize(real.len(), 0);
    call.tid.write(buffer, &shown);
    shown_length as i64
}
