//! The files that the seeds open without the command line naming them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use spandrel_core::events::{Created, Environment};
use spandrel_core::system_test::{MAX_TEST_BYTES, SystemTest, TestFile};

use super::{Seeds, TYPED_SEED};
use crate::program::{
    self,
    reads::{self, Author, Reads},
};
use crate::terminal::{note, printable_path};
use crate::test_folder::{Allowance, Expectation};

/// One file may name the next.
const MAX_ROUNDS: usize = 4;
/// So many show what the program loads. Each may hang.
const CRASH_FILES_TRIED: usize = 3;

/// Tests and alarms that a campaign has written are known by what lies beside their inputs.
fn author(seed: &str) -> Author {
    let is_generated = ["expect", "report.txt"].iter().any(|name| Path::new(seed).join(name).exists());
    let recorded = || Expectation::read(Path::new(seed)).ok().flatten().map(|expectation| expectation.expected);
    if is_generated { Author::Fuzzer(recorded()) } else { Author::User }
}

/// `blank` is given for crash files. A fuzzer has made those, so the user vouches only for what that test reads.
fn to_try<'a>(seeds: &'a Seeds, blank: Option<&'a SystemTest>) -> Vec<(&'a SystemTest, Author)> {
    let Some(blank) = blank else { return seeds.tests.iter().map(|(name, test)| (test, author(name))).collect() };
    let tried = seeds.tests.iter().take(CRASH_FILES_TRIED).map(|(_, test)| (test, Author::Unknown));
    tried.chain([(blank, Author::User)]).collect()
}

/// Copies in what the seeds look for in the current folder, and keeps readable what they read elsewhere.
pub(crate) fn provide_files(
    seeds: &mut Seeds,
    created: &Created,
    environment: &mut Environment,
    timeout: Duration,
) -> Result<()> {
    let mut allowance = Allowance::for_support();
    let blank = seeds.tests.first().filter(|_| environment.only_triages).map(|(_, test)| reads::blank(test));
    for round in 1..=MAX_ROUNDS {
        let tests = to_try(seeds, blank.as_ref());
        let reads = Reads::of(&program::setup(created, environment, None), tests, timeout)?;
        reads.allow_in(environment);
        let copies: Vec<_> =
            reads.missing.iter().filter(|_| round < MAX_ROUNDS).flat_map(|path| copy(path, &mut allowance)).collect();
        if copies.is_empty() {
            break;
        }
        for file in copies {
            match &mut seeds.tests[..] {
                // Like the files that its arguments name, they vary.
                [(name, test)] if name == TYPED_SEED && test.size() + file.bytes.len() <= MAX_TEST_BYTES => {
                    test.files.push(file)
                }
                _ => environment.support.push(file),
            }
        }
    }
    let tests = to_try(seeds, blank.as_ref());
    reads::of_reference(&program::setup(created, environment, None), environment, tests)?.allow_in(environment);
    Ok(())
}

/// Copies end up in suites and reports, so a hidden file, such as `.env`, is left to the user.
fn copy(path: &Path, allowance: &mut Allowance) -> Vec<TestFile> {
    let (mut files, shown) = (Vec::new(), printable_path(path));
    if !path.is_file() {
        return files;
    }
    let is_hidden = path.iter().any(|name| name.as_bytes().starts_with(b"."));
    if !is_hidden && allowance.read_tree(path, path.as_os_str().as_bytes(), &mut files).is_ok() {
        note(format!("note: the program opens {shown}, so that is copied into each run"));
    } else {
        note(format!("note: the program looks for {shown}, which its runs lack; --with {shown} adds it"));
    }
    files
}
