//! One pass over a module's instructions, for what the plan must know beyond the code map.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic};
use spandrel_image::CodeMap;

use super::text::Text;

pub(super) struct Flow {
    /// For each block, how many direct ways lead into it, up to 255.
    ways_in: Vec<u8>,
    /// For each function, whether it has a jump whose goals we may not all know.
    jumps_indirectly: Vec<bool>,
    /// For each block, whether a plain jump leads back to it.
    is_jumped_back_to: Vec<bool>,
    /// Alignment filler that nothing executes, sorted.
    pub padding: Vec<Range<u32>>,
}

impl Flow {
    pub(super) fn of(text: &Text, code: &CodeMap) -> Self {
        let mut flow = Self {
            ways_in: vec![0; code.blocks.len()],
            jumps_indirectly: vec![false; code.functions.len()],
            is_jumped_back_to: vec![false; code.blocks.len()],
            padding: Vec::new(),
        };
        for function in &code.functions {
            flow.add_way_in(code, function.start.into());
        }
        let ends = code.blocks.iter().skip(1).copied().chain([text.end()]);
        for (&start, end) in code.blocks.iter().zip(ends).filter(|(start, _)| text.contains(**start)) {
            flow.scan_block(text, code, start..end.min(text.end()));
        }
        flow
    }

    fn add_way_in(&mut self, code: &CodeMap, target: u64) {
        if let Some(index) = u32::try_from(target).ok().and_then(|target| code.blocks.binary_search(&target).ok()) {
            self.ways_in[index] = self.ways_in[index].saturating_add(1);
        }
    }

    fn scan_block(&mut self, text: &Text, code: &CodeMap, block: Range<u32>) {
        let mut decoder = text.decoder(block.clone());
        let mut instruction = Instruction::default();
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            if instruction.near_branch_target() != 0 {
                self.add_way_in(code, instruction.near_branch_target());
            }
            let control = instruction.flow_control();
            if control == FlowControl::UnconditionalBranch
                && let target = instruction.near_branch_target() as u32
                && target <= block.start
                && code.function_index(target) == code.function_index(block.start)
                && let Ok(index) = code.blocks.binary_search(&target)
            {
                self.is_jumped_back_to[index] = true;
            }
            if control == FlowControl::IndirectBranch
                && !instruction.is_ip_rel_memory_operand()
                && let Some(function) = code.function_index(block.start)
            {
                self.jumps_indirectly[function] = true;
            }
            if matches!(control, FlowControl::UnconditionalBranch | FlowControl::IndirectBranch | FlowControl::Return) {
                return self.note_padding(text, instruction.next_ip() as u32..block.end);
            }
        }
        self.add_way_in(code, block.end.into());
    }

    /// Unoptimised code puts a real `nop` at some labels, so a lone one is not taken for filler.
    fn note_padding(&mut self, text: &Text, gap: Range<u32>) {
        const LONGEST_ALIGNMENT: usize = 64;
        let is_filler = |instruction: Instruction| matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        if (2..LONGEST_ALIGNMENT).contains(&gap.len()) && text.decoder(gap.clone()).into_iter().all(is_filler) {
            self.padding.push(gap);
        }
    }

    pub(super) fn has_one_direct_way_in(&self, code: &CodeMap, block: u32) -> bool {
        code.blocks.binary_search(&block).is_ok_and(|index| self.ways_in[index] == 1)
    }

    /// Whether nothing else can lead to the block.
    pub(super) fn has_only_these_ways_in(&self, code: &CodeMap, block: u32, ways: u32) -> bool {
        ways > 0
            && code.blocks.binary_search(&block).is_ok_and(|index| u32::from(self.ways_in[index]) == ways)
            && !self.may_be_jumped_to(code, block)
    }

    pub(super) fn heads_a_loop(&self, code: &CodeMap, offset: u32) -> bool {
        code.blocks
            .partition_point(|&block| block <= offset)
            .checked_sub(1)
            .is_some_and(|index| self.is_jumped_back_to[index])
    }

    pub(super) fn may_be_jumped_to(&self, code: &CodeMap, block: u32) -> bool {
        code.function_index(block).is_none_or(|function| self.jumps_indirectly[function])
    }

    /// Claims `length` bytes of padding that a short jump ending at `from` can reach.
    pub(super) fn take_padding(&mut self, from: u32, length: u32) -> Option<u32> {
        let reach = from.saturating_sub(128)..from + 128;
        let first = self.padding.partition_point(|gap| gap.end < reach.start);
        let mut near = self.padding[first..].iter_mut().take_while(|gap| gap.start < reach.end);
        let gap = near.find(|gap| gap.len() >= length as usize && reach.contains(&gap.start))?;
        gap.start += length;
        Some(gap.start - length)
    }
}
