//! Taking values apart and putting them together. A value that is split into bytes and joined again is the same node.

use crate::{ExprId, Exprs, MAX_WIDTH, Op, mask};

/// How many levels of arithmetic an extraction is pushed through. Each level can double the work.
const NARROWING_DEPTH: u32 = 4;

impl Exprs {
    /// The `width` bits from bit `low` upwards.
    pub fn extract(&mut self, a: ExprId, low: u32, width: u32) -> ExprId {
        assert!(width > 0 && low + width <= self.width(a));
        // A byte may be on its way to memory, and must be recognised when it comes back.
        let depth = if width == 8 || low > 0 { 0 } else { NARROWING_DEPTH };
        self.narrow(a, low, width, depth)
    }

    pub fn zext(&mut self, a: ExprId, width: u32) -> ExprId {
        let node = self.node(a);
        assert!((node.width()..=MAX_WIDTH).contains(&width));
        match node.op {
            _ if node.width() == width => a,
            Op::ZeroExtend => self.zext(node.args[0], width),
            Op::Extract
                if node.low_bit() + width <= node.operand_width()
                    && (self.bounds(node.args[0]).bits >> node.low_bit()) & mask(width) <= mask(node.width()) =>
            {
                self.slice(node.args[0], node.low_bit(), width)
            }
            _ => self.raw_unary(Op::ZeroExtend, width, 0, a),
        }
    }

    pub fn sext(&mut self, a: ExprId, width: u32) -> ExprId {
        let node = self.node(a);
        assert!((node.width()..=MAX_WIDTH).contains(&width));
        match node.op {
            _ if node.width() == width => a,
            _ if self.is_non_negative(a) => self.zext(a, width),
            Op::SignExtend => self.sext(node.args[0], width),
            _ => self.raw_unary(Op::SignExtend, width, 0, a),
        }
    }

    /// Cuts `a` down, or extends it with zeros.
    pub fn resize(&mut self, a: ExprId, width: u32) -> ExprId {
        if width < self.width(a) { self.extract(a, 0, width) } else { self.zext(a, width) }
    }

    pub fn concat(&mut self, high: ExprId, low: ExprId) -> ExprId {
        let width = self.width(high) + self.width(low);
        assert!(width <= MAX_WIDTH);
        if let Some(whole) = self.rejoin(high, low) {
            return whole;
        }
        let (upper, lower) = (self.node(high), self.node(low));
        match upper.op {
            Op::Const if self.as_const(high) == Some(0) => return self.zext(low, width),
            Op::ZeroExtend => {
                let joined = self.concat(upper.args[0], low);
                return self.zext(joined, width);
            }
            Op::Concat => {
                let rest = self.concat(upper.args[1], low);
                return self.concat(upper.args[0], rest);
            }
            _ => {}
        }
        if lower.op == Op::Concat
            && let Some(top) = self.rejoin(high, lower.args[0])
        {
            return self.raw_binary(Op::Concat, width, top, lower.args[1]);
        }
        self.raw_binary(Op::Concat, width, high, low)
    }

    /// Joins one or more parts, the least significant first, as they lie in memory.
    pub fn concat_le(&mut self, parts: &[ExprId]) -> ExprId {
        parts[1..].iter().fold(parts[0], |low, &high| self.concat(high, low))
    }

    /// An extraction that looks through other slicing, and never into arithmetic.
    pub(crate) fn slice(&mut self, a: ExprId, low: u32, width: u32) -> ExprId {
        self.narrow(a, low, width, 0)
    }

    /// The low `width` bits, pushed into arithmetic even if they are a byte.
    pub(crate) fn extract_index(&mut self, a: ExprId, width: u32) -> ExprId {
        self.narrow(a, 0, width, NARROWING_DEPTH)
    }

    fn narrow(&mut self, a: ExprId, low: u32, width: u32, depth: u32) -> ExprId {
        let node = self.node(a);
        let ([x, y, z], from, end) = (node.args, node.operand_width(), low + width);
        match node.op {
            _ if width == node.width() => return a,
            Op::Extract => return self.narrow(x, low + node.low_bit(), width, depth),
            Op::ZeroExtend | Op::SignExtend if end <= from => return self.narrow(x, low, width, depth),
            Op::ZeroExtend if low < from => {
                let part = self.slice(x, low, from - low);
                return self.zext(part, width);
            }
            Op::SignExtend if low == 0 => return self.sext(x, width),
            Op::SignExtend if width == 1 => return self.slice(x, from - 1, 1),
            Op::Concat => {
                let split = node.width() - from;
                if end <= split {
                    return self.narrow(y, low, width, depth);
                } else if low >= split {
                    return self.narrow(x, low - split, width, depth);
                }
                let (high, rest) = (self.slice(x, 0, end - split), self.slice(y, low, split - low));
                return self.concat(high, rest);
            }
            _ if depth == 0 => {}
            Op::Add | Op::Sub | Op::And | Op::Or | Op::Xor
                if !matches!(node.op, Op::Add | Op::Sub) || self.bounds(y).bits.trailing_zeros() >= low =>
            {
                let (x, y) = (self.narrow(x, low, width, depth - 1), self.narrow(y, low, width, depth - 1));
                return self.binary(node.op, x, y);
            }
            Op::Mul if self.bounds(y).bits.trailing_zeros() >= low => {
                let (x, y) = (self.narrow(x, 0, width, depth - 1), self.narrow(y, low, width, depth - 1));
                return self.mul(x, y);
            }
            Op::Ite => {
                let (y, z) = (self.narrow(y, low, width, depth - 1), self.narrow(z, low, width, depth - 1));
                return self.ite(x, y, z);
            }
            _ => {}
        }
        self.raw_unary(Op::Extract, width, low, a)
    }

    /// The single value that `high` and `low` are neighbouring parts of.
    fn rejoin(&mut self, high: ExprId, low: ExprId) -> Option<ExprId> {
        let (upper, lower) = (self.node(high), self.node(low));
        let width = upper.width() + lower.width();
        if upper.op == Op::Const && lower.op == Op::Const {
            return Some(self.raw_binary(Op::Concat, width, high, low));
        }
        if upper.op == Op::Extract
            && let Some(start) = upper.low_bit().checked_sub(lower.width())
            && self.slice(upper.args[0], start, lower.width()) == low
        {
            return Some(self.slice(upper.args[0], start, width));
        }
        if lower.op == Op::Extract
            && upper.op == Op::Const
            && lower.low_bit() + width <= lower.operand_width()
            && self.slice(lower.args[0], lower.low_bit() + lower.width(), upper.width()) == high
        {
            return Some(self.slice(lower.args[0], lower.low_bit(), width));
        }
        // What `cdq` and `cqo` leave for a division.
        if upper.op == Op::SignExtend
            && upper.operand_width() == 1
            && self.slice(low, lower.width() - 1, 1) == upper.args[0]
        {
            return Some(self.sext(low, width));
        }
        None
    }
}
