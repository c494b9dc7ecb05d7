//! Whole path searches over functions that are written directly as expressions.

use spandrel_expr::{ExprId, Exprs, Model, Op};
use spandrel_solver::{Answer, Budget, Layer, Solver};

const THOROUGH: Budget = Budget { steps: 1_000_000_000, z3: 200_000_000 };

/// Runs a function once for each feasible path, as a concolic search does.
#[derive(Default)]
struct Search {
    exprs: Exprs,
    solver: Solver,
    model: Model,
    path: Vec<ExprId>,
    /// Branches of this run up to here were explored before.
    explored: usize,
    pending: Vec<(usize, Model)>,
    z3_queries: usize,
    work: u64,
}

impl Search {
    fn vars(&mut self, count: usize, width: u32) -> Vec<ExprId> {
        let vars: Vec<_> = (0..count).map(|_| self.exprs.new_var(width)).collect();
        vars.into_iter().map(|var| self.exprs.var(var)).collect()
    }

    fn branch(&mut self, condition: ExprId) -> bool {
        let (taken, opposite) = (self.exprs.eval(condition, &self.model) == 1, self.exprs.not(condition));
        let (kept, goal) = if taken { (condition, opposite) } else { (opposite, condition) };
        if self.path.len() >= self.explored {
            let solution = self.solver.solve(&self.exprs, &self.path, goal, &self.model, THOROUGH);
            assert_ne!(solution.answer, Answer::Unknown);
            self.z3_queries += usize::from(solution.layer == Layer::Z3);
            self.work += solution.work;
            if solution.answer == Answer::Satisfiable {
                self.pending.push((self.path.len() + 1, solution.model));
            }
        }
        self.path.push(kept);
        taken
    }

    fn compare(&mut self, op: Op, a: ExprId, value: u128) -> bool {
        let condition = self.exprs.binary_const(op, a, value);
        self.branch(condition)
    }

    fn count_paths(&mut self, assumed: &[ExprId], function: impl Fn(&mut Self)) -> usize {
        let all = self.exprs.all(assumed);
        let first = self.solver.solve_alone(&self.exprs, all, &Model::new(), THOROUGH);
        assert_eq!(first.answer, Answer::Satisfiable);
        self.pending.push((0, first.model));
        let mut paths = 0;
        while let Some((explored, model)) = self.pending.pop() {
            (self.explored, self.model, self.path) = (explored, model, assumed.to_vec());
            function(self);
            paths += 1;
        }
        paths
    }
}

fn order_of_a_permutation(size: usize) -> (usize, Search) {
    let mut search = Search::default();
    let p = search.vars(size, 32);
    let mut assumed = Vec::new();
    for (at, &element) in p.iter().enumerate() {
        let negative = search.exprs.binary_const(Op::Slt, element, 0);
        assumed.extend([search.exprs.not(negative), search.exprs.binary_const(Op::Slt, element, size as u128)]);
        assumed.extend(p[..at].iter().map(|&earlier| search.exprs.ne(element, earlier)));
    }
    let paths = search.count_paths(&assumed, |search| {
        let mut current = p.clone();
        while !(0..size).all(|at| search.compare(Op::Eq, current[at], at as u128)) {
            let previous = search.exprs.array(&current);
            current = p.iter().map(|&index| search.exprs.select(previous, index)).collect();
        }
    });
    (paths, search)
}

#[test]
fn nested_reads_at_unknown_indices_need_no_z3() {
    for (size, expected) in (3..).zip([4, 7, 16, 30, 62, 110]) {
        let (paths, search) = order_of_a_permutation(size);
        assert_eq!((paths, search.z3_queries), (expected, 0), "{size} elements");
    }
}

#[test]
fn aliased_writes_over_inputs_too_many_to_enumerate() {
    let mut search = Search::default();
    let (cells, links, indices, values) =
        (search.vars(256, 64), search.vars(256, 8), search.vars(3, 8), search.vars(2, 64));
    let exprs = &mut search.exprs;
    let (cells, links) = (exprs.array(&cells), exprs.array(&links));
    let cells = exprs.store(cells, indices[0], values[0]);
    let cells = exprs.store(cells, indices[1], values[1]);
    let link = exprs.select(links, indices[2]);
    let seen = exprs.select(cells, link);
    let pairs = [(indices[0], indices[1]), (link, indices[0]), (seen, values[0]), (seen, values[1])];
    let conditions = pairs.map(|(a, b)| exprs.eq(a, b));
    let paths = search.count_paths(&[], |search| conditions.iter().for_each(|&condition| _ = search.branch(condition)));
    assert_eq!(paths, 12);
    assert!(search.work < THOROUGH.steps / 10, "backtracking did not give way to z3");
}

#[test]
fn sorting_wide_integers_needs_no_z3() {
    let mut search = Search::default();
    let unsorted = search.vars(5, 32);
    let paths = search.count_paths(&[], |search| {
        let mut values = unsorted.clone();
        for at in (1..values.len()).rev().flat_map(|end| 0..end) {
            let descends = search.exprs.slt(values[at + 1], values[at]);
            if search.branch(descends) {
                values.swap(at, at + 1);
            }
        }
    });
    assert_eq!((paths, search.z3_queries), (120, 0));
}
