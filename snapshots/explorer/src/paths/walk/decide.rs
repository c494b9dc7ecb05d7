//! Decisions: one that the path has made already is passed, and any other becomes an event.

use spandrel_context::{FaultKind, PathEnding};
use spandrel_expr::{ExprId, Op};

use super::{Event, Handled, Walker};

impl Walker<'_> {
    /// Goes on the way that the model takes at an event's expression.
    pub(in crate::paths) fn commit(&mut self, expr: ExprId) {
        self.state.repeats = 0;
        if self.state.pending.is_some() {
            let outcome = self.outcome(expr);
            self.machine.assume(outcome);
        }
    }

    pub(in crate::paths) fn value(&mut self, expr: ExprId) -> u64 {
        self.machine.value(expr)
    }

    /// The condition that `expr` is what the model makes it.
    pub(in crate::paths) fn outcome(&mut self, expr: ExprId) -> ExprId {
        let value = self.value(expr);
        self.equals(expr, value)
    }

    pub(in crate::paths) fn equals(&mut self, expr: ExprId, value: u64) -> ExprId {
        let exprs = self.machine.exprs_mut();
        match (exprs.width(expr), value) {
            (1, 1) => expr,
            (1, _) => exprs.not(expr),
            _ => exprs.binary_const(Op::Eq, expr, value.into()),
        }
    }

    /// Raises a choice unless the path holds `expr` to `value` already.
    pub(super) fn hold(&mut self, expr: ExprId, value: u64) -> Handled {
        let outcome = self.equals(expr, value);
        if self.is_known(outcome) { Ok(()) } else { Err(Event::Choice(expr)) }
    }

    /// The value of `expr`. Its other values are followed too, each on its own.
    pub(super) fn concretize(&mut self, expr: ExprId) -> Handled<u64> {
        let value = self.value(expr);
        self.hold(expr, value).map(|()| value)
    }

    pub(super) fn require(&mut self, safe: ExprId, kind: FaultKind) -> Handled {
        if self.is_known(safe) {
            return Ok(());
        }
        let crash = PathEnding::Crashed { kind, offset: self.user_offset(self.machine.rip()) };
        Err(Event::Hazard { safe, crash })
    }

    /// Whether `condition` is constantly true, or is in the path as it stands.
    fn is_known(&mut self, condition: ExprId) -> bool {
        let path = self.machine.path();
        for (position, id) in path.iter().enumerate().skip(self.state.indexed) {
            if self.positions.len() <= id.index() {
                self.positions.resize(2 * id.index() + 1, u32::MAX);
            }
            // The first place outlasts every later one.
            if path[..position].get(self.positions[id.index()] as usize) != Some(id) {
                self.positions[id.index()] = position as u32;
            }
        }
        self.state.indexed = path.len();
        let is_listed =
            self.positions.get(condition.index()).is_some_and(|&at| path.get(at as usize) == Some(&condition));
        self.state.repeats += u32::from(is_listed);
        is_listed || self.machine.exprs().as_const(condition) == Some(1)
    }
}
