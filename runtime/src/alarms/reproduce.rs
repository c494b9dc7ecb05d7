//! Showing an alarm without Spandrel: its `run.sh`, a command to type, and for a library a C file.

use std::fmt::Write as _;
use std::os::unix::ffi::OsStrExt;

use spandrel_core::alarm::{Checker, Failure};
use spandrel_core::state::{Alarm, Campaign, Origin};
use spandrel_core::subject::{Subject, input_argument};
use spandrel_core::system_test::{FileKind, SystemTest, TestFile, Variable};

use super::c_file::c_file;
use crate::program::{Secrets, path_of};
use crate::terminal::printable;
use crate::test_folder::{self, C_FILE, CONSENT, Invocation, printable_word, shell_command};

/// A larger test is not spelt out in the command.
const INLINE_BYTES: usize = 1024;
const VALGRIND: &str = "valgrind -q --error-exitcode=99";
const FOR_LEAKS: &str = "--leak-check=full --errors-for-leak-kinds=definite";
const SANITIZER_VARIABLES: [&str; 3] = ["ASAN_OPTIONS", "UBSAN_OPTIONS", "MSAN_OPTIONS"];

/// The program that shows the failure, and the variables that it needs beside the campaign's.
pub(super) fn subject<'a>(campaign: &'a Campaign, alarm: &Alarm) -> (&'a [u8], Vec<Variable>) {
    let failure = alarm.symptom.failure;
    let oracle = campaign.alarm_report(alarm.symptom.id).and_then(|report| report.sanitizer.as_ref());
    let program = match oracle.filter(|_| failure == Failure::Memory(Checker::Oracle)) {
        Some((build, _)) => &build.program,
        None if failure == Failure::Sanitizer => &campaign.created().program,
        None => return (&campaign.created().program, Vec::new()),
    };
    // To stop at a finding that every run makes would hide this one.
    let mut earlier = campaign.progress().alarms().iter().take_while(|other| other.symptom.id != alarm.symptom.id);
    let halts = !earlier.any(|other| other.symptom.failure == failure && matches!(other.origin, Origin::Seed(_)));
    let options = format!("halt_on_error={}:print_stacktrace=1:detect_leaks=0", u8::from(halts));
    (program, SANITIZER_VARIABLES.map(|name| Variable { name: name.into(), value: options.clone().into() }).into())
}

/// `test` is the alarm's, with all that the campaign gave every run.
pub(crate) fn run_script(campaign: &Campaign, alarm: &Alarm, test: &SystemTest) -> Vec<u8> {
    let (program, options) = subject(campaign, alarm);
    let environment = campaign.environment();
    let variables = [&environment.variables[..], &options].concat();
    let invocation = Invocation::of(path_of(program), &environment.subject);
    let script =
        test_folder::run_script(&invocation, test, &variables, &environment.passed_on, environment.port.as_ref());
    match campaign.denials().beside_alarms.get(&alarm.symptom.id) {
        Some(denied) => test_folder::guarded(&script, denied),
        None => script,
    }
}

/// What `run.sh` compiles, if one of the builds that it runs is a library.
pub(crate) fn c_source(campaign: &Campaign, alarm: &Alarm, test: &SystemTest) -> Option<TestFile> {
    let kind = &campaign.environment().subject;
    let reference = campaign.alarm_report(alarm.symptom.id).and_then(|report| report.reference.as_ref());
    let mut builds = [subject(campaign, alarm).0].into_iter().chain(reference.map(|(second, _)| &second.program[..]));
    let has_library = builds.any(|build| matches!(Invocation::of(path_of(build), kind), Invocation::Library(_)));
    has_library.then(|| TestFile { path: C_FILE.into(), kind: FileKind::Plain, bytes: c_file(kind, test).into() })
}

/// What a test does, in one line to show.
pub(crate) fn command_line(program: &[u8], subject: &Subject, args: &[Vec<u8>]) -> String {
    match subject.calls() {
        Some(calls) => {
            format!("--call {} -- {}", printable_word(calls.as_bytes()), shell_command(path_of(program), args))
        }
        None => shell_command(path_of(program), args),
    }
}

pub(super) fn instructions(campaign: &Campaign, alarm: &Alarm, test: &SystemTest) -> String {
    let (program, options) = subject(campaign, alarm);
    let wrapper = match alarm.symptom.failure {
        Failure::Memory(Checker::Heap(_)) => format!(" {VALGRIND}"),
        Failure::Memory(Checker::Leaks) => format!(" {VALGRIND} {FOR_LEAKS}"),
        _ => String::new(),
    };
    let (mut text, passed_on) = (String::new(), &campaign.environment().passed_on);
    if !passed_on.is_empty() {
        let _ = writeln!(
            text,
            "\nIt ran with these variables, whose values are not shown: {}",
            printable(passed_on.join(&b' '))
        );
    }
    let denied = campaign.denials().beside_alarms.get(&alarm.symptom.id);
    let invocation = Invocation::of(path_of(program), &campaign.environment().subject);
    if Secrets::hidden_in(campaign, &alarm.test).is_some() {
        text.push_str("The test's input holds such a value, so share this report without the files beside it.\n");
    } else if alarm.symptom.failure.difference().is_some() {
        text.push_str("\nIt takes both programs to show it. run.sh runs them, and prints how they differ.\n");
    } else if let Invocation::Library(link) = &invocation {
        let library = printable_word(link.library.as_os_str().as_bytes());
        let _ = writeln!(text, "\nTo reproduce it, link {C_FILE} to the library, or to its source:");
        let _ = writeln!(text, "  {} {C_FILE} {library}", link.compiler.join(" "));
        if test.size() <= INLINE_BYTES {
            let source = c_file(&campaign.environment().subject, test);
            let _ = writeln!(text, "\n{C_FILE}:");
            text.extend(source.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("  {line}\n") }));
        }
    } else if let Some(preparation) = preparation(test).filter(|_| denied.is_none()) {
        let variables = campaign.environment().variables.iter();
        let language = variables.filter(|variable| variable.name == b"LANG" && !passed_on.contains(&variable.name));
        let assignments = language.chain(&options).chain(&test.env);
        let words = assignments.map(|one| format!(" {}", printable_word(&[&one.name[..], b"=", &one.value].concat())));
        let takes_file = matches!(invocation, Invocation::Harness(_)) && input_argument(test).is_none();
        let args = Vec::from_iter(takes_file.then(|| b"crash".to_vec()).into_iter().chain(test.args.iter().cloned()));
        let command = format!("env{}{wrapper} {}", words.collect::<String>(), shell_command(path_of(program), &args));
        let command = match (test.stdin_is_pipe, test.stdin.is_empty()) {
            _ if takes_file => format!("printf {} > crash && {command} < crash", printf_arguments(&test.stdin)),
            (true, _) => format!("printf {} | {command}", printf_arguments(&test.stdin)),
            (false, true) => format!("{command} < /dev/null"),
            (false, false) => format!("printf {} > .stdin && {command} < .stdin", printf_arguments(&test.stdin)),
        };
        let _ = writeln!(text, "\nTo reproduce it, type this into bash in an empty folder:\n  {preparation}{command}");
    }
    if let Some(denied) = denied {
        text.push_str("\nConfinement denied its run the following, which an unconfined one will really do:\n");
        text.extend(denied.iter().map(|operation| format!("  {}\n", printable(operation))));
    }
    let consent = if denied.is_some() { format!("{CONSENT}=1 ") } else { String::new() };
    text + &format!(
        "\nWith the files beside this report, this reproduces it, unconfined:\n  {consent}sh run.sh{wrapper}\n"
    )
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
            let _ = write!(commands, "printf {} > {} && ", printf_arguments(&file.bytes), word(&file.path));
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

/// The arguments with which bash's `printf` prints exactly these bytes.
fn printf_arguments(bytes: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b'%' => "%%".into(),
        b'"' => "\"".into(),
        b'\'' => r"'\''".into(),
        _ => byte.escape_ascii().to_string(),
    };
    let end_of_options = if bytes.starts_with(b"-") { "-- " } else { "" };
    format!("{end_of_options}'{}'", bytes.iter().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::printf_arguments;

    #[test]
    fn a_format_reads_like_its_bytes_and_prints_them() {
        assert_eq!(printf_arguments(b"-it's 5%\r\n\\\xff"), r"-- '-it'\''s 5%%\r\n\\\xff'");
        let bytes: Vec<u8> = (0..=u8::MAX).flat_map(|byte| [byte, b'a']).collect();
        let printed =
            Command::new("bash").args(["-c", &format!("printf {}", printf_arguments(&bytes))]).output().unwrap();
        assert_eq!(printed.stdout, bytes);
    }
}
