//! A run of tests that one thread turns into text.

use std::io;

use spandrel_context::PathGoal;

use super::c_layout::{Layout, Style};
use super::case::Case;
use super::view::View;
use super::{FAILURES_SHOWN, c_rows, json};

const BATCH_BYTES: usize = 256 << 10;
/// Usually enough, so that a buffer is not moved as it grows.
const TEXT_PER_BYTE: usize = 8;

pub(in crate::paths) struct Failure {
    /// That of its line, from 1.
    pub(in crate::paths) number: u64,
    pub(in crate::paths) what: String,
    pub(in crate::paths) line: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Batch {
    encoded: Vec<u8>,
    /// Each test's number, from 0, where it ends, and its goals.
    ends: Vec<(u64, usize, Vec<PathGoal>)>,
}

#[derive(Default)]
pub(super) struct Text {
    pub(super) lines: Vec<u8>,
    /// For each style that was asked for.
    pub(super) rows: Vec<Vec<u8>>,
    /// The tests' names, if one of those is Unity's.
    pub(super) names: Vec<String>,
    pub(super) failure_count: u64,
    /// The first few.
    pub(super) failures: Vec<Failure>,
}

impl Batch {
    pub(super) fn push(&mut self, number: u64, encoded: &[u8], goals: Vec<PathGoal>) {
        self.encoded.extend_from_slice(encoded);
        self.ends.push((number, self.encoded.len(), goals));
    }

    pub(super) fn is_full(&self) -> bool {
        self.encoded.len() >= BATCH_BYTES
    }

    pub(super) fn format(self, view: &View, layout: &Layout, styles: &[Style]) -> io::Result<Text> {
        let buffer = || Vec::with_capacity(TEXT_PER_BYTE * self.encoded.len());
        let rows = styles.iter().map(|_| buffer()).collect();
        let (mut text, mut start) = (Text { lines: buffer(), rows, ..Text::default() }, 0);
        for (number, end, goals) in self.ends {
            let encoded = &self.encoded[std::mem::replace(&mut start, end)..end];
            let case = Case::new(view, number, spandrel_workers::decode(encoded)?, &goals);
            let line_start = text.lines.len();
            json::write_line(view, &case, &mut text.lines);
            for (&style, rows) in styles.iter().zip(&mut text.rows) {
                c_rows::write_row(view, layout, style, &case, rows);
            }
            text.failure_count += u64::from(case.failure.is_some());
            if let Some(what) = case.failure.filter(|_| text.failures.len() < FAILURES_SHOWN) {
                text.failures.push(Failure { number: number + 1, what, line: text.lines[line_start..].to_vec() });
            }
            text.names.extend(styles.contains(&Style::Unity).then_some(case.name));
        }
        Ok(text)
    }
}
