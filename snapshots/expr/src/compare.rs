//! Comparisons. Each is made as narrow as its operands allow, so that a test of a byte stays a test of a byte.

use crate::{ExprId, Exprs, Op, mask, signed};

impl Exprs {
    pub fn eq(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.common_width(a, b);
        let (mut a, mut b) = self.ordered(a, b);
        // A loop, because a chain of invertible steps can be as long as the run that made it.
        loop {
            if a == b {
                return self.boolean(true);
            }
            let simpler = match self.as_const(b) {
                Some(value) if !self.bounds(a).allows(value) => return self.boolean(false),
                Some(value) if self.width(a) == 1 => return if value == 1 { a } else { self.not(a) },
                Some(value) => self.undo_step(a, value),
                None => self.cancel_step(a, b),
            };
            match simpler {
                Some((x, y)) => (a, b) = self.ordered(x, y),
                None => return self.raw_binary(Op::Eq, 1, a, b),
            }
        }
    }

    pub fn ne(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let equal = self.eq(a, b);
        self.not(equal)
    }

    pub fn is_zero(&mut self, a: ExprId) -> ExprId {
        self.binary_const(Op::Eq, a, 0)
    }

    pub fn ult(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        let (left, right) = (self.bounds(a), self.bounds(b));
        if a == b || left.min >= right.max || left.max < right.min {
            return self.boolean(left.max < right.min);
        }
        if let Some((x, y)) = self.narrowed(Op::ZeroExtend, a, b).or_else(|| self.narrowed(Op::SignExtend, a, b)) {
            return self.ult(x, y);
        }
        match (left.value(), right.value()) {
            (Some(0), _) => self.ne(a, b),
            (_, Some(1)) => self.is_zero(a),
            // One form for `c < x` and `x <= c` lets a branch and its opposite share a node.
            (Some(limit), _) if limit < mask(width) => {
                let at_most = self.binary_const(Op::Ult, b, limit + 1);
                self.not(at_most)
            }
            _ => self.raw_binary(Op::Ult, 1, a, b),
        }
    }

    pub fn ule(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let greater = self.ult(b, a);
        self.not(greater)
    }

    pub fn slt(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        if a == b {
            return self.boolean(false);
        }
        if self.is_non_negative(a) && self.is_non_negative(b) {
            return self.ult(a, b);
        }
        if let Some((x, y)) = self.narrowed(Op::SignExtend, a, b) {
            return self.slt(x, y);
        }
        match self.as_const(a) {
            Some(limit) if limit != mask(width) >> 1 && self.as_const(b).is_none() => {
                let at_most = self.binary_const(Op::Slt, b, limit.wrapping_add(1));
                self.not(at_most)
            }
            _ => self.raw_binary(Op::Slt, 1, a, b),
        }
    }

    pub fn sle(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let greater = self.slt(b, a);
        self.not(greater)
    }

    /// Two operands that are equal exactly when `a` equals `value`, which its bounds allow.
    fn undo_step(&mut self, a: ExprId, value: u128) -> Option<(ExprId, ExprId)> {
        let node = self.node(a);
        let [x, y, z] = node.args;
        let constant = if node.op.arity() > 1 { self.as_const(y) } else { None };
        let (operand, wanted) = match (node.op, constant) {
            (Op::ZeroExtend, _) => (x, value),
            (Op::SignExtend, _) if node.apply(value, 0) == value => (x, value),
            (Op::SignExtend, _) => return Some((self.boolean(false), self.boolean(true))),
            (Op::Add, Some(offset)) => (x, value.wrapping_sub(offset)),
            (Op::Xor, Some(flipped)) => (x, value ^ flipped),
            (Op::Mul, Some(factor)) if factor == mask(node.width()) => (x, value.wrapping_neg()),
            (Op::Sub | Op::Xor, None) if value == 0 => return Some((x, y)),
            (Op::Concat, Some(low)) if value & mask(self.width(y)) == low => (x, value >> self.width(y)),
            (Op::Concat, None) if self.as_const(x) == Some(value >> self.width(y)) => (y, value),
            (Op::Ite, Some(then)) => match self.as_const(z)? {
                otherwise if then == value || otherwise == value => (x, (then == value).into()),
                _ => return Some((self.boolean(false), self.boolean(true))),
            },
            _ => return None,
        };
        Some((operand, self.constant(wanted, self.width(operand))))
    }

    /// Strips what both sides of an equation share.
    fn cancel_step(&mut self, a: ExprId, b: ExprId) -> Option<(ExprId, ExprId)> {
        let (left, right) = (self.node(a), self.node(b));
        for (sum, other) in [(left, b), (right, a)] {
            if matches!(sum.op, Op::Add | Op::Xor) && sum.operands().contains(&other) {
                return Some((sum.args[usize::from(sum.args[0] == other)], self.constant(0, sum.width())));
            }
        }
        match left.op {
            _ if left.op != right.op => None,
            Op::ZeroExtend | Op::SignExtend => self.narrowed(left.op, a, b),
            Op::Add | Op::Sub | Op::Xor if left.args[1] == right.args[1] => Some((left.args[0], right.args[0])),
            Op::Add | Op::Sub | Op::Xor if left.args[0] == right.args[0] => Some((left.args[1], right.args[1])),
            _ => None,
        }
    }

    /// Both operands before `extension`, if each is such an extension or a constant that could be one.
    fn narrowed(&mut self, extension: Op, a: ExprId, b: ExprId) -> Option<(ExprId, ExprId)> {
        let width = self.width(a);
        let narrow = [a, b].into_iter().filter_map(|id| self.operand_of(extension, id)).map(|x| self.width(x)).max()?;
        let fits = |id| match self.as_const(id) {
            Some(value) if extension == Op::ZeroExtend => value <= mask(narrow),
            Some(value) => signed(value, narrow) == signed(value, width),
            None => self.node(id).op == extension,
        };
        (fits(a) && fits(b)).then(|| (self.slice(a, 0, narrow), self.slice(b, 0, narrow)))
    }
}
