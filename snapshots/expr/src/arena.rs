//! Storage of nodes: making each once, what is known about each, and rolling back.

use std::cell::RefCell;

use hashbrown::{HashSet, HashTable};
use rustc_hash::FxBuildHasher;

use crate::{Bounds, Evaluator, ExprId, MAX_VAR_WIDTH, MAX_WIDTH, Model, Node, Op, VarId, mask};

const NO_ARGS: [ExprId; 3] = [ExprId(0); 3];

/// The lowest and the highest variable under a node; the wrong way round if there is none.
#[derive(Clone, Copy)]
struct VarSpan(u32, u32);

impl VarSpan {
    const NONE: Self = Self(u32::MAX, 0);

    fn hull(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}

#[derive(Clone)]
struct Entry {
    node: Node,
    fingerprint: u64,
    vars: VarSpan,
    bounds: Bounds,
}

#[derive(Clone, Default)]
pub struct Exprs {
    entries: Vec<Entry>,
    known: HashTable<ExprId>,
    /// The elements of all base arrays, end to end.
    elements: Vec<ExprId>,
    vars: Vec<ExprId>,
    /// For each node, a hash of it and of all nodes before it.
    serials: Vec<u64>,
    scratch: RefCell<Evaluator>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    entries: usize,
    elements: usize,
    vars: usize,
}

#[inline]
fn absorb(state: u64, word: u64) -> u64 {
    let product = u128::from(state.rotate_left(23) ^ word) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_add(state)
}

#[inline]
fn seed(node: &Node) -> u64 {
    absorb(
        0x243f_6a88_85a3_08d3,
        u32::from_le_bytes([node.op as u8, node.width, node.operand_width, node.detail]).into(),
    )
}

impl Exprs {
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn mark(&self) -> Mark {
        Mark { entries: self.entries.len(), elements: self.elements.len(), vars: self.vars.len() }
    }

    /// Forgets the nodes and variables made since `mark`. Their ids will be given out again.
    pub fn rollback(&mut self, mark: Mark) {
        for (index, entry) in self.entries.iter().enumerate().skip(mark.entries) {
            if let Ok(slot) = self.known.find_entry(entry.fingerprint, |id| id.index() == index) {
                slot.remove();
            }
        }
        self.entries.truncate(mark.entries);
        self.serials.truncate(mark.entries);
        self.elements.truncate(mark.elements);
        self.vars.truncate(mark.vars);
    }

    /// The low `width` bits of `value`.
    pub fn constant(&mut self, value: u128, width: u32) -> ExprId {
        assert!((1..=MAX_WIDTH).contains(&width));
        let value = value & mask(width);
        let node = Node::new(Op::Const, width, 0, 0, NO_ARGS);
        let fingerprint = absorb(absorb(seed(&node), value as u64), (value >> 64) as u64);
        self.find(fingerprint, |entry| entry.node == node && entry.bounds.min == value).unwrap_or_else(|| {
            self.insert(Entry { node, fingerprint, vars: VarSpan::NONE, bounds: Bounds::exactly(value) })
        })
    }

    pub fn boolean(&mut self, value: bool) -> ExprId {
        self.constant(value.into(), 1)
    }

    /// Makes the next variable. [`Self::var`] gives its expression.
    pub fn new_var(&mut self, width: u32) -> VarId {
        assert!((1..=MAX_VAR_WIDTH).contains(&width));
        let number = self.vars.len() as u32;
        let node = Node::new(Op::Var, width, 0, 0, NO_ARGS);
        let fingerprint = absorb(absorb(seed(&node), number.into()), 0);
        let id = self.insert(Entry { node, fingerprint, vars: VarSpan(number, number), bounds: Bounds::any(width) });
        self.vars.push(id);
        VarId(number)
    }

    #[inline]
    pub fn var(&self, var: VarId) -> ExprId {
        self.vars[var.index()]
    }

    #[inline]
    pub fn var_width(&self, var: VarId) -> u32 {
        self.width(self.var(var))
    }

    pub fn var_count(&self) -> usize {
        self.vars.len()
    }

    #[inline]
    pub fn node(&self, id: ExprId) -> Node {
        self.entries[id.index()].node
    }

    /// For an array, the width of an element.
    #[inline]
    pub fn width(&self, id: ExprId) -> u32 {
        self.entries[id.index()].node.width()
    }

    #[inline]
    pub fn as_const(&self, id: ExprId) -> Option<u128> {
        let entry = &self.entries[id.index()];
        (entry.node.op == Op::Const).then_some(entry.bounds.min)
    }

    #[inline]
    pub fn as_var(&self, id: ExprId) -> Option<VarId> {
        self.only_var(id).filter(|_| self.node(id).op == Op::Var)
    }

    /// Holds under every model. For an array, it covers every element.
    #[inline]
    pub fn bounds(&self, id: ExprId) -> Bounds {
        self.entries[id.index()].bounds
    }

    /// The unsigned least and greatest value, both included.
    pub fn range(&self, id: ExprId) -> (u128, u128) {
        let bounds = self.bounds(id);
        (bounds.min, bounds.max)
    }

    /// A hash of the structure, the same in every arena and process.
    #[inline]
    pub fn fingerprint(&self, id: ExprId) -> u64 {
        self.entries[id.index()].fingerprint
    }

    /// While this stays the same, so does the meaning of `id` and of every smaller id, whatever was rolled back.
    #[inline]
    pub fn serial(&self, id: ExprId) -> u64 {
        self.serials[id.index()]
    }

    /// The variable under `id`, if there is exactly one.
    #[inline]
    pub fn only_var(&self, id: ExprId) -> Option<VarId> {
        let VarSpan(first, last) = self.entries[id.index()].vars;
        (first == last).then_some(VarId(first))
    }

    /// The lowest and the highest variable under `id`, in constant time.
    #[inline]
    pub fn var_span(&self, id: ExprId) -> Option<(VarId, VarId)> {
        let VarSpan(first, last) = self.entries[id.index()].vars;
        (first <= last).then_some((VarId(first), VarId(last)))
    }

    /// The variables under `roots`, sorted.
    pub fn vars(&self, roots: &[ExprId]) -> Vec<VarId> {
        self.vars_counting(roots, &mut 0)
    }

    /// The same, adding the nodes that it looks at to `steps`.
    pub fn vars_counting(&self, roots: &[ExprId], steps: &mut u64) -> Vec<VarId> {
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::with_hasher(FxBuildHasher), roots.to_vec());
        while let Some(id) = pending.pop() {
            *steps += 1;
            match self.var_span(id) {
                Some((first, last)) if last.0 - first.0 <= 1 => found.extend([first, last]),
                Some(_) if seen.insert(id) => pending.extend(self.children(id)),
                _ => {}
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The operands of a node, or the elements of a base array.
    #[inline]
    pub fn children(&self, id: ExprId) -> &[ExprId] {
        let node = &self.entries[id.index()].node;
        match node.op {
            Op::Array => &self.elements[node.args[0].index()..][..node.args[1].index()],
            _ => node.operands(),
        }
    }

    /// All nodes under `roots`, each after its children, in an order that depends on their structure alone.
    pub fn post_order(&self, roots: &[ExprId]) -> Vec<ExprId> {
        let (mut order, mut seen) = (Vec::new(), HashSet::with_hasher(FxBuildHasher));
        let mut pending: Vec<_> = roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((id, expanded)) = pending.pop() {
            if expanded {
                order.push(id);
            } else if seen.insert(id) {
                pending.push((id, true));
                pending.extend(self.children(id).iter().rev().map(|&child| (child, false)));
            }
        }
        order
    }

    /// To evaluate many expressions under one model, an [`Evaluator`] shares the work.
    pub fn eval(&self, id: ExprId, model: &Model) -> u128 {
        let mut evaluator = self.scratch.borrow_mut();
        evaluator.reset();
        evaluator.eval(self, model, id)
    }

    pub(crate) fn raw_unary(&mut self, op: Op, width: u32, detail: u32, a: ExprId) -> ExprId {
        let node = Node::new(op, width, self.width(a), detail, [a, ExprId(0), ExprId(0)]);
        self.intern(node, node.bound(self.bounds(a), Bounds::exactly(0)))
    }

    pub(crate) fn raw_binary(&mut self, op: Op, width: u32, a: ExprId, b: ExprId) -> ExprId {
        let node = Node::new(op, width, self.width(a), 0, [a, b, ExprId(0)]);
        self.intern(node, node.bound(self.bounds(a), self.bounds(b)))
    }

    /// A bit-vector whose bounds leave one value becomes that constant.
    pub(crate) fn intern(&mut self, node: Node, bounds: Bounds) -> ExprId {
        if let Some(value) = bounds.value().filter(|_| node.op != Op::Store) {
            return self.constant(value, node.width());
        }
        let (fingerprint, vars) = self.summarise(&node, node.operands());
        self.find(fingerprint, |entry| entry.node == node)
            .unwrap_or_else(|| self.insert(Entry { node, fingerprint, vars, bounds }))
    }

    pub(crate) fn intern_array(&mut self, elements: &[ExprId], index_width: u32, bounds: Bounds) -> ExprId {
        let args = [ExprId(self.elements.len() as u32), ExprId(elements.len() as u32), ExprId(0)];
        let node = Node::new(Op::Array, self.width(elements[0]), 0, index_width, args);
        let (fingerprint, vars) = self.summarise(&node, elements);
        let same = |&id: &ExprId| self.node(id).op == Op::Array && self.children(id) == elements;
        if let Some(&id) = self.known.find(fingerprint, same) {
            return id;
        }
        self.elements.extend_from_slice(elements);
        self.insert(Entry { node, fingerprint, vars, bounds })
    }

    /// Orders the operands of a commutative operation: a constant last, else by structure.
    pub(crate) fn ordered(&self, a: ExprId, b: ExprId) -> (ExprId, ExprId) {
        let rank = |id| (self.node(id).op == Op::Const, self.fingerprint(id));
        if rank(a) <= rank(b) { (a, b) } else { (b, a) }
    }

    #[inline]
    pub(crate) fn common_width(&self, a: ExprId, b: ExprId) -> u32 {
        assert_eq!(self.width(a), self.width(b), "operands differ in width");
        self.width(a)
    }

    /// Splits `x op constant`.
    #[inline]
    pub(crate) fn with_constant(&self, op: Op, id: ExprId) -> Option<(ExprId, u128)> {
        let node = self.node(id);
        if node.op == op { Some((node.args[0], self.as_const(node.args[1])?)) } else { None }
    }

    /// The first operand of `id`, if `op` made it.
    #[inline]
    pub(crate) fn operand_of(&self, op: Op, id: ExprId) -> Option<ExprId> {
        let node = self.node(id);
        (node.op == op).then_some(node.args[0])
    }

    #[inline]
    fn summarise(&self, node: &Node, children: &[ExprId]) -> (u64, VarSpan) {
        children.iter().fold((seed(node), VarSpan::NONE), |(fingerprint, vars), child| {
            let child = &self.entries[child.index()];
            (absorb(fingerprint, child.fingerprint), vars.hull(child.vars))
        })
    }

    #[inline]
    fn find(&self, fingerprint: u64, same: impl Fn(&Entry) -> bool) -> Option<ExprId> {
        self.known.find(fingerprint, |id| same(&self.entries[id.index()])).copied()
    }

    #[inline]
    fn insert(&mut self, entry: Entry) -> ExprId {
        let id = ExprId(self.entries.len() as u32);
        self.known.insert_unique(entry.fingerprint, id, |id| self.entries[id.index()].fingerprint);
        self.serials.push(absorb(self.serials.last().copied().unwrap_or(0), entry.fingerprint));
        self.entries.push(entry);
        id
    }
}
