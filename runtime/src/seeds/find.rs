//! The seeds below the paths of `-i`.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use spandrel_core::system_test::{MAX_TEST_BYTES, SystemTest};

use super::SeedError;
use crate::folder::Folder;
use crate::test_folder::{self, Allowance, FolderError};

pub(super) const MAX_BYTES: usize = 1 << 30;
pub(super) const MAX_ENTRIES: usize = 200_000;

pub(super) enum Found {
    Plain(Vec<u8>),
    Test(SystemTest),
}

#[derive(Default)]
struct Search {
    /// The command has `@@`, so plain files have a place to go.
    takes_file: bool,
    wants_crashes: bool,
    found: Vec<(String, Found)>,
    notes: Vec<String>,
    folders: BTreeSet<(u64, u64)>,
    bytes: usize,
    entries: usize,
}

/// At least one seed, in the order of their paths.
pub(super) fn all(
    inputs: &[PathBuf],
    takes_file: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<(String, Found)>, SeedError> {
    let mut search = Search { takes_file, ..Search::default() };
    inputs.iter().try_for_each(|input| search.visit(input))?;
    notes.append(&mut search.notes);
    if search.found.is_empty() {
        let paths: Vec<_> = inputs.iter().map(|input| input.to_string_lossy()).collect();
        notes.push(format!("no seeds in {}: starting from an empty input", paths.join(", ")));
        search.found.push(("an empty input".into(), Found::Plain(Vec::new())));
    }
    Ok(search.found)
}

/// Smallest first, so that each bug is shortened from the smallest file that shows it. Those that their fuzzer
/// calls hangs are slow to run, and come last.
pub(super) fn crashes(
    inputs: &[PathBuf],
    takes_file: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<(String, Found)>, SeedError> {
    let mut search = Search { takes_file, wants_crashes: true, ..Search::default() };
    inputs.iter().try_for_each(|input| search.visit(input))?;
    notes.append(&mut search.notes);
    notes.extend(search.found.is_empty().then(|| "there is no crash file to judge".into()));
    let is_hang =
        |name: &str| name.rsplit('/').take(2).any(|part| part.starts_with("hangs") || part.starts_with("timeout-"));
    search.found.sort_by_cached_key(|(name, found)| match found {
        Found::Plain(bytes) => (is_hang(name), bytes.len()),
        Found::Test(test) => (is_hang(name), test.size()),
    });
    Ok(search.found)
}

impl Search {
    fn visit(&mut self, path: &Path) -> Result<(), SeedError> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES || self.bytes > MAX_BYTES {
            return Err(SeedError::TooMany { path: path.into() });
        }
        let metadata = fs::metadata(path).map_err(FolderError::read(path))?;
        let (size, found) = if self.wants_crashes && metadata.len() > MAX_TEST_BYTES as u64 && metadata.is_file() {
            self.notes.push(format!("skipped {}: it holds more than {} MiB", path.display(), MAX_TEST_BYTES >> 20));
            return Ok(());
        } else if !metadata.is_dir() {
            let bytes = Allowance::for_test(path).read_file(path)?;
            (bytes.len(), Found::Plain(bytes))
        } else if !self.folders.insert((metadata.dev(), metadata.ino())) {
            self.notes.push(format!("skipped {}: that folder has been read already", path.display()));
            return Ok(());
        } else if test_folder::is_test_folder(path) {
            let test = test_folder::read(path)?;
            (test.size(), Found::Test(test))
        } else if !self.takes_file && test_folder::is_test_without_arguments(path) {
            self.notes.push(format!(
                "{} is one test, and its files/ the working directory; for one seed from each file, name files/ itself",
                path.display()
            ));
            let test = test_folder::read_parts(path)?;
            (test.size(), Found::Test(test))
        } else {
            let mut names = test_folder::entries(path)?;
            if self.wants_crashes {
                keep_crashes(&mut names);
            }
            let mut wanted = names.iter().filter(|name| !is_bookkeeping(path, name));
            return wanted.try_for_each(|name| self.visit(&path.join(name)));
        };
        self.bytes += size;
        self.found.push((path.display().to_string(), found));
        Ok(())
    }
}

/// Drops from a folder's entries what AFL++ keeps beside its crashes and hangs. It renames their folders as it resumes.
fn keep_crashes(names: &mut Vec<OsString>) {
    let begins = |name: &OsString, start: &str| name.as_bytes().starts_with(start.as_bytes());
    if names.iter().any(|name| name == "fuzzer_setup" || name == "fuzzer_stats") {
        names.retain(|name| begins(name, "crashes") || begins(name, "hangs"));
    }
    if names.iter().any(|name| begins(name, "id:")) {
        names.retain(|name| name != "README.txt");
    }
}

/// git's files, output folders, and hidden folders such as `.git`, AFL++'s `.state` and our own drafts. Other hidden files may well be
/// seeds: a shell's `.profile`, say.
fn is_bookkeeping(folder: &Path, name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".git")
        || Folder::is_output(&folder.join(name))
        || name == ".keep"
        || name.as_bytes().starts_with(b".") && folder.join(name).is_dir()
}
