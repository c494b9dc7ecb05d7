//! An alarm's `report.txt`, written for a maintainer who has never heard of Spandrel, and its `run.sh`.

use std::fmt::Write as _;

use spandrel_core::alarm::{Checker, Failure, Known};
use spandrel_core::events::AlarmReport;
use spandrel_core::state::{Alarm, Campaign};
use spandrel_core::system_test::{FileKind, SystemTest, Variable};

use super::sanitizer::{OPTION_VARIABLES, OPTIONS_FOR_PEOPLE};
use crate::program::path_of;
use crate::terminal::{printable, printable_lines};
use crate::test_folder::{self, printable_word, shell_command};

/// A larger test is not spelt out in the command.
const INLINE_BYTES: usize = 1024;
const VALGRIND: &str = "valgrind -q --error-exitcode=99";

/// The program that shows the failure, and the variables that it needs beside the campaign's.
fn subject<'a>(campaign: &'a Campaign, alarm: &Alarm) -> (&'a [u8], Vec<Variable>) {
    let oracle = campaign.alarm_report(alarm.symptom.id).and_then(|report| report.sanitizer.as_ref());
    match oracle.filter(|_| alarm.symptom.failure == Failure::Memory(Checker::Oracle)) {
        Some((build, _)) => {
            let options = OPTION_VARIABLES.map(|name| Variable { name: name.into(), value: OPTIONS_FOR_PEOPLE.into() });
            (&build.program, options.into())
        }
        None => (&campaign.created().program, Vec::new()),
    }
}

/// `test` is the alarm's, with all that the campaign gave every run.
pub(crate) fn run_script(campaign: &Campaign, alarm: &Alarm, test: &SystemTest) -> Vec<u8> {
    let (program, options) = subject(campaign, alarm);
    let environment = campaign.environment();
    test_folder::run_script(path_of(program), test, &[&environment.variables[..], &options].concat(), environment.port)
}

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
    for (role, path, hash) in files {
        let _ = write!(text, "\n{role} {}\nBLAKE3:  {}\n", printable(path), blake3::Hash::from(hash));
    }
    let _ = writeln!(text, "\nCommand: {}", shell_command(path_of(subject(campaign, alarm).0), &test.args));
    text.push_str(&reproduction(campaign, alarm, test));

    let stacks = [("Stack, innermost first", &report.stack), ("The block was freed at", &report.freed)];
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

fn reproduction(campaign: &Campaign, alarm: &Alarm, test: &SystemTest) -> String {
    let (program, options) = subject(campaign, alarm);
    let is_silent = matches!(alarm.symptom.failure, Failure::Memory(Checker::Heap(_)));
    let wrapper = if is_silent { format!(" {VALGRIND}") } else { String::new() };
    let mut text = String::new();
    if let Some(preparation) = preparation(test) {
        let language = campaign.environment().variables.iter().filter(|variable| variable.name == b"LANG");
        let assignments = language.chain(&options).chain(&test.env);
        let words = assignments.map(|one| format!(" {}", printable_word(&[&one.name[..], b"=", &one.value].concat())));
        let command =
            format!("env{}{wrapper} {}", words.collect::<String>(), shell_command(path_of(program), &test.args));
        let command = match (test.stdin_is_pipe, test.stdin.is_empty()) {
            (true, _) => format!("printf {} | {command}", printf_format(&test.stdin)),
            (false, true) => format!("{command} < /dev/null"),
            (false, false) => format!("printf {} > .stdin && {command} < .stdin", printf_format(&test.stdin)),
        };
        let _ = writeln!(text, "\nTo reproduce it, type this into bash in an empty folder:\n  {preparation}{command}");
    }
    text + &format!("\nWith the files beside this report, this reproduces it, unconfined:\n  sh run.sh{wrapper}\n")
}

/// Commands that make the test's files, each with `&&` after it. `None` if they would be too long.
fn preparation(test: &SystemTest) -> Option<String> {
    let mut commands = String::new();
    for file in &test.files {
        let word = |path: &[u8]| printable_word(&[b"./", path].concat());
        let parent = file.path.iter().rposition(|byte| *byte == b'/').map(|end| &file.path[..end]);
        if let Some(folder) = if file.kind == FileKind::Folder { Some(&file.path[..]) } else { parent } {
            let _ = write!(commands, "mkdir -p {} && ", word(folder));
        }
        if file.kind != FileKind::Folder {
            let _ = write!(commands, "printf {} > {} && ", printf_format(&file.bytes), word(&file.path));
        }
        if file.kind == FileKind::Executable {
            let _ = write!(commands, "chmod +x {} && ", word(&file.path));
        }
        if commands.len() > 4 * INLINE_BYTES {
            return None;
        }
    }
    (test.size() <= INLINE_BYTES && test.request.is_empty()).then_some(commands)
}

/// A quoted format with which `printf` prints exactly these bytes.
fn printf_format(bytes: &[u8]) -> String {
    let escape = |(index, &byte): (usize, &u8)| match byte {
        b'\n' => r"\n".into(),
        b'\t' => r"\t".into(),
        b'%' => "%%".into(),
        b' '..=b'~' if !b"'\\".contains(&byte) && (index, byte) != (0, b'-') => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("'{}'", bytes.iter().enumerate().map(escape).collect::<String>())
}
