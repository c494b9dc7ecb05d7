//! Expressions for words, and their values under the model.

mod flags;
mod operations;
mod vector;

use spandrel_expr::{Evaluator, ExprId, Exprs, Mark, Model, Op};

use crate::{Word, memory::Cell, word::mask};

#[derive(Default)]
pub(crate) struct Symbols {
    pub(crate) exprs: Exprs,
    model: Model,
    evaluator: Evaluator,
    conditions: flags::Recent,
}

impl Symbols {
    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    pub(crate) fn model_mut(&mut self) -> &mut Model {
        self.evaluator.reset();
        &mut self.model
    }

    pub(crate) fn split(&mut self) -> (&mut Exprs, &Model) {
        (&mut self.exprs, &self.model)
    }

    pub(crate) fn rollback(&mut self, mark: Mark) {
        self.exprs.rollback(mark);
        self.conditions.forget();
        self.evaluator.reset();
    }

    pub(crate) fn value(&mut self, expr: ExprId) -> u64 {
        self.evaluator.eval(&self.exprs, &self.model, expr) as u64
    }

    pub(crate) fn width(&self, expr: ExprId) -> u8 {
        self.exprs.width(expr) as u8
    }

    pub(crate) fn constant_of(&self, expr: ExprId) -> Option<u64> {
        self.exprs.as_const(expr).map(|value| value as u64)
    }

    pub(crate) fn constant(&mut self, bits: u64, width: u8) -> ExprId {
        self.exprs.constant(bits.into(), width.into())
    }

    pub(crate) fn expr(&mut self, word: Word, width: u8) -> ExprId {
        match word.expr {
            Some(expr) => self.exprs.resize(expr, width.into()),
            None => self.constant(word.bits, width),
        }
    }

    /// The word for an expression whose value is `bits`.
    pub(crate) fn word(&mut self, expr: ExprId, bits: u64) -> Word {
        let node = self.exprs.node(expr);
        let narrow = match node.op {
            Op::Const => return Word::concrete(bits),
            Op::ZeroExtend => node.args[0],
            _ => expr,
        };
        let whole_bytes = self.exprs.width(narrow).next_multiple_of(8);
        Word { bits, expr: Some(self.exprs.zext(narrow, whole_bytes)) }
    }

    pub(crate) fn is_zero(&mut self, expr: ExprId) -> ExprId {
        self.exprs.is_zero(expr)
    }

    pub(crate) fn equals_its_bits(&mut self, word: Word) -> ExprId {
        match word.expr {
            Some(expr) => self.exprs.binary_const(Op::Eq, expr, word.bits.into()),
            None => self.exprs.boolean(true),
        }
    }

    /// A word plus a constant, of which only the low `width` bits count.
    pub(crate) fn offset(&mut self, word: Word, constant: u64, width: u8) -> Word {
        let bits = word.bits.wrapping_add(constant);
        if constant == 0 || !word.is_symbolic() {
            return Word { bits, ..word };
        }
        let expr = self.expr(word, width);
        let sum = self.exprs.binary_const(Op::Add, expr, constant.into());
        self.word(sum, bits & mask(width))
    }

    /// The word that bytes of memory make up: each is its cell, or else its byte of `bits`.
    pub(crate) fn assemble(&mut self, bits: u64, cells: &[Option<Cell>]) -> Word {
        if let [Some(Cell { expr, byte: 0 })] = *cells
            && self.width(expr) == 8
        {
            let value = self.value(expr);
            return self.word(expr, value);
        }
        let mut whole: Option<ExprId> = None;
        let mut start = 0;
        let follows =
            |low: &Option<Cell>, high: &Option<Cell>| *high == low.map(|cell| Cell { byte: cell.byte + 1, ..cell });
        for run in cells.chunk_by(follows) {
            let width = 8 * run.len() as u8;
            let part = match run[0] {
                Some(Cell { expr, byte }) => self.exprs.extract(expr, 8 * u32::from(byte), width.into()),
                None => self.constant(bits >> start, width),
            };
            whole = Some(whole.map_or(part, |low| self.exprs.concat(part, low)));
            start += width;
        }
        let Some(whole) = whole else { return Word::concrete(bits) };
        let value = self.value(whole);
        self.word(whole, value)
    }
}
