//! Comparisons between terms as a graph. A cycle through a strict one is a contradiction, however wide the terms are.

use spandrel_expr::{ExprId, Exprs, Op};

use crate::fact::Literal;
use crate::{Map, Set};

/// For each term, the terms that are at least as great, and whether they are strictly greater.
type Graph = Map<ExprId, Vec<(ExprId, bool)>>;

/// How many of the relations, from the goal outwards, are each tested against all the others.
const TESTED_RELATIONS: usize = 16;

pub(crate) fn is_contradictory(exprs: &Exprs, relations: &[Literal], steps: &mut u64) -> bool {
    [Op::Ult, Op::Slt, Op::FloatLt].into_iter().any(|less| {
        let (mut graph, mut tested) = (Graph::default(), Vec::new());
        let equal = if less == Op::FloatLt { Op::FloatEq } else { Op::Eq };
        for literal in relations {
            let node = exprs.node(literal.id);
            let [a, b, _] = node.args;
            // A false comparison of floats may mean a NaN, and so orders nothing.
            let edges: &[_] = match literal.holds {
                true if node.op == less => &[(a, b, true)],
                true if node.op == equal => &[(a, b, false), (b, a, false)],
                false if node.op == less && less != Op::FloatLt => &[(b, a, false)],
                false if node.op == equal => &[],
                _ => continue,
            };
            for &(from, to, strict) in edges {
                graph.entry(from).or_default().push((to, strict));
            }
            tested.push((a, b, edges.is_empty()));
        }
        !graph.is_empty()
            && tested.into_iter().take(TESTED_RELATIONS).any(|(a, b, differ)| {
                let above_a = above(&graph, a, steps);
                above_a.contains(&(a, true))
                    || differ && above_a.contains(&(b, false)) && above(&graph, b, steps).contains(&(a, false))
            })
    })
}

/// The terms that one or more edges lead to from `start`, and whether one of those edges was strict.
fn above(graph: &Graph, start: ExprId, steps: &mut u64) -> Set<(ExprId, bool)> {
    let (mut reached, mut pending) = (Set::default(), vec![(start, false)]);
    while let Some((term, was_strict)) = pending.pop() {
        for &(next, strict) in graph.get(&term).into_iter().flatten() {
            *steps += 1;
            if reached.insert((next, was_strict || strict)) {
                pending.push((next, was_strict || strict));
            }
        }
    }
    reached
}
