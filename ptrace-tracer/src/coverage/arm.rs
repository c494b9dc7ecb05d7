//! Makes a module's code with traps on whatever is not known, and the trampolines that go with it.

use std::ops::Range;

use spandrel_context::Edge;
use spandrel_image::{Branch, CodeMap};

use super::{
    Covered, Text,
    plan::{Detour, Method, NEAR_JUMP_BYTES, SHORT_JUMP_BYTES},
};
use crate::kernel::INT3;

pub(super) const NOP: u8 = 0x90;
const NEAR_JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const SHORT_CONDITIONAL_JUMP: u8 = 0x70;

/// Which edges of one module need no trap.
#[derive(Clone)]
pub(super) struct Known {
    blocks: Vec<bool>,
    /// Fallen through, and taken.
    ways: Vec<[bool; 2]>,
}

impl Known {
    pub(super) fn nothing(code: &CodeMap) -> Self {
        Self { blocks: vec![false; code.blocks.len()], ways: vec![[false; 2]; code.branches.len()] }
    }

    pub(super) fn add(&mut self, code: &CodeMap, edge: Edge) {
        if edge.from == Edge::ANYWHERE {
            self.set_block(code, edge.to, true);
        } else if let Some(index) = branch_index(code, edge.from) {
            let branch = code.branches[index];
            self.ways[index][0] |= edge.to == branch.fallthrough;
            self.ways[index][1] |= edge.to == branch.taken;
        }
    }

    /// Forgets both ways of a branch, because only then is a `Method::Trap` armed.
    pub(super) fn remove(&mut self, code: &CodeMap, edge: Edge) {
        if edge.from == Edge::ANYWHERE {
            self.set_block(code, edge.to, false);
        } else if let Some(index) = branch_index(code, edge.from) {
            self.ways[index] = [false; 2];
        }
    }

    fn set_block(&mut self, code: &CodeMap, block: u32, is_known: bool) {
        if let Ok(index) = code.blocks.binary_search(&block) {
            self.blocks[index] = is_known;
        }
    }
}

pub(super) fn branch_index(code: &CodeMap, at: u32) -> Option<usize> {
    code.branches.binary_search_by_key(&at, |branch| branch.at).ok()
}

/// The low half of a conditional jump's opcode.
pub(super) fn condition_code(text: &Text, branch: Branch) -> u8 {
    let operand_bytes = if u32::from(branch.length) > NEAR_JUMP_BYTES { 4 } else { 1 };
    text.byte(branch.fallthrough - operand_bytes - 1) & 0xf
}

pub(super) struct Armed {
    pub code: Vec<u8>,
    /// The same without the traps on blocks.
    pub beneath: Vec<u8>,
    pub trampolines: Vec<u8>,
    /// Where the trampolines are, as an offset of the module.
    pub distance: i64,
}

fn near_jump(from: i64, to: i64) -> [u8; NEAR_JUMP_BYTES as usize] {
    let [a, b, c, d] = ((to - from - i64::from(NEAR_JUMP_BYTES)) as i32).to_le_bytes();
    [NEAR_JUMP, a, b, c, d]
}

impl Armed {
    pub(super) fn new(covered: &Covered, known: &Known, distance: i64) -> Self {
        let (text, map, plan) = (covered.text(), &*covered.code, &covered.plan);
        let mut beneath = text.bytes.to_vec();
        let mut put = |offset: u32, bytes: &[u8]| {
            beneath[(offset - text.start) as usize..][..bytes.len()].copy_from_slice(bytes);
        };
        let mut trampolines = Vec::with_capacity(plan.trampoline_bytes() as usize);
        let mut needs_trap: Vec<bool> = known.blocks.iter().map(|is_known| !is_known).collect();
        let block_index = |block| map.blocks.binary_search(&block).ok();
        let mut detours = plan.detours.iter();

        for ((&branch, &method), &(mut ways)) in map.branches.iter().zip(&plan.methods).zip(&known.ways) {
            match method {
                Method::Detour => {
                    let detour = detours.next().expect("each such branch has its detour");
                    // A block that has moved into the trampoline is reported from there.
                    if let Some(moved) = (!detour.after().is_empty()).then(|| block_index(branch.fallthrough)).flatten()
                    {
                        ways[0] &= !std::mem::take(&mut needs_trap[moved]);
                    }
                    detour.assemble(&text, distance, ways, &mut trampolines);
                    if ways != [true; 2] {
                        let entry = detour.hop.unwrap_or(detour.window.start);
                        put(entry, &near_jump(entry.into(), distance + i64::from(detour.start)));
                        if let Some(hop) = detour.hop {
                            put(branch.at, &[SHORT_JUMP, hop.wrapping_sub(branch.at + SHORT_JUMP_BYTES) as u8]);
                        }
                    }
                    continue;
                }
                Method::Pad(pad) if !ways[1] => {
                    put(pad, &[INT3]);
                    put(branch.fallthrough - 1, &[pad.wrapping_sub(branch.fallthrough) as u8]);
                }
                Method::Trap if ways == [false; 2] && text.contains(branch.at) => put(branch.at, &[INT3]),
                _ => {}
            }
            for (end, _) in [branch.fallthrough, branch.taken].into_iter().zip(ways).filter(|(_, is_known)| !is_known) {
                if let Some(index) = plan.sole_sources.get(&end).and_then(|_| block_index(end)) {
                    needs_trap[index] = true;
                }
            }
        }

        let mut code = beneath.clone();
        for (&block, _) in map.blocks.iter().zip(needs_trap).filter(|&(&block, needed)| needed && text.contains(block))
        {
            code[(block - text.start) as usize] = INT3;
        }
        Self { code, beneath, trampolines, distance }
    }
}

impl Detour {
    fn assemble(&self, text: &Text, distance: i64, known_ways: [bool; 2], out: &mut Vec<u8>) {
        let trap = |is_known| if is_known { NOP } else { INT3 };
        let jump = |to: u32, out: &mut Vec<u8>| out.extend(near_jump(distance + out.len() as i64, to.into()));
        self.copy(text, self.before(), distance, out);
        let to_taken_trap = (self.taken_trap() - self.fallthrough_trap()) as u8;
        out.extend([SHORT_CONDITIONAL_JUMP | condition_code(text, self.branch), to_taken_trap, trap(known_ways[0])]);
        self.copy(text, self.after(), distance, out);
        jump(self.window.end, out);
        out.push(trap(known_ways[1]));
        jump(self.branch.taken, out);
    }

    fn copy(&self, text: &Text, range: Range<u32>, distance: i64, out: &mut Vec<u8>) {
        let start = out.len();
        let moved_by = distance + start as i64 - i64::from(range.start);
        out.extend(text.slice(range.clone()));
        for displacement in self.displacements.iter().filter(|displacement| range.contains(displacement)) {
            let field = &mut out[start + (displacement - range.start) as usize..][..4];
            let old = i32::from_le_bytes([field[0], field[1], field[2], field[3]]);
            field.copy_from_slice(&old.wrapping_sub(moved_by as i32).to_le_bytes());
        }
    }
}
