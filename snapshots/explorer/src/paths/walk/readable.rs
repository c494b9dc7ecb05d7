//! Makes a test's input easier to read without changing its path. An "unknown" here leaves nothing open.

use spandrel_expr::{Evaluator, ExprId, Model, VarId};
use spandrel_solver::{Answer, Budget};

use super::{PRINTED, Walker};
use crate::paths::Role;

impl Walker<'_> {
    /// `model` meets the path and `goal`, and so does the result.
    pub(in crate::paths) fn readable(&mut self, goal: ExprId, model: Model) -> Model {
        let mut model = self.with_named_values(goal, model);
        self.end_strings(goal, &mut model);
        model
    }

    /// The solver gives the same value to all bytes with the same constraints, as 9 to each digit. This moves each of
    /// those away from the few before it, as far as the path and `goal` allow.
    pub(in crate::paths) fn distinct(&mut self, goal: ExprId, mut model: Model) -> Model {
        const NEIGHBOURS: u32 = 5;
        let (exprs, path, _) = self.machine.query();
        for (slot, number) in self.plan.slots.iter().zip(PRINTED.0 + 1..).filter(|(slot, _)| slot.is_free_byte()) {
            let (variable, own) = (VarId(number), model.get(VarId(number)));
            let before: Vec<u64> = (number.saturating_sub(NEIGHBOURS)..number).map(|it| model.get(VarId(it))).collect();
            if own == 0 || own == slot.first_value(number) || !before.contains(&own) {
                continue;
            }
            let is_about =
                |it: &&ExprId| exprs.var_span(**it).is_some_and(|(first, last)| (first..=last).contains(&variable));
            let conditions: Vec<ExprId> = path.iter().chain([&goal]).filter(is_about).copied().collect();
            let near = (1..=u64::from(NEIGHBOURS)).flat_map(|step| [own.wrapping_sub(step), own + step]);
            let found =
                near.filter(|value| (1..=u8::MAX.into()).contains(value) && !before.contains(value)).find(|&value| {
                    model.set(variable, value);
                    let mut evaluator = Evaluator::new();
                    conditions.iter().all(|&condition| evaluator.eval(exprs, &model, condition) == 1)
                });
            model.set(variable, found.unwrap_or(own));
        }
        model
    }

    /// Gives named values to as many enums as it can.
    fn with_named_values(&mut self, mut goal: ExprId, mut model: Model) -> Model {
        let (plan, exprs) = (self.plan, self.machine.exprs_mut());
        for &(is_usual, _) in &self.usual {
            goal = if exprs.eval(is_usual, &model) == 1 { exprs.and(goal, is_usual) } else { goal };
        }
        let answers = self.stub_calls.iter().map(|call| (&call.slots, call.first.0));
        let groups = [(&plan.slots, PRINTED.0 + 1)].into_iter().chain(answers);
        for (slot, variable) in groups.flat_map(|(slots, first)| slots.iter().zip(first..)) {
            let Some(is_named) = slot.is_named(self.machine.exprs_mut(), VarId(variable)) else { continue };
            let stricter = self.machine.exprs_mut().and(goal, is_named);
            let (exprs, path, _) = self.machine.query();
            if exprs.eval(is_named, &model) == 0 {
                let solution = self.solver.solve(exprs, path, stricter, &model, Budget::QUICK);
                self.statistics.effort += solution.work;
                if solution.answer != Answer::Satisfiable {
                    continue;
                }
                model = solution.model;
            }
            goal = stricter;
        }
        model
    }

    /// Clears what follows the first NUL of each string, if the path allows that.
    fn end_strings(&mut self, goal: ExprId, model: &mut Model) {
        let (exprs, path, _) = self.machine.query();
        for string in self.plan.objects.iter().filter(|object| object.role == Role::String) {
            let slots = self.plan.slots_of(string);
            let variables = slots.map(|slot| VarId(PRINTED.0 + 1 + slot as u32));
            let mut rest = variables.skip_while(|&variable| model.get(variable) != 0).skip(1).peekable();
            let Some(&first) = rest.peek() else { continue };
            let mut cleared = model.clone();
            rest.for_each(|variable| cleared.set(variable, 0));
            let holds = |&condition: &ExprId| {
                exprs.var_span(condition).is_none_or(|(_, last)| last < first) || exprs.eval(condition, &cleared) == 1
            };
            if path.iter().chain([&goal]).all(holds) {
                *model = cleared;
            }
        }
    }
}
