//! A Rust program that panics prints a message and exits. That counts as the abort which it stands for.

use spandrel_core::outcome::Ending;

use crate::syscall::Call;

pub(crate) const STATUS: u8 = 101;
pub(crate) const ENDING: Ending = Ending::Exited { code: STATUS };
const MESSAGE: &[u8] = b" panicked at ";
const BYTES_SEARCHED: u64 = 1024;

pub(crate) fn is_message(bytes: &[u8]) -> bool {
    bytes.windows(MESSAGE.len()).any(|window| window == MESSAGE)
}

/// The message is printed before the stack is unwound.
pub(crate) fn prints_message(call: &Call) -> bool {
    (call.number, call.int(0)) == (libc::SYS_write, libc::STDERR_FILENO)
        && is_message(&call.tid.read(call.arguments[1], call.arguments[2].min(BYTES_SEARCHED) as usize))
}
