//! The layout of a trampoline that tells which way a jump or a choice went.

use std::ops::Range;

use spandrel_image::Branch;

use super::{
    text::{Text, ends},
    windows::{NEAR_JUMP_BYTES, Window},
};

pub(super) const SHORT_JUMP_BYTES: u32 = 2;
/// The instructions that count a way, of which the last is a trap.
const COUNTING_BYTES: u32 = 9;
/// The instruction that sets a flag.
pub(super) const FLAGGING_BYTES: u32 = 7;

/// It holds the window's instructions before the decision, a conditional jump, a trap, the instructions after it, a
/// jump back, a trap, and a jump to where the second way leads. Where a way is counted, that follows its trap.
pub(super) struct Detour {
    /// The instruction that decides, and by way the `to` of its edges. The condition holds on way 1.
    pub from: u32,
    pub ends: [u32; 2],
    pub condition: u8,
    /// The jump that the trampoline's own stands for. A choice keeps the flags, so there this is just after it, and empty.
    pub replaced: Range<u32>,
    pub window: Window,
    /// Padding that holds the near jump, if the window cannot.
    pub hop: Option<u32>,
    /// Among the module's trampolines.
    pub start: u32,
    /// By way, among the module's counters.
    pub counters: [Option<u32>; 2],
    /// Each way sets a flag in place of its trap.
    pub sets_flags: bool,
}

impl Detour {
    /// A plan gives it its place.
    pub(super) fn of_jump(text: &Text, branch: Branch, window: Window, hop: Option<u32>) -> Self {
        let (replaced, condition) = (branch.at..branch.fallthrough, text.condition_of_jump(branch));
        let (from, ends) = (branch.at, ends(branch));
        Self { from, ends, condition, replaced, window, hop, start: 0, counters: [None; 2], sets_flags: false }
    }

    pub(super) fn of_choice(text: &Text, at: u32, next: u32, window: Window) -> Self {
        let (from, ends, condition, replaced) = (at, [at, at + 1], text.condition_of_choice(at), next..next);
        Self { from, ends, condition, replaced, window, hop: None, start: 0, counters: [None; 2], sets_flags: false }
    }

    pub(super) fn is_choice(&self) -> bool {
        self.replaced.is_empty()
    }

    pub(super) fn before(&self) -> Range<u32> {
        self.window.range.start..self.replaced.start
    }

    pub(super) fn after(&self) -> Range<u32> {
        self.replaced.end..self.window.range.end
    }

    /// The block whose start lies in the window.
    pub(super) fn moved_block(&self) -> Option<u32> {
        Some(self.replaced.end).filter(|_| !self.is_choice() && !self.after().is_empty())
    }

    /// The program's next instruction on a way.
    pub(super) fn leads_to(&self, way: usize) -> u32 {
        if self.is_choice() { self.replaced.end } else { self.ends[way] }
    }

    pub(super) fn trap(&self, way: usize) -> u32 {
        match way {
            0 => self.start + self.before().len() as u32 + SHORT_JUMP_BYTES,
            _ => self.last_trap(0) + 1 + self.after().len() as u32 + NEAR_JUMP_BYTES,
        }
    }

    /// The counter's trap, if the way has a counter.
    pub(super) fn last_trap(&self, way: usize) -> u32 {
        self.trap(way)
            + (if self.sets_flags { FLAGGING_BYTES - 1 } else { 0 })
            + self.counters[way].map_or(0, |_| COUNTING_BYTES)
    }

    pub(super) fn end(&self) -> u32 {
        self.last_trap(1) + 1 + NEAR_JUMP_BYTES
    }
}
