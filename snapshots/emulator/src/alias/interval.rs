//! The values that an address can take on the current path.

use spandrel_expr::{ExprId, Exprs, Op, mask, signed};

use super::MAX_DEPTH;
use crate::{Machine, Word};

/// How many of the path's last constraints are searched for bounds. A compiler's check comes just before its use.
const CONSTRAINTS_SEARCHED: usize = 128;

/// Integers, both ends included, one of which equals the value modulo 2^width.
type Interval = (i128, i128);

/// `expr < limit`, or its opposite.
struct Fact {
    expr: ExprId,
    is_signed: bool,
    limit: i128,
    holds: bool,
}

impl Machine<'_> {
    /// The least and greatest value that a word can have on this path, as far as recent comparisons tell.
    pub fn interval(&mut self, word: Word) -> (u64, u64) {
        let expr = self.symbols.expr(word, 64);
        let (exprs, mut facts) = (&self.symbols.exprs, Vec::new());
        let (first, last) = exprs.var_span(expr).unzip();
        let is_related = |&&constraint: &&ExprId| {
            exprs.var_span(constraint).is_some_and(|span| Some(span.0) <= last && first <= Some(span.1))
        };
        for &constraint in self.path.iter().rev().take(CONSTRAINTS_SEARCHED).filter(is_related) {
            learn(exprs, constraint, true, MAX_DEPTH, &mut facts);
        }
        let (least, most) = wrap(bound(exprs, &facts, expr, MAX_DEPTH), 64, false);
        (least as u64, most as u64)
    }
}

fn learn(exprs: &Exprs, condition: ExprId, holds: bool, depth: u32, facts: &mut Vec<Fact>) {
    if let Some(opposite) = exprs.negated(condition) {
        return learn(exprs, opposite, !holds, depth, facts);
    }
    let node = exprs.node(condition);
    let [expr, other, _] = node.args;
    match (node.op, holds) {
        (Op::And, true) | (Op::Or, false) if depth > 0 => {
            learn(exprs, expr, holds, depth - 1, facts);
            learn(exprs, other, holds, depth - 1, facts);
        }
        (Op::Ult | Op::Slt | Op::Eq, _) if node.operand_width() <= 64 => {
            let Some(limit) = exprs.as_const(other) else { return };
            let is_signed = node.op == Op::Slt;
            let limit = if is_signed { signed(limit, node.operand_width()) } else { limit as i128 };
            if node.op != Op::Eq {
                facts.push(Fact { expr, is_signed, limit, holds });
            } else if holds {
                facts.push(Fact { expr, is_signed, limit, holds: false });
                facts.push(Fact { expr, is_signed, limit: limit + 1, holds: true });
            }
        }
        _ => {}
    }
}

/// The same values as unsigned or as signed numbers of `width` bits.
fn wrap((least, most): Interval, width: u32, is_signed: bool) -> Interval {
    let floor = if is_signed { -1 << (width - 1) } else { 0 };
    let ceiling = floor + mask(width) as i128;
    let shift = (least - floor) >> width << width;
    if most - shift <= ceiling { (least - shift, most - shift) } else { (floor, ceiling) }
}

fn bound(exprs: &Exprs, facts: &[Fact], expr: ExprId, depth: u32) -> Interval {
    let node = exprs.node(expr);
    let (least, most) = exprs.range(expr);
    let known = (least as i128, most as i128);
    let operand = |index: usize| bound(exprs, facts, node.args[index], depth - 1);
    let derived = match node.op {
        _ if depth == 0 || node.operand_width() > 64 => known,
        Op::ZeroExtend | Op::SignExtend => wrap(operand(0), node.operand_width(), node.op == Op::SignExtend),
        Op::Extract if node.low_bit() == 0 => operand(0),
        Op::Extract => {
            let (least, most) = wrap(operand(0), node.operand_width(), false);
            (least >> node.low_bit(), most >> node.low_bit())
        }
        Op::Add | Op::Sub => {
            let (a, b) = (operand(0), operand(1));
            if node.op == Op::Add { (a.0 + b.0, a.1 + b.1) } else { (a.0 - b.1, a.1 - b.0) }
        }
        Op::Mul => {
            match exprs.as_const(node.args[1]).and_then(|factor| i32::try_from(signed(factor, node.width())).ok()) {
                Some(factor) => {
                    let (least, most) = operand(0);
                    let ends = (least * i128::from(factor), most * i128::from(factor));
                    (ends.0.min(ends.1), ends.0.max(ends.1))
                }
                None => known,
            }
        }
        _ => known,
    };
    let tighter = |a: Interval, b: Interval| if b.1 - b.0 < a.1 - a.0 { b } else { a };
    let mut best = tighter(known, derived);
    for is_signed in [true, false] {
        let (mut least, mut most) = wrap(best, node.width(), is_signed);
        for fact in facts.iter().filter(|fact| fact.expr == expr && fact.is_signed == is_signed) {
            if fact.holds { most = most.min(fact.limit - 1) } else { least = least.max(fact.limit) }
        }
        if least <= most {
            best = tighter(best, (least, most));
        }
    }
    // Whole turns are taken off, so that sums and products stay far inside an i128.
    let turns = best.0 >> node.width() << node.width();
    if best.0 < 0 && best.0 >= -(1 << node.width()) { best } else { (best.0 - turns, best.1 - turns) }
}
