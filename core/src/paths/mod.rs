//! A search for all paths of a function, as its journal tells it, and the decisions of its coordinators.

mod dispatch;
mod records;
mod routing;
mod state;

pub use dispatch::{Action, Dispatcher, Report, Stop};
pub(crate) use records::UNRECORDED_ASSUMPTIONS;
pub use records::{Baseline, Finished, Record, Request, SetAside, Started, Stopped, Summary};
pub use routing::Routing;
pub use state::{GoalState, Search};
