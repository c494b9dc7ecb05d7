//! A path condition as a stack, with each variable's domain and constraints kept up to date as it grows and shrinks.

use std::rc::Rc;

use smallvec::{SmallVec, smallvec};
use spandrel_expr::{ExprId, Exprs, Op, VarId};

use crate::fact::{Fact, Facts, Literal, Subject};
use crate::value_set::ValueSet;
use crate::{Map, Set};

/// One conjunct of a condition.
pub(crate) struct Constraint {
    pub(crate) literal: Literal,
    pub(crate) fact: Rc<Fact>,
    /// Whether it ruled out anything that the constraints before it allowed.
    narrows: bool,
}

impl Constraint {
    /// Whether it says more than a variable's domain does.
    pub(crate) fn is_relation(&self) -> bool {
        self.narrows && matches!(self.fact.subject, Subject::Term(_))
    }
}

#[derive(Default)]
struct Variable {
    /// Each is the one before it, narrowed.
    domains: Vec<ValueSet>,
    /// Positions of the constraints that gave the domains, and of the relations in which it takes part.
    narrowed_by: Vec<u32>,
    relations: Vec<u32>,
}

struct Frame {
    condition: ExprId,
    /// After a rollback, the same id may name another node.
    serial: u64,
    first_constraint: usize,
}

#[derive(Default)]
pub(crate) struct Path {
    frames: Vec<Frame>,
    constraints: Vec<Constraint>,
    variables: Vec<Variable>,
    terms: Map<u64, Vec<ValueSet>>,
    /// How many of the sets above are empty.
    contradictions: usize,
}

impl Path {
    /// Makes the stack hold `conditions`, at the cost of what differs from before. It gives up, and says so, once
    /// `facts` have taken `max_steps`.
    pub(crate) fn follow(&mut self, exprs: &Exprs, facts: &mut Facts, conditions: &[ExprId], max_steps: u64) -> bool {
        let unchanged = |&(frame, &condition): &(&Frame, &ExprId)| {
            frame.condition == condition && frame.serial == exprs.serial(condition)
        };
        let shared = self.frames.iter().zip(conditions).take_while(unchanged).count();
        while self.frames.len() > shared {
            self.pop();
        }
        for &condition in &conditions[shared..] {
            if facts.steps() > max_steps {
                return false;
            }
            self.push(exprs, facts, condition);
        }
        true
    }

    /// Returns the position of the condition's first constraint.
    pub(crate) fn push(&mut self, exprs: &Exprs, facts: &mut Facts, condition: ExprId) -> usize {
        assert_eq!(exprs.width(condition), 1, "a condition has one bit");
        if self.variables.len() < exprs.var_count() {
            self.variables.resize_with(exprs.var_count(), Variable::default);
        }
        let first_constraint = self.constraints.len();
        self.frames.push(Frame { condition, serial: exprs.serial(condition), first_constraint });
        let mut pending: SmallVec<[Literal; 4]> = smallvec![Literal::new(exprs, condition, true)];
        let mut split = Set::default();
        while let Some(literal) = pending.pop() {
            let node = exprs.node(literal.id);
            if node.op != if literal.holds { Op::And } else { Op::Or } {
                self.add(exprs, literal, facts.of(exprs, literal));
            } else if split.insert(literal.id) {
                pending.extend(node.operands().iter().map(|&part| Literal::new(exprs, part, literal.holds)));
            }
        }
        first_constraint
    }

    fn add(&mut self, exprs: &Exprs, literal: Literal, fact: Rc<Fact>) {
        let position = self.constraints.len() as u32;
        let sets = match fact.subject {
            Subject::Var(var) => &mut self.variables[var.index()].domains,
            Subject::Term(term) => self.terms.entry(term).or_default(),
        };
        let narrowed = match (sets.last(), exprs.as_const(literal.id)) {
            (_, Some(value)) if value != u128::from(literal.holds) => ValueSet::default(),
            (Some(known), _) => known.intersection(&fact.values),
            (None, _) => fact.values.clone(),
        };
        let narrows = sets.last() != Some(&narrowed);
        if narrows {
            self.contradictions += usize::from(narrowed.is_empty());
            sets.push(narrowed);
            for var in &fact.vars {
                self.variables[var.index()].list_for(fact.subject).push(position);
            }
        }
        self.constraints.push(Constraint { literal, fact, narrows });
    }

    fn pop(&mut self) {
        let Some(frame) = self.frames.pop() else { return };
        for Constraint { fact, .. } in self.constraints.drain(frame.first_constraint..).rev().filter(|it| it.narrows) {
            for var in &fact.vars {
                self.variables[var.index()].list_for(fact.subject).pop();
            }
            let dropped = match fact.subject {
                Subject::Var(var) => self.variables[var.index()].domains.pop(),
                Subject::Term(term) => {
                    let dropped = self.terms.get_mut(&term).and_then(Vec::pop);
                    if self.terms.get(&term).is_some_and(Vec::is_empty) {
                        self.terms.remove(&term);
                    }
                    dropped
                }
            };
            self.contradictions -= usize::from(dropped.is_some_and(|set| set.is_empty()));
        }
    }

    pub(crate) fn is_contradictory(&self) -> bool {
        self.contradictions > 0
    }

    pub(crate) fn constraints(&self) -> &[Constraint] {
        &self.constraints
    }

    pub(crate) fn domain(&self, exprs: &Exprs, var: VarId) -> ValueSet {
        self.narrowed_domain(var).cloned().unwrap_or_else(|| ValueSet::all(exprs.var_width(var)))
    }

    pub(crate) fn narrowed_domain(&self, var: VarId) -> Option<&ValueSet> {
        self.variables[var.index()].domains.last()
    }

    /// What the path says of this very term.
    pub(crate) fn values_of(&self, exprs: &Exprs, term: ExprId) -> Option<&ValueSet> {
        match exprs.as_var(term) {
            Some(var) => self.narrowed_domain(var),
            None => self.terms.get(&exprs.fingerprint(term))?.last(),
        }
    }

    pub(crate) fn relations(&self, var: VarId) -> &[u32] {
        &self.variables[var.index()].relations
    }

    /// The positions of the constraints that a change of `var` can break. The others on it follow from these.
    pub(crate) fn constraints_on(&self, var: VarId) -> impl Iterator<Item = usize> + '_ {
        let variable = &self.variables[var.index()];
        variable.narrowed_by.iter().chain(&variable.relations).map(|&position| position as usize)
    }

    /// All that is tied through shared variables to the constraints from position `goal` on, the nearest first.
    pub(crate) fn slice(&self, goal: usize) -> Slice {
        let mut positions: Vec<usize> = (goal..self.constraints.len()).collect();
        let (mut taken, mut seen): (Set<usize>, Set<VarId>) = (positions.iter().copied().collect(), Set::default());
        let (mut vars, mut ring) = (Vec::new(), 0..positions.len());
        while !ring.is_empty() {
            for at in ring.clone() {
                for &var in self.constraints[positions[at]].fact.vars.iter().filter(|&&var| seen.insert(var)) {
                    vars.push(var);
                    // A variable that the path has fixed ties nothing together.
                    let fixed = ring.start > 0 && self.narrowed_domain(var).is_some_and(|domain| domain.count() == 1);
                    let reachable = |&position: &usize| !fixed || !self.constraints[position].is_relation();
                    positions.extend(self.constraints_on(var).filter(reachable).filter(|&it| taken.insert(it)));
                }
            }
            ring = ring.end..positions.len();
            positions[ring.clone()].sort_unstable();
        }
        let literals = |keep: fn(&Constraint) -> bool| {
            positions.iter().map(|&at| &self.constraints[at]).filter(|it| keep(it)).map(|it| it.literal).collect()
        };
        Slice { literals: literals(|_| true), relations: literals(Constraint::is_relation), vars }
    }
}

impl Variable {
    fn list_for(&mut self, subject: Subject) -> &mut Vec<u32> {
        if matches!(subject, Subject::Var(_)) { &mut self.narrowed_by } else { &mut self.relations }
    }
}

/// The part of a path that matters to a goal, and the goal.
pub(crate) struct Slice {
    pub(crate) literals: Vec<Literal>,
    /// Those of the literals that the domains do not express.
    pub(crate) relations: Vec<Literal>,
    pub(crate) vars: Vec<VarId>,
}
