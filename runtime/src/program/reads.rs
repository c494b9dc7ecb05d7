//! The private files that the program and its seeds read. They stay readable, and all others are not.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use spandrel_core::alarm::Counterpart;
use spandrel_core::events::{Created, Environment, Expected, Stability};
use spandrel_core::state::Campaign;
use spandrel_core::system_test::{SystemTest, Vary};
use spandrel_ptrace_tracer::{FileFinder, FileUse, Setup};

use super::inspect::in_child;
use super::{bytes_of, inherited_variables, path_of, reference, seeds_of, setup, setup_of};
use spandrel_workers::stop_is_pending;

/// Later seeds are not looked at.
const MAX_SEEDS: usize = 1000;
const MAX_TIME: Duration = Duration::from_secs(10);

/// Who has made a test.
pub(crate) enum Author {
    /// All that it reads is meant.
    User,
    /// What it names itself is not meant.
    Unknown,
    /// It may have hit on a private file in any way. A read is meant only if what was recorded of the test came about
    /// with that read.
    Fuzzer(Option<Expected>),
}

impl Author {
    fn vouches_for(&self, used: &FileUse) -> bool {
        let Self::Fuzzer(recorded) = self else { return true };
        let shows_stdout = |expected: &&Expected| matches!(expected.stability, Stability::Stable | Stability::ByClock);
        recorded.as_ref().filter(shows_stdout).is_some_and(|expected| expected.allows(used.ending, &used.stdout))
    }
}

#[derive(Default)]
pub(crate) struct Reads {
    /// The code that the first test loads. A tracer that is given that test finds it for itself.
    pub code: BTreeSet<PathBuf>,
    pub files: BTreeSet<PathBuf>,
    pub listed: BTreeSet<PathBuf>,
    /// What the user's own tests look for in their working directory, in vain.
    pub missing: BTreeSet<PathBuf>,
}

impl Reads {
    /// Nothing is found if the program cannot be started, which is reported when it next is.
    pub(crate) fn of<'a>(
        setup: &Setup,
        tests: impl IntoIterator<Item = (&'a SystemTest, Author)>,
        timeout: Duration,
    ) -> Result<Self> {
        let sets = in_child(|| {
            let mut reads = Self::default();
            let _ = reads.find(setup, tests.into_iter().take(MAX_SEEDS), timeout);
            // A path would travel as text, which not every path is.
            Ok([reads.code, reads.files, reads.listed, reads.missing]
                .map(|paths| Vec::from_iter(paths.into_iter().map(bytes_of))))
        })?;
        let [code, files, listed, missing] = sets.map(|paths| paths.iter().map(|path| path_of(path).into()).collect());
        Ok(Self { code, files, listed, missing })
    }

    /// With no arguments and no input, and with our own variables.
    pub(crate) fn of_program_alone(program: &[u8]) -> Result<Self> {
        let created = Created { program: program.into(), ..Created::default() };
        let environment = Environment { variables: inherited_variables(), ..Environment::default() };
        Self::of(&setup(&created, &environment, None), [(&SystemTest::default(), Author::User)], Duration::ZERO)
    }

    fn find<'a>(
        &mut self,
        setup: &Setup,
        tests: impl Iterator<Item = (&'a SystemTest, Author)>,
        timeout: Duration,
    ) -> Result<()> {
        let (mut finder, began, mut has_run_blank) = (FileFinder::start(setup)?, Instant::now(), false);
        for (index, (test, author)) in
            tests.take_while(|_| began.elapsed() < MAX_TIME && !stop_is_pending()).enumerate()
        {
            let mut used = finder.find(test, timeout)?;
            if index == 0 {
                self.code.extend(used.code.iter().cloned());
            }
            let is_news =
                |path: &PathBuf| !self.code.contains(path) && !self.files.contains(path) && !self.listed.contains(path);
            if !matches!(author, Author::User) {
                if !has_run_blank && used.code.iter().chain(&used.read).chain(&used.listed).any(is_news) {
                    has_run_blank = true;
                    self.add(finder.find(&blank(test), timeout)?);
                }
                // Without naming a file, a test can only come upon it in a listing.
                let has_searched = used.listed.iter().any(|folder| !self.listed.contains(folder));
                let is_meant = author.vouches_for(&used) && !has_searched;
                for paths in [&mut used.code, &mut used.read, &mut used.listed] {
                    paths.retain(|path| is_meant && !mentions(test, path));
                }
                used.missing.clear();
            }
            self.add(used);
        }
        Ok(())
    }

    fn add(&mut self, used: FileUse) {
        self.files.extend(used.code.into_iter().filter(|path| !self.code.contains(path)).chain(used.read));
        self.listed.extend(used.listed);
        self.missing.extend(used.missing);
    }

    pub(crate) fn allow_in(&self, environment: &mut Environment) {
        for (allowed, found) in
            [(&mut environment.allow_read, &self.files), (&mut environment.allow_list, &self.listed)]
        {
            allowed.extend(found.iter().map(bytes_of));
            allowed.sort();
            allowed.dedup();
        }
        environment.reads_are_unlisted = false;
    }
}

/// What the second program reads, if there is one. `own` is the set-up of the first.
pub(crate) fn of_reference<'a>(
    own: &Setup,
    environment: &Environment,
    tests: impl IntoIterator<Item = (&'a SystemTest, Author)>,
) -> Result<Reads> {
    let Some(second) = &environment.reference else { return Ok(Reads::default()) };
    let setup = reference::setup(own, second);
    match second.counterpart {
        Counterpart::Old => Reads::of(&setup, tests, Duration::ZERO),
        Counterpart::Inverse => {
            Reads::of(&setup, [(&reference::fed(second, reference::Product::default()), Author::User)], Duration::ZERO)
        }
    }
}

/// The test with all taken out that can vary.
pub(crate) fn blank(test: &SystemTest) -> SystemTest {
    let mut blank = SystemTest {
        args: test.args[..test.fixed as usize].to_vec(),
        fixed: test.fixed,
        files: test.files.clone(),
        ..SystemTest::default()
    };
    blank.files.iter_mut().for_each(|file| file.bytes.clear());
    blank
}

/// Whether what varies in the test holds the name of the file, or that of a folder above it after a slash.
fn mentions(test: &SystemTest, path: &Path) -> bool {
    let folders = path.components().filter(|part| matches!(part, Component::Normal(_)));
    let names = folders.map(|folder| [b"/", folder.as_os_str().as_bytes()].concat());
    let mut names = names.chain(path.file_name().map(|name| name.as_bytes().to_vec()));
    let parts: Vec<_> = test.varying_parts(Vary::ALL).into_iter().filter_map(|part| test.part(part)).collect();
    names.any(|name| parts.iter().any(|bytes| bytes.windows(name.len()).any(|window| window == name)))
}

/// The campaign's environment. For a journal that does not list what its seeds read, that is found now, and like all
/// that a journal asks for, it is the user's to grant.
pub(crate) fn environment_of(campaign: &Campaign) -> Result<Environment> {
    let mut environment = campaign.environment().clone();
    if environment.reads_are_unlisted && !environment.unconfined {
        let seeds: Vec<_> = seeds_of(campaign).take(MAX_SEEDS).collect();
        let timeout = Duration::from_millis(campaign.stretch().timeout_ms.unwrap_or(0)).min(MAX_TIME);
        Reads::of(&setup_of(campaign), seeds.iter().map(|seed| (seed, Author::User)), timeout)?
            .allow_in(&mut environment);
    }
    Ok(environment)
}
