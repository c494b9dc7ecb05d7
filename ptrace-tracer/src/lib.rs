//! Confines, runs, covers and carves a real process.

mod diagnose;
mod error;
mod report;
mod scratch;
mod setup;
mod tracer;

pub use diagnose::{Check, Verdict, diagnose};
pub use error::{NotCarved, RunError, StartError};
pub use report::{Run, Start, Survey, Watch, Watched};
pub use scratch::remove_leftovers;
pub use setup::{Module, Setup};
pub use tracer::Tracer;
