//! Bounds of expressions, given what the path says of their variables and terms.

use std::rc::Rc;

use spandrel_expr::{Bounds, Evaluator, ExprId, Exprs, Model, Op, VarId};

use crate::Map;
use crate::path::Path;
use crate::value_set::ValueSet;

/// A term in one variable with at most this many values is evaluated on all of them.
const TABULATED_VALUES: u128 = 256;
/// What all tables of one query may take. In a long chain of terms each table evaluates the whole chain below it.
const MAX_TABULATION_STEPS: u64 = 2_000_000;
/// Finding bounds takes about as long as this many evaluations.
const STEPS_PER_NODE: u64 = 5;

/// Each value of a term's only variable with the term's result, the value closest to the hint first.
pub(crate) type Table = Rc<[(u64, u128)]>;

pub(crate) struct Estimates<'a> {
    pub(crate) exprs: &'a Exprs,
    pub(crate) path: &'a Path,
    hint: &'a Model,
    evaluator: &'a mut Evaluator,
    trial: Model,
    bounds: Map<ExprId, Bounds>,
    tables: Map<ExprId, Table>,
    tabulation_steps: u64,
    /// Some term turned out to have no possible value.
    pub(crate) contradiction: bool,
    pub(crate) steps: u64,
}

impl<'a> Estimates<'a> {
    pub(crate) fn new(exprs: &'a Exprs, path: &'a Path, hint: &'a Model, evaluator: &'a mut Evaluator) -> Self {
        let (bounds, tables) = Default::default();
        Self {
            exprs,
            path,
            hint,
            evaluator,
            trial: Model::new(),
            bounds,
            tables,
            tabulation_steps: 0,
            contradiction: false,
            steps: 0,
        }
    }

    pub(crate) fn bounds(&mut self, root: ExprId) -> Bounds {
        if let Some(bounds) = self.known(root) {
            return bounds;
        }
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            let waiting = pending.len();
            if self.known(id).is_none() {
                let table = if is_linear(self.exprs, id) { None } else { self.table(id) };
                let computed = table.and_then(|(_, table)| hull(table.iter().map(|row| Bounds::exactly(row.1))));
                if computed.is_none() {
                    pending.extend(self.exprs.children(id).iter().filter(|&&child| self.known(child).is_none()));
                }
                if pending.len() > waiting {
                    continue;
                }
                let bounds = self.restrict(id, computed.unwrap_or_else(|| self.combine(id)));
                self.bounds.insert(id, bounds);
                self.steps += STEPS_PER_NODE;
            }
            pending.pop();
        }
        self.bounds[&root]
    }

    /// A superset of the values of `id`.
    pub(crate) fn values(&mut self, id: ExprId) -> ValueSet {
        let hull = ValueSet::within(self.bounds(id));
        self.path.values_of(self.exprs, id).map_or_else(|| hull.clone(), |values| values.intersection(&hull))
    }

    pub(crate) fn table(&mut self, id: ExprId) -> Option<(VarId, Table)> {
        let var = self.exprs.only_var(id).filter(|_| !matches!(self.exprs.node(id).op, Op::Array | Op::Store))?;
        if let Some(table) = self.tables.get(&id) {
            return Some((var, table.clone()));
        }
        if self.tabulation_steps > MAX_TABULATION_STEPS {
            return None;
        }
        let domain = Some(self.path.domain(self.exprs, var)).filter(|domain| domain.count() <= TABULATED_VALUES)?;
        let before = self.evaluator.steps();
        let values = domain.closest_first(self.hint.get(var).into(), self.exprs.var_width(var));
        let row = |value| {
            if self.tabulation_steps + self.evaluator.steps() - before > MAX_TABULATION_STEPS {
                return None;
            }
            self.trial.set(var, value);
            self.evaluator.reset();
            Some((value, self.evaluator.eval(self.exprs, &self.trial, id)))
        };
        let table: Option<Table> = values.into_iter().map(row).collect();
        self.tabulation_steps += self.evaluator.steps() - before;
        self.steps += self.evaluator.steps() - before;
        let table = table?;
        self.steps += table.len() as u64;
        self.tables.insert(id, table.clone());
        Some((var, table))
    }

    fn known(&self, id: ExprId) -> Option<Bounds> {
        if self.exprs.var_span(id).is_none() { Some(self.exprs.bounds(id)) } else { self.bounds.get(&id).copied() }
    }

    /// From the bounds of the children, which are all known.
    fn combine(&self, id: ExprId) -> Bounds {
        let node = self.exprs.node(id);
        let of = |child: &ExprId| self.known(*child).unwrap_or(self.exprs.bounds(*child));
        let [a, b, c] = &node.args;
        let combined = match node.op {
            Op::Const | Op::Var => None,
            Op::Array => hull(self.exprs.children(id).iter().map(of)),
            Op::Store => Some(of(a).hull(of(c))),
            Op::Select if self.exprs.node(*a).op == Op::Array => {
                let elements = self.exprs.children(*a);
                let [first, last] = [of(b).min, of(b).max].map(|index| (index as usize).min(elements.len() - 1));
                hull(elements[first..=last].iter().map(of))
            }
            Op::Select => Some(of(a)),
            Op::Ite => Some(match of(a).value() {
                Some(condition) => of(if condition == 1 { b } else { c }),
                None => of(b).hull(of(c)),
            }),
            op if op.arity() == 1 => Some(node.bound(of(a), of(a))),
            _ => Some(node.bound(of(a), of(b))),
        };
        combined.unwrap_or(self.exprs.bounds(id))
    }

    fn restrict(&mut self, id: ExprId, bounds: Bounds) -> Bounds {
        let Some(values) = self.path.values_of(self.exprs, id) else { return bounds };
        let narrowed = values.intersection(&ValueSet::within(bounds)).hull();
        match narrowed.filter(|narrowed| narrowed.value().is_none_or(|value| bounds.allows(value))) {
            Some(narrowed) => Bounds { bits: narrowed.bits & bounds.bits, ..narrowed },
            None => {
                self.contradiction = true;
                bounds
            }
        }
    }
}

fn hull(bounds: impl Iterator<Item = Bounds>) -> Option<Bounds> {
    bounds.reduce(Bounds::hull)
}

/// Whether `id` is a variable that is only extended, scaled and offset, so that a table would tell little more.
pub(crate) fn is_linear(exprs: &Exprs, mut id: ExprId) -> bool {
    loop {
        let node = exprs.node(id);
        match node.op {
            Op::ZeroExtend | Op::SignExtend => {}
            Op::Add | Op::Mul if exprs.as_const(node.args[1]).is_some() => {}
            op => return op == Op::Var,
        }
        id = node.args[0];
    }
}
