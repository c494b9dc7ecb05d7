//! What a check found: as text, as JSON and as an exit status.

use std::path::Path;

use serde_json::{Value, json};
use spandrel_core::events::Expected;

use super::diff::describe_change;
use super::{Case, Verdict};
use crate::exit::Exit;
use crate::terminal::{self, Colour, Palette, printable_path};
use crate::test_folder::shell_command;

pub(crate) struct Checked<'a> {
    pub case: &'a Case,
    pub verdict: Verdict,
    /// What the build did, if that is not what was expected.
    pub now: Option<Expected>,
}

/// A suite in which nothing could be compared has not passed.
pub(crate) fn exit(checked: &[Checked]) -> Exit {
    match [Verdict::Changed, Verdict::Passed, Verdict::Unstable].map(|verdict| count(checked, verdict)) {
        [0, 0, 0] => Exit::Inconclusive,
        [0, ..] => Exit::NothingFound,
        _ => Exit::Found,
    }
}

fn count(checked: &[Checked], verdict: Verdict) -> usize {
    checked.iter().filter(|one| one.verdict == verdict).count()
}

fn changes<'a>(checked: &'a [Checked]) -> impl Iterator<Item = (&'a Case, Vec<String>)> {
    let changed = checked.iter().filter(|one| one.verdict == Verdict::Changed);
    changed.filter_map(|one| Some((one.case, describe_change(one.case.expected.as_ref()?, one.now.as_ref()?))))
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
        (Verdict::Unstable, "passed by exit status alone, since their output varies"),
        (Verdict::Skipped, "not run, since not even their exit status was stable"),
        (Verdict::New, "had no expect/ to compare with"),
    ] {
        if count(verdict) > 0 {
            text += &format!("\n{:9} {} {meaning}", verdict.name(), count(verdict));
        }
    }
    match checked.iter().filter(|one| one.now.is_some()).count() {
        0 => text,
        outdated if update => format!("{text}\nupdated   {outdated}"),
        _ => format!("{text}\nnext      if this build is right, run the same command with --update"),
    }
}

pub(crate) fn to_json(checked: &[Checked], update: bool) -> Value {
    let mut document = json!({ "tests": checked.len() });
    for verdict in Verdict::ALL {
        document[verdict.name()] = json!(count(checked, verdict));
    }
    document["updated"] = json!(checked.iter().filter(|one| update && one.now.is_some()).count());
    document["changes"] =
        changes(checked).map(|(case, diff)| json!({ "test": case.folder.to_string_lossy(), "diff": diff })).collect();
    document
}
