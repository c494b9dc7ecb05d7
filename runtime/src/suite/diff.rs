//! How a test's behaviour has changed, for people.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};
use spandrel_core::events::{Expected, Written};

use super::behaviour::Behaviour;
use crate::names::ending_name;
use crate::terminal::{exact_line, printable};

const CONTEXT_LINES: usize = 2;
const MAX_FILES: usize = 4;
const MAX_LINES: usize = 24;
const LINE_CHARACTERS: usize = 160;
/// Of a long line, this much is shown before its first difference.
const LEAD_CHARACTERS: usize = 40;
/// After this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

/// Printable lines. Those of the diff begin with `-`, `+`, `@` or a space.
pub(super) fn describe_change(before: &Behaviour, now: &Behaviour) -> Vec<String> {
    let mut lines = Vec::new();
    let [ending_before, ending_now] = [before, now].map(|one| one.expected.ending);
    if ending_before != ending_now {
        lines.push(format!("expected {}, got {}", ending_name(ending_before), ending_name(ending_now)));
    } else if now.ending_varies() {
        lines.push("it no longer ends the same way each time".into());
    }
    match (before.stdout_varies(), now.stdout_varies()) {
        (false, false) => lines.extend(stdout_change(&before.expected, &now.expected)),
        (false, true) if !now.ending_varies() => {
            lines.push("stdout was stable, and now differs from run to run".into())
        }
        _ => {}
    }
    if let (Some(before), Some(now)) = (&before.written, &now.written) {
        let paths = before.differences(now);
        lines.extend(paths.iter().take(MAX_FILES).flat_map(|path| file_change(path, before, now)));
        lines.extend((paths.len() > MAX_FILES).then(|| format!("and {} more files", paths.len() - MAX_FILES)));
    }
    lines
}

fn file_change(path: &str, before: &Written, now: &Written) -> Vec<String> {
    // A suite's files may hold anything.
    let (name, sides) = (printable(path), [before, now].map(|written| written.file(path)));
    let [old, new] = sides.map(|file| file.map_or("not written".into(), |file| printable(&file.state)));
    let mut lines = vec![format!("file {name}: expected {old}; got {new}")];
    let texts = sides.map(|file| file.map(|file| Vec::from_iter(file.lines.iter().map(printable))));
    if let [Some(old), Some(new)] = texts
        && !old.is_empty()
        && !new.is_empty()
    {
        lines.extend(unified_lines(&name, &old, &new));
    }
    lines
}

fn stdout_change(before: &Expected, now: &Expected) -> Vec<String> {
    let mut lines = Vec::new();
    let is_cut = before.hash.is_some() || now.hash.is_some();
    let compared = if is_cut { Expected::HEAD_BYTES } else { usize::MAX };
    let [old, new] = [before, now].map(|one| &one.stdout[..one.stdout.len().min(compared)]);
    let hash = |one: &Expected| one.hash.unwrap_or_else(|| blake3::hash(&one.stdout).into());
    if old != new {
        lines.extend(unified(old, new));
    } else if hash(before) != hash(now) {
        lines.push(format!("stdout differs after its first {compared} bytes; only a hash of the rest was kept"));
    }
    lines
}

fn unified(old: &[u8], new: &[u8]) -> Vec<String> {
    let [old, new] =
        [old, new].map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n').map(shown).collect::<Vec<_>>());
    unified_lines("stdout", &old, &new)
}

fn unified_lines(name: &str, old: &[String], new: &[String]) -> Vec<String> {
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
        insta::assert_snapshot!(unified(b"a\n\x1b[2J\nc\n", b"a\n\\x1b[2J\nc").join("\n"), @r"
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
        let lines = unified(&line("old"), &line("new"));
        assert!(lines[1].contains("xoldx") && lines[2].contains("xnewx") && lines[2].len() < 200, "{lines:?}");
    }
}
