//! Source files as lines of page text, each file read once.

use std::collections::HashMap;
use std::fs;

use spandrel_core::text_file;

use crate::reports::markup_text;

const MAX_SOURCE_BYTES: u64 = 32 << 20;
const LINE_BYTES: usize = 240;
const TAB: &str = "    ";

#[derive(Default)]
pub(super) struct Sources(HashMap<String, Vec<String>>);

impl Sources {
    /// Empty if the file cannot be read. Debug information may name a device or a pipe, and those are never opened.
    pub(super) fn lines(&mut self, path: &str) -> &[String] {
        self.0.entry(path.into()).or_insert_with(|| {
            let is_source =
                fs::metadata(path).is_ok_and(|file| file.is_file() && (1..=MAX_SOURCE_BYTES).contains(&file.len()));
            let bytes = is_source.then(|| fs::read(path).ok()).flatten().unwrap_or_default();
            text_file::lines(&bytes).map(shown).collect()
        })
    }
}

fn shown(line: &[u8]) -> String {
    let pieces = line[..line.len().min(LINE_BYTES)].trim_ascii_end().split(|byte| *byte == b'\t');
    pieces.map(markup_text).collect::<Vec<_>>().join(TAB)
}
