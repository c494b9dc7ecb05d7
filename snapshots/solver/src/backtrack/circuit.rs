//! Constraints under a partial assignment. A node is computed only when a constraint needs it, and otherwise waits for
//! the one operand that it lacks. So a `Select` needs its index and then a single element: that is the late alias.

use spandrel_expr::{ExprId, Exprs, Node, Op};

use crate::Map;
use crate::fact::Literal;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Gate {
    value: u128,
    node: Node,
    /// Gates; for a base array, its first place in `elements` and its last index.
    inputs: [u32; 3],
    awaits: u32,
    /// The newest link of those that wait for this gate.
    waiters: u32,
    known: bool,
    /// Bit `n` is set if the value `n` breaks a constraint.
    forbidden: u8,
}

struct Link {
    waiter: u32,
    next: u32,
    awaited_before: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    known: usize,
    links: usize,
}

pub(super) struct Circuit {
    gates: Vec<Gate>,
    elements: Vec<u32>,
    numbers: Map<ExprId, u32>,
    known: Vec<u32>,
    links: Vec<Link>,
    woken: Vec<u32>,
    pub(super) steps: u64,
}

impl Circuit {
    /// `others` are further expressions that need a gate.
    pub(super) fn new(exprs: &Exprs, constraints: &[Literal], others: impl Iterator<Item = ExprId>) -> Self {
        let order = exprs.post_order(&constraints.iter().map(|literal| literal.id).chain(others).collect::<Vec<_>>());
        let numbers: Map<ExprId, u32> = order.iter().copied().zip(0..).collect();
        let mut elements = Vec::new();
        let gate = |&id: &ExprId| {
            let (node, mut inputs) = (exprs.node(id), [0; 3]);
            let children = exprs.children(id).iter().map(|child| numbers[child]);
            if node.op == Op::Array {
                inputs = [elements.len() as u32, children.len() as u32 - 1, 0];
                elements.extend(children);
            } else {
                inputs.iter_mut().zip(children).for_each(|(input, child)| *input = child);
            }
            let (value, known) = (exprs.bounds(id).min, node.op == Op::Const);
            Gate { value, node, inputs, awaits: NONE, waiters: NONE, known, forbidden: 0 }
        };
        let mut gates: Vec<Gate> = order.iter().map(gate).collect();
        for literal in constraints {
            gates[numbers[&literal.id] as usize].forbidden |= 1 << u8::from(!literal.holds);
        }
        let steps = 8 * (gates.len() as u64) + elements.len() as u64;
        Self { gates, elements, numbers, known: Vec::new(), links: Vec::new(), woken: Vec::new(), steps }
    }

    pub(super) fn gate(&self, id: ExprId) -> u32 {
        self.numbers[&id]
    }

    pub(super) fn len(&self) -> usize {
        self.gates.len()
    }

    #[inline]
    pub(super) fn value(&self, gate: u32) -> Option<u128> {
        let gate = &self.gates[gate as usize];
        gate.known.then_some(gate.value)
    }

    /// The variable's gate for which `gate` waits in the end.
    pub(super) fn blocker(&mut self, mut gate: u32) -> u32 {
        while self.gates[gate as usize].awaits != NONE {
            gate = self.gates[gate as usize].awaits;
            self.steps += 1;
        }
        gate
    }

    /// Starts to evaluate a constraint. False if one is broken, as with [`Self::assign`].
    pub(super) fn demand(&mut self, gate: u32) -> bool {
        let Gate { known, awaits, node, .. } = self.gates[gate as usize];
        if !known && awaits == NONE && node.op != Op::Var {
            self.woken.push(gate);
        }
        self.propagate()
    }

    pub(super) fn assign(&mut self, gate: u32, value: u128) -> bool {
        self.settle(gate, value) && self.propagate()
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        Checkpoint { known: self.known.len(), links: self.links.len() }
    }

    pub(super) fn restore(&mut self, checkpoint: Checkpoint) {
        self.woken.clear();
        for &gate in &self.known[checkpoint.known..] {
            self.gates[gate as usize].known = false;
        }
        for link in self.links[checkpoint.links..].iter().rev() {
            let awaited = std::mem::replace(&mut self.gates[link.waiter as usize].awaits, link.awaited_before);
            self.gates[awaited as usize].waiters = link.next;
        }
        self.known.truncate(checkpoint.known);
        self.links.truncate(checkpoint.links);
    }

    fn propagate(&mut self) -> bool {
        while let Some(mut gate) = self.woken.pop() {
            loop {
                self.steps += 1;
                match self.compute(gate) {
                    Ok(value) if self.settle(gate, value) => break,
                    Ok(_) => return false,
                    Err(missing) => {
                        let awaited_before = std::mem::replace(&mut self.gates[gate as usize].awaits, missing);
                        let lacking = &mut self.gates[missing as usize];
                        let next = std::mem::replace(&mut lacking.waiters, self.links.len() as u32);
                        self.links.push(Link { waiter: gate, next, awaited_before });
                        if lacking.awaits != NONE || lacking.node.op == Op::Var {
                            break;
                        }
                        gate = missing;
                    }
                }
            }
        }
        true
    }

    #[inline]
    fn settle(&mut self, number: u32, value: u128) -> bool {
        let gate = &mut self.gates[number as usize];
        if gate.forbidden >> (value & 1) & 1 == 1 {
            return false;
        }
        (gate.value, gate.known) = (value, true);
        self.known.push(number);
        let mut link = gate.waiters;
        while let Some(Link { waiter, next, .. }) = self.links.get(link as usize) {
            self.woken.push(*waiter);
            link = *next;
        }
        true
    }

    /// The value, or the gate that is needed first.
    #[inline]
    fn compute(&self, gate: u32) -> Result<u128, u32> {
        let input = |gate| self.value(gate).ok_or(gate);
        let Gate { node, inputs: [a, b, c], .. } = &self.gates[gate as usize];
        match node.op {
            Op::Select => {
                let (index, mut array) = (input(*b)?, &self.gates[*a as usize]);
                while array.node.op == Op::Store {
                    if input(array.inputs[1])? == index {
                        return input(array.inputs[2]);
                    }
                    array = &self.gates[array.inputs[0] as usize];
                }
                input(self.elements[(array.inputs[0] + array.inputs[1].min(index as u32)) as usize])
            }
            Op::Ite => input(if input(*a)? == 1 { *b } else { *c }),
            Op::And if input(*a)? == 0 => Ok(0),
            Op::Or if node.width() == 1 && input(*a)? == 1 => Ok(1),
            op if op.arity() == 1 => Ok(node.apply(input(*a)?, 0)),
            _ => Ok(node.apply(input(*a)?, input(*b)?)),
        }
    }
}
