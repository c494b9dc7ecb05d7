//! Recursive descent: only bytes that control can reach are taken for code.

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic};

use super::{
    Branch, CodeMap, Function,
    functions::Functions,
    sweep::Sweep,
    text::{OffsetSet, Text},
};

pub(super) struct Descent<'a> {
    text: &'a Text<'a>,
    starts: OffsetSet,
    /// The bytes of instructions other than their first.
    insides: OffsetSet,
    blocks: Vec<u32>,
    branches: Vec<Branch>,
    choices: Vec<u32>,
}

impl<'a> Descent<'a> {
    pub(super) fn new(text: &'a Text) -> Self {
        Self {
            text,
            starts: text.empty_set(),
            insides: text.empty_set(),
            blocks: Vec::new(),
            branches: Vec::new(),
            choices: Vec::new(),
        }
    }

    /// Finds the blocks that `roots` lead to, and returns the targets of the calls in them.
    pub(super) fn follow(&mut self, roots: Vec<u32>, functions: &Functions) -> Vec<u32> {
        let (mut pending, mut called) = (roots, Vec::new());
        while let Some(block) = pending.pop() {
            self.blocks.push(block);
            if !self.starts.contains(block) {
                self.decode_block(block, functions.limit(block), &mut pending, &mut called);
            }
        }
        called
    }

    fn decode_block(&mut self, block: u32, limit: u32, pending: &mut Vec<u32>, called: &mut Vec<u32>) {
        let mut decoder = self.text.decoder(block..limit);
        let mut instruction = Instruction::default();
        let in_text = |offset: u64| self.text.rest_of_region(offset).map(|rest| rest.start);
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            let (at, next) = (instruction.ip32(), instruction.next_ip32());
            // The program's own `int3` could not be told from a breakpoint.
            if instruction.is_invalid() || instruction.mnemonic() == Mnemonic::Int3 || self.starts.contains(at) {
                return;
            }
            self.starts.insert(at);
            (at + 1..next).for_each(|inside| self.insides.insert(inside));
            let target = || in_text(instruction.near_branch_target()).filter(|&target| target != 0);
            match instruction.flow_control() {
                FlowControl::Next if instruction.mnemonic() == Mnemonic::Hlt => return,
                FlowControl::Next if instruction.condition_code() != ConditionCode::None => {
                    // The others with a condition are `cmpccxadd`.
                    self.choices.extend((instruction.op_count() <= 2).then_some(at));
                }
                FlowControl::Next | FlowControl::IndirectCall | FlowControl::Interrupt => {}
                FlowControl::Call => {
                    pending.extend(target());
                    called.extend(target());
                }
                FlowControl::XbeginXabortXend => pending.extend(target()),
                FlowControl::ConditionalBranch => {
                    pending.extend(target().into_iter().chain(in_text(next.into())));
                    if let Some(taken) = target().filter(|&taken| instruction.is_jcc_short_or_near() && taken != next) {
                        self.branches.push(Branch { at, length: instruction.len() as u8, taken, fallthrough: next });
                    }
                    return;
                }
                FlowControl::UnconditionalBranch => return pending.extend(target()),
                FlowControl::IndirectBranch | FlowControl::Return | FlowControl::Exception => return,
            }
        }
    }

    /// Only the unwinder enters a landing pad. A function that has some comes from a compiler and holds no data,
    /// so whatever is left of it, but for padding, is such code.
    pub(super) fn follow_unreached(&mut self, function: Function, sweep: &Sweep, functions: &Functions) {
        for offset in function.start..function.end {
            if sweep.is_instruction(offset) && !self.starts.contains(offset) && !self.insides.contains(offset) {
                let mnemonic = self.text.decoder(offset..function.end).decode().mnemonic();
                if !matches!(mnemonic, Mnemonic::Nop | Mnemonic::Int3 | Mnemonic::Ud2) {
                    self.follow(vec![offset], functions);
                }
            }
        }
    }

    /// Drops what lies inside another instruction. glibc, for one, jumps over `lock` prefixes.
    pub(super) fn finish(mut self) -> CodeMap {
        let is_sound = |offset: u32| self.starts.contains(offset) && !self.insides.contains(offset);
        self.blocks.retain(|&block| is_sound(block));
        self.blocks.sort_unstable();
        self.blocks.dedup();
        self.branches.retain(|branch| {
            [branch.at, branch.taken, branch.fallthrough].into_iter().all(is_sound)
                && !(branch.at + 1..branch.fallthrough).any(|inside| self.starts.contains(inside))
        });
        self.branches.sort_unstable_by_key(|branch| branch.at);
        self.choices.retain(|&choice| is_sound(choice));
        self.choices.sort_unstable();
        CodeMap { functions: Vec::new(), blocks: self.blocks, branches: self.branches, choices: self.choices }
    }
}
