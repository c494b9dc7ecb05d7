//! Maps, solves and fuzzes carved calls, and finds all paths of a function.

mod concolic;
mod findings;
mod fuzz;
mod mapping;
pub mod paths;
mod request;
mod unit;

use spandrel_context::Context;
use spandrel_core::random::Random;

use findings::Findings;
pub use mapping::{Probe, find_matches, weed_out};
pub use request::{Exploration, Generator, Input, Mapping, Request};
use unit::Unit;

/// Looks for parameter values with which the carved call reaches wanted goals.
pub fn explore(context: &Context, request: &Request) -> Exploration {
    let mut random = Random::new(request.seed, 0);
    let (unit, findings) = (Unit::new(context, request, &mut random), Findings::new(request.wanted));
    match request.generator {
        Generator::Symbolic => concolic::explore(unit, findings, random, request.budget),
        Generator::Fuzz => fuzz::explore(unit, findings, random, request.budget),
    }
}

/// The most work for one run of a changed input, so that one which never ends does not take the whole budget.
fn run_limit(unchanged: u64, budget: u64) -> u64 {
    /// A changed input may go far where the original gave up at once.
    const HEADROOM: u64 = 300_000;
    (2 * unchanged + HEADROOM).min(budget / 2)
}

/// Nothing iterates these: their order must not reach an answer.
type FastMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
type FastSet<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;
