//! Writing for people: results to stdout, and notes and progress to stderr.

pub(crate) mod diff;
mod figures;
mod log_output;
mod panel;
mod progress;
mod screen;
mod text;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

pub(crate) use figures::{grouped, json_integer, percent, short_duration};
pub(crate) use log_output::LogOutput;
pub(crate) use panel::Phrase;
pub(crate) use progress::ProgressLine;
use progress::erase_progress;
pub(crate) use screen::{Colour, Palette, Screen};
pub(crate) use text::{exact_line, excerpt, printable, printable_lines, printable_path};

/// The first failure to print a result.
static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Prints a line of results. A reader that has gone away, as `head` does, is no failure.
pub(crate) fn result(line: impl Display) {
    if let Err(error) = writeln!(io::stdout().lock(), "{line}")
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        WRITE_ERROR.get_or_init(|| error);
    }
}

pub(crate) fn results_written() -> anyhow::Result<()> {
    WRITE_ERROR.get().map_or(Ok(()), |error| Err(anyhow::anyhow!("cannot write the results to stdout: {error}")))
}

/// Prints a note on stderr, over any progress line.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{}{line}", erase_progress());
}
