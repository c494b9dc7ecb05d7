//! How a test's behaviour has changed, for people.

use spandrel_core::events::{Expected, Written};

use super::behaviour::Behaviour;
use crate::names::ending_name;
use crate::terminal::diff::{unified, unified_lines};
use crate::terminal::printable;

const MAX_FILES: usize = 4;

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
        lines.extend(unified("stdout", old, new));
    } else if hash(before) != hash(now) {
        lines.push(format!("stdout differs after its first {compared} bytes; only a hash of the rest was kept"));
    }
    lines
}
