//! The functions that a search may come to, as far as their code shows.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};
use spandrel_context::{PathOptions, PointerOption};
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Function, Variable};

use super::find_function;

pub fn instructions<'a>(function: &'a Function, image: &'a Image) -> impl Iterator<Item = Instruction> {
    function.code.iter().flat_map(|code| image.instructions(code.start, code.end.saturating_sub(code.start) as usize))
}

/// The address that an instruction holds as a constant, if any.
pub fn named_address(instruction: &Instruction) -> Option<u64> {
    let is_number = |kind| matches!(kind, OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64);
    if instruction.is_ip_rel_memory_operand() {
        return Some(instruction.ip_rel_memory_address());
    }
    let displacement =
        Some(instruction.memory_displacement64()).filter(|&address| (1 << 22..1 << 31).contains(&address));
    // A program that is not position-independent starts at 4 MiB.
    let number = is_number(instruction.op1_kind()).then(|| instruction.immediate(1)).filter(|&it| it >= 1 << 22);
    displacement.or(number)
}

/// Those of a file's data and relocations, among which are the addresses that its variables start with.
pub fn data_words(image: &Image) -> impl Iterator<Item = u64> {
    let bytes = image.segments().iter().filter(|segment| !segment.executable).filter_map(|segment| {
        let skipped = segment.offset.next_multiple_of(8) - segment.offset;
        image.bytes_at(segment.offset + skipped, segment.file_size.checked_sub(skipped)? as usize)
    });
    bytes.flat_map(|bytes| bytes.as_chunks::<8>().0).map(|word| u64::from_le_bytes(*word))
}

#[derive(Clone, Copy)]
pub(super) enum Callee<'r, 'a> {
    Own(&'a Function),
    /// A stub, or a function without debug information.
    Named(&'r str),
    Pointer,
}

pub struct Reach<'a> {
    /// The function under test comes first.
    pub functions: Vec<&'a Function>,
    /// The starts of those that may be called through a pointer.
    pub(super) taken: BTreeSet<u64>,
    /// The other functions that they call.
    pub called: BTreeSet<String>,
    declarations: &'a Declarations,
    image: &'a Image,
    stubs: Vec<String>,
    /// Of functions, and of the slots through which imports are called.
    names: BTreeMap<u64, String>,
}

impl<'a> Reach<'a> {
    pub fn of(start: &'a Function, options: &PathOptions, declarations: &'a Declarations, image: &'a Image) -> Self {
        let mut symbols: Vec<_> = image.symbols().collect();
        symbols.sort_by_key(|(name, _)| (!name.starts_with('_'), *name));
        let symbols = symbols.into_iter().map(|(name, symbol)| (symbol.offset, name.to_owned()));
        let names = symbols.chain(image.imports().into_iter().map(|import| (import.slot, import.name))).collect();
        let stubs = options.stubs.iter().map(|stub| stub.name.clone()).collect();
        let (functions, taken, called) = Default::default();
        let mut reach = Self { functions, taken, called, declarations, image, stubs, names };
        let bound = options.pointers.iter().filter_map(|(_, option)| match option {
            PointerOption::Bound(name) => find_function(declarations, name, Some(&start.unit)).ok(),
            _ => None,
        });
        let mut pending: Vec<&Function> = bound.collect();
        reach.taken.extend(pending.iter().map(|function| function.start));
        pending.push(start);
        let (mut seen, mut in_data) = (BTreeSet::new(), Some(()));
        while let Some(function) = pending.pop() {
            if !seen.insert(function.start) || reach.is_stubbed(function) {
                continue;
            }
            reach.functions.push(function);
            for instruction in instructions(function, image) {
                let mut taken = Vec::new();
                match reach.callee(&instruction, function) {
                    Some(Callee::Own(callee)) => pending.push(callee),
                    Some(Callee::Named(name)) => drop(reach.called.insert(name.to_owned())),
                    Some(Callee::Pointer) => taken.extend(in_data.take().into_iter().flat_map(|()| reach.in_data())),
                    None => taken.extend(named_address(&instruction).and_then(|address| reach.starting_at(address))),
                }
                reach.taken.extend(taken.iter().map(|function| function.start));
                pending.extend(taken);
            }
        }
        reach
    }

    fn is_stubbed(&self, function: &Function) -> bool {
        !function.is_clone && self.stubs.contains(&function.name)
    }

    /// A library names its own exported functions as if it imported them.
    fn starting_at(&self, address: u64) -> Option<&'a Function> {
        let by_name = || self.names.get(&address).and_then(|name| find_function(self.declarations, name, None).ok());
        self.declarations.function_at(address).filter(|function| function.start == address).or_else(by_name)
    }

    /// The variable that lies at `address`, or whose address does.
    pub(super) fn variable_named_by(&self, address: u64) -> Option<&'a Variable> {
        let variables = &self.declarations.variables;
        let by_name =
            || self.names.get(&address).and_then(|name| variables.iter().find(|it| it.name == *name && !it.is_static));
        self.declarations.variable_at(address).or_else(by_name)
    }

    pub(super) fn is_slot(&self, address: u64) -> bool {
        self.declarations.variable_at(address).is_none() && self.names.contains_key(&address)
    }

    /// The functions whose addresses are in the file's data.
    fn in_data(&self) -> Vec<&'a Function> {
        data_words(self.image)
            .filter_map(|word| self.declarations.function_at(word).filter(|it| it.start == word))
            .collect()
    }

    /// What a call in `caller` leads to, or a jump that leaves it.
    pub(super) fn callee(&self, instruction: &Instruction, caller: &Function) -> Option<Callee<'_, 'a>> {
        let slot = |it: &Instruction| it.is_ip_rel_memory_operand().then(|| it.ip_rel_memory_address());
        let target = instruction.near_branch_target();
        let address = match instruction.flow_control() {
            FlowControl::IndirectCall => {
                let is_import = |slot: &u64| self.declarations.variable_at(*slot).is_none();
                slot(instruction).filter(is_import).unwrap_or_default()
            }
            FlowControl::UnconditionalBranch if caller.code.iter().any(|code| code.contains(&target)) => return None,
            FlowControl::Call | FlowControl::UnconditionalBranch if self.declarations.describes(target) => target,
            FlowControl::Call | FlowControl::UnconditionalBranch => {
                let first = self.image.instructions(target, 16).find(|it| it.mnemonic() != Mnemonic::Endbr64);
                let jump = first.filter(|it| it.flow_control() == FlowControl::IndirectBranch);
                jump.as_ref().and_then(slot).unwrap_or(target)
            }
            _ => return None,
        };
        Some(match (self.starting_at(address), self.names.get(&address)) {
            _ if address == 0 => Callee::Pointer,
            (Some(function), _) if self.is_stubbed(function) => Callee::Named(&function.name),
            (Some(function), _) => Callee::Own(function),
            (None, Some(name)) => Callee::Named(name),
            (None, None) => Callee::Pointer,
        })
    }
}
