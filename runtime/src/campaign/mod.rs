//! Running a campaign: its journal, its workers, and the folders that people read.

mod arrivals;
mod coordinator;
mod disk;
pub(crate) mod history;
mod hook;
pub(crate) mod inbox;
mod limits;
mod live;
pub(crate) mod outputs;
mod peers;
mod pool;
mod recorder;
mod remarks;
pub(crate) mod status;
mod store;
mod stretch;

pub(crate) use store::Store;
pub(crate) use stretch::{Plan, carry_out};
