//! Catching errors that raise no signal, and putting failures into words.

mod checkers;
pub(crate) mod denials;
pub(crate) mod explain;
pub(crate) mod options;
mod replayed;
mod report;
mod reproduce;
mod sanitizer;
mod sanitizer_report;
mod symbols;

pub(crate) use checkers::{Checkers, Examined};
pub(crate) use replayed::Replayed;
pub(crate) use report::report_text;
pub(crate) use reproduce::run_script;
pub(crate) use symbols::{Symbols, is_toolchain_source};
