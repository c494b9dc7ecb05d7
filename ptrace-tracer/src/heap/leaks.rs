//! Finds the blocks that nothing points to. Any word that looks like a pointer into a block is taken for one.

use std::ops::Range;

use super::protocol::{Block, OWN_MEMORY, State};
use crate::kernel::{
    Tid,
    procfs::{self, Mapping, PageMap},
    word,
};

/// A process with more in its heap, or more in use outside it, is not searched.
const MAX_BYTES: u64 = 256 << 20;
/// Of a larger mapping, only the pages in use are read.
const LARGEST_READ_WHOLE: u64 = 16 << 20;
const LARGEST_MAPPING: u64 = 64 << 30;

/// What points into the heap besides the process's mappings.
pub(crate) struct Roots {
    pub registers: Vec<u64>,
    /// The first thread's stack is dead below this address.
    pub stack_top: u64,
}

struct Marker {
    blocks: Vec<(Block, Vec<u8>)>,
    is_reached: Vec<bool>,
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks_exact(8).map(|bytes| word(bytes, 0))
}

impl Marker {
    fn index_of(&self, pointer: u64) -> Option<usize> {
        let index = self.blocks.partition_point(|(block, _)| block.address <= pointer).checked_sub(1)?;
        let block = self.blocks[index].0;
        (pointer - block.address <= block.size).then_some(index)
    }

    /// Marks all that these words lead to, but for the block `spared`.
    fn mark(&mut self, words: impl Iterator<Item = u64>, spared: Option<usize>) {
        let mut pending: Vec<u64> = words.filter(|word| OWN_MEMORY.contains(word)).collect();
        while let Some(pointer) = pending.pop() {
            if let Some(index) =
                self.index_of(pointer).filter(|&index| !self.is_reached[index] && Some(index) != spared)
            {
                self.is_reached[index] = true;
                pending.extend(self::words(&self.blocks[index].1).filter(|word| OWN_MEMORY.contains(word)));
            }
        }
    }
}

/// The lost blocks that no other lost one leads to, and one of each lost cycle. `None` if that cannot be told.
pub(super) fn lost_blocks(tid: Tid, state: State, roots: &Roots) -> Option<Vec<Block>> {
    let blocks = state.live_blocks(tid, MAX_BYTES)?;
    let mut marker = Marker { is_reached: vec![false; blocks.len()], blocks };
    marker.mark(roots.registers.iter().copied(), None);
    let mut room = MAX_BYTES;
    for mapping in procfs::mappings(tid).ok()?.iter().filter(|mapping| may_hold_roots(mapping)) {
        let is_stack = mapping.path.as_os_str() == "[stack]" && mapping.range.contains(&roots.stack_top);
        let start = if is_stack { roots.stack_top & !7 } else { mapping.range.start };
        for range in in_use(tid, start..mapping.range.end)? {
            room = room.checked_sub(range.end - range.start)?;
            marker.mark(words(&tid.read(range.start, (range.end - range.start) as usize)), None);
        }
    }
    let mut oldest_first: Vec<usize> = (0..marker.blocks.len()).collect();
    oldest_first.sort_by_key(|&index| marker.blocks[index].0.serial);
    for &index in &oldest_first {
        if !marker.is_reached[index] {
            let contents = marker.blocks[index].1.clone();
            marker.mark(words(&contents), Some(index));
        }
    }
    Some(
        oldest_first
            .into_iter()
            .filter(|&index| !marker.is_reached[index])
            .map(|index| marker.blocks[index].0)
            .collect(),
    )
}

fn may_hold_roots(mapping: &Mapping) -> bool {
    let is_ours = OWN_MEMORY.contains(&mapping.range.start);
    mapping.readable && (mapping.writable || !mapping.is_file()) && !mapping.is_kernels() && !is_ours
}

fn in_use(tid: Tid, range: Range<u64>) -> Option<Vec<Range<u64>>> {
    if range.end - range.start <= LARGEST_READ_WHOLE {
        return Some(vec![range]);
    }
    let entries =
        PageMap::open(tid).ok().filter(|_| range.end - range.start <= LARGEST_MAPPING)?.entries(&range).ok()?;
    let is_used: Vec<bool> = entries.map(|entry| entry.is_own()).collect();
    Some(procfs::page_runs(range.start, &is_used).filter_map(|(run, is_used)| is_used.then_some(run)).collect())
}
