//! Which blocks two builds do not share, by their instructions alone.

use std::collections::{BTreeSet, HashMap};

use iced_x86::{Instruction, OpKind};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use spandrel_context::{ModuleId, Site};
use spandrel_core::partition::Key;
use spandrel_ptrace_tracer::Module;

/// If more blocks than this lie in functions that differ, all of those count as changed.
const MAX_ALIGNED_BLOCKS: usize = 5000;
/// Builds of one program differ in less than one block of this many.
const BLOCKS_PER_CHANGED_ONE: usize = 4;

type Block = (Site, Key);

pub(crate) struct ChangedCode {
    /// In either program.
    pub blocks: BTreeSet<Site>,
    /// The two are builds of much the same code, so that these blocks are the likely cause of a difference.
    pub is_slight: bool,
}

impl ChangedCode {
    pub(crate) fn between(new: &[Module], old: &[Module]) -> Self {
        let sides = [functions(new, 0, old), functions(old, new.len() as u32, new)];
        let [new, old] = [0, 1].map(|side| unmatched(&sides[side], &sides[1 - side]));
        let mut blocks = BTreeSet::new();
        if new.len() + old.len() > MAX_ALIGNED_BLOCKS {
            blocks.extend(new.iter().chain(&old).map(|(site, _)| *site));
        } else {
            let [new_keys, old_keys] = [&new, &old].map(|blocks| Vec::from_iter(blocks.iter().map(|(_, key)| *key)));
            for step in capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys) {
                let both = new[step.new_range()].iter().chain(&old[step.old_range()]);
                blocks.extend(both.filter(|_| step.tag() != DiffTag::Equal).map(|(site, _)| *site));
            }
        }
        let all: usize = sides.iter().flatten().map(Vec::len).sum();
        Self { is_slight: blocks.len() * BLOCKS_PER_CHANGED_ONE < all, blocks }
    }

    pub(crate) fn touches(&self, module: ModuleId, start: u32, end: u32) -> bool {
        self.blocks.range(Site { module, offset: start }..Site { module, offset: end }).next().is_some()
    }
}

/// The blocks of each function, but for the files that `others` has too.
fn functions(modules: &[Module], first_id: u32, others: &[Module]) -> Vec<Vec<Block>> {
    let mut functions = Vec::new();
    for (id, module) in (first_id..).zip(modules).filter(|(_, one)| others.iter().all(|other| other.hash != one.hash)) {
        let Some(code) = &module.code else { continue };
        for function in &code.functions {
            let position = |offset| code.blocks.partition_point(|block| *block < offset);
            let starts = &code.blocks[position(function.start)..position(function.end)];
            let block = |(&start, &end): (&u32, &u32)| {
                let instructions = module.image.instructions(start.into(), (end - start) as usize);
                let key = instructions.fold(Key::EMPTY, |key, instruction| then_instruction(key, &instruction, module));
                (Site { module: ModuleId(id), offset: start }, key)
            };
            functions.push(starts.iter().zip(starts.iter().skip(1).chain([&function.end])).map(block).collect());
        }
    }
    functions
}

/// Without what moves when other code changes: padding, registers, addresses, and places on the stack.
fn then_instruction(key: Key, instruction: &Instruction, module: &Module) -> Key {
    use iced_x86::{Mnemonic, Register};
    if matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) {
        return key;
    }
    // Only a file with fixed addresses has them as constants, and its first one is far from zero.
    let segments = module.image.segments();
    let is_address = |value: u64| {
        segments.first().is_some_and(|first| first.offset > 0)
            && segments.iter().any(|segment| value.wrapping_sub(segment.offset) <= segment.size)
    };
    (0..instruction.op_count()).fold(key.then(instruction.mnemonic() as u64), |key, operand| {
        let constant = match (instruction.op_kind(operand), instruction.memory_base()) {
            (OpKind::Memory, Register::RIP | Register::RSP) => None,
            (OpKind::Memory, _) => Some(instruction.memory_displacement64()),
            _ => instruction.try_immediate(operand).ok(),
        };
        key.then(constant.filter(|value| !is_address(*value)).unwrap_or(0))
    })
}

/// The blocks of the functions that have no equal among `others`.
fn unmatched(functions: &[Vec<Block>], others: &[Vec<Block>]) -> Vec<Block> {
    let key = |function: &[Block]| function.iter().fold(Key::EMPTY, |all, (_, key)| all.then(key.0));
    let mut free: HashMap<Key, u32> = HashMap::new();
    others.iter().for_each(|function| *free.entry(key(function)).or_default() += 1);
    let mut take_equal = |function| free.get_mut(&key(function)).filter(|count| **count > 0).map(|count| *count -= 1);
    functions.iter().filter(|function| take_equal(function).is_none()).flatten().copied().collect()
}
