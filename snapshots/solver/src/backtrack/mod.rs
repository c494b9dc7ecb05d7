//! Backtracking over small domains. Only a variable that a constraint is waiting for is given a value, so the indices
//! of aliased accesses are chosen first and elements that they do not reach are never enumerated.

mod circuit;

use spandrel_expr::{Exprs, Model, Op, VarId};

use crate::Verdict;
use crate::fact::Literal;
use crate::path::{Path, Slice};
use crate::value_set::ValueSet;
use circuit::{Checkpoint, Circuit};

/// A variable with more values is tried only on the one it has.
const MAX_VALUES: u128 = 1 << 16;
/// Once values have been left out nothing can be proved, and a model that is not found early rarely is later.
const STEPS_WHEN_INEXHAUSTIVE: u64 = 200_000;
/// Progress is first judged after this many steps, and again each time that they double.
const FIRST_REVIEW: u64 = 1 << 14;
/// The search ends when its pace so far would overrun the budget by this factor.
const HOPELESS_OVERRUN: f64 = 8.0;

struct Variable {
    id: VarId,
    gate: u32,
    width: u32,
    domain: ValueSet,
    count: u128,
    start: u64,
    /// Listed when the first has failed.
    values: Vec<u64>,
    /// The gates of the variables from which it must differ.
    rivals: Vec<u32>,
}

struct Decision {
    variable: usize,
    tried: usize,
    checkpoint: Checkpoint,
    /// The goals before this one were settled already.
    cursor: usize,
}

struct Search {
    circuit: Circuit,
    variables: Vec<Variable>,
    variable_at_gate: Vec<usize>,
    /// Gates that must get a value: the constraints, and then the variables that have rivals.
    goals: Vec<u32>,
    decisions: Vec<Decision>,
    /// No value has been left out.
    exhaustive: bool,
}

/// `start` keeps every domain. Adds the steps it takes to `work`.
pub(crate) fn search(exprs: &Exprs, path: &Path, slice: &Slice, start: &Model, steps: u64, work: &mut u64) -> Verdict {
    let (rivalries, constraints): (Vec<Literal>, Vec<Literal>) =
        slice.relations.iter().partition(|&&literal| rivals(exprs, literal).is_some());
    let circuit = Circuit::new(exprs, &constraints, slice.vars.iter().map(|&var| exprs.var(var)));
    let mut variable_at_gate = vec![0; circuit.len()];
    let variable = |(number, &id): (usize, &VarId)| {
        let (gate, width, domain) = (circuit.gate(exprs.var(id)), exprs.var_width(id), path.domain(exprs, id));
        variable_at_gate[gate as usize] = number;
        let (count, start) = (domain.count(), start.get(id) & spandrel_expr::mask(width) as u64);
        Variable { id, gate, width, domain, count, start, values: Vec::new(), rivals: Vec::new() }
    };
    let mut variables: Vec<Variable> = slice.vars.iter().enumerate().map(variable).collect();
    for pair in rivalries.into_iter().filter_map(|literal| rivals(exprs, literal)) {
        let [first, second] = pair.map(|var| circuit.gate(exprs.var(var)));
        variables[variable_at_gate[first as usize]].rivals.push(second);
        variables[variable_at_gate[second as usize]].rivals.push(first);
    }
    let with_rivals = variables.iter().filter(|variable| !variable.rivals.is_empty()).map(|variable| variable.gate);
    let goals = constraints.iter().map(|literal| circuit.gate(literal.id)).chain(with_rivals).collect();
    let mut search = Search { circuit, variables, variable_at_gate, goals, decisions: Vec::new(), exhaustive: true };
    let verdict = search.run(start, steps);
    *work += search.circuit.steps;
    verdict
}

/// The two variables of a constraint that only says they differ.
pub(crate) fn rivals(exprs: &Exprs, literal: Literal) -> Option<[VarId; 2]> {
    let node = Some(exprs.node(literal.id)).filter(|node| node.op == Op::Eq && !literal.holds)?;
    Some([exprs.as_var(node.args[0])?, exprs.as_var(node.args[1])?])
}

impl Search {
    fn run(&mut self, start: &Model, mut steps: u64) -> Verdict {
        if !self.goals.iter().all(|&gate| self.circuit.demand(gate)) {
            return Verdict::Infeasible;
        }
        let mut review = (self.circuit.steps + FIRST_REVIEW).min(steps);
        while let Some(decision) = self.next_decision() {
            self.decisions.push(decision);
            while !self.try_next_value() {
                self.decisions.pop();
                if self.decisions.is_empty() {
                    return if self.exhaustive { Verdict::Infeasible } else { Verdict::Open };
                }
                if self.circuit.steps >= review {
                    if !self.exhaustive {
                        steps = steps.min(STEPS_WHEN_INEXHAUSTIVE);
                    }
                    let pace_is_hopeless =
                        self.circuit.steps as f64 > self.progress() * steps as f64 * HOPELESS_OVERRUN;
                    if self.circuit.steps >= steps || pace_is_hopeless {
                        return Verdict::Open;
                    }
                    review = (review * 2).min(steps);
                }
            }
        }
        let mut model = start.clone();
        for variable in &self.variables {
            model.set(variable.id, self.circuit.value(variable.gate).map_or(variable.start, |value| value as u64));
        }
        Verdict::Found(model)
    }

    /// The variable for which the first unsettled goal waits; one with too many values only if no other is awaited.
    fn next_decision(&mut self) -> Option<Decision> {
        let from = self.decisions.last().map_or(0, |decision| decision.cursor);
        let cursor = (from..self.goals.len()).find(|&at| self.circuit.value(self.goals[at]).is_none())?;
        let mut chosen = None;
        for &goal in &self.goals[cursor..] {
            if self.circuit.value(goal).is_none() {
                let variable = self.variable_at_gate[self.circuit.blocker(goal) as usize];
                if self.variables[variable].count <= MAX_VALUES {
                    chosen = Some(variable);
                    break;
                }
                chosen = chosen.or(Some(variable));
            }
        }
        Some(Decision { variable: chosen?, tried: 0, checkpoint: self.circuit.checkpoint(), cursor })
    }

    /// Gives the newest decision its next value that breaks nothing, if one is left.
    fn try_next_value(&mut self) -> bool {
        let Some(decision) = self.decisions.last_mut() else { return false };
        let variable = &mut self.variables[decision.variable];
        self.circuit.restore(decision.checkpoint);
        // A filter: bit `n` is set if a rival has the value `n`, and the last bit stands for all greater values.
        let slot = |value: u128| 1u64 << value.min(63);
        let taken =
            variable.rivals.iter().filter_map(|&rival| self.circuit.value(rival)).fold(0, |set, it| set | slot(it));
        self.circuit.steps += 1 + variable.rivals.len() as u64 / 4;
        while (decision.tried as u128) < variable.count {
            if decision.tried > 0 && variable.values.is_empty() {
                if variable.count > MAX_VALUES {
                    self.exhaustive = false;
                    return false;
                }
                variable.values = variable.domain.closest_first(variable.start.into(), variable.width);
                self.circuit.steps += variable.values.len() as u64;
            }
            let value = variable.values.get(decision.tried).copied().unwrap_or(variable.start).into();
            decision.tried += 1;
            let is_held = |&rival: &u32| self.circuit.value(rival) == Some(value);
            if taken & slot(value) != 0 && (value < 63 || variable.rivals.iter().any(is_held)) {
                continue;
            }
            if self.circuit.assign(variable.gate, value) {
                return true;
            }
            self.circuit.restore(decision.checkpoint);
        }
        false
    }

    /// The share of all assignments that has been ruled out.
    fn progress(&self) -> f64 {
        let share = |below: f64, decision: &Decision| {
            ((decision.tried - 1) as f64 + below) / self.variables[decision.variable].count as f64
        };
        self.decisions.iter().rev().fold(1.0, share)
    }
}
