//! A stack of solvers, cheapest first.
//!
//! An answer, its model and its work depend on the structure of the constraints, the hint and the budget, and never on
//! what was asked before. Every model is checked by evaluation before it is returned.
#![forbid(unsafe_code)]

mod backtrack;
mod cache;
mod estimate;
mod fact;
mod guess;
mod invert;
mod ordering;
mod path;
mod preimage;
mod query;
mod random;
mod smt;
mod solver;
mod table;
mod value_set;

use spandrel_expr::Model;

pub use solver::Solver;
pub use spandrel_context::{Answer, Layer};

type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
type Set<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;

/// What one query may spend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    /// For our own layers. A step evaluates about one node.
    pub steps: u64,
    /// z3's `rlimit`. With 0, z3 is not asked.
    pub z3: u32,
}

impl Budget {
    /// For callers that can go on without an answer.
    pub const QUICK: Self = Self { steps: 400_000, z3: 300_000 };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Solution {
    pub answer: Answer,
    pub layer: Layer,
    /// The hint with the changes that reach the goal. Empty unless the answer is `Satisfiable`.
    pub model: Model,
    /// In steps, into which z3's effort is converted. An answer from the cache repeats what it first cost.
    pub work: u64,
}

/// What a layer concludes.
enum Verdict {
    Found(Model),
    Infeasible,
    Open,
}

impl Verdict {
    fn answer(&self) -> Answer {
        match self {
            Verdict::Found(_) => Answer::Satisfiable,
            Verdict::Infeasible => Answer::Infeasible,
            Verdict::Open => Answer::Unknown,
        }
    }

    fn is_open(&self) -> bool {
        matches!(self, Verdict::Open)
    }
}
