//! Argument lists of another length than the test's.

use std::ops::Range;

use spandrel_context::{Context, Gpr, Part};
use spandrel_emulator::{AccessError, Machine, Snapshot, Word};
use spandrel_expr::VarId;

use super::layout::Vector;
use super::{Edits, Unit};
use crate::mapping::word_at;
use crate::{Mapping, Request};

/// A whole program gets this stack. Its varying arguments follow at once, where nothing is mapped during the head start.
const STACK: Range<u64> = VARYING.start - (8 << 20)..VARYING.start;
const VARYING: Range<u64> = 0x2100_0000_0000..0x2100_0100_0000;
/// The most words of the environment and the auxiliary vector that are moved.
const MAX_TAIL_WORDS: usize = 16384;
const MAX_ADDED: u32 = 8;
#[rustfmt::skip]
const REGISTERS: [Gpr; 15] = [
    Gpr::Rax, Gpr::Rcx, Gpr::Rdx, Gpr::Rbx, Gpr::Rbp, Gpr::Rsi, Gpr::Rdi, Gpr::R8,
    Gpr::R9, Gpr::R10, Gpr::R11, Gpr::R12, Gpr::R13, Gpr::R14, Gpr::R15,
];

pub(super) enum Arguments {
    /// Their number cannot change.
    Counted,
    /// The call is given the vector, so it can be given a longer one.
    Passed(Vector),
    /// The unit is the whole program, and each run writes all the arguments that vary.
    Relocated(Relocation),
}

pub(super) struct Relocation {
    /// The program's name and the fixed arguments.
    leading: u64,
    /// What follows the arguments on the initial stack.
    tail: Vec<u8>,
    count: VarId,
    /// Where the head start has put values that depend on the count.
    registers: Vec<Gpr>,
    addresses: Vec<u64>,
}

impl Arguments {
    pub(super) fn find(machine: &mut Machine, request: &Request) -> Self {
        let context = machine.context();
        let found = match request.mapping {
            _ if !request.sources.vary.args => None,
            Mapping::Match(_) => Vector::in_registers(context).map(Self::Passed),
            Mapping::Exact => {
                relocate(machine, request.test.fixed..request.test.args.len() as u32).map(Self::Relocated)
            }
        };
        found.unwrap_or(Self::Counted)
    }

    pub(super) fn are_relocated(&self) -> bool {
        matches!(self, Self::Relocated(_))
    }

    /// After the head start, which began at `entry`.
    pub(super) fn settle(&mut self, machine: &mut Machine, entry: Snapshot) {
        let Self::Relocated(relocation) = self else { return };
        relocation.registers = REGISTERS.into_iter().filter(|&name| machine.register(name).is_symbolic()).collect();
        let changed = machine.changed_since(entry).into_iter().filter(|range| machine.is_symbolic(range.clone()));
        relocation.addresses.extend(changed.flatten().filter(|&address| machine.is_symbolic(address..address + 1)));
        machine.map(VARYING);
    }
}

/// `None` if the vector does not end in the test's arguments, as after a wrapper that adds its own.
fn relocate(machine: &mut Machine, varying: Range<u32>) -> Option<Relocation> {
    let context = machine.context();
    let vector = Vector::at_entry(context)?;
    let leading = vector.count.checked_sub(varying.len() as u64).filter(|&leading| leading > 0)?;
    let pointer = |index: u64| word_at(&context.read(vector.address + 8 * index, 8));
    let mut positions = varying.zip(leading..);
    if !positions.all(|(index, position)| context.strings.contains(&(Part::Arg(index), pointer(position)))) {
        return None;
    }
    let tail = tail(context, vector.address + 8 * vector.count)?;
    let top = STACK.end - 8 * (leading + 1);
    let count = machine.exprs_mut().new_var(32);
    machine.model_mut().set(count, vector.count);
    let word = machine.word(machine.exprs().var(count));
    machine.map(STACK);
    machine.write(top, 8, word).ok()?;
    machine.write_bytes(top + 8, &context.read(vector.address, 8 * leading as usize)).ok()?;
    machine.set_register(Gpr::Rsp, top.into());
    Some(Relocation { leading, tail, count, registers: Vec::new(), addresses: (top..top + 4).collect() })
}

/// The vector's null word, the environment with its own, and the auxiliary vector's pairs up to a null key.
fn tail(context: &Context, start: u64) -> Option<Vec<u8>> {
    let mut bytes = context.read(start, 8 * MAX_TAIL_WORDS);
    let words: Vec<u64> = bytes.chunks_exact(8).map(word_at).collect();
    let pairs = 2 + words.get(1..)?.iter().position(|&word| word == 0)?;
    let keys = 1 + words[pairs..].chunks_exact(2).position(|pair| pair[0] == 0)?;
    bytes.truncate(8 * (pairs + 2 * keys));
    Some(bytes)
}

impl Unit<'_> {
    /// Without the program's name.
    pub(crate) fn argument_count(&self, edits: &Edits) -> u32 {
        let last_edited = edits.all().iter().rev().find_map(|edit| match edit.part {
            Part::Arg(index) => Some(index + 1),
            _ => None,
        });
        (self.test.args.len() as u32 - edits.dropped_arguments).max(last_edited.unwrap_or(0))
    }

    /// The arguments that have no place in the context.
    pub(super) fn written_arguments(&self, edits: &Edits) -> Range<u32> {
        let first = if self.arguments.are_relocated() { self.test.fixed } else { self.test.args.len() as u32 };
        first..self.argument_count(edits)
    }

    /// With one more argument, at the end or, if that is asked for and possible, at the start.
    pub(crate) fn with_argument(&self, edits: &Edits, text: &[u8], first: bool) -> Option<Edits> {
        let count = self.argument_count(edits);
        match self.arguments {
            _ if count >= self.test.args.len() as u32 + MAX_ADDED => None,
            Arguments::Counted => None,
            Arguments::Passed(_) => Some(edits.with(Part::Arg(count), 0..0, text)),
            Arguments::Relocated(_) => {
                let mut test = self.edited_test(edits);
                test.args.insert(if first { test.fixed } else { count } as usize, text.to_vec());
                Some(self.edits_to(&test))
            }
        }
    }

    pub(super) fn install_arguments(&mut self, edits: &Edits, symbolic: bool) -> Result<(), AccessError> {
        let written = self.written_arguments(edits);
        if written.is_empty() && !self.arguments.are_relocated() {
            return Ok(());
        }
        let mut pointers = Vec::new();
        for part in written.clone().map(Part::Arg) {
            let content = self.content_for_run(edits, part, symbolic);
            let address = self.allocate(content.bytes.len() + 1);
            self.write_range(address, &content, 0..content.bytes.len(), true)?;
            pointers.extend(address.to_le_bytes());
        }
        match &self.arguments {
            Arguments::Counted => Ok(()),
            Arguments::Passed(vector) => self.pass_longer_vector(*vector, &pointers),
            Arguments::Relocated(relocation) => {
                relocation.set_count(&mut self.machine, written.len() as u64)?;
                pointers.extend(&relocation.tail);
                self.machine.write_bytes(VARYING.start, &pointers)
            }
        }
    }

    fn pass_longer_vector(&mut self, vector: Vector, added: &[u8]) -> Result<(), AccessError> {
        let mut pointers = vec![0; 8 * vector.count as usize];
        self.machine.read_bytes(vector.address, &mut pointers)?;
        pointers.extend(added.iter().chain(&[0; 8]));
        let address = self.allocate(pointers.len());
        self.machine.set_register(Gpr::Rdi, (pointers.len() as u64 / 8 - 1).into());
        self.machine.set_register(Gpr::Rsi, address.into());
        self.machine.write_bytes(address, &pointers)
    }
}

impl Relocation {
    /// Leaves plain numbers wherever the count has gone, since variables would slow the run.
    fn set_count(&self, machine: &mut Machine, varying: u64) -> Result<(), AccessError> {
        machine.model_mut().set(self.count, self.leading + varying);
        for &name in &self.registers {
            let bits = machine.register(name).bits;
            machine.set_register(name, Word::concrete(bits));
        }
        self.addresses.iter().try_for_each(|&address| {
            let bits = machine.read(address, 1)?.bits;
            machine.write(address, 1, Word::concrete(bits))
        })
    }
}
