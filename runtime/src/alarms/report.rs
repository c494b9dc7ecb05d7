//! An alarm's `report.txt`, written for a maintainer who has never heard of Spandrel.

use std::fmt::Write as _;

use spandrel_core::alarm::{Counterpart, Known};
use spandrel_core::events::AlarmReport;
use spandrel_core::state::{Alarm, Campaign};
use spandrel_core::system_test::SystemTest;

use super::reproduce::{command_line, instructions, subject};
use crate::program::{Secrets, path_of};
use crate::terminal::{printable, printable_lines};
use crate::test_folder::{printable_word, shell_command};

pub(crate) fn report_text(campaign: &Campaign, alarm: &Alarm, test: &SystemTest) -> String {
    let unknown = AlarmReport::default();
    let report = campaign.alarm_report(alarm.symptom.id).unwrap_or(&unknown);
    let mut text = format!("{}\n\n", printable(alarm.symptom.summary()));
    for sentence in &report.explanation {
        let _ = writeln!(text, "{}", printable(sentence));
    }
    if alarm.flaky {
        text.push_str("Flaky: it did not fail in this way every time it was run again.\n");
    }

    let mut files = vec![("Program:", &campaign.created().program, report.program_hash)];
    files.extend(report.library.iter().map(|(path, hash)| ("Library:", path, *hash)));
    files.extend(report.sanitizer.iter().map(|(build, _)| ("Sanitizer build:", &build.program, build.hash)));
    let second = report.reference.as_ref().map(|(reference, hash)| match reference.counterpart {
        Counterpart::Old => (reference, "Old program:", *hash),
        Counterpart::Inverse => (reference, "Inverse:", *hash),
    });
    files.extend(second.map(|(reference, role, hash)| (role, &reference.program, hash)));
    for (role, path, hash) in files {
        let _ = write!(text, "\n{role} {}\nBLAKE3:  {}\n", printable(path), blake3::Hash::from(hash));
    }
    let args = Secrets::hidden_in(campaign, &alarm.test).map_or_else(|| test.args.clone(), |hidden| hidden.args);
    let _ = writeln!(
        text,
        "\nCommand: {}",
        command_line(subject(campaign, alarm).0, &campaign.environment().subject, &args)
    );
    if let Some((reference, role, _)) = second {
        let shared = if reference.counterpart == Counterpart::Old { &args[..] } else { &[] };
        let variables =
            reference.variables.iter().map(|one| printable_word(&[&one.name[..], b"=", &one.value].concat()) + " ");
        let command = shell_command(path_of(&reference.program), &[&reference.args, shared].concat());
        let _ = writeln!(text, "{role} {}{command}", String::from_iter(variables));
    }
    for (title, exhibit) in &report.exhibits {
        let _ = writeln!(text, "\n{}:\n  {}", printable(title), printable_lines(exhibit).replace('\n', "\n  "));
    }
    text.push_str(&instructions(campaign, alarm, test));

    let place = if second.is_some() { "The likely place" } else { "Stack, innermost first" };
    let stacks = [(place, &report.stack), ("The block was freed at", &report.freed)];
    for (title, lines) in stacks.into_iter().chain([("The block was allocated at", &report.allocated)]) {
        if !lines.is_empty() {
            let _ = writeln!(text, "\n{title}:");
        }
        for (depth, line) in lines.iter().enumerate() {
            let _ = writeln!(text, "  #{depth} {}", printable(line));
        }
    }
    let sanitizer = report.sanitizer.iter().map(|(_, words)| ("The sanitizer's report", words));
    for (title, output) in [("The end of stderr", &report.stderr)].into_iter().chain(sanitizer) {
        if !output.is_empty() {
            let _ = writeln!(text, "\n{title}:\n  {}", printable_lines(output.trim_ascii_end()).replace('\n', "\n  "));
        }
    }
    let _ = writeln!(text, "\nFound by Spandrel. A --known file accepts it with this line:");
    text + &format!("  {}\n", printable(Known::line_for(alarm)))
}
