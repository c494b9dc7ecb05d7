//! Running a campaign: its journal, its workers, and the folders that people read.

mod assignments;
mod console;
mod coordinator;
pub(crate) mod disk;
pub(crate) mod history;
mod hook;
mod importer;
pub(crate) mod inbox;
mod limits;
mod live;
pub(crate) mod outputs;
mod peers;
mod recorder;
pub(crate) mod status;
mod store;
mod stretch;

pub(crate) use store::{NO_ROOM_FOR_SEEDS, Store};
pub(crate) use stretch::{Plan, carry_out};
