//! Finding the failures in a run, telling one bug from another, and putting them into words.

mod blame;
mod c_file;
pub(crate) mod compare_script;
mod complaints;
pub(crate) mod denials;
pub(crate) mod explain;
mod finding;
pub(crate) mod options;
mod oracles;
mod replayed;
mod report;
mod reproduce;
mod sanitizer;
mod sanitizer_report;
mod symbols;

pub(crate) use finding::{Finding, is_harmless};
pub(crate) use oracles::{Observed, Oracles, way_to_see};
pub(crate) use replayed::Replayed;
pub(crate) use report::report_text;
pub(crate) use reproduce::{c_source, command_line, run_script};
pub(crate) use symbols::{Symbols, is_toolchain_source};
