//! `--fail-on`: what the program itself says of a run, and where it says so.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use regex::bytes::{Regex, RegexBuilder};
use spandrel_core::alarm::{FailOn, Failure, Symptom};
use spandrel_core::events::Environment;
use spandrel_core::outcome::{Ending, Frame, Limit, Stack};
use spandrel_core::subject::Subject;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Located, Run, Tracer};

use super::blame::Blame;
use super::finding::Finding;
use super::is_toolchain_source;
use crate::program::recording_limit;

const MAX_MATCHES: usize = 16;
const QUOTED_BYTES: usize = 200;
/// What is read and kept of stderr, from the line that matches.
const REPORT_BYTES: usize = 16 << 10;
/// How interpreters name a line of a script. Traces of the first form end with the innermost call, and others begin with it.
const SCRIPT_PLACES: [&str; 2] =
    [r#"File "([^"\n]+)", line ([0-9]+)"#, r#"([^\s:()"'`]+)(?::|: line | line )([0-9]+)"#];

/// `^` and `$` stand for the ends of a line.
pub(super) fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).multi_line(true).crlf(true).build()
}

pub(super) struct Complaints {
    rules: Vec<FailOn>,
    /// Failures without a rule.
    fatal_statuses: Range<u8>,
    patterns: Vec<(FailOn, Regex)>,
    script_places: Vec<Regex>,
    support: Vec<Vec<u8>>,
}

impl Complaints {
    pub(super) fn new(environment: &Environment) -> Result<Self> {
        let rules = environment.fail_on.clone();
        let mut patterns = Vec::new();
        for rule in &rules {
            if let FailOn::Stderr(pattern) = rule {
                patterns.push((rule.clone(), compile(pattern)?));
            }
        }
        let script_places =
            SCRIPT_PLACES.into_iter().filter(|_| !rules.is_empty()).map(compile).collect::<Result<_, _>>()?;
        let support = environment.support.iter().map(|file| file.path.clone()).collect();
        Ok(Self { rules, fatal_statuses: fatal_statuses(&environment.subject), patterns, script_places, support })
    }

    pub(super) fn apply_to(&self, code: u8, stderr: &[u8]) -> bool {
        self.applies(&FailOn::Status(code)) || self.patterns.iter().any(|(_, pattern)| pattern.is_match(stderr))
    }

    fn applies(&self, rule: &FailOn) -> bool {
        matches!(rule, FailOn::Status(code) if self.fatal_statuses.contains(code)) || self.rules.contains(rule)
    }

    /// A status or a cap counts only if stderr has not told of the failure already. This may run the test again.
    pub(super) fn findings(
        &self,
        tracer: &mut Tracer,
        test: &SystemTest,
        run: &Run,
        limit: Duration,
        blame: &Blame,
    ) -> Result<Vec<Finding>> {
        let mut matches = Vec::new();
        for (rule, pattern) in &self.patterns {
            matches.extend(pattern.find_iter(&run.stderr).take(MAX_MATCHES).map(|found| (found.start(), rule)));
        }
        matches.sort();
        let by_ending = match run.ending {
            Ending::Exited { code } => Some(FailOn::Status(code)),
            Ending::Capped(Limit::Memory) if !run.has_grown => Some(FailOn::MemoryCap),
            _ => None,
        };
        if matches.is_empty() {
            let rule = by_ending.as_ref().filter(|rule| self.applies(rule));
            matches.extend(rule.map(|rule| (run.stderr.len().saturating_sub(REPORT_BYTES), rule)));
        }
        let places: Vec<u64> = matches.iter().map(|(at, _)| *at as u64).collect();
        let (mut findings, mut located) = (Vec::new(), None::<Located>);
        for (index, (at, rule)) in matches.into_iter().enumerate() {
            let start = run.stderr[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let words = &run.stderr[start..run.stderr.len().min(start + REPORT_BYTES)];
            let stack = match (rule, self.place_in_script(words)) {
                (FailOn::MemoryCap, _) => run.stack.clone(),
                (_, Some(frame)) => Some(Stack { frames: vec![frame], fault_address: None }),
                (_, None) => {
                    let located = match &located {
                        Some(located) => located,
                        None => located.insert(tracer.locate(test, recording_limit(limit), &places)?),
                    };
                    if let FailOn::Stderr(_) = rule { located.writes.get(index).cloned() } else { located.exit.clone() }
                }
            };
            let symptom = Symptom::at(Failure::Complaint, rule.to_string(), stack.unwrap_or_default(), blame.build());
            let finding = Finding::new(blame.grouped(symptom), explain(rule, self.rules.contains(rule), words));
            findings.push(Finding { words: matches!(rule, FailOn::Stderr(_)).then(|| words.to_vec()), ..finding });
        }
        Ok(findings)
    }

    /// An interpreter's own stack is the same for every error, so the script's line stands in for it.
    fn place_in_script(&self, words: &[u8]) -> Option<Frame> {
        // A file of the test's is no script of the program's, and neither is a name that the test has made up.
        let is_script = |file: &str| {
            let is_installed = Path::new(file).is_absolute() && !file.starts_with("/dev/") && Path::new(file).is_file();
            let relative = file.trim_start_matches("/spandrel/work/").trim_start_matches("./");
            is_installed || self.support.iter().any(|path| path == relative.as_bytes())
        };
        self.script_places.iter().enumerate().find_map(|(form, pattern)| {
            let places = pattern.captures_iter(words).filter_map(|found| {
                let (file, line) = (str::from_utf8(found.get(1)?.as_bytes()).ok()?, str::from_utf8(&found[2]).ok()?);
                is_script(file).then_some((file, line.parse::<u64>().ok()?))
            });
            let mut places: Vec<_> = places.collect();
            if form == 0 {
                places.reverse();
            }
            let (file, line) = places.iter().find(|(file, _)| !is_toolchain_source(file)).or(places.first())?;
            let function = format!("{}:{line}", file.rsplit('/').next()?);
            Some(Frame { module: (*file).into(), offset: *line, function: Some(function) })
        })
    }
}

/// A harness must return, as libFuzzer has it. A library may end its process, but not for lack of a symbol.
fn fatal_statuses(subject: &Subject) -> Range<u8> {
    const OF_THE_LOADER: u8 = 127;
    match subject {
        Subject::Command => 0..0,
        Subject::Harness => 1..u8::MAX,
        Subject::Calls(_) => OF_THE_LOADER..OF_THE_LOADER + 1,
    }
}

fn explain(rule: &FailOn, is_asked_for: bool, words: &[u8]) -> Vec<String> {
    let line = words.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let deed = match rule {
        FailOn::Stderr(_) => {
            format!("wrote to stderr: {}", String::from_utf8_lossy(&line[..line.len().min(QUOTED_BYTES)]))
        }
        FailOn::Status(code) => format!("exited with status {code}."),
        FailOn::MemoryCap => "asked for more than 1 GiB of memory, and was stopped.".into(),
    };
    let reason = match is_asked_for {
        true => format!("That is a failure by --fail-on {rule}"),
        false => "The function under test should have returned.".into(),
    };
    vec![format!("The program {deed}"), reason]
}
