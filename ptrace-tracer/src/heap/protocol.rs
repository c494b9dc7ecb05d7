//! Our side of what `allocator.c` shares with the tracer.

use spandrel_core::heap_error::Guard;

use crate::{
    confine::filters::ARENA,
    kernel::{Tid, word, word_bytes},
};

/// A system call that no kernel has, by which the allocator tells us of an `Event` and an address.
pub(crate) const TRACER_CALL: i64 = 0x5350;
pub(crate) const LIBRARY_NAME: &str = "spandrel-allocator.so";
const EVERY_BLOCK: u64 = u64::MAX;
const BLOCK_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Event {
    Hello,
    Allocated,
    Freed,
    BadFree,
}

impl Event {
    pub(super) fn decode(number: u64) -> Option<Self> {
        [Event::Hello, Event::Allocated, Event::Freed, Event::BadFree].get(number as usize).copied()
    }
}

/// How one run lays out its blocks, which are numbered from 1.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    side: u64,
    /// The block that gives up `malloc`'s alignment to end right at its guard.
    flush_block: u64,
    /// The block whose allocation and freeing we are told of.
    traced_block: u64,
}

fn side(guard: Guard) -> u64 {
    match guard {
        Guard::After => 1,
        Guard::Before => 2,
    }
}

impl Layout {
    pub(crate) fn searching(guard: Guard, is_flush: bool) -> Self {
        Self { side: side(guard), flush_block: if is_flush { EVERY_BLOCK } else { 0 }, traced_block: 0 }
    }

    pub(crate) fn confirming(guard: Guard, block: u64, is_flush: bool) -> Self {
        Self { side: side(guard), flush_block: if is_flush { block } else { 0 }, traced_block: block }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub number: u64,
    pub address: u64,
    pub size: u64,
    pub is_freed: bool,
}

/// The address of the allocator's state in a process.
#[derive(Clone, Copy)]
pub(super) struct State(pub u64);

impl State {
    const BLOCKS: u64 = 24;
    const GUARDED: u64 = 32;
    const UNGUARDED: u64 = 40;

    pub(super) fn apply(self, tid: Tid, layout: Layout) {
        tid.write(self.0, &word_bytes(&[layout.side, layout.flush_block, layout.traced_block]));
    }

    /// Guarded and unguarded blocks so far.
    pub(super) fn counts(self, tid: Tid) -> [u32; 2] {
        [Self::GUARDED, Self::UNGUARDED]
            .map(|field| tid.read_word(self.0 + field).unwrap_or(0).try_into().unwrap_or(u32::MAX))
    }

    /// The block whose pages or guards hold `address`.
    pub(super) fn block_at(self, tid: Tid, address: u64) -> Option<Block> {
        /// Further from every block, an address is a wild pointer's.
        const GUARD_AND_SLACK: u64 = 5 * 4096;
        let blocks = tid.read_word(self.0 + Self::BLOCKS).filter(|_| ARENA.contains(&address))?;
        let entry = |index: u64| tid.read_exact(blocks.wrapping_add(index * BLOCK_BYTES as u64), BLOCK_BYTES);
        let (mut low, mut high) = (0, u64::from(self.counts(tid)[0]));
        while low < high {
            let middle = low.midpoint(high);
            if word(&entry(middle)?, 0) <= address { low = middle + 1 } else { high = middle }
        }
        let entry = entry(low.checked_sub(1)?)?;
        let block =
            Block { number: low, address: word(&entry, 8), size: word(&entry, 16), is_freed: word(&entry, 24) != 0 };
        (address.saturating_sub(block.address) < block.size.saturating_add(GUARD_AND_SLACK)).then_some(block)
    }
}
