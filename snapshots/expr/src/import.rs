//! Bringing expressions over from another arena.

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use crate::{ExprId, Exprs, Op, VarId};

impl Exprs {
    /// Makes each of `roots` here, with what `replace` gives in place of each variable.
    pub fn import(
        &mut self,
        from: &Self,
        roots: &[ExprId],
        mut replace: impl FnMut(&mut Self, VarId) -> ExprId,
    ) -> Vec<ExprId> {
        let mut made: HashMap<ExprId, ExprId, FxBuildHasher> = HashMap::default();
        for id in from.post_order(roots) {
            let (node, children) = (from.node(id), Vec::from_iter(from.children(id).iter().map(|child| made[child])));
            let copy = match (node.op, &children[..]) {
                (Op::Const, _) => self.constant(from.bounds(id).min, node.width()),
                (Op::Var, _) => replace(self, from.only_var(id).expect("it is one")),
                (Op::Array, elements) => self.array(elements),
                (Op::Extract, &[a]) => self.extract(a, node.low_bit(), node.width()),
                (Op::ZeroExtend, &[a]) => self.zext(a, node.width()),
                (Op::SignExtend, &[a]) => self.sext(a, node.width()),
                (op, &[a]) => self.raw_unary(op, node.width(), 0, a),
                (Op::Select, &[array, index]) => self.select(array, index),
                (op, &[a, b]) => self.binary(op, a, b),
                (Op::Ite, &[condition, then, otherwise]) => self.ite(condition, then, otherwise),
                (Op::Store, &[array, index, value]) => self.store(array, index, value),
                (op, _) => unreachable!("{op:?} has other operands"),
            };
            made.insert(id, copy);
        }
        roots.iter().map(|root| made[root]).collect()
    }
}
