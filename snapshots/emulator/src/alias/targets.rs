//! Where a jump through a table of constants can go.

use smallvec::SmallVec;
use spandrel_expr::{ExprId, Exprs, Op};

use super::MAX_DEPTH;
use crate::Machine;

const MAX_TARGETS: usize = 1 << 12;

impl Machine<'_> {
    /// Every value of `target`, sorted, if it is a function of one choice among constants. Some may be out of the
    /// path's reach.
    pub fn jump_targets(&self, target: ExprId) -> Option<Vec<u64>> {
        let values = collect(&self.symbols.exprs, target, MAX_DEPTH)?;
        let mut targets: Vec<u64> = values.into_iter().map(|value| value as u64).collect();
        targets.sort_unstable();
        targets.dedup();
        Some(targets)
    }
}

fn collect(exprs: &Exprs, expr: ExprId, depth: u32) -> Option<SmallVec<[u128; 1]>> {
    if let Some(value) = exprs.as_const(expr) {
        return Some([value].into());
    }
    let node = exprs.node(expr);
    let below = |expr| collect(exprs, expr, depth.checked_sub(1)?);
    let union = |parts: &[ExprId]| {
        parts.iter().try_fold(SmallVec::new(), |mut all, &part| {
            all.extend(below(part)?);
            (all.len() <= MAX_TARGETS).then_some(all)
        })
    };
    let [first, second, _] = node.args;
    match node.op {
        Op::Var | Op::Store => None,
        Op::Select => below(first),
        Op::Array => union(exprs.children(expr)),
        Op::Ite => union(&node.args[1..]),
        op => {
            let constant = if op.arity() == 1 { 0 } else { exprs.as_const(second)? };
            Some(below(first)?.into_iter().map(|value| node.apply(value, constant)).collect())
        }
    }
}
