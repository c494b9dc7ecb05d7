//! A run of tests that one thread turns into text.

use std::io;

use spandrel_context::{PathEnding, PathTest};

use super::c_layout::Layout;
use super::view::{View, cause};
use super::{FAILURES_SHOWN, c_rows, json};

const BATCH_BYTES: usize = 256 << 10;

pub(in crate::paths) struct Failure {
    /// That of its line, from 1.
    pub(in crate::paths) number: u64,
    pub(in crate::paths) what: String,
    pub(in crate::paths) line: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Batch {
    encoded: Vec<u8>,
    /// Each test's number, from 0, and where it ends.
    ends: Vec<(u64, usize)>,
}

#[derive(Default)]
pub(super) struct Text {
    pub(super) lines: Vec<u8>,
    pub(super) rows: Vec<u8>,
    pub(super) failure_count: u64,
    /// The first few.
    pub(super) failures: Vec<Failure>,
}

impl Batch {
    pub(super) fn push(&mut self, number: u64, encoded: &[u8]) {
        self.encoded.extend_from_slice(encoded);
        self.ends.push((number, self.encoded.len()));
    }

    pub(super) fn is_full(&self) -> bool {
        self.encoded.len() >= BATCH_BYTES
    }

    pub(super) fn format(self, view: &View, layout: &Layout) -> io::Result<Text> {
        let (mut text, mut start) = (Text::default(), 0);
        for (number, end) in self.ends {
            let encoded = &self.encoded[std::mem::replace(&mut start, end)..end];
            let test: PathTest = spandrel_workers::decode(encoded)?;
            let line_start = text.lines.len();
            json::write_line(view, &test, &mut text.lines);
            c_rows::write_row(view, layout, &test, number, &mut text.rows);
            text.failure_count += u64::from(test.ending.is_failure());
            if test.ending.is_failure() && text.failures.len() < FAILURES_SHOWN {
                let (what, line) = (describe(view, test.ending), text.lines[line_start..].to_vec());
                text.failures.push(Failure { number: number + 1, what, line });
            }
        }
        Ok(text)
    }
}

fn describe(view: &View, ending: PathEnding) -> String {
    let PathEnding::Crashed { kind, offset } = ending else { return "the oracle rejects the result".into() };
    let place = view.line(offset).map_or(String::new(), |source| format!(" at {}:{}", source.file, source.line));
    format!("{}{place}", cause(kind))
}
