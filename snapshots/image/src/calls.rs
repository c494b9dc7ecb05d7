//! Which function leads to which.

use std::collections::BTreeMap;

use iced_x86::{Instruction, Mnemonic};

use crate::{CodeMap, Image};

/// Room for `endbr64; bnd jmp *slot(%rip)`.
const STUB_BYTES: usize = 11;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Callee {
    /// The start of a function in the same file.
    Own(u32),
    Imported(String),
}

impl Image {
    /// For each function, by its start, those that it calls, jumps to or takes the address of. Sorted.
    /// Calls through tables of pointers are not seen.
    pub fn calls(&self, code: &CodeMap) -> Vec<(u32, Callee)> {
        let imports: BTreeMap<_, _> = self.imports().into_iter().map(|import| (import.slot, import.name)).collect();
        let own = |offset: u64| Some(code.functions[code.function_index(offset.try_into().ok()?)?].start);
        let imported = |slot: u64| imports.get(&slot).cloned().map(Callee::Imported);
        let callee = |instruction: Instruction| match instruction.near_branch_target() {
            0 if instruction.is_ip_rel_memory_operand() => {
                let address = instruction.ip_rel_memory_address();
                own(address).filter(|_| instruction.mnemonic() == Mnemonic::Lea).map(Callee::Own).or(imported(address))
            }
            0 => None,
            target => own(target).map(Callee::Own).or_else(|| imported(self.slot_of_stub(target)?)),
        };
        let mut calls = Vec::new();
        for function in &code.functions {
            let body = self.instructions(function.start.into(), (function.end - function.start) as usize);
            let callees = body.filter_map(callee).filter(|callee| *callee != Callee::Own(function.start));
            calls.extend(callees.map(|callee| (function.start, callee)));
        }
        calls.sort();
        calls.dedup();
        calls
    }

    pub(crate) fn slot_of_stub(&self, stub: u64) -> Option<u64> {
        Some(self.instructions(stub, STUB_BYTES).find(Instruction::is_jmp_near_indirect)?.ip_rel_memory_address())
    }
}
