//! A constraint restated as "this term lies in this set", for the innermost term of which that can be said exactly.

use std::rc::Rc;

use spandrel_expr::{Evaluator, ExprId, Exprs, Model, Op, VarId};

use crate::Map;
use crate::preimage::Hole;
use crate::value_set::ValueSet;

/// A constraint on one variable of up to this width is tried on every value.
const ENUMERATED_WIDTH: u32 = 8;
/// How deep conjunctions and disjunctions are searched for a term that all their parts share.
const CONNECTIVE_DEPTH: u32 = 6;
/// Remembered facts are forgotten when they hold this many intervals and variables.
const REMEMBERED_ITEMS: usize = 1 << 18;
/// Looking for variables hashes each node, which takes as long as evaluating this many.
const STEPS_PER_VISIT: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Var(VarId),
    /// By fingerprint, which outlives a rollback of the arena.
    Term(u64),
}

#[derive(Debug)]
pub(crate) struct Fact {
    pub(crate) subject: Subject,
    pub(crate) values: ValueSet,
    pub(crate) vars: Vec<VarId>,
}

/// A condition and the value that it must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Literal {
    pub(crate) id: ExprId,
    pub(crate) holds: bool,
}

impl Literal {
    pub(crate) fn new(exprs: &Exprs, id: ExprId, holds: bool) -> Self {
        exprs.negated(id).map_or(Self { id, holds }, |id| Self { id, holds: !holds })
    }

    pub(crate) fn key(self, exprs: &Exprs) -> (u64, bool) {
        (exprs.fingerprint(self.id), self.holds)
    }

    pub(crate) fn is_met(self, exprs: &Exprs, evaluator: &mut Evaluator, model: &Model) -> bool {
        evaluator.eval(exprs, model, self.id) == u128::from(self.holds)
    }
}

#[derive(Default)]
pub(crate) struct Facts {
    remembered: Map<(u64, bool), Rc<Fact>>,
    items: usize,
    evaluator: Evaluator,
    model: Model,
    nodes_visited: u64,
}

impl Facts {
    /// What deriving them has taken so far.
    pub(crate) fn steps(&self) -> u64 {
        STEPS_PER_VISIT * self.nodes_visited + self.evaluator.steps()
    }

    pub(crate) fn of(&mut self, exprs: &Exprs, literal: Literal) -> Rc<Fact> {
        if let Some(fact) = self.remembered.get(&literal.key(exprs)) {
            return fact.clone();
        }
        let fact = Rc::new(self.derive(exprs, literal));
        self.items += 1 + fact.vars.len() + fact.values.intervals().count();
        if self.items > REMEMBERED_ITEMS {
            self.remembered.clear();
            self.items = 0;
        }
        self.remembered.insert(literal.key(exprs), fact.clone());
        fact
    }

    fn derive(&mut self, exprs: &Exprs, literal: Literal) -> Fact {
        let (term, values) = peel(exprs, literal.id, ValueSet::only(literal.holds.into()), CONNECTIVE_DEPTH);
        let (subject, values) = match exprs.only_var(term) {
            Some(var) if exprs.var(var) == term => (Subject::Var(var), values),
            Some(var) if exprs.var_width(var) <= ENUMERATED_WIDTH => {
                let passing = (0..1 << exprs.var_width(var)).filter(|&value| {
                    self.model.set(var, value as u64);
                    self.evaluator.reset();
                    values.contains(self.evaluator.eval(exprs, &self.model, term))
                });
                (Subject::Var(var), ValueSet::from_intervals(passing.map(|value| (value, value))))
            }
            _ => (Subject::Term(exprs.fingerprint(term)), values),
        };
        Fact { subject, values, vars: exprs.vars_counting(&[term], &mut self.nodes_visited) }
    }
}

/// Moves "`term` is in `values`" inwards for as long as no precision is lost.
fn peel(exprs: &Exprs, mut term: ExprId, mut values: ValueSet, depth: u32) -> (ExprId, ValueSet) {
    loop {
        let node = exprs.node(term);
        let (side, other) = match *node.operands() {
            [_] => (0, 0),
            [a, b] if node.op != Op::Select => match (exprs.as_const(a), exprs.as_const(b)) {
                (_, Some(other)) => (0, other),
                (Some(other), _) => (1, other),
                _ => return peel_connective(exprs, term, &values, depth).unwrap_or((term, values)),
            },
            _ => return (term, values),
        };
        match (Hole { node, side, other, bounds: exprs.bounds(node.args[side]) }).preimage(&values) {
            Some(inner) => (term, values) = (node.args[side], inner),
            None => return (term, values),
        }
    }
}

fn peel_connective(exprs: &Exprs, term: ExprId, values: &ValueSet, depth: u32) -> Option<(ExprId, ValueSet)> {
    let node = exprs.node(term);
    if depth == 0 || node.width() != 1 || !matches!(node.op, Op::And | Op::Or) || values.count() != 1 {
        return None;
    }
    let [(left, first), (right, second)] = [0, 1].map(|side| peel(exprs, node.args[side], values.clone(), depth - 1));
    let needs_both = (node.op == Op::And) == values.contains(1);
    (left == right).then(|| (left, if needs_both { first.intersection(&second) } else { first.union(&second) }))
}
