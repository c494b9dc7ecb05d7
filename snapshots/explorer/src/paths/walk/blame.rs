//! The place in the user's code that a crash or an open path is reported at.

use spandrel_context::{FaultKind, Gpr, PathEnding};
use spandrel_core::partition::Key;

use super::{End, Event, Walker, code};
use crate::paths::arena;

/// How far above the stack pointer the call that left the user's code is looked for.
const CALLER_SEARCH_BYTES: u64 = 64 << 10;
const CALLERS: usize = 2;

impl Walker<'_> {
    pub(super) fn crash(&mut self, kind: FaultKind, at: u64) -> Event {
        Event::End(End::Crashed(PathEnding::Crashed { kind, offset: self.user_offset(at) }))
    }

    /// `at`, or the call in the user's code that led there.
    pub(super) fn user_offset(&mut self, at: u64) -> u32 {
        let Self { machine, placement, image, .. } = self;
        let is_behind_call = |address: &u64| {
            placement.is_described(address.wrapping_sub(1)) && code::follows_call(image, address - placement.bias)
        };
        let bottom = machine.stack_pointer();
        let read = |at| machine.unnoted(|machine| machine.read(at, 8).ok()).0;
        let mut stack = (bottom..bottom.saturating_add(CALLER_SEARCH_BYTES)).step_by(8).map_while(read);
        let address = match placement.is_described(at) {
            true => Some(at),
            false => stack.by_ref().map(|word| word.bits).find(is_behind_call).map(|address| address - 1),
        };
        address.map_or(self.plan.call.function.start, |address| address - placement.bias) as u32
    }

    /// A hash of the last few calls that have led here, if this is the user's code and it keeps frame pointers.
    pub(in crate::paths) fn callers(&mut self) -> u64 {
        let (mut frame, mut hash) = (self.machine.register(Gpr::Rbp).bits, Key::EMPTY);
        let is_users = self.placement.is_described(self.machine.rip());
        for _ in 0..CALLERS {
            let mut read = |at| self.machine.unnoted(|machine| machine.read(at, 8).unwrap_or_default().bits).0;
            if !is_users || !arena::STACK.contains(&frame) {
                break;
            }
            (hash, frame) = (hash.then(read(frame + 8)), read(frame));
        }
        hash.0
    }

    /// Words such as " at main.c:12".
    pub(super) fn near(&mut self, at: u64) -> String {
        let offset = self.user_offset(at);
        self.place(offset)
    }

    pub(super) fn place(&self, offset: u32) -> String {
        self.image
            .source_line(offset.into())
            .map_or(String::new(), |place| format!(" at {}:{}", place.file, place.line))
    }
}
