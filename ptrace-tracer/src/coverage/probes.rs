//! A run's whole coverage with few stops: trampolines set flags, from which most blocks follow.
//!
//! This holds only if a block that is entered runs on to its first jump or call, so the run must meet no signal.

use iced_x86::{Code, FlowControl, Instruction};
use spandrel_image::CodeMap;

use super::{
    flow::Flow,
    text::{Text, block_index, branch_index, ends},
};

/// A near call or jump that is aimed at a trampoline of its own. Nothing moves, and return addresses stay true.
pub(super) struct Probe {
    pub block: usize,
    pub end: u32,
    pub target: u32,
    pub is_call: bool,
}

#[derive(Default)]
pub(super) struct FlagPlan {
    pub probes: Vec<Probe>,
    /// For each block, whether the flags tell if it ran.
    pub is_told: Vec<bool>,
    /// For each block, the one that surely runs after it.
    pub successors: Vec<Option<usize>>,
}

impl FlagPlan {
    pub(super) fn new(text: &Text, code: &CodeMap, flow: &Flow, has_detour: &[bool]) -> Self {
        let count = code.blocks.len();
        let mut flag_plan = Self { probes: Vec::new(), is_told: vec![false; count], successors: vec![None; count] };
        let mut told_ways_in = vec![0; count];
        for index in (0..count).filter(|&index| text.contains(code.blocks[index])) {
            for next in flag_plan.scan(text, code, has_detour, index).into_iter().flatten() {
                told_ways_in[next] += 1;
            }
        }
        for (index, &block) in code.blocks.iter().enumerate() {
            flag_plan.is_told[index] |= flow.has_only_these_ways_in(code, block, told_ways_in[index]);
        }
        flag_plan
    }

    /// Returns the blocks into which this one's ways will be known.
    fn scan(&mut self, text: &Text, code: &CodeMap, has_detour: &[bool], block: usize) -> [Option<usize>; 2] {
        let end = code.blocks.get(block + 1).map_or(text.end(), |&next| next.min(text.end()));
        let mut decoder = text.decoder(code.blocks[block]..end);
        let mut instruction = Instruction::default();
        // Until something comes that may not return.
        let mut is_sure = true;
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            let target = instruction.near_branch_target();
            let is_probed = text.contains(target as u32)
                && (instruction.code() == Code::Jmp_rel32_64 || instruction.code() == Code::Call_rel32_64 && is_sure);
            if is_probed {
                let is_call = instruction.code() == Code::Call_rel32_64;
                self.probes.push(Probe { block, end: instruction.next_ip32(), target: target as u32, is_call });
                self.is_told[block] |= is_sure;
            }
            match instruction.flow_control() {
                FlowControl::Next => {}
                FlowControl::Call | FlowControl::IndirectCall | FlowControl::Interrupt => is_sure = false,
                FlowControl::UnconditionalBranch if is_probed => return [block_index(code, target), None],
                FlowControl::UnconditionalBranch => {
                    return self.goes_on(block, block_index(code, target).filter(|_| is_sure));
                }
                FlowControl::ConditionalBranch => {
                    let flagged = branch_index(code, instruction.ip32()).filter(|&index| has_detour[index]);
                    self.is_told[block] |= is_sure && flagged.is_some();
                    return flagged.map_or([None; 2], |index| {
                        ends(code.branches[index]).map(|end| block_index(code, end.into()))
                    });
                }
                _ => return [None; 2],
            }
        }
        self.goes_on(block, block_index(code, end.into()).filter(|_| is_sure))
    }

    fn goes_on(&mut self, block: usize, successor: Option<usize>) -> [Option<usize>; 2] {
        self.successors[block] = successor;
        [successor, None]
    }
}
