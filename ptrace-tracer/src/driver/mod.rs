//! Runs a function as if it were a program.

mod harness;

pub use harness::Harness;
