//! Carries out what `spandrel_core::paths` decides, over forked workers and the shards' journals.
//!
//! It knows nothing of C, the emulator or the terminal: a worker is given an `Explorer`, and the caller gets `Notice`s.

mod coordinator;
mod inboxes;
mod journals;
mod queue;
mod worker;

pub use coordinator::{Coordinator, Notice, Settings};
pub use journals::{Identity, each_finished, latest_search};
pub use worker::{Explored, Explorer, Worker};
