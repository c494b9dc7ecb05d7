//! The registers and memory that an instruction under test may read and write.

use std::ops::Range;

use proptest::{prelude::Rng, test_runner::TestRng};
use spandrel_expr::{Model, VarId};

use super::forms::below;
use crate::{Machine, cpu::X87, ir::Slot, native::State, word::mask};

/// The part of the data page that operands and the stack lie in.
pub(super) const WINDOW: Range<usize> = 1792..2368;
const ARITHMETIC_FLAGS: u64 = 0x8c5;
/// With the direction.
pub(super) const FLAGS: u64 = ARITHMETIC_FLAGS | 0x400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cell {
    General(usize),
    Quarter(usize),
    Flags,
    /// By its offset in the data page.
    Memory(usize),
}

impl Cell {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let quarters = (0..64).filter(|index| index % 4 < 2 || is_x86_feature_detected!("avx")).map(Self::Quarter);
        (0..16).map(Self::General).chain(quarters).chain([Self::Flags]).chain(WINDOW.step_by(8).map(Self::Memory))
    }
}

#[derive(Clone)]
pub(super) struct World {
    pub(super) state: State,
    pub(super) window: Vec<u64>,
}

/// Mostly values at which something changes: small ones, the ends of each width, and special floats.
fn interesting(random: &mut TestRng) -> u64 {
    let floats = [0.0, -0.0, 1.0, -2.5, 0.1, 2147483648.0, -2147483649.0, 9.3e18, 1e-40, f64::INFINITY, f64::NAN];
    let float = |random: &mut TestRng| floats[below(random, floats.len() as u64) as usize];
    let bits = random.next_u64();
    match below(random, 10) {
        0 => below(random, 3).wrapping_sub(1),
        1 => below(random, 70),
        2 => (1u64 << ((8 << below(random, 4)) - 1)).wrapping_sub(below(random, 2)),
        3 => bits << (8 << below(random, 3)),
        4 => u64::from_le_bytes(bits.to_le_bytes().map(|byte| [0, 1, 0x7f, 0x80, 0xff][usize::from(byte % 5)])),
        5 => float(random).to_bits(),
        6 => u64::from((float(random) as f32).to_bits()) << 32 | u64::from((float(random) as f32).to_bits()),
        _ => bits,
    }
}

pub(super) fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

impl World {
    pub(super) fn random(fixed: &[(Cell, u64)], random: &mut TestRng) -> Self {
        let state = State { general: [0; 16], vector: [0; 64], rflags: 0, mxcsr: 0x1f80, x87: X87::empty(0x37f) };
        let mut world = Self { state, window: vec![0; WINDOW.len() / 8] };
        Cell::all().for_each(|cell| *world.cell(cell) = interesting(random));
        world.state.rflags = random.next_u64() & FLAGS;
        fixed.iter().for_each(|&(cell, value)| *world.cell(cell) = value);
        world
    }

    pub(super) fn cell(&mut self, cell: Cell) -> &mut u64 {
        match cell {
            Cell::General(index) => &mut self.state.general[index],
            Cell::Quarter(index) => &mut self.state.vector[index],
            Cell::Flags => &mut self.state.rflags,
            Cell::Memory(offset) => &mut self.window[(offset - WINDOW.start) / 8],
        }
    }
}

/// The low bits of a cell, made symbolic.
pub(super) struct Variable {
    cell: Cell,
    width: u8,
    id: VarId,
}

impl Variable {
    /// The variable starts with the value that the cell has in `world`.
    pub(super) fn new(machine: &mut Machine, world: &mut World, data: u64, cell: Cell, width: u8) -> Self {
        let (id, value) = (machine.exprs_mut().new_var(width.into()), *world.cell(cell));
        machine.model_mut().set(id, value & mask(width));
        let exprs = machine.exprs_mut();
        let low = exprs.var(id);
        let upper = (width < 64).then(|| exprs.constant((value >> width).into(), (64 - width).into()));
        let whole = upper.map_or(low, |upper| exprs.concat(upper, low));
        let word = machine.word(whole);
        match cell {
            Cell::General(index) => machine.cpu.set(Slot(index as u8), word),
            Cell::Quarter(index) => machine.cpu.set(Slot::vector(0, index as u8), word),
            Cell::Flags => machine.cpu.set(Slot::FLAGS[0], word),
            Cell::Memory(offset) => machine.write(data + offset as u64, 8, word).unwrap(),
        }
        Self { cell, width, id }
    }

    /// Gives the variable a new value in `model` and in `world`, unless the machine's path forbids that.
    pub(super) fn change(&self, machine: &Machine, model: &mut Model, world: &mut World, random: &mut TestRng) {
        let (cell, low) = (world.cell(self.cell), mask(self.width));
        let changing = if self.cell == Cell::Flags { low & ARITHMETIC_FLAGS } else { low };
        let changed = *cell & !changing | interesting(random) & changing;
        model.set(self.id, changed & low);
        if machine.path().iter().all(|&known| machine.exprs().eval(known, model) == 1) {
            *cell = changed;
        }
        model.set(self.id, *cell & low);
    }
}
