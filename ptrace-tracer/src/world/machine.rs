//! The machine as a run sees it: idle, and with one core.

use std::mem::offset_of;

use libc::{EINVAL, sysinfo};

use super::clock::UPTIME;
use crate::{
    kernel::{set_word, word},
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
pub(crate) fn amend_system_info(call: &Call, result: i64) {
    if let Some(real) = call.tid.read_exact(call.arguments[0], size_of::<sysinfo>()).filter(|_| result == 0) {
        let mut shown = vec![0; real.len()];
        let total = word(&real, offset_of!(sysinfo, totalram));
        set_word(&mut shown, offset_of!(sysinfo, uptime), UPTIME.as_secs());
        set_word(&mut shown, offset_of!(sysinfo, totalram), total);
        set_word(&mut shown, offset_of!(sysinfo, freeram), total / 2);
        set_word(&mut shown, offset_of!(sysinfo, mem_unit), 1);
        call.tid.write(call.arguments[0], &shown);
    }
}
