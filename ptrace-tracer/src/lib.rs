//! Confines, runs, covers and carves a real process.

mod binaries;
mod carve;
mod confine;
mod coverage;
mod credentials;
mod debugger;
mod diagnose;
mod driver;
mod error;
mod executor;
mod file_use;
mod files;
mod hash;
mod heap;
mod heap_checker;
mod initial_stack;
mod kernel;
mod launch;
mod modules;
mod network;
mod onlooker;
mod pause;
mod policy;
mod process_tree;
mod purpose;
mod quick;
mod recording;
mod rejections;
mod report;
mod sanitizers;
mod setup;
mod supervisor;
mod syscall;
mod target;
mod tracee;
mod tracer;
mod world;

pub use debugger::{debugged_program, exec_confined};
pub use diagnose::{Check, Verdict, diagnose};
pub use driver::{Harness, sanitizer_runtimes};
pub use error::{NotCarved, RunError, StartError};
pub use file_use::{FileFinder, FileUse};
pub use files::changes::Left;
pub use files::scratch::remove_leftovers;
pub use onlooker::{
    Argument, BufferCall, Content, Entry, Followed, Passing, ProgramStart, Seen, TouchedFile, Wanted, follow,
};
pub use policy::denial::remedy;
pub use report::{Checked, Located, Run, Screened, Screening, Start, Survey, Watch, Watched};
pub use sanitizers::Sanitizer;
pub use setup::{Module, Setup};
pub use tracer::Tracer;
