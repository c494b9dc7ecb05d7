//! Jump tables, found without following registers.
//!
//! Compilers load a table's address far from its jump, and often drop the bounds check. So any data that a function
//! with an indirect jump refers to is tried as a table. It ends at the next address that code refers to, or at the
//! first entry that is not an instruction by a linear sweep. A wrong guess then still names an instruction.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{
    Function,
    functions::Functions,
    text::{OffsetSet, Text},
};
use crate::{Image, pointers::Pointers};

const MAX_TABLE_ENTRIES: u64 = 1 << 16;

pub(super) struct Sweep<'a> {
    image: &'a Image,
    text: &'a Text<'a>,
    pointers: Pointers<'a>,
    swept_functions: OffsetSet,
    instructions: OffsetSet,
    referenced: BTreeSet<u64>,
}

impl<'a> Sweep<'a> {
    pub(super) fn new(image: &'a Image, text: &'a Text) -> Self {
        let (swept_functions, instructions) = (text.empty_set(), text.empty_set());
        Self { image, text, pointers: Pointers::of(image), swept_functions, instructions, referenced: BTreeSet::new() }
    }

    pub(super) fn is_instruction(&self, offset: u32) -> bool {
        self.instructions.contains(offset)
    }

    /// Of the functions that earlier calls have not seen.
    pub(super) fn jump_table_targets(&mut self, functions: &Functions) -> Vec<u32> {
        let mut candidates = Vec::new();
        for function in functions.iter().map(|known| known.function) {
            if !self.swept_functions.contains(function.start) {
                self.swept_functions.insert(function.start);
                candidates.extend(self.sweep(function).into_iter().map(|table| (function, table)));
            }
        }
        candidates.into_iter().flat_map(|(function, table)| self.read_table(table, function)).collect()
    }

    /// Notes the function's instructions and references, and returns the addresses that may be its tables.
    fn sweep(&mut self, function: Function) -> Vec<u64> {
        let (mut starts, mut references, mut jumps_indirectly) = (Vec::new(), Vec::new(), false);
        let mut decoder = self.text.decoder(function.start..function.end);
        let mut instruction = Instruction::default();
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            // It holds data, so the sweep may have been out of step for a while.
            if instruction.is_invalid() {
                return Vec::new();
            }
            starts.push(instruction.ip32());
            jumps_indirectly |= instruction.flow_control() == FlowControl::IndirectBranch;
            references.extend(array_address(&instruction).filter(|&at| self.image.bytes_from(at).is_some()));
        }
        starts.into_iter().for_each(|start| self.instructions.insert(start));
        self.referenced.extend(&references);
        references.retain(|_| jumps_indirectly);
        references.sort_unstable();
        references.dedup();
        references
    }

    fn read_table(&self, table: u64, function: Function) -> Vec<u32> {
        let size = self.referenced.range(table + 1..).next().map_or(u64::MAX, |next| next - table);
        let word = |slot| self.image.bytes_from(slot)?.first_chunk().copied().map(i32::from_le_bytes);
        let relative = |slot| Some(table.wrapping_add_signed(word(slot)?.into()));
        let absolute = |slot| self.pointers.at(slot);
        let read = |width: u64, target: &dyn Fn(u64) -> Option<u64>| {
            let slots = (0..(size / width).min(MAX_TABLE_ENTRIES)).map(|index| table + index * width);
            let targets: Vec<u32> = slots
                .map_while(|slot| u32::try_from(target(slot)?).ok().filter(|&at| self.is_instruction(at)))
                .collect();
            // Some cases may lie in the function's cold part, but not all of them.
            targets.iter().any(|target| (function.start..function.end).contains(target)).then_some(targets)
        };
        read(8, &absolute).or_else(|| read(4, &relative)).unwrap_or_default()
    }
}

/// An address that the instruction takes or indexes.
fn array_address(instruction: &Instruction) -> Option<u64> {
    match instruction.mnemonic() {
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
        Mnemonic::Mov
            if instruction.op1_kind() == OpKind::Immediate32 && instruction.op0_kind() == OpKind::Register =>
        {
            // In a position-independent file small constants look like addresses; no fixed one is this low.
            const LOWEST_FIXED_ADDRESS: u64 = 0x20_0000;
            Some(instruction.immediate(1)).filter(|&address| address >= LOWEST_FIXED_ADDRESS)
        }
        _ if instruction.memory_base() == Register::None && instruction.memory_index() != Register::None => {
            Some(instruction.memory_displacement64())
        }
        _ => None,
    }
}
