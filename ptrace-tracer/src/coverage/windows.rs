//! The instructions that move into a trampoline, to make room for the jump to it.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction};
use spandrel_image::{Branch, CodeMap};

use super::text::{Text, branch_index};

pub(super) const NEAR_JUMP_BYTES: u32 = 5;
const LONGEST_INSTRUCTION: u32 = 15;

#[derive(Clone)]
pub(super) struct Window {
    pub range: Range<u32>,
    /// Where it has displacements from `rip`.
    pub displacements: Vec<u32>,
}

impl Window {
    pub(super) fn of_jump(branch: Branch) -> Self {
        Self { range: branch.at..branch.fallthrough, displacements: Vec::new() }
    }

    /// A jump with enough of its neighbours within `free`.
    pub(super) fn around_jump(text: &Text, code: &CodeMap, branch: Branch, free: Range<u32>) -> Option<Self> {
        let Branch { at, fallthrough, .. } = branch;
        let start = block_around(text, code, at).start.max(free.start);
        let end = block_around(text, code, fallthrough).end.min(free.end).min(fallthrough + 2 * LONGEST_INSTRUCTION);
        Self::of_jump(branch).widened(text, start..end.max(fallthrough))
    }

    /// For each choice of the code map, the end of its instruction and its window, if it has room for one. A jump's need
    /// of its neighbours comes first. They do not depend on the jumps' windows, so every plan sees the same choices.
    pub(super) fn around_choices(text: &Text, code: &CodeMap) -> Vec<Option<(u32, Self)>> {
        let mut claimed_end = 0;
        let around = |&at: &u32| {
            let block = Some(block_around(text, code, at)).filter(|_| text.contains(at) && at >= claimed_end)?;
            let end = (at + 2 * LONGEST_INSTRUCTION).min(block.end);
            let needed_by = |jump: Instruction| {
                let branch = code.branches[branch_index(code, jump.ip32())?];
                Some(branch.at.min(branch.fallthrough.saturating_sub(NEAR_JUMP_BYTES)))
            };
            let end = text.decoder(at..end).into_iter().find_map(needed_by).unwrap_or(end).max(at);
            let own = movables(text, at..end).next().flatten()?;
            let (next, window) = (own.range.end, own.widened(text, block.start.max(claimed_end)..end)?);
            claimed_end = window.range.end;
            Some((next, window))
        };
        code.choices.iter().map(around).collect()
    }

    /// Takes in the instructions before it, and then those after it, until it can hold a near jump.
    fn widened(mut self, text: &Text, room: Range<u32>) -> Option<Self> {
        let is_wide = |window: &Self| window.range.len() >= NEAR_JUMP_BYTES as usize;
        if is_wide(&self) {
            return Some(self);
        }
        let before: Vec<_> = movables(text, room.start..self.range.start).collect();
        let after = movables(text, self.range.end..room.end).map_while(|movable| movable);
        for movable in before.into_iter().rev().map_while(|movable| movable).chain(after) {
            self.range = self.range.start.min(movable.range.start)..self.range.end.max(movable.range.end);
            self.displacements.extend(movable.displacements);
            if is_wide(&self) {
                return Some(self);
            }
        }
        None
    }
}

fn block_around(text: &Text, code: &CodeMap, offset: u32) -> Range<u32> {
    let next = code.blocks.partition_point(|&block| block <= offset);
    let start = code.blocks[..next].last().map_or(offset, |&block| block.max(text.start));
    start..code.blocks.get(next).map_or(text.end(), |&block| block.min(text.end()))
}

/// Each instruction, if it does the same elsewhere. A call does not: its return address must be one that unwinders know.
fn movables<'a>(text: &'a Text, range: Range<u32>) -> impl Iterator<Item = Option<Window>> + 'a {
    let mut decoder = text.decoder(range);
    std::iter::from_fn(move || {
        let instruction = decoder.can_decode().then(|| decoder.decode())?;
        let start = instruction.ip32();
        let displacement = instruction
            .is_ip_rel_memory_operand()
            .then(|| start + decoder.get_constant_offsets(&instruction).displacement_offset() as u32);
        let window = Window { range: start..instruction.next_ip32(), displacements: Vec::from_iter(displacement) };
        Some((instruction.flow_control() == FlowControl::Next).then_some(window))
    })
}
