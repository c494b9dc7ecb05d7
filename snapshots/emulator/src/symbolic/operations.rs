//! The operations that only compute, on expressions.

use spandrel_expr::{ExprId, Op as Node};

use super::Symbols;
use crate::{
    Word,
    ir::{FloatOp, Kind, Op, Rare},
};

impl Symbols {
    /// The result of `op` on these operands, whose value is known to be `bits`.
    pub(crate) fn apply(&mut self, op: &Op, [a, b, c]: [Word; 3], bits: u64) -> Word {
        let width = op.width;
        let mut binary = |node| {
            let (left, right) = (self.expr(a, width), self.second(op, b));
            self.exprs.binary(node, left, right)
        };
        let expr = match op.kind {
            Kind::Add => binary(Node::Add),
            Kind::Sub => binary(Node::Sub),
            Kind::And => binary(Node::And),
            Kind::Or => binary(Node::Or),
            Kind::Xor => binary(Node::Xor),
            Kind::Mul => binary(Node::Mul),
            Kind::Shl => binary(Node::Shl),
            Kind::Shr => binary(Node::LShr),
            Kind::Sar => binary(Node::AShr),
            Kind::Move => match self.offset(b, op.imm, width).expr {
                Some(expr) if self.width(expr) > width => self.exprs.extract(expr, 0, width.into()),
                expr => return Word { bits, expr },
            },
            Kind::Address => {
                let (base, index) = (self.expr(a, width), self.expr(b, width));
                let scaled = self.exprs.binary_const(Node::Mul, index, 1 << op.detail);
                let sum = self.exprs.add(base, scaled);
                self.exprs.binary_const(Node::Add, sum, op.imm.into())
            }
            Kind::SignExtend => {
                let narrow = self.expr(a, op.detail);
                self.exprs.sext(narrow, width.into())
            }
            Kind::Field => self.field(a, op.detail, width),
            Kind::Insert => {
                let mut whole = self.second(op, b);
                if op.detail > 0 {
                    let below = self.expr(a, op.detail);
                    whole = self.exprs.concat(whole, below);
                }
                let end = op.detail + width;
                if end < 64 {
                    let above = self.field(a, end, 64 - end);
                    whole = self.exprs.concat(above, whole);
                }
                whole
            }
            Kind::Select => match c.expr {
                Some(choice) => {
                    let (then, otherwise, zero) = (self.expr(a, width), self.expr(b, width), self.is_zero(choice));
                    self.exprs.ite(zero, otherwise, then)
                }
                None => self.expr(if c.bits != 0 { a } else { b }, width),
            },
            Kind::Rare(operation) => self.rare(operation, op, [a, b, c]),
            Kind::Lanes(operation) => {
                let second = self.offset(b, op.imm, width);
                self.lanes(operation, op.detail, a, second)
            }
            Kind::Float(operation) => self.float(operation, op, a, b),
            kind => unreachable!("{kind:?} does more than compute"),
        };
        self.word(expr, bits)
    }

    fn second(&mut self, op: &Op, b: Word) -> ExprId {
        let second = self.offset(b, op.imm, op.width);
        self.expr(second, op.width)
    }

    /// The `width` bits of a word from bit `low` on.
    pub(super) fn field(&mut self, word: Word, low: u8, width: u8) -> ExprId {
        match word.expr {
            Some(expr) if low < self.width(expr) => {
                let present = self.exprs.extract(expr, low.into(), width.min(self.width(expr) - low).into());
                self.exprs.zext(present, width.into())
            }
            _ => self.constant(word.bits >> low, width),
        }
    }

    fn rare(&mut self, operation: Rare, op: &Op, [a, b, c]: [Word; 3]) -> ExprId {
        let mut operands = || (self.expr(a, op.width), self.second(op, b));
        let (first, second) = match operation {
            Rare::Permute => return self.permute(a, b, op.imm),
            Rare::Shuffle => return self.shuffle(a, b, c),
            Rare::SignBits => return self.sign_bits(a, op.detail),
            _ => operands(),
        };
        match operation {
            Rare::RotateLeft => self.exprs.rotl(first, second),
            Rare::Equal => self.exprs.eq(first, second),
            Rare::Below => self.exprs.ult(first, second),
            Rare::TrailingZeros => self.exprs.trailing_zeros(first),
            Rare::LeadingZeros => self.exprs.leading_zeros(first),
            Rare::Ones => self.exprs.count_ones(first),
            Rare::MulHigh | Rare::SignedMulHigh => self.upper_product(first, second, operation == Rare::SignedMulHigh),
            _ => {
                let divisor = self.expr(c, op.width);
                self.divide(operation, op.detail == 1, first, second, divisor)
            }
        }
    }

    pub(super) fn upper_product(&mut self, left: ExprId, right: ExprId, signed: bool) -> ExprId {
        let width = self.exprs.width(left);
        let [left, right] = [left, right].map(|half| self.double(half, signed));
        let product = self.exprs.mul(left, right);
        self.exprs.extract(product, width, width)
    }

    fn double(&mut self, half: ExprId, signed: bool) -> ExprId {
        let width = 2 * self.exprs.width(half);
        if signed { self.exprs.sext(half, width) } else { self.exprs.zext(half, width) }
    }

    fn divide(&mut self, operation: Rare, signed: bool, low: ExprId, high: ExprId, divisor: ExprId) -> ExprId {
        let width = self.exprs.width(low);
        let (quotient, remainder) = if signed { (Node::SDiv, Node::SRem) } else { (Node::UDiv, Node::URem) };
        let extension = match signed {
            true => self.exprs.binary_const(Node::AShr, low, (width - 1).into()),
            false => self.exprs.constant(0, width),
        };
        // Compiled code nearly always divides a single word, which is far cheaper to solve than a double one.
        let single = high == extension;
        let (dividend, by) =
            if single { (low, divisor) } else { (self.exprs.concat(high, low), self.double(divisor, signed)) };
        if operation != Rare::Divisible {
            let result =
                self.exprs.binary(if operation == Rare::Quotient { quotient } else { remainder }, dividend, by);
            return self.exprs.resize(result, width);
        }
        if !signed {
            return self.exprs.ult(high, divisor);
        }
        let overflows = if single {
            let least = self.exprs.binary_const(Node::Eq, low, 1 << (width - 1));
            let negates = self.exprs.binary_const(Node::Eq, divisor, u128::MAX);
            self.exprs.and(least, negates)
        } else {
            let whole = self.exprs.sdiv(dividend, by);
            let half = self.exprs.extract(whole, 0, width);
            let again = self.double(half, true);
            self.exprs.ne(whole, again)
        };
        let by_zero = self.is_zero(divisor);
        let faults = self.exprs.or(by_zero, overflows);
        self.exprs.not(faults)
    }

    fn float(&mut self, operation: FloatOp, op: &Op, a: Word, b: Word) -> ExprId {
        let width = u32::from(op.width);
        let left = self.expr(a, if operation == FloatOp::FromInteger { op.detail } else { op.width });
        let right = self.expr(b, op.width);
        let exprs = &mut self.exprs;
        match operation {
            FloatOp::Add => exprs.fadd(left, right),
            FloatOp::Sub => exprs.fsub(left, right),
            FloatOp::Mul => exprs.fmul(left, right),
            FloatOp::Div => exprs.fdiv(left, right),
            FloatOp::Sqrt => exprs.fsqrt(left),
            FloatOp::Equal => exprs.feq(left, right),
            FloatOp::Less => exprs.flt(left, right),
            FloatOp::LessOrEqual => {
                let (less, equal) = (exprs.flt(left, right), exprs.feq(left, right));
                exprs.or(less, equal)
            }
            FloatOp::Unordered => exprs.funordered(left, right),
            FloatOp::FromInteger => exprs.float_from_int(left, width),
            FloatOp::ToInteger { truncate } => exprs.float_to_int(left, op.detail.into(), truncate),
            FloatOp::Resize => exprs.float_from_float(left, if width == 32 { 64 } else { 32 }),
        }
    }
}
