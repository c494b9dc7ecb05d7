//! One test for each feasible path through a function.
//!
//! A `Plan` says what the inputs are, a `Placement` where they lie in one process, and a `Searcher` finds the paths
//! that begin with a task's prefix.

mod assumption;
mod judge;
mod placement;
mod plan;
mod record;
mod search;
mod walk;

pub use assumption::{Assumption, Outside};
pub use placement::{BOUNDS_HANDLER, Placement};
pub use plan::{Call, Destination, Object, Pattern, Plan, PlanError, Role, Stub, StubSignature, arena, find_function};
pub use search::{Found, Searcher};
