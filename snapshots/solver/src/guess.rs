//! Guessing. Most models of a product, a hash or a float formula are hard to derive and easy to hit.

use spandrel_expr::{Evaluator, Exprs, Model, Op, mask};

use crate::path::{Path, Slice};
use crate::random::Random;

const MAX_GUESSES: u64 = 2000;
/// Only the variables nearest to the goal are changed.
const MAX_VARIABLES: usize = 8;
const FLOATS: [f64; 12] = [1.0, -1.0, 2.0, 0.5, 0.0, 3.0, -2.0, 10.0, -10.0, 100.0, 0.1, 1000.0];

/// Small values come first. Spends up to `steps`, and adds them to `work`.
pub(crate) fn search(
    exprs: &Exprs,
    path: &Path,
    slice: &Slice,
    start: &Model,
    steps: u64,
    work: &mut u64,
) -> Option<Model> {
    let variables: Vec<_> = slice.vars.iter().take(MAX_VARIABLES).map(|&var| (var, path.domain(exprs, var))).collect();
    let nodes = exprs.post_order(&slice.relations.iter().map(|literal| literal.id).collect::<Vec<_>>());
    let has_floats = nodes.iter().any(|&id| matches!(exprs.node(id).op, Op::FloatLt | Op::FloatEq));
    let (mut evaluator, mut model, mut random) = (Evaluator::new(), start.clone(), Random::new());
    let (mut guesses, mut found) = (0, false);
    while !found && guesses < MAX_GUESSES && guesses + evaluator.steps() < steps {
        guesses += 1;
        for (var, domain) in &variables {
            let (width, bits, kind) = (exprs.var_width(*var), random.bits(), random.bits());
            // The numbers may be one bit longer after every eighth guess.
            let magnitude = bits >> (63 - (kind >> 8) % (2 + guesses / 8).min(width.into()));
            let float = FLOATS[bits as usize % FLOATS.len()] * (1 + magnitude % (1 + guesses)) as f64;
            let value = match kind % 8 {
                0 | 1 => start.get(*var),
                2..7 if has_floats && width == 64 => float.to_bits(),
                2..7 if has_floats && width == 32 && kind >> 63 == 0 => (float as f32).to_bits().into(),
                7 => magnitude.wrapping_neg(),
                _ => magnitude,
            };
            let value = u128::from(value) & mask(width);
            model.set(*var, if domain.contains(value) { value } else { domain.closest(value, width)? } as u64);
        }
        evaluator.reset();
        found = slice.relations.iter().all(|literal| literal.is_met(exprs, &mut evaluator, &model));
    }
    *work += evaluator.steps() + guesses * variables.len() as u64;
    found.then_some(model)
}
