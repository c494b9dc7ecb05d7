//! A search for all paths of a function, as its journal tells it.

mod records;
mod state;

pub use records::{Baseline, Finished, Record, Request, SetAside, Started, Stopped, Summary};
pub use state::Search;
