//! Reading `compile_commands.json`, and the response files that its commands name.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use spandrel_core::text_file::without_bom;

/// For one command. A file that names itself would have no end.
const MAX_RESPONSE_FILES: usize = 100;

pub(super) struct Entry {
    pub(super) source: PathBuf,
    pub(super) directory: PathBuf,
    /// The compiler, and then its arguments.
    pub(super) words: Vec<String>,
}

/// `path` may be the folder that holds the file.
pub(super) fn read(path: &Path) -> Result<Vec<Entry>> {
    let path = if path.is_dir() { path.join("compile_commands.json") } else { path.to_owned() };
    let Value::Array(entries) = serde_json::from_slice(without_bom(&fs::read(&path)?))? else {
        bail!("it is not a list")
    };
    let entry = |entry: &Value| {
        let directory = path.parent()?.join(entry["directory"].as_str()?);
        let source = directory.join(entry["file"].as_str()?);
        let words = match entry["arguments"].as_array() {
            Some(words) => words.iter().map(|word| word.as_str().map(String::from)).collect::<Option<_>>()?,
            None => shlex::split(entry["command"].as_str()?)?,
        };
        Some(Entry { source, directory, words })
    };
    let entries: Option<_> = entries.iter().map(entry).collect();
    entries.context("each entry needs \"directory\", \"file\", and \"arguments\" or \"command\"")
}

/// `words`, with the words of each `@FILE` in its place. As for gcc, every FILE is relative to `directory`.
pub(super) fn expand_response_files(words: &[String], directory: &Path) -> Result<Vec<String>> {
    let (mut pending, mut expanded, mut files): (Vec<String>, _, _) =
        (words.iter().rev().cloned().collect(), vec![], 0);
    while let Some(word) = pending.pop() {
        let Some(name) = word.strip_prefix('@') else {
            expanded.push(word);
            continue;
        };
        files += 1;
        ensure!(
            files <= MAX_RESPONSE_FILES,
            "more than {MAX_RESPONSE_FILES} response files are named, the last {name}"
        );
        let path = directory.join(name);
        ensure!(path.is_file(), "the response file {} is missing; build the project to make it", path.display());
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = str::from_utf8(without_bom(&bytes)).ok().filter(|text| !text.contains('\0'));
        let inner = text.and_then(|text| shlex::split(&text.replace('\r', "\n")));
        let inner = inner.with_context(|| format!("{} is not UTF-8, or has an unclosed quote", path.display()))?;
        pending.extend(inner.into_iter().rev());
    }
    Ok(expanded)
}
