//! Decodes a block when it is first entered, lifts it, and puts it in the cache.

use iced_x86::{Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, Mnemonic};
use spandrel_context::{FaultKind, LoadedModule, PAGE_SIZE, Site};

use crate::{
    Machine, Stop, Unsupported,
    code::{Heat, MAX_BLOCK_INSTRUCTIONS, MAX_INSTRUCTION_BYTES, NONE, Origin},
    cpu::Position,
    ir::{Flags, Kind, Op, Transfer},
    lift,
    live_flags::flags_are_read,
};

/// Enough for most blocks.
const FETCHED_BYTES: usize = 96;
/// 256 MiB of operations and their origins.
const MAX_OPS: usize = 1 << 23;

fn ends_block(instruction: &Instruction) -> bool {
    instruction.flow_control() != FlowControl::Next || lift::repeats(instruction)
}

impl Machine<'_> {
    /// Between runs: frees the operations of forgotten blocks, unless something may still go on in one.
    pub(crate) fn tidy_code(&mut self) {
        if std::mem::take(&mut self.memory.code_changed) {
            self.code.forget_blocks();
        }
        let inside = |position| matches!(position, Position::Deciding(_));
        if !self.code.has_blocks()
            && !inside(self.cpu.position)
            && !self.snapshots.iter().any(|saved| inside(saved.cpu.position))
        {
            self.code.ops.clear();
            self.code.origins.clear();
            self.code.links.clear();
            self.code.kept.clear();
            self.code.heat.clear();
            self.compiler.forget();
        }
    }

    /// The first operation of the block at `address`.
    #[inline(never)]
    pub(crate) fn block(&mut self, address: u64, from: u64) -> Result<u32, Stop> {
        self.code.known_block(address).map_or_else(|| self.translate(address, from), Ok)
    }

    fn translate(&mut self, address: u64, from: u64) -> Result<u32, Stop> {
        if self.code.ops.len() > MAX_OPS {
            return Err(Stop::Unsupported { at: address, what: Unsupported::TooMuch("code") });
        }
        let instructions = self.decode(address);
        let hooked = self.code.is_hooked(address);
        if instructions.is_empty() && !hooked {
            return Err(Stop::Fault { kind: FaultKind::Jump, at: from, address });
        }
        self.code.translated += instructions.len() as u64;
        let first = self.code.ops.len();
        let module = self.context.module_at(address).filter(|module| module.covered);
        let counter = site(module, address).map_or(NONE, |site| self.log.edge_counter(None, site));
        self.code.ops.push(Op::enter(instructions.len() as u8, hooked, counter, self.code.heat.len()));
        self.note_origins(module, address);

        for (index, instruction) in instructions.iter().enumerate() {
            lift::instruction(&mut self.code, instruction, flags_are_read(&instructions[index + 1..]));
            self.note_origins(module, instruction.ip());
        }
        // A stub may be hooked where nothing is mapped.
        let (last, end) = match instructions.last() {
            Some(last) => {
                (last.ip(), Op { imm: self.code.link(last.next_ip()), ..Op::new(Kind::Goto(Transfer::Jump), 0) })
            }
            None => (address, Op::new(Kind::Trap(FaultKind::Jump), 0)),
        };
        self.code.ops.push(end);
        self.note_origins(module, last);
        self.code.heat.push(Heat::new(&self.code.ops[first..]));
        let bytes = instructions.iter().map(|instruction| instruction.len() as u32).sum();
        self.code.add_block(address, first as u32, bytes);
        Ok(first as u32)
    }

    fn decode(&mut self, mut address: u64) -> Vec<Instruction> {
        let mut instructions: Vec<Instruction> = Vec::new();
        loop {
            // A page counts as code once it is fetched from, so the next is touched only when it may be needed.
            let to_next_page = PAGE_SIZE - address as usize % PAGE_SIZE;
            let mut bytes = [0; FETCHED_BYTES];
            let wanted = to_next_page.clamp(MAX_INSTRUCTION_BYTES, FETCHED_BYTES);
            let length = self.memory.fetch(address, &mut bytes[..wanted]);
            let mut decoder = Decoder::with_ip(64, &bytes[..length], address, DecoderOptions::NONE);
            while decoder.position() + MAX_INSTRUCTION_BYTES <= wanted {
                let instruction = decoder.decode();
                let starts_block = self.code.is_hooked(address) || lift::repeats(&instruction);
                if decoder.last_error() == DecoderError::NoMoreBytes || (starts_block && !instructions.is_empty()) {
                    return instructions;
                }
                instructions.push(instruction);
                address = instruction.next_ip();
                let is_invalid = instruction.mnemonic() == Mnemonic::INVALID;
                if ends_block(&instruction) || is_invalid || instructions.len() == MAX_BLOCK_INSTRUCTIONS {
                    return instructions;
                }
            }
        }
    }

    /// Records that the newest operations come from the instruction at `address`, and gives them their counters.
    fn note_origins(&mut self, covered: Option<&LoadedModule>, address: u64) {
        for op in &mut self.code.ops[self.code.origins.len()..] {
            let mut counter = NONE;
            match (op.kind, site(covered, address)) {
                (Kind::SetFlags(Flags::Sub) | Kind::Test(_), None) => op.detail = 0,
                (_, Some(site)) if op.is_choice() => counter = self.log.choice_counters(site),
                (Kind::SetFlags(Flags::Sub), Some(_)) if op.is_recorded() => counter = self.log.comparison_counter(),
                (Kind::Branch(_) | Kind::BranchIfZero, from @ Some(_)) if op.detail == lift::IS_JUMP => {
                    for link in &mut self.code.links[op.imm as usize..][..2] {
                        link.counter = site(covered, link.address).map_or(NONE, |to| self.log.edge_counter(from, to));
                    }
                }
                _ => {}
            }
            self.code.origins.push(Origin { address, counter, covered: covered.is_some() });
        }
    }
}

fn site(module: Option<&LoadedModule>, address: u64) -> Option<Site> {
    let module = module.filter(|module| (module.start..module.end).contains(&address))?;
    Some(Site { module: module.id, offset: address.wrapping_sub(module.bias).try_into().ok()? })
}
