//! Which object an access belongs to. The index within that object stays a late alias.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use spandrel_context::{FaultKind, Flaw};
use spandrel_emulator::{Check, Hazard, Word};
use spandrel_expr::{ExprId, Op};

use super::{End, Event, Handled, Walker, heap, open};
use crate::paths::arena;

/// An address this far from an input object is taken to be meant for it.
const REACH: u64 = 128 << 10;
pub(super) const POINTER_BITS: u32 = 47;

/// The memory that an access must stay in.
#[derive(Clone)]
pub(super) struct Extent {
    pub(super) range: Range<u64>,
    /// Else it is only a mapping.
    pub(super) is_object: bool,
}

impl Walker<'_> {
    pub(super) fn check(&mut self, check: &Check) -> Handled {
        let Hazard::Access { address, size, ref bounds, declared, .. } = check.hazard else {
            return self.require(check.safe, FaultKind::Division);
        };
        let range = self.confine(address, size.into(), Some(Extent { range: bounds.clone(), is_object: declared }))?;
        self.machine.bound_access(range);
        Ok(())
    }

    /// Holds an access to one object, and gives the bytes that it may still touch. `guess` is the machine's.
    pub(super) fn confine(&mut self, address: ExprId, size: u64, guess: Option<Extent>) -> Handled<Range<u64>> {
        let (terms, constant) = self.summands(address);
        let is_opaque = |term: &ExprId| self.machine.exprs().range(*term).1 == u128::from(arena::OPAQUE.start);
        let opaque = terms.iter().copied().find(is_opaque).map(|term| self.concretize(term)).transpose()?;
        if let Some(pointer) = opaque.or(arena::OPAQUE.contains(&constant).then_some(constant)).filter(|&it| it != 0) {
            return Err(self.fault(FaultKind::Access, self.machine.rip(), pointer));
        }
        let extent = if self.input_or_block(constant).is_some() || self.machine.region(constant).is_some() {
            self.input_or_block(constant)
                .or_else(|| self.fitting_object(address, size))
                .or(guess)
                .or(self.extent_of(constant))
        } else {
            // The pointer itself depends on the input, so each that it can be is followed on its own.
            let exprs = self.machine.exprs();
            let is_choice = |term: &&ExprId| matches!(exprs.node(**term).op, Op::Ite | Op::Select);
            // Of several choices, the pointer is the one that is an address now, or can be the greatest one. A length that is
            // the difference of two pointers has a range like theirs.
            let likeness = |term: &&ExprId| {
                let is_address = self.extent_of(exprs.eval(**term, self.machine.model()) as u64).is_some();
                (is_address, Some(exprs.range(**term).1).filter(|most| most >> POINTER_BITS == 0))
            };
            let base = terms.iter().filter(is_choice).max_by_key(likeness).copied().unwrap_or(address);
            self.refuse_pointer_in_numbers(base)?;
            let pointer = self.concretize(base)?;
            self.suspects.push(pointer);
            let Some(extent) = self.extent_of(pointer) else {
                // Far enough behind NULL lies memory, so that no signal is raised.
                let start = self.value(address);
                let kind = if self.machine.region(start).is_some() { FaultKind::Bounds } else { FaultKind::Access };
                return Err(self.fault(kind, self.machine.rip(), pointer));
            };
            if base == address || terms.len() == 1 {
                let start = self.value(address);
                let bytes = start..start.saturating_add(size);
                let is_inside = extent.range.start <= bytes.start && bytes.end <= extent.range.end;
                return if is_inside || !extent.is_object {
                    Ok(bytes)
                } else {
                    Err(self.crash(FaultKind::Bounds, self.machine.rip()))
                };
            }
            Some(extent)
        };
        let Extent { range, is_object } = extent.unwrap_or(Extent { range: 0..0, is_object: false });
        self.suspects.push(range.start);
        let exprs = self.machine.exprs_mut();
        let offset = exprs.binary_const(Op::Sub, address, range.start.into());
        let safe = exprs.binary_const(Op::Ult, offset, (range.end - range.start + 1).saturating_sub(size).into());
        // Outside its mapping an access may land in another, so it need not raise a signal either.
        self.require(safe, FaultKind::Bounds)?;
        let (least, most) = self.interval(address);
        Ok(if is_object { range } else { range.start.max(least)..range.end.min(most.saturating_add(size)) })
    }

    /// What a fault of the machine means for the test.
    pub(super) fn fault(&mut self, kind: FaultKind, at: u64, address: u64) -> Event {
        self.suspects.push(address);
        if arena::OPAQUE.contains(&address) {
            let (what, place) = (if kind == FaultKind::Jump { "called" } else { "followed" }, self.near(at));
            return Event::End(End::Open(format!("a pointer to something unknown is {what}{place}")));
        }
        let is_stray = kind == FaultKind::Access && (heap::holds(address) || self.input_or_block(address).is_some());
        if kind == FaultKind::Access && !is_stray {
            self.assume_no_device(at, address);
        }
        self.crash(if is_stray { FaultKind::Bounds } else { kind }, at)
    }

    /// The number that a pointer argument is, once it is known to point into or just behind its object.
    pub(super) fn pointer_argument(&mut self, index: usize) -> Handled<u64> {
        let word = self.machine.register(spandrel_context::Gpr::ARGUMENTS[index]);
        if !word.is_symbolic() {
            return Ok(word.bits);
        }
        let pointer = self.machine.expr(word, 64);
        if self.machine.exprs().node(pointer).op == Op::Add {
            self.confine(pointer, 0, None)?;
        } else {
            self.refuse_pointer_in_numbers(pointer)?;
        }
        self.concretize(pointer)
    }

    /// How many bytes from `address` on belong to its object.
    pub(super) fn room(&self, address: u64) -> Option<u64> {
        let object = self.extent_of(address).filter(|extent| extent.is_object)?.range;
        Some(if object.contains(&address) { object.end - address } else { 0 })
    }

    /// The same within the member array that a pointer argument is meant for, and whether it may as well be meant for
    /// the struct that begins there.
    pub(super) fn room_in_member(&mut self, argument: Word) -> Option<(u64, bool)> {
        let pointer = self.machine.expr(argument, 64);
        let base = self.placement.portable(self.summands(pointer).1);
        let (array, is_first) = self.plan.member_array(base).filter(|_| self.plan.options.checks(Flaw::Overrun))?;
        let room = self.placement.actual(array.end).saturating_sub(argument.bits);
        Some((room, is_first))
    }

    pub(in crate::paths) fn is_address(&self, number: u64) -> bool {
        let is_near = (arena::STACK.start..1 << POINTER_BITS).contains(&number) && !self.placement.is_device(number);
        is_near
            && ((arena::CALLBACKS.start..arena::OPAQUE.end).contains(&number)
                || [number, number - 1].into_iter().any(|it| self.machine.region(it).is_some()))
    }

    pub(super) fn copy(&mut self, to: u64, from: u64, length: u64) -> Handled {
        for offset in 0..length {
            let moved = self.machine.read(from + offset, 1).and_then(|byte| self.machine.write(to + offset, 1, byte));
            moved.map_err(|error| self.fault(FaultKind::Access, self.machine.rip(), error.address))?;
        }
        Ok(())
    }

    pub(super) fn unsupported<T>(&mut self, what: &str) -> Handled<T> {
        open(format!("{what}{}", self.near(self.machine.rip())))
    }

    pub(super) fn summands(&self, sum: ExprId) -> (SmallVec<[ExprId; 4]>, u64) {
        const MAX_TERMS: usize = 16;
        let exprs = self.machine.exprs();
        let (mut terms, mut constant) = (SmallVec::new(), 0u64);
        let mut pending: SmallVec<[ExprId; 4]> = smallvec![sum];
        while let Some(term) = pending.pop() {
            match (exprs.node(term), exprs.as_const(term)) {
                (_, Some(value)) => constant = constant.wrapping_add(value as u64),
                (node, _) if node.op == Op::Add && terms.len() + pending.len() < MAX_TERMS => {
                    pending.extend_from_slice(node.operands())
                }
                _ => terms.push(term),
            }
        }
        (terms, constant)
    }

    fn interval(&mut self, address: ExprId) -> (u64, u64) {
        let word = self.machine.word(address);
        self.machine.interval(word)
    }

    /// The object that holds every value of `address`. The constant in `table[c - 'a']` may lie in another.
    fn fitting_object(&mut self, address: ExprId, size: u64) -> Option<Extent> {
        let (least, most) = self.interval(address);
        let range = self.machine.object_at(least).filter(|object| most.saturating_add(size) <= object.end)?;
        Some(Extent { range, is_object: true })
    }

    /// Input objects and allocations lie far apart, so an address near one can be meant for no other.
    pub(super) fn input_or_block(&self, address: u64) -> Option<Extent> {
        let input = || self.plan.pointees().find(|range| (range.start - REACH..range.end + REACH).contains(&address));
        Some(Extent { range: self.state.heap.block_near(address).or_else(input)?, is_object: true })
    }

    fn extent_of(&self, address: u64) -> Option<Extent> {
        let object = || Some(Extent { range: self.machine.object_at(address)?, is_object: true });
        let mapping =
            || self.machine.region(address).map(|region| Extent { range: region.start..region.end, is_object: false });
        self.input_or_block(address).or_else(object).or_else(mapping)
    }
}
