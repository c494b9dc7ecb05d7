//! An allocator that puts each block alone at the end of its pages and never reuses one, so that any stray access
//! faults.

use std::ops::Range;
use std::rc::Rc;

use spandrel_context::FaultKind;
use spandrel_expr::{ExprId, Op};

use super::{Handled, Walker};
use crate::paths::{Assumption, arena};

pub(super) const ADDRESSES: Range<u64> = 0x2000_0000_0000..0x2100_0000_0000;
const MAX_BLOCK_BYTES: u64 = 32 << 20;
/// Each block ends in the middle of a stretch of this length.
const STRIDE: u64 = 4 * MAX_BLOCK_BYTES;
const MAX_BLOCKS: usize = ((ADDRESSES.end - ADDRESSES.start) / STRIDE) as usize;
/// No system grants this much.
const REFUSED_BYTES: u128 = 1 << 47;

/// The blocks in the order of their making. One that was freed is `None`.
#[derive(Clone, Default)]
pub(super) struct Heap(Rc<Vec<Option<Block>>>);

#[derive(Clone)]
struct Block {
    bytes: Range<u64>,
    /// It comes from `calloc`. Any other holds zeros too, but only here.
    is_zeroed: bool,
    /// Where the user's code asked for it.
    offset: u32,
    /// A stub was given it, and may keep or free it.
    is_handed_over: bool,
}

pub(super) fn holds(address: u64) -> bool {
    ADDRESSES.contains(&address)
}

fn number(address: u64) -> usize {
    (address.wrapping_sub(ADDRESSES.start) / STRIDE) as usize
}

impl Heap {
    pub(super) fn block_near(&self, address: u64) -> Option<Range<u64>> {
        Some(self.0.get(number(address))?.as_ref()?.bytes.clone())
    }

    pub(super) fn hand_over(&mut self, pointer: u64) {
        if self.block_near(pointer).is_some() {
            Rc::make_mut(&mut self.0)[number(pointer)].iter_mut().for_each(|block| block.is_handed_over = true);
        }
    }

    /// Each with where it was allocated.
    pub(super) fn owned_blocks(&self) -> Vec<(Range<u64>, u32)> {
        self.0.iter().flatten().filter(|block| !block.is_handed_over).map(|it| (it.bytes.clone(), it.offset)).collect()
    }

    pub(super) fn blocks_handed_over(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().flatten().filter(|block| block.is_handed_over).map(|block| block.bytes.clone())
    }

    pub(super) fn is_zeroed(&self, address: u64) -> bool {
        matches!(self.0.get(number(address)), Some(Some(Block { is_zeroed: true, .. })))
    }
}

impl Walker<'_> {
    /// `size` has 128 bits, so that a product of two arguments fits. `None` if the request must fail.
    pub(super) fn block_size(&mut self, size: ExprId) -> Handled<Option<u64>> {
        let exprs = self.machine.exprs_mut();
        let [possible, modelled] =
            [REFUSED_BYTES, u128::from(MAX_BLOCK_BYTES)].map(|limit| exprs.binary_const(Op::Ult, size, limit));
        let size = exprs.extract(size, 0, 64);
        if self.concretize(possible)? == 0 {
            return Ok(None);
        }
        if self.concretize(modelled)? == 0 || self.state.heap.0.len() == MAX_BLOCKS {
            return self.unsupported(&format!(
                "more than {MAX_BLOCKS} blocks, or {MAX_BLOCK_BYTES} bytes in one, are allocated"
            ));
        }
        self.concretize(size).map(Some)
    }

    pub(super) fn wide_argument(&mut self, index: usize) -> ExprId {
        let argument = self.argument(index);
        self.machine.exprs_mut().zext(argument, 128)
    }

    pub(super) fn allocate(&mut self, size: u64, is_zeroed: bool) -> u64 {
        let caller = self.machine.read(self.machine.stack_pointer(), 8).unwrap_or_default().bits;
        if self.plan.failing_allocation().is_none() || !self.placement.is_described(caller) {
            self.assume(Assumption::AllocationSucceeds);
        }
        let offset = self.user_offset(self.machine.rip());
        let blocks = Rc::make_mut(&mut self.state.heap.0);
        let end = ADDRESSES.start + blocks.len() as u64 * STRIDE + STRIDE / 2;
        let block = end - size..end;
        blocks.push(Some(Block { bytes: block.clone(), is_zeroed, offset, is_handed_over: false }));
        self.machine.map(arena::pages(&block));
        self.machine.declare_redzone(arena::pages(&block).start..block.start, false);
        self.machine.declare_object(block.clone());
        block.start
    }

    /// Copies from one block to a new one. A byte that was never written stays so.
    pub(super) fn carry_over(&mut self, to: u64, from: u64, length: u64) {
        let is_zeroed = self.state.heap.is_zeroed(from);
        for offset in 0..length {
            let (byte, is_unwritten) = self.machine.unnoted(|machine| machine.read(from + offset, 1));
            if let (Ok(byte), true) = (byte, is_zeroed || !is_unwritten) {
                self.machine.write(to + offset, 1, byte).ok();
            }
        }
    }

    /// The block that starts at `pointer`. Freeing anything else is undefined.
    pub(super) fn block_to_free(&mut self, pointer: u64) -> Handled<Range<u64>> {
        let block = self.state.heap.block_near(pointer).filter(|block| block.start == pointer);
        block.ok_or_else(|| self.fault(FaultKind::Bounds, self.machine.rip(), pointer))
    }

    pub(super) fn free(&mut self, block: Range<u64>) {
        Rc::make_mut(&mut self.state.heap.0)[number(block.start)] = None;
        self.machine.forget_object(block.start);
        self.machine.unmap(arena::pages(&block));
    }
}
