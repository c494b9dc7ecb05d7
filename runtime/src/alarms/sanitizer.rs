//! Running the oracle build, and reading what its sanitizer prints.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{Checker, Symptom};
use spandrel_core::events::{CheckRun, OracleBuild};
use spandrel_core::outcome::{Ending, Frame};
use spandrel_core::system_test::{SystemTest, Variable};
use spandrel_ptrace_tracer::{Module, Setup, Tracer};

use super::Examined;
use crate::program::path_of;

/// Stop at the first finding, and leave symbols to us. Crashes and limits on memory are judged on the real build.
const OPTIONS: &str = "halt_on_error=1:abort_on_error=1:print_stacktrace=1:symbolize=0:color=never:log_path=stderr:\
    detect_leaks=0:allocator_may_return_null=1:handle_segv=0:handle_sigbus=0:handle_sigfpe=0";
pub(super) const OPTION_VARIABLES: [&str; 2] = ["ASAN_OPTIONS", "UBSAN_OPTIONS"];
/// For a person who runs the oracle build.
pub(super) const OPTIONS_FOR_PEOPLE: &str = "halt_on_error=1:print_stacktrace=1:detect_leaks=0";
const REPORT_LINES: usize = 60;

/// The campaign's set-up, for the oracle build. The user's own options stay, unless they contradict ours.
pub(crate) fn setup(mut setup: Setup, build: &OracleBuild) -> Setup {
    for name in OPTION_VARIABLES {
        let given = setup.env.iter().position(|variable| variable.name == name.as_bytes());
        let given = given.map(|index| setup.env.remove(index).value).unwrap_or_default();
        setup.env.push(Variable { name: name.into(), value: [&given[..], b":", OPTIONS.as_bytes()].concat() });
    }
    Setup { program: path_of(&build.program).into(), cover: Vec::new(), skip: Vec::new(), focus: Vec::new(), ..setup }
}

pub(super) fn run(oracle: &mut Tracer, test: &SystemTest, limit: Duration) -> Result<Examined> {
    let plain = oracle.run_plain(test, limit)?;
    let run = CheckRun { checker: Checker::Oracle, ending: plain.run.ending, guarded: 0, unguarded: 0 };
    // A program that echoes its input can print anything, so a report counts only if the sanitizer then aborts.
    let has_aborted = matches!(run.ending, Ending::Signalled { .. });
    let stderr = String::from_utf8_lossy(&plain.stderr);
    let Some(report) = has_aborted.then(|| Report::parse(&stderr)).flatten() else {
        return Ok(Examined::clean(run, Vec::new()));
    };
    let [frames, allocated, freed] =
        [report.frames, report.allocated, report.freed].map(|places| locate(&places, oracle.modules()));
    Ok(Examined {
        symptom: Some(Symptom::of_sanitizer(report.name, frames)),
        explanation: report.explanation,
        allocated,
        freed,
        ..Examined::clean(run, report.text.into())
    })
}

/// A module's file name and an offset.
type Place = (String, u64);

#[derive(Debug, Default, PartialEq)]
struct Report {
    name: String,
    explanation: Vec<String>,
    frames: Vec<Place>,
    allocated: Vec<Place>,
    freed: Vec<Place>,
    text: String,
}

impl Report {
    fn parse(stderr: &str) -> Option<Report> {
        let lines: Vec<&str> = stderr.lines().collect();
        let (start, (name, headline)) = (0..lines.len()).rev().find_map(|at| Some((at, headline(lines[at])?)))?;
        let lines: Vec<&str> = lines[start..].iter().copied().take_while(|line| !line.starts_with("Shadow ")).collect();
        let stack_after = |heading: &str| {
            let rest = lines.iter().skip_while(|line| !line.contains(heading)).skip_while(|line| place(line).is_none());
            rest.map_while(|line| place(line)).collect()
        };
        let is_telling = |line: &&&str| {
            line.starts_with("READ ")
                || line.starts_with("WRITE ")
                || line.contains(" is located ")
                || line.contains("<==")
        };
        let details = lines.iter().filter(is_telling).map(|line| line.trim().to_owned());
        // AddressSanitizer's summary has the short name, where its headline may have a phrase.
        let summarised =
            lines.iter().find_map(|line| line.strip_prefix("SUMMARY: AddressSanitizer: ")?.split(' ').next());
        Some(Report {
            name: summarised.map_or(name, String::from),
            explanation: [headline].into_iter().chain(details).collect(),
            frames: stack_after(""),
            allocated: stack_after("allocated by thread"),
            freed: stack_after("freed by thread"),
            text: lines[..lines.len().min(REPORT_LINES)].join("\n"),
        })
    }
}

/// A short name and a sentence, if a report begins in this line.
fn headline(line: &str) -> Option<(String, String)> {
    if let Some((_, words)) = line.split_once(": runtime error: ") {
        return Some(("undefined behaviour".into(), format!("UndefinedBehaviorSanitizer reports: {words}.")));
    }
    let (_, finding) = line.split_once("==ERROR: ").or_else(|| line.split_once("==WARNING: "))?;
    let (tool, words) = finding.split_once(": ").filter(|(tool, _)| tool.ends_with("Sanitizer"))?;
    let name = words.split([' ', ':']).next()?;
    let is_limit = ["out", "requested", "allocator", "failed", "hard"].contains(&name);
    (!is_limit).then(|| (name.into(), format!("{tool} reports: {}.", words.split(" on ").next().unwrap_or(words))))
}

/// From a line such as `#1 0x55555555523a  (/tmp/program+0x123a)`.
fn place(line: &str) -> Option<Place> {
    let (_, rest) = line.trim_start().strip_prefix('#')?.split_once(" (")?;
    let Some((path, offset)) = rest.rsplit_once("+0x") else { return Some(("?".into(), 0)) };
    let offset = u64::from_str_radix(offset.split(')').next()?, 16).ok()?;
    Some((path.rsplit('/').next()?.into(), offset))
}

/// Without the sanitizer's own frames, which Clang links into the program under the C library's names.
fn locate(places: &[Place], modules: &[Module]) -> Vec<Frame> {
    let mut frames = Vec::new();
    for (name, offset) in places {
        // A library may be named by the link that the loader followed.
        let module = modules.iter().find(|module| module.name.starts_with(name.as_str()));
        let function = module.and_then(|module| module.image.function_name(*offset));
        let is_intercepted = module.zip(function.as_ref()).is_some_and(|(module, function)| {
            function.starts_with("operator new")
                || function.starts_with("operator delete")
                || module.image.symbol(&format!("__interceptor_{function}")).is_some()
        });
        let module = module.map_or(name, |module| &module.name).clone();
        frames.push(Frame { module, offset: *offset, function });
        if is_intercepted {
            frames.clear();
        }
    }
    frames
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stack_of_a_report_is_read() {
        let stderr = "noise\n==7==ERROR: AddressSanitizer: attempting double-free on 0x6020 in thread T0:\n\
            \x20   #0 0x7ff1  (/lib/libasan.so.8+0xb76a8)\n    #1 0x5551  (/a (b)/app+0x11c4) (BuildId: 01ab)\n\n\
            0x6020 is located 0 bytes inside of 3-byte region [0x6020,0x6023)\nfreed by thread T0 here:\n\
            \x20   #0 0x5552  (/app+0x11b8)\n\npreviously allocated by thread T0 here:\n    #0 0x5553  (/app+0x11a0)\n\n\
            SUMMARY: AddressSanitizer: double-free (/lib/libasan.so.8+0xb76a8)\n";
        let report = Report::parse(stderr).unwrap();
        assert_eq!(report.name, "double-free");
        assert_eq!(report.frames, [("libasan.so.8".into(), 0xb76a8), ("app".into(), 0x11c4)]);
        assert_eq!((report.freed, report.allocated), (vec![("app".into(), 0x11b8)], vec![("app".into(), 0x11a0)]));
        assert!(report.explanation[1].contains("3-byte region"));
    }

    #[test]
    fn running_out_of_memory_is_no_finding() {
        assert_eq!(Report::parse("==7==ERROR: AddressSanitizer: out of memory: allocator is trying to allocate"), None);
    }
}
