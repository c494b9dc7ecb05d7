//! A Rust program that panics prints a message and exits. That counts as the abort which it stands for.

use spandrel_core::outcome::{Ending, Stack};

use super::{Findings, Supervisor};
use crate::syscalls::Call;

pub(crate) const ENDING: Ending = Ending::Exited { code: 101 };
const MESSAGE: &[u8] = b" panicked at ";
const BYTES_SEARCHED: u64 = 1024;

pub(crate) fn is_message(bytes: &[u8]) -> bool {
    bytes.windows(MESSAGE.len()).any(|window| window == MESSAGE)
}

impl Findings {
    /// `stack` is that of the first panic, if there was one.
    pub(crate) fn take_panic(&mut self, stack: Option<Stack>) {
        if self.ending == Some(ENDING) && stack.is_some() {
            (self.ending, self.stack) = (Some(Ending::Signalled { signal: libc::SIGABRT as u8 }), stack);
        }
    }
}

impl Supervisor<'_> {
    /// The message is printed before the stack is unwound.
    pub(crate) fn look_for_panic(&mut self, call: &Call) {
        if self.findings.panic_stack.is_none()
            && (call.number, call.int(0)) == (libc::SYS_write, libc::STDERR_FILENO)
            && is_message(&call.tid.read(call.arguments[1], call.arguments[2].min(BYTES_SEARCHED) as usize))
        {
            self.findings.panic_stack = self.stack(call.tid).ok();
        }
    }
}
