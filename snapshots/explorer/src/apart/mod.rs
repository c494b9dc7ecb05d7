//! Inputs on which two programs answer differently, near one on which they agree.
//!
//! Both run on the same variables. A byte of output that is another expression in each is asked to be unequal, and a
//! condition that only one path has is asked to fail while the other's hold. Real runs judge what comes of that.

mod joint;

use std::ops::Range;

use spandrel_context::{Answer, Candidate, Context, Finder, Goal, Layer, Part, Query};
use spandrel_core::random::Random;
use spandrel_expr::{Evaluator, ExprId, Exprs, Model, Op, VarId};
use spandrel_solver::Solver;

use crate::unit::{Edits, Unit};
use crate::{Budget, Exploration, FastSet, Request};
use joint::{Joint, Meaning};

const PATIENCES: u64 = 4;
const MAX_OUTPUTS: usize = 16;
const MAX_CONDITIONS: usize = 32;
const MAX_CANDIDATES: usize = 16;
const FOR_OUTPUTS: spandrel_solver::Budget = spandrel_solver::Budget { steps: 200_000, z3: 1_000_000 };
const FOR_CONDITIONS: spandrel_solver::Budget = spandrel_solver::Budget { steps: 30_000, z3: 0 };
/// A path fixes how many digits a number has, so others are tried. Where zeros may lead, the first is enough.
const DIGIT_COUNTS: [usize; 10] = [10, 9, 8, 7, 6, 5, 4, 3, 2, 19];

/// Both contexts are whole runs of the request's test.
pub fn tell_apart(new: &Context, old: &Context, request: &Request) -> Exploration {
    let Some(entry) = new.site(new.registers.rip) else { return Exploration::default() };
    let unit = |context| Unit::new(context, request, Budget::most(request.patience), &mut Random::new(request.seed, 0));
    let mut search = Search {
        units: [unit(new), unit(old)],
        goal: Goal::Difference(entry),
        request,
        solving_work: 0,
        tried: FastSet::from_iter([Edits::default()]),
        exploration: Exploration::default(),
    };
    if let Some((part, digits)) = search.around(&Edits::default()).filter(|_| search.exploration.candidates.is_empty())
    {
        for count in DIGIT_COUNTS.into_iter().filter(|count| *count != digits.len()) {
            if search.exploration.candidates.is_empty() && !search.is_spent() {
                search.around(&Edits::default().with(part, digits.clone(), &b"1000000000000000000"[..count]));
            }
        }
    }
    let Search { units, solving_work, exploration, .. } = search;
    let (unit_runs, running_work) =
        (units.iter().map(|unit| unit.runs).sum(), units.iter().map(Unit::work).sum::<u64>());
    Exploration { unit_runs, solving_work: solving_work + running_work, ..exploration }
}

struct Search<'s, 'a> {
    units: [Unit<'a>; 2],
    goal: Goal,
    request: &'s Request<'a>,
    solving_work: u64,
    tried: FastSet<Edits>,
    exploration: Exploration,
}

/// The queries about one input.
struct Inquiry<'e> {
    joint: Joint,
    base: &'e Edits,
    solver: Solver,
    evaluator: Evaluator,
}

impl Inquiry<'_> {
    fn value(&mut self, model: &Model, id: ExprId) -> u128 {
        self.evaluator.reset();
        self.evaluator.eval(&self.joint.exprs, model, id)
    }

    fn all_hold(&mut self, model: &Model, conditions: &[ExprId]) -> bool {
        self.evaluator.reset();
        conditions.iter().all(|&condition| self.evaluator.eval(&self.joint.exprs, model, condition) == 1)
    }

    /// The parts of the two answers that are equal now, but not by their form. They are matched from either end.
    fn unlike_outputs(&mut self) -> Vec<[ExprId; 2]> {
        let (Joint { exprs, model, sides: [new, old], .. }, evaluator) = (&self.joint, &mut self.evaluator);
        evaluator.reset();
        let mut are_equal =
            |(a, b): &(&ExprId, &ExprId)| evaluator.eval(exprs, model, **a) == evaluator.eval(exprs, model, **b);
        let mut pairs = Vec::from_iter(new.answer.iter().zip(&old.answer).take_while(&mut are_equal));
        let rest = pairs.len().max(1);
        pairs.extend(new.answer[rest..].iter().rev().zip(old.answer[rest..].iter().rev()).take_while(&mut are_equal));
        pairs.into_iter().filter(|(a, b)| a != b).map(|(a, b)| [*a, *b]).collect()
    }

    /// The innermost terms that must be unequal for these to be. So the digits of two numbers lead to the numbers.
    fn core(&mut self, [a, b]: [ExprId; 2], found: &mut crate::FastMap<[ExprId; 2], [ExprId; 2]>) -> [ExprId; 2] {
        const MAX_PAIRS: usize = 512;
        if let Some(core) = found.get(&[a, b]).copied().or((found.len() >= MAX_PAIRS).then_some([a, b])) {
            return core;
        }
        found.insert([a, b], [a, b]);
        let cores =
            Vec::from_iter(unlike_operands(&self.joint.exprs, a, b).into_iter().map(|pair| self.core(pair, found)));
        let model = self.joint.model.clone();
        let only = cores.first().copied().filter(|first| cores.iter().all(|core| core == first));
        let core = only.filter(|&[a, b]| self.value(&model, a) == self.value(&model, b)).unwrap_or([a, b]);
        found.insert([a, b], core);
        core
    }
}

/// Empty unless the two are the same operation.
fn unlike_operands(exprs: &Exprs, a: ExprId, b: ExprId) -> Vec<[ExprId; 2]> {
    let (one, other) = (exprs.node(a), exprs.node(b));
    if (one.op, one.low_bit(), one.operand_width()) != (other.op, other.low_bit(), other.operand_width()) {
        return Vec::new();
    }
    let mut theirs = other.operands().to_vec();
    let is_crossed = |ours: &[ExprId]| {
        let op = |id| exprs.node(id).op;
        ours[0] == theirs[1] || ours[1] == theirs[0] || op(ours[0]) != op(theirs[0])
    };
    if matches!(one.op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Eq) && is_crossed(one.operands()) {
        theirs.reverse();
    }
    let pairs = Vec::from_iter(one.operands().iter().zip(theirs).map(|(a, b)| [*a, b]).filter(|[a, b]| a != b));
    let is_value = |id| !matches!(exprs.node(id).op, Op::Array | Op::Store);
    let are_comparable = |&[a, b]: &[ExprId; 2]| is_value(a) && is_value(b) && exprs.width(a) == exprs.width(b);
    if pairs.iter().all(are_comparable) { pairs } else { Vec::new() }
}

impl Search<'_, '_> {
    fn is_spent(&self) -> bool {
        let work = self.solving_work + self.units.iter().map(Unit::work).sum::<u64>() / 4;
        work >= PATIENCES * self.request.patience || self.exploration.candidates.len() >= MAX_CANDIDATES
    }

    /// Gives a run of digits in the input on which outputs of unlike form depend, if there is one.
    fn around(&mut self, base: &Edits) -> Option<(Part, Range<usize>)> {
        let Some(joint) = Joint::of(&mut self.units, base, Budget::most(self.request.patience) / 2) else {
            self.exploration.tally.add("difference: a program's symbolic run did not reach its end", 1);
            return None;
        };
        let mut inquiry = Inquiry { joint, base, solver: Solver::new(), evaluator: Evaluator::new() };
        let [new, old] = [0, 1].map(|side| FastSet::from_iter(inquiry.joint.sides[side].path.iter().copied()));
        let mut seen = FastSet::default();
        let both = inquiry.joint.sides.iter().flat_map(|side| &side.path).copied();
        let whole = Vec::from_iter(both.filter(|condition| seen.insert(*condition)));
        // Printing a number branches on its size, so the whole path may rule out the very value that is sought.
        let exprs = &inquiry.joint.exprs;
        let is_of_byte = |condition: &ExprId| exprs.only_var(*condition).is_some_and(|only| exprs.var_width(only) == 8);
        let is_shared =
            |condition: &ExprId| is_of_byte(condition) || new.contains(condition) && old.contains(condition);
        let mut paths = vec![
            Vec::from_iter(whole.iter().copied().filter(is_of_byte)),
            Vec::from_iter(whole.iter().copied().filter(is_shared)),
            whole,
        ];
        paths.dedup();

        let (mut cores, mut found) = (Vec::new(), crate::FastMap::default());
        for outputs in inquiry.unlike_outputs() {
            let core = inquiry.core(outputs, &mut found);
            if cores.len() < MAX_OUTPUTS && !cores.contains(&core) && !self.is_spent() {
                cores.push(core);
                self.make_unequal(&mut inquiry, outputs, core, &paths);
            }
        }
        self.break_conditions(&mut inquiry, 0, [&new, &old]);
        self.break_conditions(&mut inquiry, 1, [&old, &new]);
        self.solving_work += inquiry.evaluator.steps();
        inquiry
            .joint
            .exprs
            .vars(cores.as_flattened())
            .into_iter()
            .find_map(|variable| self.digits_at(&inquiry, variable))
    }

    fn digits_at(&self, inquiry: &Inquiry, variable: VarId) -> Option<(Part, Range<usize>)> {
        let Meaning::Byte(part, offset) = inquiry.joint.meanings[variable.index()] else { return None };
        let content = self.units[0].content(inquiry.base, part);
        let (before, after) = content.split_at_checked(offset)?;
        let [before, after] = [
            before.iter().rev().take_while(|byte| byte.is_ascii_digit()).count(),
            after.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        ];
        (after > 0).then_some((part, offset - before..offset + after))
    }

    /// Each of `paths` is stricter than the one before.
    fn make_unequal(&mut self, inquiry: &mut Inquiry, outputs: [ExprId; 2], core: [ExprId; 2], paths: &[Vec<ExprId>]) {
        let [mut goal, shows] = [core, outputs].map(|[a, b]| inquiry.joint.exprs.ne(a, b));
        for path in paths {
            let mut answer = self.ask(inquiry, path, goal, FOR_OUTPUTS);
            if answer.as_ref().is_ok_and(|model| inquiry.value(model, shows) == 0) {
                goal = shows;
                answer = self.ask(inquiry, path, goal, FOR_OUTPUTS);
            }
            match answer {
                Ok(model) if inquiry.all_hold(&model, &paths[paths.len() - 1]) => return,
                Err(Answer::Infeasible) => return,
                _ if self.is_spent() => return,
                _ => {}
            }
        }
    }

    /// That finds a bound that has moved, though both of its sides are covered.
    fn break_conditions(&mut self, inquiry: &mut Inquiry, side: usize, [ours, theirs]: [&FastSet<ExprId>; 2]) {
        let own = std::mem::take(&mut inquiry.joint.sides[side].path);
        let mut path =
            Vec::from_iter(inquiry.joint.sides[1 - side].path.iter().copied().filter(|one| !ours.contains(one)));
        let mut asked = FastSet::default();
        for &condition in &own {
            if asked.len() < MAX_CONDITIONS
                && !theirs.contains(&condition)
                && !self.is_spent()
                && asked.insert(condition)
            {
                let goal = inquiry.joint.exprs.not(condition);
                let _ = self.ask(inquiry, &path, goal, FOR_CONDITIONS);
            }
            path.push(condition);
        }
        inquiry.joint.sides[side].path = own;
    }

    /// A solution becomes a candidate.
    fn ask(
        &mut self,
        inquiry: &mut Inquiry,
        path: &[ExprId],
        goal: ExprId,
        budget: spandrel_solver::Budget,
    ) -> Result<Model, Answer> {
        (self.request.heartbeat)();
        let (Joint { exprs, model: hint, .. }, solver) = (&inquiry.joint, &mut inquiry.solver);
        if !solver.take_in(exprs, path, Budget::most(self.request.patience)) {
            self.exploration.tally.add("difference: a path is too long to solve under", 1);
            return Err(Answer::Unknown);
        }
        let mut solution = solver.solve(exprs, path, goal, hint, budget);
        self.solving_work += solution.work;
        self.exploration.tally.add("difference: unknown to the solver", (solution.answer == Answer::Unknown).into());
        let mut query =
            Query { goal: self.goal, layer: solution.layer, answer: solution.answer, text: None, model: Vec::new() };
        let is_solved = solution.answer == Answer::Satisfiable;
        if is_solved {
            narrow_numbers(inquiry, &mut solution.model, &[path, &[goal]].concat());
            let edits = inquiry.joint.edits_for(&self.units[0], inquiry.base, &solution.model);
            let (assignments, finder) =
                (self.units[0].assignments(&edits), Finder::Query(self.exploration.queries.len() as u32));
            self.exploration.candidates.extend(self.tried.insert(edits).then_some(Candidate {
                goal: self.goal,
                assignments,
                finder,
            }));
        }
        if is_solved || solution.layer == Layer::Z3 {
            let (text, model) = inquiry.solver.transcript(&inquiry.joint.exprs, path, goal, &solution);
            self.solving_work += text.len() as u64 / 2;
            (query.text, query.model) = (Some(text), model);
        }
        self.exploration.queries.push(query);
        if is_solved { Ok(solution.model) } else { Err(solution.answer) }
    }
}

/// A program that uses 32 bits of a number leaves the others free, and may refuse a text that spells them.
fn narrow_numbers(inquiry: &mut Inquiry, model: &mut Model, conditions: &[ExprId]) {
    for variable in (0..inquiry.joint.meanings.len() as u32).map(VarId) {
        let solved = model.get(variable);
        if solved > i32::MAX as u64 && solved != inquiry.joint.model.get(variable) {
            for value in [solved as u32 as u64, solved as i32 as u64, solved] {
                model.set(variable, value);
                if inquiry.all_hold(model, conditions) {
                    break;
                }
            }
        }
    }
}
