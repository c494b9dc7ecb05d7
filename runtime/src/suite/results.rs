//! What a check found: as text, as JSON and as an exit status.

use std::path::Path;

use serde_json::{Value, json};

use super::behaviour::Behaviour;
use super::case::{Case, Update, Verdict};
use super::diff::describe_change;
use crate::exit::Exit;
use crate::terminal::{self, Colour, Palette, printable_lines, printable_path};
use crate::test_folder::shell_command;

pub(crate) struct Checked<'a> {
    pub case: &'a Case,
    pub verdict: Verdict,
    pub now: Option<Behaviour>,
    pub failure: Option<String>,
    /// `None` without `--update`.
    pub update: Option<Update>,
}

/// A suite in which nothing could be compared has not passed.
pub(crate) fn exit(checked: &[Checked], update: bool) -> Exit {
    if failures(checked).next().is_some() {
        return Exit::Found;
    }
    if update {
        return if refused(checked).next().is_some() { Exit::Found } else { Exit::NothingFound };
    }
    match [Verdict::Changed, Verdict::Passed, Verdict::Unstable].map(|verdict| count(checked, verdict)) {
        [0, 0, 0] => Exit::Inconclusive,
        [0, ..] if count(checked, Verdict::Uncompared) > 0 => Exit::Inconclusive,
        [0, ..] => Exit::NothingFound,
        _ => Exit::Found,
    }
}

fn count(checked: &[Checked], verdict: Verdict) -> usize {
    checked.iter().filter(|one| one.verdict == verdict).count()
}

fn refused<'a>(checked: &'a [Checked]) -> impl Iterator<Item = (&'a Case, &'static str)> {
    checked.iter().filter_map(|one| match one.update? {
        Update::RefusedForEnding => {
            Some((one.case, "it is cut off or ends in different ways; fix that, raise -t or delete the test"))
        }
        Update::RefusedForOutput => Some((one.case, "its output now varies; if that is meant, add --accept-unstable")),
        Update::Needless | Update::Made => None,
    })
}

fn failures<'a>(checked: &'a [Checked]) -> impl Iterator<Item = (&'a Case, &'a str)> {
    checked.iter().filter_map(|one| Some((one.case, one.failure.as_deref()?)))
}

fn updated(checked: &[Checked]) -> usize {
    checked.iter().filter(|one| one.update == Some(Update::Made)).count()
}

/// Tests whose written files could not be compared.
fn without_files(checked: &[Checked]) -> usize {
    let compared = checked.iter().filter(|one| one.verdict != Verdict::Skipped && one.update != Some(Update::Made));
    compared.filter(|one| one.case.recorded.as_ref().is_some_and(|recorded| recorded.written.is_none())).count()
}

fn changes<'a>(checked: &'a [Checked]) -> impl Iterator<Item = (&'a Case, Vec<String>)> {
    let changed = checked.iter().filter(|one| one.verdict == Verdict::Changed);
    changed.filter_map(|one| Some((one.case, describe_change(one.case.recorded.as_ref()?, one.now.as_ref()?))))
}

pub(crate) fn show_changes(checked: &[Checked], program: &Path, in_full: usize) {
    let palette = Palette::of(&std::io::stdout());
    for (index, (case, lines)) in changes(checked).enumerate() {
        terminal::result(palette.paint(Colour::Bold, format!("changed   {}", printable_path(&case.folder))));
        if index < in_full {
            terminal::result(format!("  $ {}", shell_command(program, &case.test.args)));
            for line in lines {
                let colour = match line.as_bytes()[0] {
                    b'-' => Colour::Red,
                    b'+' => Colour::Green,
                    b'@' => Colour::Dim,
                    _ => Colour::Plain,
                };
                terminal::result(format!("  {}", palette.paint(colour, line)));
            }
        }
    }
}

pub(crate) fn summary(checked: &[Checked], update: bool) -> String {
    let count = |verdict| count(checked, verdict);
    let mut text =
        format!("tests     {}: {} passed, {} changed", checked.len(), count(Verdict::Passed), count(Verdict::Changed));
    for (verdict, meaning) in [
        (Verdict::Unstable, "passed without the output that was recorded as varying"),
        (Verdict::Skipped, "not run, since not even their exit status was stable; --update tries them again"),
        (Verdict::New, "had no expect/ to compare with"),
        (Verdict::Uncompared, "in which one of the two programs timed out or reached a cap; try a higher -t"),
    ] {
        if count(verdict) > 0 {
            text += &format!("\n{:9} {} {meaning}", verdict.name(), count(verdict));
        }
    }
    if without_files(checked) > 0 {
        text += &format!("\nfiles     {} have no record of written files; --update adds one", without_files(checked));
    }
    if updated(checked) > 0 {
        text += &format!("\nupdated   {}", updated(checked));
    }
    for (case, failure) in failures(checked) {
        text += &format!(
            "\nfailed    {}: {}",
            printable_path(&case.folder),
            printable_lines(failure).replace('\n', "\n  ")
        );
    }
    for (case, reason) in refused(checked) {
        text += &format!("\nnot updated: {}: {reason}", printable_path(&case.folder));
    }
    if !update && count(Verdict::Changed) + count(Verdict::New) > 0 {
        text += "\nnext      if this build is right, run the same command with --update";
    }
    text
}

pub(crate) fn to_json(checked: &[Checked]) -> Value {
    let mut document = json!({ "tests": checked.len() });
    for verdict in Verdict::ALL {
        document[verdict.name()] = json!(count(checked, verdict));
    }
    document["updated"] = json!(updated(checked));
    document["not_updated"] = json!(refused(checked).count());
    document["files_not_compared"] = json!(without_files(checked));
    document["failures"] = failures(checked)
        .map(|(case, failure)| {
            let (summary, diff) = failure.split_once('\n').unwrap_or((failure, ""));
            json!({ "test": case.folder.to_string_lossy(), "summary": summary, "diff": Vec::from_iter(diff.lines()) })
        })
        .collect();
    document["changes"] =
        changes(checked).map(|(case, diff)| json!({ "test": case.folder.to_string_lossy(), "diff": diff })).collect();
    document
}
