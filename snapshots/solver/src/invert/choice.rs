//! Inverting nodes that choose among values: change what is chosen, or choose something else.

use spandrel_expr::{ExprId, Op};

use super::Inverter;
use crate::value_set::ValueSet;

/// How many positions of an array are tried, and how many indices are searched for them.
const POSITIONS_TRIED: usize = 8;
const POSITIONS_SEARCHED: usize = 1 << 16;

impl Inverter<'_, '_> {
    pub(super) fn reach_ite(&mut self, [condition, then, otherwise]: [ExprId; 3], target: &ValueSet) -> bool {
        let first = self.current(condition) ^ u128::from(self.varies());
        [first, first ^ 1].into_iter().any(|value| {
            let arm = if value == 1 { then } else { otherwise };
            self.transaction(|this| this.want(arm, target) && this.want(condition, &ValueSet::only(value)))
        })
    }

    pub(super) fn reach_select(&mut self, array: ExprId, index: ExprId, target: &ValueSet) -> bool {
        let position = self.current(index);
        let keeps_index = !self.varies();
        let cell = self.cell(array, position);
        if keeps_index && self.want(cell, target) {
            return true;
        }
        let positions = self.estimates.values(index);
        let mut fitting = Vec::new();
        for other in positions.values().take(POSITIONS_SEARCHED) {
            let cell = self.cell(array, other);
            if target.contains(self.current(cell)) {
                fitting.push((other, other));
            }
        }
        self.want(index, &ValueSet::from_intervals(fitting))
            || self.move_a_store(array, position, target)
            || positions.values().take(POSITIONS_TRIED).chain([position]).any(|other| {
                let cell = self.cell(array, other);
                self.transaction(|this| this.want(index, &ValueSet::only(other)) && this.want(cell, target))
            })
    }

    /// Brings a fitting store onto `position`, or takes the one that is there away.
    fn move_a_store(&mut self, mut array: ExprId, position: u128, target: &ValueSet) -> bool {
        let here = ValueSet::only(position);
        while let [older, at, value] = *self.exprs.node(array).operands() {
            if self.current(at) == position {
                let (elsewhere, hidden) = (here.complement(self.exprs.width(at)), self.cell(older, position));
                return self.transaction(|this| this.want(at, &elsewhere) && this.want(hidden, target));
            }
            if self.transaction(|this| this.want(value, target) && this.want(at, &here)) {
                return true;
            }
            array = older;
        }
        false
    }

    /// The expression that `array` holds at `position` before this move.
    fn cell(&mut self, mut array: ExprId, position: u128) -> ExprId {
        loop {
            self.estimates.steps += 1;
            let node = self.exprs.node(array);
            if node.op == Op::Array {
                let elements = self.exprs.children(array);
                return elements[(position as usize).min(elements.len() - 1)];
            } else if self.current(node.args[1]) == position {
                return node.args[2];
            }
            array = node.args[0];
        }
    }
}
