//! A test folder's `expect/`: how the test should end, what it should print and write, and under which conditions.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use spandrel_core::alarm::signal_name;
use spandrel_core::events::{Expected, Stability, Written, WrittenFile};
use spandrel_core::outcome::Ending;
use spandrel_core::port::Port;
use spandrel_core::state::Campaign;
use spandrel_core::subject::{Calls, HARNESS, Subject};
use spandrel_core::system_test::{FileKind, TestFile, Variable};
use spandrel_core::text_file::{lines, without_bom};

use super::read::read_variables;
use super::write::write_file;
use super::{Allowance, assignment, exists};
use crate::program::{chooses_libraries, contains};
use crate::terminal::printable;

const FOLDER: &str = "expect";
const CUT_OFF: &str = "cut off";
const LAST_SIGNAL: u8 = 64;

/// What a run was given besides its test.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Conditions {
    pub clock_seconds: Option<u64>,
    /// `argv[0]`.
    pub name: Option<Vec<u8>>,
    pub variables: Option<Vec<Variable>>,
    /// The names of the variables whose value is the user's own, and is not written down.
    pub passed_on: Vec<Vec<u8>>,
    /// The program is a server that listens here.
    pub port: Option<Port>,
    pub subject: Subject,
}

impl Conditions {
    pub(crate) fn of(campaign: &Campaign) -> Self {
        Self {
            clock_seconds: Some(campaign.created().clock_seconds),
            name: Some(campaign.created().program.clone()),
            variables: Some(campaign.environment().variables.clone()),
            passed_on: campaign.environment().passed_on.clone(),
            port: campaign.environment().port.clone(),
            subject: campaign.environment().subject.clone(),
        }
    }

    /// Drops what leads to the code of one build on one machine. A `PATH` that is part of the output has to stay.
    pub(crate) fn keep_needed(&mut self, stdout: &[u8]) {
        let is_needed = |one: &Variable| {
            !self.passed_on.contains(&one.name)
                && !chooses_libraries(&one.name)
                && (one.name != b"PATH" || contains(stdout, &one.value))
        };
        self.variables.iter_mut().for_each(|variables| variables.retain(is_needed));
        self.passed_on.retain(|name| !chooses_libraries(name));
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Expectation {
    pub expected: Expected,
    pub written: Option<Written>,
    pub conditions: Conditions,
}

impl Expectation {
    /// The clock and the name are left out unless the output shows them, so that equal campaigns write equal folders.
    pub(crate) fn new(expected: Expected, written: Option<Written>, mut conditions: Conditions) -> Self {
        // Once stdout varies, nothing tells whether the files depend on the clock.
        let may_date_files =
            expected.stability == Stability::StdoutVaries && written.as_ref().is_some_and(|one| !one.files.is_empty());
        conditions.clock_seconds.take_if(|_| expected.stability != Stability::ByClock && !may_date_files);
        conditions.name.take_if(|_| !expected.names_program && !written.as_ref().is_some_and(|one| one.names_program));
        conditions.keep_needed(&expected.stdout);
        Self { expected, written, conditions }
    }

    /// With paths from the test's folder on.
    pub(crate) fn files(&self) -> Vec<TestFile> {
        let Self { expected, written, conditions } = self;
        let line = |text: &str| format!("{text}\n").into_bytes();
        let unstable = match expected.stability {
            Stability::Stable | Stability::ByClock => None,
            Stability::StdoutVaries => Some("stdout"),
            Stability::EndingVaries => Some("status"),
        };
        let call = conditions.subject.is_function().then(|| conditions.subject.calls().unwrap_or(HARNESS));
        let parts = [
            ("status", Some(line(&status_text(expected.ending)))),
            ("stdout", Some(expected.stdout.clone())),
            ("stdout.blake3", expected.hash.map(|hash| line(&blake3::Hash::from(hash).to_hex()))),
            ("written", written.as_ref().map(written_text)),
            ("unstable", unstable.map(line)),
            ("clock", conditions.clock_seconds.map(|seconds| line(&seconds.to_string()))),
            ("port", conditions.port.as_ref().map(|port| line(&port.to_string()))),
            ("call", call.map(line)),
            ("name", conditions.name.as_ref().map(|name| [name, &b"\n"[..]].concat())),
            ("env", conditions.variables.as_deref().map(variable_lines)),
            ("env.names", (!conditions.passed_on.is_empty()).then(|| as_lines(conditions.passed_on.iter().cloned()))),
        ];
        let file = |(name, bytes): (&str, Option<Vec<u8>>)| {
            Some(TestFile { path: format!("{FOLDER}/{name}").into(), kind: FileKind::Plain, bytes: bytes? })
        };
        parts.into_iter().filter_map(file).collect()
    }

    /// `None` if the test has no `expect/`.
    pub(crate) fn read(test: &Path) -> Result<Option<Self>> {
        let folder = test.join(FOLDER);
        if !exists(&folder) {
            return Ok(None);
        }
        let ending = parse(&folder, "status", "an exit status, or a signal such as SIGABRT", parse_status)?;
        let hash = parse(&folder, "stdout.blake3", "64 hex digits", |text| blake3::Hash::from_hex(text).ok())?;
        let clock_seconds = parse(&folder, "clock", "seconds since 1970", |text| text.parse::<u32>().ok())?;
        let port = parse(&folder, "port", "a TCP port, udp:PORT or unix:PATH", |text| text.parse().ok())?;
        let name = part(&folder, "name")?.map(|name| name.strip_suffix(b"\n").unwrap_or(&name).to_vec());
        let name = name.filter(|name| !name.contains(&0));
        let stability = match part(&folder, "unstable")? {
            Some(what) if what.trim_ascii() == b"status" => Stability::EndingVaries,
            Some(_) => Stability::StdoutVaries,
            None if clock_seconds.is_some() => Stability::ByClock,
            None => Stability::Stable,
        };
        let expected = Expected {
            ending: ending.unwrap_or(Ending::Exited { code: 0 }),
            stability,
            stdout: part(&folder, "stdout")?.unwrap_or_default(),
            hash: hash.map(Into::into),
            names_program: name.is_some(),
        };
        let allowance = &mut Allowance::for_test(&folder);
        let variables = exists(&folder.join("env")).then(|| read_variables(&folder, allowance)).transpose()?;
        let names = part(&folder, "env.names")?.unwrap_or_default();
        let passed_on = lines(&names).map(<[u8]>::trim_ascii).filter(|name| !name.is_empty()).map(Vec::from).collect();
        let complaint =
            || format!("{} should hold a path, a tab and a state on each line", folder.join("written").display());
        let written = part(&folder, "written")?.map(|text| parse_written(&text).with_context(complaint)).transpose()?;
        let subject =
            match part(&folder, "call")?.map(|text| String::from_utf8_lossy(without_bom(&text)).trim().to_owned()) {
                None => Subject::Command,
                Some(text) if text == HARNESS => Subject::Harness,
                Some(text) => {
                    Calls::parse(&text).with_context(|| folder.join("call").display().to_string())?;
                    Subject::Calls(text)
                }
            };
        let clock_seconds = clock_seconds.map(u64::from);
        let conditions = Conditions { clock_seconds, name, variables, passed_on, port, subject };
        Ok(Some(Self { expected, written, conditions }))
    }

    /// Replaces the test's `expect/`, once the new one is whole.
    pub(crate) fn write(&self, test: &Path) -> Result<()> {
        let (draft, folder) = (test.join(".expect.draft"), test.join(FOLDER));
        let clear = |path: &Path| match fs::remove_dir_all(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        };
        clear(&draft)
            .and_then(|()| self.files().iter().try_for_each(|file| write_file(&draft, file)))
            .and_then(|()| clear(&folder))
            .and_then(|()| fs::rename(draft.join(FOLDER), &folder))
            .and_then(|()| clear(&draft))
            .with_context(|| format!("cannot write {}", folder.display()))
    }
}

fn status_text(ending: Ending) -> String {
    match ending {
        Ending::Exited { code } => code.to_string(),
        Ending::Signalled { signal } => signal_name(signal),
        Ending::TimedOut | Ending::Capped(_) => CUT_OFF.into(),
    }
}

fn parse_status(text: &str) -> Option<Ending> {
    let exits = (0..=u8::MAX).map(|code| Ending::Exited { code });
    let signals = (1..=LAST_SIGNAL).map(|signal| Ending::Signalled { signal });
    exits.chain(signals).chain([Ending::TimedOut]).find(|ending| status_text(*ending) == text)
}

/// A value with a line break is left out: the test's own `env0` has it.
fn variable_lines(variables: &[Variable]) -> Vec<u8> {
    as_lines(variables.iter().map(assignment).filter(|line| !line.contains(&b'\n') && !line.contains(&b'\r')))
}

fn as_lines(lines: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    lines.flat_map(|line| line.into_iter().chain([b'\n'])).collect()
}

/// One file for all, since version control keeps no empty folder and may ignore the names that a program writes.
fn written_text(written: &Written) -> Vec<u8> {
    let entry = |file: &WrittenFile| {
        let content: String = file.lines.iter().map(|line| format!("\t{line}\n")).collect();
        format!("{}\t{}\n{content}", file.path, file.state).into_bytes()
    };
    written.files.iter().flat_map(entry).collect()
}

fn parse_written(text: &[u8]) -> Option<Written> {
    let mut files: Vec<WrittenFile> = Vec::new();
    for line in lines(text).filter(|line| !line.is_empty()) {
        match str::from_utf8(line).ok()?.split_once('\t')? {
            ("", content) => files.last_mut()?.lines.push(content.into()),
            (path, state) => files.push(WrittenFile { path: path.into(), state: state.into(), lines: Vec::new() }),
        }
    }
    Some(Written { files, names_program: false })
}

fn part(folder: &Path, name: &str) -> Result<Option<Vec<u8>>> {
    let path = folder.join(name);
    Ok(exists(&path).then(|| Allowance::for_test(&path).read_file(&path)).transpose()?)
}

fn parse<T>(folder: &Path, name: &str, form: &str, parser: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let complaint = || format!("{} should hold {form}; correct or remove it", folder.join(name).display());
    part(folder, name)?
        .map(|bytes| parser(&printable(without_bom(&bytes).trim_ascii())).with_context(complaint))
        .transpose()
}
