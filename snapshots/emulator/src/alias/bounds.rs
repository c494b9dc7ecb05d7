//! Which object or mapping an access at a symbolic address is meant for, and the check that it stays there.

use std::ops::Range;

use spandrel_context::FaultKind;
use spandrel_expr::{ExprId, Op};

use crate::{Check, Hazard, Machine, Stop, Word, objects::Bounds};

/// How far before its object the constant part of an address may point, as in `a[i - 1]`.
const MAX_LEAD: u64 = 64;

impl Machine<'_> {
    /// At the `Check` of an access: takes `range` for its object, whatever the check said.
    /// A range of just the accessed bytes holds the address to its value without counting a pin.
    pub fn bound_access(&mut self, range: Range<u64>) {
        self.cpu.bounds = Some(Bounds::new(range, true));
    }

    /// Gives the bounds that the path now holds a symbolic address to, if there are any.
    pub(crate) fn check_access(
        &mut self,
        at: u64,
        address: Word,
        size: u8,
        reported: bool,
    ) -> Result<Option<Bounds>, Stop> {
        let bounds = self.cpu.bounds.filter(|_| reported).unwrap_or_else(|| self.find_bounds(address));
        self.cpu.bounds = Some(bounds);
        let holds = bounds.holds(address.bits, size);
        let (least, most) = self.interval(address);
        if !bounds.declared && least != most {
            self.note_unbounded_access(at, address.bits);
        }
        if !(bounds.holds(least, size) && bounds.holds(most, size)) {
            let safe = self.within(bounds, address, size);
            let (range, declared) = (bounds.start..bounds.end, bounds.declared);
            let hazard = Hazard::Access { address: self.symbols.expr(address, 64), size, bounds: range, declared };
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

    fn mapping(&self, address: u64) -> Option<Bounds> {
        self.memory.region(address).map(|region| Bounds::new(region.start..region.end, false))
    }

    /// The constant part of an address tells its object better than its value does, which may have strayed.
    fn find_bounds(&mut self, address: Word) -> Bounds {
        let (_, anchor) = self.split(address);
        let (by_anchor, by_value) = (self.objects.holding(anchor), self.objects.holding(address.bits));
        let leads_to = |object: &Range<u64>| object.start.wrapping_sub(anchor) <= MAX_LEAD;
        let object = (by_anchor.clone().filter(|object| object.start == anchor))
            // A search that may miss a fault had better not see one in `a[i - 1][j - 1]`, which would end its run.
            .or(by_value.clone().filter(|object| leads_to(object) || self.may_miss_paths()))
            .or(by_anchor)
            .or(by_value)
            .or_else(|| {
                let is_behind_redzone =
                    |object: &Range<u64>| self.redzones.holding(anchor).is_some_and(|it| it.end == object.start);
                let is_meant = |object: &Range<u64>| leads_to(object) && self.mapping(address.bits).is_none();
                self.objects.at_or_after(anchor).filter(|object| is_meant(object) || is_behind_redzone(object))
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
}
