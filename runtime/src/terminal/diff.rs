//! Two texts as a short unified diff.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::exact_line;

const CONTEXT_LINES: usize = 2;
const MAX_LINES: usize = 24;
const LINE_CHARACTERS: usize = 160;
/// Of a long line, this much is shown before its first difference.
const LEAD_CHARACTERS: usize = 40;
/// After this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

pub(crate) fn unified(name: &str, old: &[u8], new: &[u8]) -> Vec<String> {
    let [old, new] =
        [old, new].map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n').map(shown).collect::<Vec<_>>());
    unified_lines(name, &old, &new)
}

pub(crate) fn unified_lines(name: &str, old: &[String], new: &[String]) -> Vec<String> {
    let [old, new] = [old, new].map(|lines| lines.iter().map(String::as_str).collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        lines.push(format!("@@ {name}, line {} @@", group[0].old_range().start + 1));
        for operation in &group {
            let (old_range, new_range) = (operation.old_range(), operation.new_range());
            for change in diff.iter_changes(operation) {
                let (sign, counterpart) = match change.tag() {
                    ChangeTag::Equal => (' ', None),
                    ChangeTag::Delete => {
                        ('-', change.old_index().map(|at| (&new[new_range.clone()], at - old_range.start)))
                    }
                    ChangeTag::Insert => {
                        ('+', change.new_index().map(|at| (&old[old_range.clone()], at - new_range.start)))
                    }
                };
                let counterpart = counterpart.and_then(|(lines, at)| lines.get(at).copied());
                lines.push(format!("{sign}{}", clipped(change.value(), counterpart.unwrap_or_default())));
            }
        }
    }
    if lines.len() > MAX_LINES {
        let more = lines.len() - MAX_LINES;
        lines.truncate(MAX_LINES);
        lines.push(format!("and {more} more lines"));
    }
    lines
}

fn shown(line: &[u8]) -> String {
    let (line, ending) = line.strip_suffix(b"\n").map_or((line, " (no line break)"), |line| (line, ""));
    exact_line(line) + ending
}

/// The part of a long line in which it begins to differ from `counterpart`.
fn clipped(line: &str, counterpart: &str) -> String {
    let length = line.chars().count();
    let same = line.chars().zip(counterpart.chars()).take_while(|(one, other)| one == other).count();
    let start = if same + LEAD_CHARACTERS > LINE_CHARACTERS { same - LEAD_CHARACTERS } else { 0 };
    let dots = |is_cut: bool| if is_cut { "..." } else { "" };
    let part: String = line.chars().skip(start).take(LINE_CHARACTERS).collect();
    format!("{}{part}{}", dots(start > 0), dots(start + LINE_CHARACTERS < length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_bytes_and_a_lost_line_break_show() {
        insta::assert_snapshot!(unified("stdout", b"a\n\x1b[2J\nc\n", b"a\n\\x1b[2J\nc").join("\n"), @r"
        @@ stdout, line 1 @@
         a
        -\x1b[2J
        -c
        +\\x1b[2J
        +c (no line break)
        ");
    }

    #[test]
    fn a_long_line_is_shown_where_it_differs() {
        let line = |word: &str| format!("{0}{word}{0}\n", "x".repeat(500)).into_bytes();
        let lines = unified("stdout", &line("old"), &line("new"));
        assert!(lines[1].contains("xoldx") && lines[2].contains("xnewx") && lines[2].len() < 200, "{lines:?}");
    }
}
