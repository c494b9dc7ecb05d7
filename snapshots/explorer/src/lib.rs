//! Maps, solves and fuzzes carved calls, and finds all paths of a function.

mod mapping;
mod request;

pub use mapping::{Probe, find_matches, weed_out};
pub use request::{Exploration, Generator, Input, Mapping, Request};

/// Looks for parameter values with which the carved call reaches wanted goals.
pub fn explore(_context: &spandrel_context::Context, _request: &Request) -> Exploration {
    let mut exploration = Exploration::default();
    exploration.tally.add("explorer: no unit generator is built in", 1);
    exploration
}

/// Nothing iterates these: their order must not reach an answer.
type FastMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
type FastSet<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;
