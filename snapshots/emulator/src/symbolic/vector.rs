//! Operations on the lanes and bytes of a word, as expressions. Each lane stays an expression of its own.

use smallvec::SmallVec;
use spandrel_expr::{ExprId, Op as Node};

use super::Symbols;
use crate::{Word, ir::LaneOp, memory::Cell, word::mask};

type Parts = SmallVec<[ExprId; 8]>;

impl Symbols {
    pub(super) fn permute(&mut self, low: Word, high: Word, names: u64) -> ExprId {
        let mut bytes = [0; 8];
        let mut cells = [None; 8];
        for (index, name) in names.to_le_bytes().into_iter().enumerate().filter(|&(_, name)| name < 0x80) {
            let (word, byte) = (if name & 8 == 0 { low } else { high }, name % 8);
            bytes[index] = word.bits.to_le_bytes()[usize::from(byte)];
            cells[index] = word.expr.filter(|&expr| 8 * byte < self.width(expr)).map(|expr| Cell { expr, byte });
        }
        let word = self.assemble(u64::from_le_bytes(bytes), &cells);
        self.expr(word, 64)
    }

    pub(super) fn shuffle(&mut self, low: Word, high: Word, names: Word) -> ExprId {
        if !names.is_symbolic() {
            return self.permute(low, high, names.bits);
        }
        let bytes: [ExprId; 16] =
            std::array::from_fn(|index| self.field([low, high][index / 8], index as u8 % 8 * 8, 8));
        let (table, zero) = (self.exprs.array(&bytes), self.constant(0, 8));
        let parts: Parts = (0..8)
            .map(|index| {
                let (name, cleared) = (self.field(names, 8 * index, 4), self.field(names, 8 * index + 7, 1));
                let chosen = self.exprs.select(table, name);
                self.exprs.ite(cleared, zero, chosen)
            })
            .collect();
        self.exprs.concat_le(&parts)
    }

    pub(super) fn sign_bits(&mut self, word: Word, width: u8) -> ExprId {
        let parts: Parts = (1..=64 / width).map(|lane| self.field(word, lane * width - 1, 1)).collect();
        self.exprs.concat_le(&parts)
    }

    pub(super) fn lanes(&mut self, operation: LaneOp, width: u8, a: Word, b: Word) -> ExprId {
        let parts: Parts = (0..64 / width)
            .map(|lane| {
                let [left, right] = [a, b].map(|word| self.field(word, lane * width, width));
                self.lane(operation, width, left, right)
            })
            .collect();
        self.exprs.concat_le(&parts)
    }

    fn lane(&mut self, operation: LaneOp, width: u8, left: ExprId, right: ExprId) -> ExprId {
        let mut choose = |order, if_less, otherwise| {
            let less = self.exprs.binary(order, left, right);
            self.exprs.ite(less, if_less, otherwise)
        };
        match operation {
            LaneOp::Min => choose(Node::Ult, left, right),
            LaneOp::Max => choose(Node::Ult, right, left),
            LaneOp::SignedMin => choose(Node::Slt, left, right),
            LaneOp::SignedMax => choose(Node::Slt, right, left),
            LaneOp::Add => self.exprs.add(left, right),
            LaneOp::Sub => self.exprs.sub(left, right),
            LaneOp::Mul => self.exprs.mul(left, right),
            LaneOp::MulHigh => self.upper_product(left, right, false),
            LaneOp::SignedMulHigh => self.upper_product(left, right, true),
            LaneOp::Shl => self.exprs.binary(Node::Shl, left, right),
            LaneOp::Shr => self.exprs.binary(Node::LShr, left, right),
            LaneOp::Sar => self.exprs.binary(Node::AShr, left, right),
            // As a sign extension, so that taking the sign bit gives the comparison back.
            LaneOp::Equal => {
                let equal = self.exprs.eq(left, right);
                self.exprs.sext(equal, width.into())
            }
            LaneOp::Greater => {
                let greater = self.exprs.slt(right, left);
                self.exprs.sext(greater, width.into())
            }
            LaneOp::SaturatingAdd => {
                let room = self.exprs.not(left);
                let added = self.lane(LaneOp::Min, width, room, right);
                self.exprs.add(left, added)
            }
            LaneOp::SaturatingSub => {
                let taken = self.lane(LaneOp::Min, width, left, right);
                self.exprs.sub(left, taken)
            }
            LaneOp::ClampSigned | LaneOp::ClampUnsigned => {
                let half = mask(width / 2);
                let limits = if operation == LaneOp::ClampSigned { [!(half / 2), half / 2] } else { [0, half] };
                let [least, most] = limits.map(|limit| self.constant(limit, width));
                let raised = self.lane(LaneOp::SignedMax, width, left, least);
                self.lane(LaneOp::SignedMin, width, raised, most)
            }
        }
    }
}
