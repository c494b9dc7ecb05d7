//! Our side of what `allocator.c` shares with the tracer.

use std::ops::Range;

use spandrel_core::heap_error::Guard;

use crate::{
    confine::filters::ARENA,
    kernel::{Tid, word, word_bytes},
};

/// A system call that no kernel has, by which the allocator tells us of an `Event` and an address.
pub(crate) const TRACER_CALL: i64 = 0x5350;
pub(crate) const LIBRARY_NAME: &str = "spandrel-allocator.so";
const EVERY_BLOCK: u64 = u64::MAX;
const POOL: u64 = 0x3100_0001_0000;
/// The slots of the blocks that end at a fence in a run with canaries.
pub(super) const FENCED: Range<u64> = 0x3170_0000_0000..BLOCKS;
const BLOCKS: u64 = 0x3180_0000_0000;
/// The guarded blocks, the pool of the others, and the table of the former.
pub(super) const OWN_MEMORY: Range<u64> = ARENA.start..0x3200_0000_0000;
const BLOCK_BYTES: usize = 48;
const HEADER_BYTES: usize = 16;
const POOLED_AND_LIVE: u32 = 0x6c69_7665;

#[derive(Clone, Copy)]
pub(super) enum Event {
    Hello,
    Allocated,
    Freed,
    BadFree,
    PaddingWritten,
    /// It has a serial number for an address, and is answered with the next one to tell of.
    NthAllocated,
    /// A canary or a freed block has been written, or a block freed twice.
    DamagedAfter,
    DamagedBefore,
}

impl Event {
    pub(super) fn decode(number: u64) -> Option<Self> {
        use Event::*;
        [Hello, Allocated, Freed, BadFree, PaddingWritten, NthAllocated, DamagedAfter, DamagedBefore]
            .get(number as usize)
            .copied()
    }
}

/// How one run lays out its blocks. Guarded ones are numbered from 1.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    mode: u64,
    /// The block that gives up `malloc`'s alignment to end right at its guard.
    flush_block: u64,
    /// The block that gives up even the alignment that was asked for.
    misaligned_block: u64,
    /// The block whose allocation and freeing we are told of.
    traced_block: u64,
    /// We are told of the first allocation whose serial number is at least this.
    traced_serial: u64,
}

fn mode(guard: Guard) -> u64 {
    match guard {
        Guard::After => 1,
        Guard::Before => 2,
    }
}

impl Layout {
    pub(crate) fn with_canaries(is_flush: bool) -> Self {
        Self { mode: 4, ..Self::searching(Guard::After, is_flush) }
    }

    pub(crate) fn searching(guard: Guard, is_flush: bool) -> Self {
        Self { mode: mode(guard), flush_block: if is_flush { EVERY_BLOCK } else { 0 }, ..Self::default() }
    }

    /// Whether it singles no block out, so that many runs have it.
    pub(crate) fn is_common(self) -> bool {
        (self.traced_block, self.traced_serial) == (0, 0) && [0, EVERY_BLOCK].contains(&self.flush_block)
    }

    pub(crate) fn confirming(guard: Guard, block: u64, is_flush: bool) -> Self {
        Self { flush_block: if is_flush { block } else { 0 }, traced_block: block, ..Self::searching(guard, false) }
    }

    pub(crate) fn without_padding(block: u64) -> Self {
        Self { misaligned_block: block, ..Self::confirming(Guard::After, block, true) }
    }

    /// Without guards.
    pub(crate) fn for_leaks(traces: bool) -> Self {
        Self { mode: 3, traced_serial: traces.into(), ..Self::default() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    /// 0 for one without a guard.
    pub number: u64,
    pub address: u64,
    pub size: u64,
    pub is_freed: bool,
    /// Counts all blocks.
    pub serial: u64,
    /// A hash of its size and of who asked for it.
    pub place: u64,
}

impl Block {
    fn decode(number: u64, entry: &[u8]) -> Self {
        let [address, size, is_freed, serial, place] = [8, 16, 24, 32, 40].map(|offset| word(entry, offset));
        Self { number, address, size, is_freed: is_freed != 0, serial, place }
    }
}

/// The address of the allocator's state in a process.
#[derive(Clone, Copy)]
pub(super) struct State(pub u64);

impl State {
    const GUARDED: u64 = 40;
    const UNGUARDED: u64 = 48;
    const POOL_USED: u64 = 56;
    const LAST_LOOK: u64 = 64;
    const POOL_USED_BY_START_UP: u64 = 72;

    pub(super) fn last_look(self, tid: Tid) -> Option<u64> {
        tid.read_word(self.0 + Self::LAST_LOOK)
    }

    pub(super) fn end_start_up(self, tid: Tid) {
        tid.write(self.0 + Self::POOL_USED_BY_START_UP, &tid.read(self.0 + Self::POOL_USED, 8));
    }

    pub(super) fn apply(self, tid: Tid, layout: Layout) {
        let Layout { mode, flush_block, misaligned_block, traced_block, traced_serial } = layout;
        tid.write(self.0, &word_bytes(&[mode, flush_block, misaligned_block, traced_block, traced_serial]));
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
        if !ARENA.contains(&address) {
            return None;
        }
        let entry = |index: u64| tid.read_exact(BLOCKS + index * BLOCK_BYTES as u64, BLOCK_BYTES);
        let (mut low, mut high) = (0, u64::from(self.counts(tid)[0]));
        while low < high {
            let middle = low.midpoint(high);
            if word(&entry(middle)?, 0) <= address { low = middle + 1 } else { high = middle }
        }
        let block = Block::decode(low, &entry(low.checked_sub(1)?)?);
        (address.saturating_sub(block.address) < block.size.saturating_add(GUARD_AND_SLACK)).then_some(block)
    }

    /// By address, each with its contents. `None` if they take more than `room` bytes, or the program has wrecked them.
    pub(super) fn live_blocks(self, tid: Tid, mut room: u64) -> Option<Vec<(Block, Vec<u8>)>> {
        let mut read = |address: u64, length: u64| {
            room = room.checked_sub(length)?;
            tid.read_exact(address, length as usize)
        };
        let table = read(BLOCKS, u64::from(self.counts(tid)[0]) * BLOCK_BYTES as u64)?;
        let guarded = (1..).zip(table.chunks(BLOCK_BYTES)).map(|(number, entry)| Block::decode(number, entry));
        let live = guarded.filter(|block| !block.is_freed);
        let mut blocks: Vec<_> =
            live.map(|block| Some((block, read(block.address, block.size)?))).collect::<Option<_>>()?;

        let (pool, mut at) = (read(POOL, tid.read_word(self.0 + Self::POOL_USED)?)?, 0);
        while let Some(header) = pool.get(at..at + HEADER_BYTES) {
            let (first, second, start) = (word(header, 0), word(header, 8), at + HEADER_BYTES);
            let (size, serial, class, place) = (first as u32, first >> 32, second as u16, second >> 16 & 0xffff);
            at = start.checked_add(1u32.checked_shl(class.into())? as usize)?;
            if (second >> 32) as u32 == POOLED_AND_LIVE {
                let block = Block {
                    number: 0,
                    address: POOL + start as u64,
                    size: size.into(),
                    is_freed: false,
                    serial,
                    place,
                };
                blocks.push((block, pool.get(start..start + size as usize)?.to_vec()));
            }
        }
        Some(blocks)
    }
}
