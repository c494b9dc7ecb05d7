//! z3, the last resort. Each query gets a new context, because a context's history changes the models that it finds.

use spandrel_expr::{Evaluator, Exprs, Model};
use z3::{Config, Params, SatResult, StatisticsValue, ast::BV};

use crate::Verdict;
use crate::path::{Path, Slice};

/// Making a context and reading a small query take about as long as this many of our steps.
const STEPS_PER_QUERY: u64 = 1_000_000;
const STEPS_PER_RESOURCE: u64 = 25;
/// Reading does not count against z3's limit, so a longer text than this many bytes for each unit is not handed over.
const TEXT_PER_RESOURCE: usize = 2;
/// How much evaluation may go into moving z3's values back towards the hint.
const TIDYING_STEPS: u64 = 200_000;

pub(crate) fn text(exprs: &Exprs, slice: &Slice, max_bytes: usize) -> Option<String> {
    let wanted: Vec<_> = slice.literals.iter().map(|literal| (literal.id, literal.holds)).collect();
    exprs.smtlib_within(&wanted, max_bytes)
}

/// Adds what it spends to `work`.
pub(crate) fn solve(exprs: &Exprs, slice: &Slice, hint: &Model, limit: u32, work: &mut u64) -> Verdict {
    let max_bytes = limit as usize * TEXT_PER_RESOURCE;
    let text = text(exprs, slice, max_bytes);
    *work += text.as_ref().map_or(max_bytes, String::len) as u64;
    let Some(text) = text else { return Verdict::Open };
    let vars: Vec<_> = slice.vars.iter().map(|&var| (var, exprs.var_width(var))).collect();
    let (verdict, resources) = z3::with_z3_config(&Config::new(), || {
        let (solver, mut params) = (z3::Solver::new(), Params::new());
        params.set_u32("rlimit", limit);
        // Otherwise z3 takes over SIGINT while it works.
        params.set_bool("ctrl_c", false);
        solver.set_params(&params);
        solver.from_string(text);
        let found = || {
            let (values, mut model) = (solver.get_model()?, hint.clone());
            for &(var, width) in &vars {
                model.set(var, values.eval(&BV::new_const(var.to_string(), width), true)?.as_u64()?);
            }
            Some(Verdict::Found(model))
        };
        let verdict = match solver.check() {
            SatResult::Sat => found().unwrap_or(Verdict::Open),
            SatResult::Unsat => Verdict::Infeasible,
            SatResult::Unknown => Verdict::Open,
        };
        match solver.get_statistics().value("rlimit count") {
            Some(StatisticsValue::UInt(count)) => (verdict, count),
            _ => (verdict, limit),
        }
    });
    *work += STEPS_PER_QUERY + u64::from(resources) * STEPS_PER_RESOURCE;
    verdict
}

/// z3's values are arbitrary. Gives each variable its hint, else a value near that, where no constraint minds.
pub(crate) fn tidy(exprs: &Exprs, path: &Path, slice: &Slice, hint: &Model, model: &mut Model) -> u64 {
    let mut evaluator = Evaluator::new();
    for &var in &slice.vars {
        let (found, wanted, width) = (model.get(var), hint.get(var), exprs.var_width(var));
        let domain = path.domain(exprs, var);
        let nearby = [0, 1, -1, 2, -2, 10, -10, 100, -100, 1000, -1000]
            .map(|offset| u128::from(wanted.wrapping_add_signed(offset)) & spandrel_expr::mask(width));
        let candidates = nearby.into_iter().filter_map(|value| domain.closest(value, width));
        let kept = candidates.map(|value| value as u64).take_while(|&value| value != found).find(|&value| {
            model.set(var, value);
            evaluator.reset();
            let mut literals = path.constraints_on(var).map(|position| path.constraints()[position].literal);
            evaluator.steps() < TIDYING_STEPS && literals.all(|literal| literal.is_met(exprs, &mut evaluator, model))
        });
        model.set(var, kept.unwrap_or(found));
    }
    evaluator.steps()
}
