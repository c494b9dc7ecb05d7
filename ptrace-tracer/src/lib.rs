//! Confines, runs, covers and carves a real process.

mod backtrace;
mod carve;
mod confine;
mod coverage;
mod diagnose;
mod error;
mod hash;
mod heap;
mod host;
mod initial_stack;
mod kernel;
mod launch;
mod modules;
mod report;
mod runner;
mod scratch;
mod server;
mod service;
mod setup;
mod start;
mod streams;
mod supervise;
mod syscalls;
mod tracer;
mod workdir;

pub use diagnose::{Check, Verdict, diagnose};
pub use error::{NotCarved, RunError, StartError};
pub use report::{Checked, Run, Start, Survey, Watch, Watched};
pub use scratch::remove_leftovers;
pub use setup::{Module, Setup};
pub use start::exec_confined;
pub use tracer::Tracer;
