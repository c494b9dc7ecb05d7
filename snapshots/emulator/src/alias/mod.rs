//! Late aliases: an access at a symbolic address becomes a read or write of an array of every place it may touch.

mod interval;

use std::ops::Range;

use smallvec::SmallVec;
use spandrel_context::FaultKind;
use spandrel_expr::{ExprId, Op};

use crate::{AccessError, Check, Hazard, Machine, Stop, Word};

/// The most places that one access may touch. Past that, its address is pinned.
const MAX_PLACES: u64 = 1 << 12;
/// The same for a write outside any declared object, which makes every place symbolic whatever it is part of.
const MAX_UNDECLARED_WRITES: u64 = 1 << 8;
/// An object with no more places than this is taken whole, so that all accesses share one array.
const SMALL_OBJECT: u64 = 1 << 8;
/// How far before its object the constant part of an address may point, as in `a[i - 1]`.
const MAX_LEAD: u64 = 64;
/// How many places may have been overwritten for an earlier array to be carried on.
const MAX_PATCHES: usize = 8;
const WORK_PER_PLACE: u64 = 4;
const MAX_CACHED_TABLES: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    start: u64,
    end: u64,
    declared: bool,
}

impl Bounds {
    fn new(range: Range<u64>, declared: bool) -> Self {
        Self { start: range.start, end: range.end, declared }
    }

    /// The path holds an access of `size` bytes to one address.
    fn is_just(self, size: u8) -> bool {
        self.end - self.start == u64::from(size)
    }

    fn holds(self, address: u64, size: u8) -> bool {
        self.start <= address && address.saturating_add(size.into()) <= self.end
    }
}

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

/// The array of a grid of concrete bytes, which is costly to build for each character that a program classifies.
pub(crate) struct Table {
    grid: Grid,
    bytes: Vec<u8>,
    array: ExprId,
    /// Tells whether the array has survived rollbacks.
    fingerprint: u64,
}

impl Machine<'_> {
    /// Reads at an address that may be symbolic. The path then holds it to its object or mapping.
    pub fn load(&mut self, address: Word, size: u8) -> Result<Word, AccessError> {
        let bounds = self.assume_bounds(address, size);
        self.load_within(bounds, address, size)
    }

    /// Writes at an address that may be symbolic. The path then holds it to its object or mapping.
    pub fn store(&mut self, address: Word, size: u8, word: Word) -> Result<(), AccessError> {
        let bounds = self.assume_bounds(address, size);
        self.store_within(bounds, address, size, word)
    }

    /// At the `Check` of an access: takes `range` for its object, whatever the check said.
    /// A range of just the accessed bytes holds the address to its value without counting a pin.
    pub fn bound_access(&mut self, range: Range<u64>) {
        self.cpu.bounds = Some(Bounds::new(range, true));
    }

    /// The entries of the table that `target` is read from, if it is a table of constants.
    pub fn jump_targets(&self, target: ExprId) -> Option<Vec<u64>> {
        interval::choices(&self.symbols.exprs, target)
    }

    /// The least and greatest value that a word can have on this path, as far as recent comparisons tell.
    pub fn interval(&mut self, word: Word) -> (u64, u64) {
        let expr = self.symbols.expr(word, 64);
        interval::interval(&self.symbols.exprs, &self.path, expr)
    }

    /// A symbolic address as a term and a constant.
    fn split(&mut self, address: Word) -> (ExprId, u64) {
        let expr = self.symbols.expr(address, 64);
        let node = self.symbols.exprs.node(expr);
        let constant = (node.op == Op::Add).then(|| self.symbols.constant_of(node.args[1])).flatten();
        constant.map_or((expr, 0), |constant| (node.args[0], constant))
    }

    fn mapping(&self, address: u64) -> Option<Bounds> {
        self.memory.region(address).map(|region| Bounds::new(region.start..region.end, false))
    }

    /// The constant part of an address tells its object better than its value does, which may have strayed.
    fn find_bounds(&mut self, address: Word) -> Bounds {
        let (_, anchor) = self.split(address);
        let (by_anchor, by_value) = (self.objects.holding(anchor), self.objects.holding(address.bits));
        let leads_to = |object: &Range<u64>| object.start.wrapping_sub(anchor) <= MAX_LEAD;
        let object = (by_anchor.clone().filter(|object| object.start == anchor))
            .or(by_value.clone().filter(leads_to))
            .or(by_anchor)
            .or(by_value)
            .or_else(|| {
                let is_fenced =
                    |object: &Range<u64>| self.fences.holding(anchor).is_some_and(|it| it.end == object.start);
                let is_meant = |object: &Range<u64>| leads_to(object) && self.mapping(address.bits).is_none();
                self.objects.at_or_after(anchor).filter(|object| is_meant(object) || is_fenced(object))
            });
        let mapping = || self.mapping(address.bits).or_else(|| self.mapping(anchor));
        object.map(|object| Bounds::new(object, true)).or_else(mapping).unwrap_or(Bounds::new(0..0, false))
    }

    fn within(&mut self, bounds: Bounds, address: Word, size: u8) -> ExprId {
        let starts = (bounds.end.saturating_sub(bounds.start) + 1).saturating_sub(size.into());
        let address = self.symbols.expr(address, 64);
        let offset = self.symbols.exprs.binary_const(Op::Sub, address, bounds.start.into());
        self.symbols.exprs.binary_const(Op::Ult, offset, starts.into())
    }

    fn assume_bounds(&mut self, address: Word, size: u8) -> Option<Bounds> {
        address.expr?;
        let bounds = Some(self.find_bounds(address)).filter(|bounds| bounds.holds(address.bits, size))?;
        let safe = self.within(bounds, address, size);
        self.assume(safe);
        Some(bounds)
    }

    /// Gives the bounds that the path now holds a symbolic address to, if there are any.
    pub(crate) fn check_access(
        &mut self,
        at: u64,
        address: Word,
        size: u8,
        write: bool,
        reported: bool,
    ) -> Result<Option<Bounds>, Stop> {
        let bounds = self.cpu.bounds.filter(|_| reported).unwrap_or_else(|| self.find_bounds(address));
        self.cpu.bounds = Some(bounds);
        let holds = bounds.holds(address.bits, size);
        let (least, most) = self.interval(address);
        if !(bounds.holds(least, size) && bounds.holds(most, size)) {
            let safe = self.within(bounds, address, size);
            let (range, declared) = (bounds.start..bounds.end, bounds.declared);
            let hazard =
                Hazard::Access { address: self.symbols.expr(address, 64), size, write, bounds: range, declared };
            self.check(Check { at, hazard, safe, holds }, reported)?;
        }
        match self.mapping(address.bits) {
            _ if holds && least == most => Ok(Some(Bounds::new(least..least + u64::from(size), true))),
            _ if holds => Ok(Some(bounds)),
            _ if bounds.declared => Err(Stop::Fault { kind: FaultKind::Bounds, at, address: address.bits }),
            Some(_) => Ok(None),
            None => Err(Stop::Fault { kind: FaultKind::Access, at, address: address.bits }),
        }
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

    fn element(&mut self, array: ExprId, place: u64) -> ExprId {
        let index = self.symbols.constant(place, 64);
        self.symbols.exprs.select(array, index)
    }

    /// What the grid holds now.
    fn array(&mut self, grid: Grid) -> Result<ExprId, AccessError> {
        self.work += WORK_PER_PLACE * grid.places;
        let mut bytes = vec![0; grid.places as usize * usize::from(grid.size)];
        let mut concrete = true;
        let run = if grid.spacing == u64::from(grid.size) { bytes.len() } else { grid.size.into() };
        for (address, bytes) in grid.addresses().zip(bytes.chunks_mut(run)) {
            concrete &= self.memory.read_concrete(address, bytes)?;
        }
        if concrete {
            return Ok(self.table(grid, bytes));
        }
        let mut elements = Vec::with_capacity(grid.places as usize);
        for address in grid.addresses() {
            let word = self.read(address, grid.size)?;
            elements.push(self.symbols.expr(word, 8 * grid.size));
        }
        Ok(self.earlier_array(&elements).unwrap_or_else(|| self.symbols.exprs.array(&elements)))
    }

    fn table(&mut self, grid: Grid, bytes: Vec<u8>) -> ExprId {
        let exprs = &mut self.symbols.exprs;
        let alive =
            |table: &Table| table.array.index() < exprs.len() && exprs.fingerprint(table.array) == table.fingerprint;
        if let Some(table) = self.tables.iter().find(|table| table.grid == grid && table.bytes == bytes && alive(table))
        {
            return table.array;
        }
        let array = exprs.table(&bytes, grid.size.into());
        self.tables.truncate(MAX_CACHED_TABLES - 1);
        self.tables.push_front(Table { grid, bytes, array, fingerprint: exprs.fingerprint(array) });
        array
    }

    /// After a write at a symbolic address the places hold elements of one array. Going on with that array keeps
    /// a chain of writes as a chain, where a new one would nest all of it in every element.
    fn earlier_array(&mut self, elements: &[ExprId]) -> Option<ExprId> {
        let exprs = &self.symbols.exprs;
        let selections = elements.iter().map(|&element| exprs.node(element)).filter(|node| node.op == Op::Select);
        let at_constants = selections.filter(|node| exprs.as_const(node.args[1]).is_some());
        let written = at_constants.map(|node| node.args[0]).find(|&array| exprs.node(array).op == Op::Store)?;
        let mut base = written;
        while exprs.node(base).op == Op::Store {
            base = exprs.node(base).args[0];
        }
        if exprs.children(base).len() != elements.len() || exprs.width(base) != exprs.width(elements[0]) {
            return None;
        }
        let (mut array, mut patches) = (written, 0);
        for (place, &element) in (0..).zip(elements) {
            if self.element(written, place) != element {
                patches += 1;
                if patches > MAX_PATCHES {
                    return None;
                }
                let index = self.symbols.constant(place, 64);
                array = self.symbols.exprs.store(array, index, element);
            }
        }
        Some(array)
    }
}
