//! Bitwise operations, which on one bit are the Boolean ones, and if-then-else.

use crate::{ExprId, Exprs, Node, Op, mask};

impl Exprs {
    pub fn and(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        let (a, b) = self.ordered(a, b);
        match self.as_const(b) {
            Some(kept) if self.bounds(a).bits & !kept == 0 => a,
            _ if a == b => a,
            _ if self.are_opposite(a, b) => self.constant(0, width),
            _ => self.bitwise(Op::And, a, b),
        }
    }

    pub fn or(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        let (a, b) = self.ordered(a, b);
        match self.as_const(b) {
            Some(0) => a,
            Some(set) if self.bounds(a).bits & !set == 0 => b,
            _ if a == b => a,
            _ if self.are_opposite(a, b) => self.constant(u128::MAX, width),
            _ => self.bitwise(Op::Or, a, b),
        }
    }

    pub fn xor(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        let (a, b) = self.ordered(a, b);
        if a == b {
            return self.constant(0, width);
        }
        if self.as_const(b) == Some(0) {
            return a;
        }
        for (inner, other) in [(self.node(a), b), (self.node(b), a)] {
            if inner.op == Op::Xor && inner.operands().contains(&other) {
                return inner.args[usize::from(inner.args[0] == other)];
            }
        }
        self.bitwise(Op::Xor, a, b)
    }

    /// Flips every bit, so it also negates a condition.
    pub fn not(&mut self, a: ExprId) -> ExprId {
        self.binary_const(Op::Xor, a, u128::MAX)
    }

    /// True if every condition is, so also if there is none.
    pub fn all(&mut self, conditions: &[ExprId]) -> ExprId {
        let start = self.boolean(true);
        conditions.iter().fold(start, |all, &condition| self.and(all, condition))
    }

    pub fn any(&mut self, conditions: &[ExprId]) -> ExprId {
        let start = self.boolean(false);
        conditions.iter().fold(start, |any, &condition| self.or(any, condition))
    }

    pub fn ite(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        assert_eq!(self.width(condition), 1);
        let width = self.common_width(then, otherwise);
        if let Some(value) = self.as_const(condition) {
            return if value == 1 { then } else { otherwise };
        }
        if let Some(opposite) = self.negated(condition) {
            return self.ite(opposite, otherwise, then);
        }
        let arm = |id, side: usize| match self.node(id) {
            Node { op: Op::Ite, args, .. } if args[0] == condition => args[side],
            _ => id,
        };
        let (then, otherwise) = (arm(then, 1), arm(otherwise, 2));
        match (self.as_const(then), self.as_const(otherwise)) {
            _ if then == otherwise => then,
            (Some(1), Some(0)) => self.zext(condition, width),
            (Some(0), Some(1)) => {
                let opposite = self.not(condition);
                self.zext(opposite, width)
            }
            (Some(1), _) if width == 1 => self.or(condition, otherwise),
            (_, Some(0)) if width == 1 => self.and(condition, then),
            _ => {
                let bounds = self.bounds(then).hull(self.bounds(otherwise));
                self.intern(Node::new(Op::Ite, width, 1, 0, [condition, then, otherwise]), bounds)
            }
        }
    }

    /// `x`, if `id` is `not(x)`.
    #[inline]
    pub fn negated(&self, id: ExprId) -> Option<ExprId> {
        self.with_constant(Op::Xor, id).filter(|&(_, flipped)| flipped == mask(self.width(id))).map(|(inner, _)| inner)
    }

    fn are_opposite(&self, a: ExprId, b: ExprId) -> bool {
        self.negated(a) == Some(b) || self.negated(b) == Some(a)
    }

    fn bitwise(&mut self, op: Op, a: ExprId, b: ExprId) -> ExprId {
        let width = self.width(a);
        let constant = self.as_const(b);
        if let (Some(outer), Some((x, inner))) = (constant, self.with_constant(op, a)) {
            let both = self.node(a).apply(inner, outer);
            return self.binary_const(op, x, both);
        }
        if let Some(x) = self.operand_of(Op::ZeroExtend, a) {
            let narrow = self.width(x);
            let y = match constant {
                Some(value) if op == Op::And || value <= mask(narrow) => Some(self.constant(value, narrow)),
                _ => self.operand_of(Op::ZeroExtend, b).filter(|&y| self.width(y) == narrow),
            };
            if let Some(y) = y {
                let result = self.binary(op, x, y);
                return self.zext(result, width);
            }
        }
        // A mask of whole low bytes is how compilers clear what a partial register write left behind.
        if op == Op::And
            && let Some(kept) = constant
            && let Some(low) = [8, 16, 32].into_iter().find(|&low| low < width && kept <= mask(low))
            && (kept == mask(low) || matches!(self.node(a).op, Op::Concat | Op::SignExtend))
        {
            let part = self.slice(a, 0, low);
            let masked = self.binary_const(Op::And, part, kept);
            return self.zext(masked, width);
        }
        self.raw_binary(op, width, a, b)
    }
}
