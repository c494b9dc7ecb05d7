//! Catching errors that raise no signal, and putting failures into words.

mod checkers;
pub(crate) mod explain;
pub(crate) mod options;
mod report;
mod reproduce;
mod sanitizer;
mod sanitizer_report;
mod symbols;

use std::time::Duration;

use spandrel_core::schedule::{CHECK_SLOWDOWN, hang_limit_ms};

pub(crate) use checkers::{Checkers, Examined};
pub(crate) use report::report_text;
pub(crate) use reproduce::run_script;
pub(crate) use symbols::{Symbols, is_toolchain_source};

pub(crate) fn hang_limit(timeout: Duration) -> Duration {
    Duration::from_millis(hang_limit_ms(timeout.as_millis() as u64))
}

pub(crate) fn checked_limit(timeout: Duration) -> Duration {
    timeout * CHECK_SLOWDOWN
}
