//! A test folder's `expect/`: how the test should end, what it should print, and under which conditions.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use spandrel_core::alarm::signal_name;
use spandrel_core::events::{Expected, Stability};
use spandrel_core::outcome::Ending;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::{FileKind, TestFile, Variable};
use spandrel_core::text_file::without_bom;

use super::read::read_variables;
use super::write::write_file;
use super::{Allowance, assignment, exists};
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
    /// The program is a server that listens here.
    pub port: Option<u16>,
}

impl Conditions {
    pub(crate) fn of(campaign: &Campaign) -> Self {
        Self {
            clock_seconds: Some(campaign.created().clock_seconds),
            name: Some(campaign.created().program.clone()),
            variables: Some(campaign.environment().variables.clone()),
            port: campaign.environment().port,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Expectation {
    pub expected: Expected,
    pub conditions: Conditions,
}

impl Expectation {
    /// The clock and the name are left out unless the output shows them, so that equal campaigns write equal folders.
    pub(crate) fn new(expected: Expected, mut conditions: Conditions) -> Self {
        conditions.clock_seconds.take_if(|_| expected.stability != Stability::ByClock);
        conditions.name.take_if(|_| !expected.names_program);
        Self { expected, conditions }
    }

    /// With paths from the test's folder on.
    pub(crate) fn files(&self) -> Vec<TestFile> {
        let Self { expected, conditions } = self;
        let line = |text: &str| format!("{text}\n").into_bytes();
        let unstable = match expected.stability {
            Stability::Stable | Stability::ByClock => None,
            Stability::StdoutVaries => Some("stdout"),
            Stability::EndingVaries => Some("status"),
        };
        let parts = [
            ("status", Some(line(&status_text(expected.ending)))),
            ("stdout", Some(expected.stdout.clone())),
            ("stdout.blake3", expected.hash.map(|hash| line(&blake3::Hash::from(hash).to_hex()))),
            ("unstable", unstable.map(line)),
            ("clock", conditions.clock_seconds.map(|seconds| line(&seconds.to_string()))),
            ("port", conditions.port.map(|port| line(&port.to_string()))),
            ("name", conditions.name.as_ref().map(|name| [name, &b"\n"[..]].concat())),
            ("env", conditions.variables.as_deref().map(variable_lines)),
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
        let port = parse(&folder, "port", "a TCP port", |text| text.parse().ok())?;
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
        let conditions = Conditions { clock_seconds: clock_seconds.map(u64::from), name, variables, port };
        Ok(Some(Self { expected, conditions }))
    }

    pub(crate) fn is_written_in(&self, test: &Path) -> bool {
        let files = self.files();
        let is_there = |file: &TestFile| {
            fs::read(test.join(crate::program::path_of(&file.path))).is_ok_and(|bytes| bytes == file.bytes)
        };
        files.iter().all(is_there) && fs::read_dir(test.join(FOLDER)).is_ok_and(|all| all.count() == files.len())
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
    let lines = variables.iter().map(assignment).filter(|line| !line.contains(&b'\n') && !line.contains(&b'\r'));
    lines.flat_map(|line| line.into_iter().chain([b'\n'])).collect()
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
