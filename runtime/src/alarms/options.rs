//! `--fail-on`, `--leaks`, `--oracle-build` and `--known`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::Value;
use spandrel_core::alarm::{FailOn, Known};
use spandrel_core::events::{Environment, OracleBuild};
use spandrel_core::text_file::without_bom;
use spandrel_image::{Image, ImageError};
use spandrel_ptrace_tracer::Setup;

use crate::program::{self, bytes_of};

const FAILURES: &str = "What else is a failure";
const MAX_KNOWN_BYTES: u64 = 4 << 20;
const SANITIZER_PREFIXES: [&str; 3] = ["__asan_", "__ubsan_handle_", "__msan_"];

#[derive(Args, Debug, Default, PartialEq)]
pub(crate) struct FailureOptions {
    /// Count this as a failure: stderr=REGEX, status=N or memory-cap
    #[arg(long, value_name = "RULE", value_parser = fail_on, help_heading = FAILURES)]
    fail_on: Vec<FailOn>,
    /// Count heap blocks that nothing points to at exit as failures
    #[arg(long, help_heading = FAILURES)]
    leaks: bool,
}

impl FailureOptions {
    pub(crate) fn add_to(&self, environment: &mut Environment) {
        environment.fail_on.extend(self.fail_on.iter().cloned());
        environment.fail_on.sort();
        environment.fail_on.dedup();
        environment.leaks |= self.leaks;
    }
}

fn fail_on(text: &str) -> Result<FailOn, String> {
    match text.split_once('=') {
        None if text == "memory-cap" => Ok(FailOn::MemoryCap),
        Some(("status", code)) => code.parse().map(FailOn::Status).map_err(|_| "a status is a number up to 255".into()),
        Some(("stderr", pattern)) => match super::complaints::compile(pattern) {
            Ok(regex) if regex.is_match(b"") => {
                Err("it matches a run that prints nothing; for any output, write stderr=.".into())
            }
            Ok(_) => Ok(FailOn::Stderr(pattern.into())),
            Err(error) => Err(error.to_string()),
        },
        _ => Err("write stderr=REGEX, status=N or memory-cap".into()),
    }
}

/// To go on without the search for leaks would pass for having found none.
pub(crate) fn require_leak_checker(environment: &Environment, checks_heap: bool) -> Result<()> {
    if environment.leaks && !checks_heap {
        bail!("--leaks needs a dynamically linked program with the C library's malloc, and so one without a sanitizer");
    }
    Ok(())
}

pub(crate) fn oracle_build(name: &OsStr) -> Result<OracleBuild> {
    let find = || {
        let path = program::locate(name)?;
        let hash = match Image::open(&path) {
            Ok(image) if has_sanitizer(&image) => image.hash(),
            Ok(_) => bail!("it has no sanitizer; build it with -fsanitize=address or -fsanitize=undefined"),
            Err(ImageError::Script { .. }) => blake3::hash(&std::fs::read(&path)?).into(),
            Err(error) => return Err(error.into()),
        };
        Ok(OracleBuild { program: bytes_of(path), hash })
    };
    find().with_context(|| format!("--oracle-build {}", name.display()))
}

/// The names are there whether the runtime is linked in or loaded, and stripping leaves them.
fn has_sanitizer(image: &Image) -> bool {
    let holds = |prefix: &&str| image.data().windows(prefix.len()).any(|bytes| bytes == prefix.as_bytes());
    SANITIZER_PREFIXES.iter().chain(&["libasan.so", "libubsan.so"]).any(holds)
}

/// Fails if the oracle build cannot start, so that this is seen before the campaign does.
pub(crate) fn try_oracle(setup: Setup, build: &OracleBuild) -> Result<()> {
    program::inspect(&super::sanitizer::setup(setup, build), &Environment::default())
        .map(drop)
        .context("--oracle-build")
}

/// Reads a list of alarms, or the JSON of an earlier campaign's status.
pub(crate) fn known(path: &Path) -> Result<Known> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_KNOWN_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_KNOWN_BYTES {
            bail!("it is larger than 4 MiB; list one alarm a line");
        }
        let text = without_bom(&bytes).trim_ascii_start();
        let is_json = matches!(text, [b'{' | b'[', ..]);
        Ok(Known::parse(&if is_json { lines_of_status(text)?.into_bytes() } else { bytes })?)
    };
    read().with_context(|| format!("--known {}", path.display()))
}

fn lines_of_status(text: &[u8]) -> Result<String> {
    const ADVICE: &str = "it is not what `spandrel status --json` prints; give that, or one alarm a line";
    let status: Value = serde_json::from_slice(text).context(ADVICE)?;
    let alarms = status.get("alarms").unwrap_or(&status).as_array().context(ADVICE)?;
    let lines = alarms.iter().map(|alarm| alarm["known_as"].as_str().or(alarm["summary"].as_str()));
    Ok(lines.collect::<Option<Vec<_>>>().context(ADVICE)?.join("\n"))
}
