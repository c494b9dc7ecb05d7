//! Reading the files that `--system grammar:` and `-x` name.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use spandrel_core::dictionary::{self, MAX_TOKEN_BYTES};
use spandrel_core::grammar::{Grammar, MAX_GRAMMAR_BYTES};

use crate::terminal::{note, printable_path};

const MAX_DICTIONARY_BYTES: usize = 4 << 20;
const MAX_WARNINGS: usize = 5;

/// At most `limit` bytes and one more, so that the caller can tell a file that is too long.
fn read_start(path: &Path, limit: usize) -> Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        bail!("it is not a plain file");
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The text of a grammar that is known to parse.
pub(crate) fn grammar(path: &Path) -> Result<Vec<u8>> {
    let text = read_start(path, MAX_GRAMMAR_BYTES)?;
    Grammar::parse(&text)?;
    Ok(text)
}

/// The tokens of dictionaries, each given as `FILE`, `FILE@LEVEL` or a folder with one token in each file.
pub(crate) fn tokens(dictionaries: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
    let mut all = Vec::new();
    for given in dictionaries {
        let (path, level) = split_level(given);
        let mut warnings = Vec::new();
        let tokens =
            if path.is_dir() { folder_tokens(path, &mut warnings) } else { file_tokens(path, level, &mut warnings) };
        let option = format!("-x {}", printable_path(given));
        let tokens = tokens.context(option.clone())?;
        warnings.iter().take(MAX_WARNINGS).for_each(|warning| note(format!("warning: {option}: {warning}")));
        if warnings.len() > MAX_WARNINGS {
            note(format!("warning: {option}: {} more are skipped", warnings.len() - MAX_WARNINGS));
        }
        if tokens.is_empty() {
            bail!("{option}: it holds no token; write one on each line, as in name=\"value\"");
        }
        all.extend(tokens);
    }
    Ok(all)
}

fn split_level(given: &Path) -> (&Path, u32) {
    let bytes = given.as_os_str().as_bytes();
    let split = bytes.iter().rposition(|byte| *byte == b'@').filter(|_| !given.exists()).and_then(|at| {
        Some((Path::new(OsStr::from_bytes(&bytes[..at])), str::from_utf8(&bytes[at + 1..]).ok()?.parse().ok()?))
    });
    split.unwrap_or((given, 0))
}

fn file_tokens(path: &Path, level: u32, warnings: &mut Vec<String>) -> Result<Vec<Vec<u8>>> {
    let text = read_start(path, MAX_DICTIONARY_BYTES)?;
    if text.len() > MAX_DICTIONARY_BYTES {
        bail!("it is over {} MiB; use a smaller one", MAX_DICTIONARY_BYTES >> 20);
    }
    let parsed = dictionary::parse(&text, level);
    warnings.extend(parsed.bad_lines.iter().map(ToString::to_string));
    Ok(parsed.tokens)
}

fn folder_tokens(folder: &Path, warnings: &mut Vec<String>) -> Result<Vec<Vec<u8>>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let mut tokens = Vec::new();
    for path in paths {
        let cause = match read_start(&path, MAX_TOKEN_BYTES) {
            Ok(token) if (1..=MAX_TOKEN_BYTES).contains(&token.len()) => {
                tokens.push(token);
                continue;
            }
            Ok(_) => format!("a token has 1 to {MAX_TOKEN_BYTES} bytes"),
            Err(error) => error.to_string(),
        };
        warnings.push(format!("{} is skipped: {cause}", printable_path(&path)));
    }
    Ok(tokens)
}
