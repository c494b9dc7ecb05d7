//! Values of expressions under a model, without recursion.

use crate::{ExprId, Exprs, Op, VarId, mask};

/// A value for each variable. One that was never set is zero.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Model {
    values: Vec<u64>,
}

/// A derived `clone_from` would allocate.
impl Clone for Model {
    fn clone(&self) -> Self {
        Self { values: self.values.clone() }
    }

    fn clone_from(&mut self, other: &Self) {
        self.values.clone_from(&other.values);
    }
}

impl Model {
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub fn get(&self, var: VarId) -> u64 {
        self.values.get(var.index()).copied().unwrap_or(0)
    }

    #[inline]
    pub fn set(&mut self, var: VarId, value: u64) {
        if var.index() >= self.values.len() {
            self.values.resize(var.index() + 1, 0);
        }
        self.values[var.index()] = value;
    }

    /// By variable number, up to the highest that was set.
    pub fn values(&self) -> &[u64] {
        &self.values
    }
}

impl From<Vec<u64>> for Model {
    fn from(values: Vec<u64>) -> Self {
        Self { values }
    }
}

/// Remembers values between calls. Call [`Self::reset`] when the model changes or the arena is rolled back.
#[derive(Clone, Debug, Default)]
pub struct Evaluator {
    /// A value counts if its stamp is above `stale`.
    values: Vec<(u64, u128)>,
    stale: u64,
    pending: Vec<ExprId>,
    steps: u64,
}

impl Evaluator {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes constant time.
    pub fn reset(&mut self) {
        self.stale += 1;
    }

    /// How many nodes it has ever computed.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub fn eval(&mut self, exprs: &Exprs, model: &Model, root: ExprId) -> u128 {
        if self.values.len() <= root.index() {
            self.values.resize(root.index() + 1, (0, 0));
        }
        if let Ok(value) = self.known(exprs, model, root) {
            return value;
        }
        let mut id = root;
        loop {
            match self.compute(exprs, model, id) {
                Ok(value) => {
                    self.steps += 1;
                    self.values[id.index()] = (self.stale + 1, value);
                    let Some(user) = self.pending.pop() else { return value };
                    id = user;
                }
                Err(missing) => self.pending.push(std::mem::replace(&mut id, missing)),
            }
        }
    }

    #[inline]
    fn known(&self, exprs: &Exprs, model: &Model, id: ExprId) -> Result<u128, ExprId> {
        let (stamp, value) = self.values[id.index()];
        if stamp > self.stale {
            return Ok(value);
        }
        let variable = || exprs.as_var(id).map(|var| u128::from(model.get(var)) & mask(exprs.width(id)));
        exprs.as_const(id).or_else(variable).ok_or(id)
    }

    /// The value, or an operand that has to be evaluated first. Arms and elements that are not chosen are not asked for.
    #[inline]
    fn compute(&self, exprs: &Exprs, model: &Model, id: ExprId) -> Result<u128, ExprId> {
        let known = |id| self.known(exprs, model, id);
        let node = exprs.node(id);
        let [a, b, c] = node.args;
        match node.op {
            Op::Ite => known(if known(a)? == 1 { b } else { c }),
            Op::Select => {
                let (index, mut array) = (known(b)?, a);
                while let [older, at, value] = *exprs.node(array).operands() {
                    if known(at)? == index {
                        return known(value);
                    }
                    array = older;
                }
                let elements = exprs.children(array);
                known(elements[(index as usize).min(elements.len() - 1)])
            }
            op if op.arity() == 1 => Ok(node.apply(known(a)?, 0)),
            op if op.arity() == 2 => Ok(node.apply(known(a)?, known(b)?)),
            op => panic!("an {op:?} has no value of its own"),
        }
    }
}
