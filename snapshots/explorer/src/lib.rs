//! Maps, solves and fuzzes carved calls, and finds all paths of a function.

mod budget;
mod concolic;
mod findings;
mod frontier;
mod fuzz;
mod mapping;
pub mod paths;
mod request;
mod shorten;
#[cfg(test)]
mod tests;
mod unit;

use spandrel_context::Context;
use spandrel_core::random::Random;

use budget::Budget;
use findings::Findings;
pub use mapping::{Probe, find_matches, weed_out};
pub use request::{Exploration, Input, Mapping, Request};
use unit::Unit;
pub use unit::is_whole_program;

/// Looks for parameter values with which the carved call reaches wanted goals.
pub fn explore(context: &Context, request: &Request) -> Exploration {
    let mut random = Random::new(request.seed, 0);
    let mut unit = Unit::new(context, request, Budget::most(request.patience), &mut random);
    let mut findings = Findings::new(request);
    if request.solve {
        let budget = Budget::new(request.patience, unit.work());
        concolic::explore(&mut unit, &mut findings, &mut random, budget);
        findings.make_candidates(&mut unit);
        findings.exploration.solving_work = unit.work();
    }
    if request.fuzz {
        fuzz::explore(&mut unit, &mut findings, &mut random, request.patience, request.sources);
        findings.make_candidates(&mut unit);
        findings.exploration.fuzzing_work = unit.work() - findings.exploration.solving_work;
    }
    findings.finish(unit)
}

/// Nothing iterates these: their order must not reach an answer.
type FastMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
type FastSet<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;
