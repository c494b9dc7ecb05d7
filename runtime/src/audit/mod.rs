//! Reading a campaign's journal back for people: the log, an alarm's story, and runs made again.

mod anatomy;
mod conditions;
pub(crate) mod debugger;
pub(crate) mod log;
pub(crate) mod rerun;
pub(crate) mod story;
pub(crate) mod verdict;
