//! From block to block: budgets, hooks, edges and frames. The interpreter and compiled code both go this way.

use crate::{
    Jump, Machine,
    code::{Link, NONE},
    ir::{Op, Transfer},
};

/// A stack pointer this far above the outermost frame is on another stack, such as Go's runtime switches to.
const OTHER_STACK: u64 = 1 << 30;

impl Machine<'_> {
    /// Whether the run must stop before the block that starts with `enter`.
    #[inline(always)]
    pub(crate) fn stops_at(&self, enter: &Op, limit: u64) -> bool {
        self.work >= limit || enter.is_hooked()
    }

    #[inline(always)]
    pub(crate) fn enter(&mut self, enter: &Op) {
        self.work += u64::from(enter.width);
        if self.watch.edges && enter.counter() != NONE {
            self.log.count(enter.counter());
        }
    }

    /// This and the next two give the block that they lead to, or do nothing if that needs `step`.
    #[inline(always)]
    pub(crate) fn quick_branch(&mut self, links: u64, index: u32, taken: bool) -> Option<u32> {
        let link = self.code.links[links as usize + usize::from(taken)];
        if link.op == NONE {
            return None;
        }
        self.record_jump(index, link, taken, false);
        Some(link.op)
    }

    #[inline(always)]
    pub(crate) fn quick_goto(&mut self, transfer: Transfer, link: u64) -> Option<u32> {
        let block = Some(self.code.links[link as usize].op).filter(|&block| block != NONE)?;
        if transfer == Transfer::Call {
            self.enter_frame();
        }
        Some(block)
    }

    #[inline(always)]
    pub(crate) fn quick_goto_address(&mut self, transfer: Transfer, address: u64) -> Option<u32> {
        if self.is_above_frame(self.stack_pointer()) || (self.log.computed_jumps && transfer != Transfer::Return) {
            return None;
        }
        let block = self.code.known_block(address)?;
        self.transfer(transfer);
        Some(block)
    }

    #[inline(always)]
    pub(super) fn record_jump(&mut self, index: u32, link: Link, taken: bool, symbolic: bool) {
        if self.watch.edges && link.counter != NONE {
            self.log.count(link.counter);
        }
        if self.watch.jump_log && link.counter != NONE {
            self.log_jump(index, link.address, taken, symbolic);
        }
    }

    #[inline(never)]
    fn log_jump(&mut self, index: u32, to: u64, taken: bool, symbolic: bool) {
        self.log.jump_log.push(Jump { at: self.code.address_of(index), to, taken, symbolic, computed: false });
    }

    /// Keeps track of frames, and says whether the outermost was left.
    #[inline(always)]
    pub(super) fn transfer(&mut self, transfer: Transfer) -> bool {
        match transfer {
            Transfer::Call => {
                self.enter_frame();
                false
            }
            Transfer::Return => self.leave_frame(),
            // In a caller the frame's top is not known, and a tail call would look like a long jump.
            Transfer::Jump => !self.cpu.in_callers && self.left_outermost(),
        }
    }

    #[inline(always)]
    fn is_above_frame(&self, stack_pointer: u64) -> bool {
        (1..OTHER_STACK).contains(&stack_pointer.wrapping_sub(self.cpu.frame))
    }

    #[inline(always)]
    pub(super) fn enter_frame(&mut self) {
        self.cpu.depth = self.cpu.depth.wrapping_add(1);
        // A caller may have dropped stack arguments since the unit returned to it.
        let before_call = self.stack_pointer().wrapping_add(8);
        if self.is_above_frame(before_call) {
            self.cpu.frame = before_call;
        }
    }

    #[inline(always)]
    pub(crate) fn leave_frame(&mut self) -> bool {
        self.cpu.depth = self.cpu.depth.wrapping_sub(1);
        self.objects.leave(self.stack_pointer());
        self.redzones.leave(self.stack_pointer());
        self.left_outermost()
    }

    #[inline(always)]
    fn left_outermost(&mut self) -> bool {
        let left = self.is_above_frame(self.stack_pointer());
        if left {
            (self.cpu.frame, self.cpu.in_callers) = (self.stack_pointer(), true);
        }
        left
    }
}
