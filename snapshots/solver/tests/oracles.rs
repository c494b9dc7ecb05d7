//! The solver against enumeration, and evaluation against z3.

#[path = "../../expr/tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;

use spandrel_expr::{ExprId, Exprs, Model, Op, VarId};
use spandrel_solver::{Answer, Budget, Layer, Solver};
use support::{Generator, Random};

const WITHOUT_Z3: Budget = Budget { steps: 10_000_000, z3: 0 };
const ONLY_Z3: Budget = Budget { steps: 0, z3: 200_000_000 };

/// Every assignment of variables of these widths.
fn all_models(widths: &[u32]) -> Vec<Model> {
    let field = |number: u64, at: usize| number >> widths[..at].iter().sum::<u32>() & ((1 << widths[at]) - 1);
    let model = |number| Model::from((0..widths.len()).map(|at| field(number, at)).collect::<Vec<_>>());
    (0..1 << widths.iter().sum::<u32>()).map(model).collect()
}

/// Walks down a random path, asks for the other side of each branch, and compares with enumeration.
fn walk(solver: &mut Solver, seed: u64, budget: Budget, seen: &mut BTreeMap<(Layer, Answer), u32>) {
    let widths: &[u32] = [&[3, 3, 3][..], &[8, 2], &[10], &[2, 2, 2, 2, 1]][seed as usize % 4];
    let mut generator = Generator::new(seed, widths, all_models(widths));
    let hint = generator.random.below(generator.models.len());
    let (mut path, mut on_path) = (Vec::new(), (0..generator.models.len()).collect::<Vec<_>>());
    for step in 0..10 {
        generator.grow();
        generator.grow();
        let condition = generator.condition();
        let Generator { exprs, models, .. } = &mut generator;
        let (taken, opposite) = (condition.values[hint], exprs.not(condition.id));
        let (kept, goal) = if taken == 1 { (condition.id, opposite) } else { (opposite, condition.id) };
        let solution = solver.solve(exprs, &path, goal, &models[hint], budget);
        let (staying, leaving): (Vec<_>, Vec<_>) = on_path.iter().partition(|&&at| condition.values[at] == taken);
        let right = match solution.answer {
            Answer::Satisfiable => leaving.iter().any(|&at| models[at] == solution.model),
            Answer::Infeasible => leaving.is_empty(),
            Answer::Unknown => false,
        };
        assert!(
            right,
            "seed {seed}, step {step}: {solution:?}\n{}",
            solver.transcript(exprs, &path, goal, &solution).0
        );
        let alone = Solver::new().solve(exprs, &path, goal, &models[hint], budget);
        assert_eq!((&alone.model, alone.work), (&solution.model, solution.work), "seed {seed}: history mattered");
        *seen.entry((solution.layer, solution.answer)).or_default() += 1;
        path.push(kept);
        on_path = staying;
    }
}

#[test]
fn our_own_layers_agree_with_enumeration() {
    let (mut solver, mut seen) = (Solver::new(), BTreeMap::new());
    (0..1500).for_each(|seed| walk(&mut solver, seed, WITHOUT_Z3, &mut seen));
    for verdict in [
        (Layer::ByteSets, Answer::Satisfiable),
        (Layer::ByteSets, Answer::Infeasible),
        (Layer::Inversion, Answer::Satisfiable),
        (Layer::Backtracking, Answer::Satisfiable),
        (Layer::Backtracking, Answer::Infeasible),
    ] {
        assert!(seen.get(&verdict) > Some(&10), "{verdict:?} is hardly tested: {seen:?}");
    }
}

#[test]
fn z3_agrees_with_enumeration() {
    let (mut solver, mut seen) = (Solver::new(), BTreeMap::new());
    (0..16).for_each(|seed| walk(&mut solver, seed, ONLY_Z3, &mut seen));
    assert!(seen.contains_key(&(Layer::Z3, Answer::Satisfiable)), "{seen:?}");
    assert!(seen.contains_key(&(Layer::Z3, Answer::Infeasible)), "{seen:?}");
}

/// Too wide to enumerate, but a goal that one of the models meets is known to be feasible.
#[test]
fn a_goal_with_a_witness_is_never_called_infeasible() {
    let (mut solver, mut asked, mut solved) = (Solver::new(), 0, 0);
    for seed in 0..1500 {
        let mut generator = support::with_wide_vars(seed, 2);
        let mut path = Vec::new();
        for _ in 0..10 {
            generator.grow();
            let (condition, Generator { exprs, models, .. }) = (generator.condition(), &mut generator);
            let witnessed = exprs.binary_const(Op::Eq, condition.id, condition.values[1]);
            if condition.values[0] == condition.values[1] {
                path.push(witnessed);
                continue;
            }
            let solution = solver.solve(exprs, &path, witnessed, &models[0], Budget { z3: 0, ..Budget::QUICK });
            assert_ne!(solution.answer, Answer::Infeasible, "seed {seed}");
            if solution.answer == Answer::Satisfiable {
                assert!(path.iter().chain([&witnessed]).all(|&it| exprs.eval(it, &solution.model) == 1), "seed {seed}");
                solved += 1;
            }
            asked += 1;
        }
    }
    assert!(solved * 100 > asked * 95, "only {solved} of {asked} were solved without z3");
}

/// Asserts that z3 gives each expression the value that evaluation does.
fn assert_z3_evaluates_alike(exprs: &mut Exprs, model: &Model, ids: &[ExprId], context: &str) {
    let vars = (0..exprs.var_count() as u32).map(|var| exprs.var(VarId(var))).collect::<Vec<_>>();
    let mut has_its_value = |&id: &ExprId| {
        let value = exprs.eval(id, model);
        exprs.binary_const(Op::Eq, id, value)
    };
    let mut conditions: Vec<_> = vars.iter().map(&mut has_its_value).collect();
    let results: Vec<_> = ids.iter().map(has_its_value).collect();
    let all = exprs.all(&results);
    conditions.push(exprs.not(all));
    let solver = z3::Solver::new();
    solver.from_string(exprs.smtlib(&conditions));
    assert_eq!(solver.check(), z3::SatResult::Unsat, "{context}");
}

#[test]
fn z3_reads_integer_expressions_as_we_evaluate_them() {
    for seed in 0..60 {
        let mut generator = support::with_wide_vars(seed, 1);
        let ids: Vec<_> = (0..40).map(|_| generator.grow().id).collect();
        assert_z3_evaluates_alike(&mut generator.exprs, &generator.models[0], &ids, &format!("seed {seed}"));
    }
}

fn float_bits(random: &mut Random, width: u32) -> u64 {
    let limits = [2147483648.0, -2147483648.0, -2147483648.5, 2147483647.5, 9223372036854775808.0, f64::INFINITY];
    let number =
        random.pick(&[&limits[..], &[0.0, -0.0, 0.1, 1.0, 2.5, -3.5, 1e-40, 1e-310, 1e300, f64::NAN]].concat());
    match (random.below(3), width) {
        (0, _) => random.value(width) as u64,
        (_, 32) => (number as f32).to_bits().into(),
        _ => number.to_bits(),
    }
}

#[test]
fn z3_reads_float_expressions_as_we_evaluate_them() {
    for seed in 0..120 {
        let (mut exprs, mut random, width) = (Exprs::new(), Random(seed), if seed % 2 == 0 { 32 } else { 64 });
        let [a, b] = [exprs.new_var(width), exprs.new_var(width)].map(|var| exprs.var(var));
        let model = Model::from(vec![float_bits(&mut random, width), float_bits(&mut random, width)]);
        let binary = [Op::FloatAdd, Op::FloatSub, Op::FloatMul, Op::FloatDiv, Op::FloatEq, Op::FloatLt];
        let mut ids = binary.map(|op| exprs.binary(op, a, b)).to_vec();
        ids.extend([exprs.fsqrt(a), exprs.funordered(a, b), exprs.float_from_float(a, 96 - width)]);
        for to in [32, 64] {
            ids.extend([
                exprs.float_from_int(a, to),
                exprs.float_to_int(a, to, true),
                exprs.float_to_int(b, to, false),
            ]);
        }
        assert_z3_evaluates_alike(&mut exprs, &model, &ids, &format!("seed {seed}: {model:x?}"));
    }
}

#[test]
fn a_comparison_of_floats_with_a_witness_is_solved_without_z3() {
    for seed in 0..4000 {
        let (mut exprs, mut random, width) = (Exprs::new(), Random(seed), if seed % 2 == 0 { 32 } else { 64 });
        let var = exprs.new_var(width);
        let witness = Model::from(vec![float_bits(&mut random, width)]);
        let mut condition = || {
            let mut operands = [exprs.var(var), exprs.constant(float_bits(&mut random, width).into(), width)];
            operands.rotate_left(random.below(2));
            let compared = exprs.binary(random.pick(&[Op::FloatEq, Op::FloatLt]), operands[0], operands[1]);
            exprs.binary_const(Op::Eq, compared, exprs.eval(compared, &witness))
        };
        let conditions = [condition(), condition(), condition()];
        let goal = exprs.all(&conditions);
        let solution = Solver::new().solve_alone(&exprs, goal, &Model::new(), WITHOUT_Z3);
        assert_eq!(solution.answer, Answer::Satisfiable, "seed {seed}");
    }
}
