//! Writing for people: results to stdout, and remarks and progress to stderr.

mod figures;
mod panel;
mod progress;
mod screen;
mod text;

use std::fmt::Display;
use std::io::{self, Write};

pub(crate) use figures::{grouped, json_integer, percent, short_duration};
pub(crate) use panel::Phrase;
pub(crate) use progress::ProgressLine;
use progress::erase_progress;
pub(crate) use screen::{Colour, Palette, Screen};
pub(crate) use text::{excerpt, printable, printable_lines, printable_path};

/// Prints a line of results. Unlike `println!`, it does not panic when the reader has gone away.
pub(crate) fn result(line: impl Display) {
    let _ = writeln!(io::stdout().lock(), "{line}");
}

/// Prints a remark on stderr, over any progress line.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{}{line}", erase_progress());
}
