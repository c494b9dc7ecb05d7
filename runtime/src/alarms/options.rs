//! `--oracle-build` and `--known`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use spandrel_core::alarm::Known;
use spandrel_core::events::{Environment, OracleBuild};
use spandrel_core::text_file::without_bom;
use spandrel_image::{Image, ImageError};
use spandrel_ptrace_tracer::Setup;

use crate::program::{self, bytes_of};

const MAX_KNOWN_BYTES: u64 = 4 << 20;
const SANITIZER_PREFIXES: [&str; 3] = ["__asan_", "__ubsan_handle_", "__msan_"];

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
