//! The machine as a run sees it: idle, and with one core.

use std::{io, mem::offset_of};

use libc::{EINVAL, sysinfo};

use super::clock::UPTIME;
use crate::{
    kernel::set_word,
    syscall::{Call, Reply, refuse},
};

/// Every run is told that it has the first core alone.
pub(crate) fn tell_processor(call: &Call) -> Reply {
    match call.number {
        libc::SYS_getcpu => {
            call.answer_with(1, &[0; 4], 0);
            call.answer_with(0, &[0; 4], 0)
        }
        _ if call.arguments[1] < 8 => refuse(EINVAL),
        _ => call.answer_with(2, &1u64.to_le_bytes(), 8),
    }
}

/// Keeps the machine's size, and hides how busy it is.
pub(crate) fn system_info() -> io::Result<Vec<u8>> {
    let (mut shown, total) = (vec![0; size_of::<sysinfo>()], nix::sys::sysinfo::sysinfo()?.ram_total());
    set_word(&mut shown, offset_of!(sysinfo, uptime), UPTIME.as_secs());
    set_word(&mut shown, offset_of!(sysinfo, totalram), total);
    set_word(&mut shown, offset_of!(sysinfo, freeram), total / 2);
    set_word(&mut shown, offset_of!(sysinfo, mem_unit), 1);
    Ok(shown)
}
