//! Late aliases: an access at a symbolic address becomes a read or write of an array of every place it may touch.

mod array;
mod bounds;
mod interval;
mod targets;

use smallvec::SmallVec;
use spandrel_expr::{ExprId, Op};

use crate::{AccessError, Machine, Word, objects::Bounds};
pub(crate) use array::Table;

/// The most places that one access may touch. Past that, its address is pinned.
const MAX_PLACES: u64 = 1 << 12;
/// The same for a write outside any declared object, which makes every place symbolic whatever it is part of.
const MAX_UNDECLARED_WRITES: u64 = 1 << 8;
/// An object with no more places than this is taken whole, so that all accesses share one array.
const SMALL_OBJECT: u64 = 1 << 8;
const WORK_PER_PLACE: u64 = 4;
/// How many operations deep an expression is looked into.
const MAX_DEPTH: u32 = 8;

/// Evenly spaced places. An access touches one, or several neighbours if it is wider than the spacing.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Grid {
    start: u64,
    spacing: u64,
    places: u64,
    /// The bytes of a place.
    size: u8,
}

impl Grid {
    fn addresses(self) -> impl Iterator<Item = u64> {
        (0..self.places).map(move |place| self.start + place * self.spacing)
    }
}

impl Machine<'_> {
    /// A symbolic address as a term and a constant.
    fn split(&mut self, address: Word) -> (ExprId, u64) {
        let expr = self.symbols.expr(address, 64);
        let node = self.symbols.exprs.node(expr);
        let constant = (node.op == Op::Add).then(|| self.symbols.constant_of(node.args[1])).flatten();
        constant.map_or((expr, 0), |constant| (node.args[0], constant))
    }

    /// The places that the access may touch, and the number of the first that it does. `None` if there are too many.
    fn locate(&mut self, bounds: Bounds, address: Word, size: u8, write: bool) -> Option<(Grid, ExprId)> {
        let (term, constant) = self.split(address);
        let shift = self.symbols.exprs.bounds(term).bits.trailing_zeros().min(32);
        let spacing = 1 << if size.is_power_of_two() { shift } else { 0 };
        let (mut first, mut last) = (bounds.start, bounds.end - u64::from(size));
        if !bounds.declared || (last - first) / spacing > SMALL_OBJECT {
            let (least, most) = self.interval(address);
            (first, last) = (first.max(least), last.min(most));
        }
        if !(first..=last).contains(&address.bits) {
            return None;
        }
        let start = address.bits - (address.bits - first) / spacing * spacing;
        let place_size = u64::from(size).min(spacing);
        let places = (last - start) / spacing + u64::from(size) / place_size;
        if places > if write && !bounds.declared { MAX_UNDECLARED_WRITES } else { MAX_PLACES } {
            return None;
        }
        let steps = self.divide_exactly(term, spacing.ilog2());
        let before = constant.wrapping_sub(start) as i64 >> spacing.ilog2();
        let place = self.symbols.exprs.binary_const(Op::Add, steps, before as u128);
        Some((Grid { start, spacing, places, size: place_size as u8 }, place))
    }

    /// The low bits of a multiple of 2^`shift`, divided by that. Undoing the scaling keeps the program's own index.
    fn divide_exactly(&mut self, term: ExprId, shift: u32) -> ExprId {
        let exprs = &mut self.symbols.exprs;
        let node = exprs.node(term);
        match (node.op == Op::Mul).then(|| exprs.as_const(node.args[1])).flatten() {
            Some(factor) if factor.trailing_zeros() >= shift => {
                exprs.binary_const(Op::Mul, node.args[0], (factor as i64 >> shift) as u128)
            }
            _ => exprs.binary_const(Op::LShr, term, shift.into()),
        }
    }

    /// Reads at an address that the path holds to `bounds`. Without any, or with too many places, it is pinned.
    pub(crate) fn load_within(&mut self, bounds: Option<Bounds>, address: Word, size: u8) -> Result<Word, AccessError> {
        let now = self.read(address.bits, size)?;
        if bounds.is_some_and(|bounds| bounds.is_just(size)) {
            return Ok(now);
        }
        let Some((grid, place)) = bounds.and_then(|bounds| self.locate(bounds, address, size, false)) else {
            self.pin(address, "pinned address of a read");
            return Ok(now);
        };
        let array = self.array(grid)?;
        let exprs = &mut self.symbols.exprs;
        let parts: SmallVec<[ExprId; 8]> = (0..size / grid.size)
            .map(|part| {
                let index = exprs.binary_const(Op::Add, place, part.into());
                exprs.select(array, index)
            })
            .collect();
        let value = exprs.concat_le(&parts);
        Ok(self.symbols.word(value, now.bits))
    }

    /// The same for a write, after which every place that it may have touched is symbolic.
    pub(crate) fn store_within(
        &mut self,
        bounds: Option<Bounds>,
        address: Word,
        size: u8,
        word: Word,
    ) -> Result<(), AccessError> {
        if bounds.is_some_and(|bounds| bounds.is_just(size)) {
            return self.write(address.bits, size, word);
        }
        let bounds = bounds.filter(|_| !self.ends_text(address.bits, word));
        let Some((grid, place)) = bounds.and_then(|bounds| self.locate(bounds, address, size, true)) else {
            self.write(address.bits, size, word)?;
            self.pin(address, "pinned address of a write");
            return Ok(());
        };
        let mut array = self.array(grid)?;
        let value = self.symbols.expr(word, 8 * size);
        let width = 8 * u32::from(grid.size);
        for part in 0..size / grid.size {
            let exprs = &mut self.symbols.exprs;
            let index = exprs.binary_const(Op::Add, place, part.into());
            let piece = exprs.extract(value, width * u32::from(part), width);
            array = exprs.store(array, index, piece);
        }
        self.work += WORK_PER_PLACE * grid.places;
        for (place, address) in (0..).zip(grid.addresses()) {
            let element = self.element(array, place);
            // The bits beside a symbolic byte are never read, so there is no need to work them out.
            let word = self.symbols.word(element, self.symbols.constant_of(element).unwrap_or(0));
            self.write(address, grid.size, word)?;
        }
        Ok(())
    }
}
