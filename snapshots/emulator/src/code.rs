//! The cache of lifted blocks.
//!
//! Operations stay where they are when blocks are forgotten, because a snapshot may have stopped in one.

use hashbrown::{HashMap, HashSet};
use iced_x86::Instruction;
use rustc_hash::FxBuildHasher;

use crate::ir::{Op, Slot, SlotSet};

/// No operation, or no counter.
pub(crate) const NONE: u32 = u32::MAX;
pub(crate) const MAX_BLOCK_INSTRUCTIONS: usize = 64;
pub(crate) const MAX_INSTRUCTION_BYTES: usize = 15;
const RECENT_BLOCKS: usize = 1 << 12;

/// A way out of a block to a known address.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) address: u64,
    /// The block there, once it has been looked up.
    pub(crate) op: u32,
    /// Counts the edge, if this is a conditional jump in covered code.
    pub(crate) counter: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) address: u64,
    /// Counts the records of a comparison, or the first way of a choice.
    pub(crate) counter: u32,
    pub(crate) covered: bool,
}

/// What is known of a lifted block.
#[derive(Clone, Copy)]
pub(crate) struct Heat {
    /// All that it reads or writes.
    pub(crate) slots: SlotSet,
    /// The address of its machine code, or 0.
    pub(crate) code: u64,
    pub(crate) entries: u32,
    pub(crate) is_waiting: bool,
}

impl Heat {
    pub(crate) fn new(ops: &[Op]) -> Self {
        let named = ops.iter().flat_map(|op| [op.dst, op.a, op.b, op.c]);
        let slots = named.chain(Slot::FLAGS).chain([Slot::RSP]).fold(SlotSet::default(), SlotSet::with);
        Self { slots, code: 0, entries: 0, is_waiting: false }
    }
}

#[derive(Clone, Copy)]
struct Block {
    op: u32,
    bytes: u32,
}

pub(crate) struct Code {
    pub(crate) ops: Vec<Op>,
    pub(crate) origins: Vec<Origin>,
    pub(crate) links: Vec<Link>,
    /// By the number of the block.
    pub(crate) heat: Vec<Heat>,
    /// The instructions that were not lifted.
    pub(crate) kept: Vec<Instruction>,
    pub(crate) translated: u64,
    blocks: HashMap<u64, Block, FxBuildHasher>,
    recent: Box<[(u64, u32); RECENT_BLOCKS]>,
    /// A block starts at each.
    hooks: HashSet<u64, FxBuildHasher>,
}

/// Functions are aligned, so the lowest bits alone would leave most places unused.
fn recent_place(address: u64) -> usize {
    (address ^ address >> 8) as usize % RECENT_BLOCKS
}

impl Code {
    pub(crate) fn new() -> Self {
        Self {
            ops: Vec::new(),
            origins: Vec::new(),
            links: Vec::new(),
            heat: Vec::new(),
            kept: Vec::new(),
            translated: 0,
            blocks: HashMap::default(),
            recent: Box::new([(0, NONE); RECENT_BLOCKS]),
            hooks: HashSet::default(),
        }
    }

    pub(crate) fn address_of(&self, op: u32) -> u64 {
        self.origins[op as usize].address
    }

    pub(crate) fn link(&mut self, address: u64) -> u64 {
        self.links.push(Link { address, op: NONE, counter: NONE });
        self.links.len() as u64 - 1
    }

    #[inline(always)]
    pub(crate) fn known_block(&mut self, address: u64) -> Option<u32> {
        match self.recent[recent_place(address)] {
            (known, op) if known == address && op != NONE => Some(op),
            _ => self.look_up(address),
        }
    }

    #[cold]
    fn look_up(&mut self, address: u64) -> Option<u32> {
        let op = self.blocks.get(&address)?.op;
        self.recent[recent_place(address)] = (address, op);
        Some(op)
    }

    pub(crate) fn add_block(&mut self, address: u64, op: u32, bytes: u32) {
        self.blocks.insert(address, Block { op, bytes });
    }

    pub(crate) fn has_blocks(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(crate) fn is_hooked(&self, address: u64) -> bool {
        self.hooks.contains(&address)
    }

    pub(crate) fn hook(&mut self, address: u64) {
        if self.hooks.insert(address) && self.is_inside_block(address) {
            self.forget_blocks();
        } else if let Some(block) = self.blocks.get(&address) {
            self.ops[block.op as usize].detail = true.into();
        }
    }

    fn is_inside_block(&self, address: u64) -> bool {
        let longest = (MAX_BLOCK_INSTRUCTIONS * MAX_INSTRUCTION_BYTES) as u32;
        let reaches =
            |back: u32| self.blocks.get(&address.wrapping_sub(back.into())).is_some_and(|block| block.bytes > back);
        !self.blocks.is_empty() && (1..longest).any(reaches)
    }

    pub(crate) fn forget_blocks(&mut self) {
        if !self.blocks.is_empty() {
            self.blocks.clear();
            self.recent.fill((0, NONE));
            self.links.iter_mut().for_each(|link| link.op = NONE);
        }
    }
}
