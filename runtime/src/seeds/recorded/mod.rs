//! Seeds from what a user's own command feeds to a program or a function.

mod calls;
mod places;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use spandrel_core::partition::Key;
use spandrel_core::system_test::{MAX_TEST_BYTES, SystemTest, Variable};
use spandrel_ptrace_tracer::{ProgramStart, Seen};

use super::find::{MAX_BYTES, MAX_ENTRIES};
use crate::program::LIBRARY_PATH;
use crate::test_folder::{self, MAX_TEST_ENTRIES};
pub(crate) use calls::buffer_calls;
use places::Places;
use variables::Variables;

/// What was tested: a program or a library, and the library path that the suite gave it.
pub(crate) type Tested = (PathBuf, Option<Vec<u8>>);

/// A folder of seeds that is being filled. Each is named by its hash, so that a later recording adds only what is new.
pub(crate) struct Recording {
    folder: PathBuf,
    variables: Variables,
    bytes: usize,
    pub seen: u64,
    pub saved: u64,
    pub duplicates: u64,
    /// By reason.
    pub dropped: BTreeMap<&'static str, u64>,
    pub subjects: BTreeMap<Tested, u64>,
    /// Files that saved tests have read and do not hold, other than the system's.
    pub not_copied: BTreeSet<PathBuf>,
}

impl Recording {
    /// `own` are the variables that the command is started with.
    pub(crate) fn new(folder: &Path, own: Vec<Variable>) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Self {
            folder: folder.into(),
            variables: Variables::new(own),
            bytes: 0,
            seen: 0,
            saved: 0,
            duplicates: 0,
            dropped: BTreeMap::new(),
            subjects: BTreeMap::new(),
            not_copied: BTreeSet::new(),
        })
    }

    /// The names of the user's own variables that the program has asked for. Their values may be secret.
    pub(crate) fn withheld_variables(&self) -> &BTreeSet<Vec<u8>> {
        &self.variables.withheld
    }

    pub(crate) fn take(&mut self, seen: Seen) -> Result<()> {
        self.seen += 1;
        match seen {
            Seen::Start(start) => return self.take_start(&start),
            Seen::Buffer(bytes, file) => return self.take_buffer(&bytes, file),
            Seen::Dialogue(messages) => return self.take_dialogue(&messages),
            Seen::Missed(reason) => self.drop_for(reason),
        }
        Ok(())
    }

    fn take_buffer(&mut self, bytes: &[u8], file: PathBuf) -> Result<()> {
        *self.subjects.entry((file, None)).or_default() += 1;
        let Some(path) = self.place_for(Key::EMPTY.then_bytes(bytes), bytes.len()) else { return Ok(()) };
        // A hidden folder is no seed, so a kill leaves none that is cut short.
        let drafts = tempfile::Builder::new().prefix(".draft").tempdir_in(&self.folder);
        let written = drafts.and_then(|drafts| {
            let draft = drafts.path().join("seed");
            fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, &path))
        });
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    fn take_dialogue(&mut self, messages: &[Vec<u8>]) -> Result<()> {
        *self.subjects.entry(("SERVER".into(), None)).or_default() += 1;
        let mut test = SystemTest::default();
        test.set_messages(messages);
        let path = self.place_for(Key::of_test(&test), test.size());
        Ok(path.map_or(Ok(()), |path| test_folder::write_with(&path, &test, &[]))?)
    }

    fn take_start(&mut self, start: &ProgramStart) -> Result<()> {
        let library_path = self.variables.set_by_suite(start).find(|one| one.name == LIBRARY_PATH.as_bytes());
        *self.subjects.entry((start.program.clone(), library_path.map(|one| one.value.clone()))).or_default() += 1;
        let mut env = self.variables.needed_by(start);
        let places = Places::of(start, &env);
        env.iter_mut().for_each(|variable| variable.value = places.rewrite(&variable.value));
        // Each run has a home of its own, which serves unless the suite has put something in this one.
        env.retain(|variable| variable.name != b"HOME" || !variable.value.starts_with(b"/"));
        let (files, not_copied) = match places.files() {
            Ok(files) => files,
            Err(reason) => {
                self.drop_for(reason);
                return Ok(());
            }
        };
        let args = start.args.iter().map(|arg| places.rewrite(arg)).collect();
        let (stdin, stdin_is_pipe) = (start.stdin.clone(), start.stdin_is_pipe);
        let test = SystemTest { args, stdin, stdin_is_pipe, env, files, ..SystemTest::default() };
        if test.size() > MAX_TEST_BYTES {
            self.drop_for("it holds more than 16 MiB");
        } else if entries_of(&test) > MAX_TEST_ENTRIES {
            self.drop_for("it holds more than 4096 files and folders");
        } else if let Some(path) = self.place_for(Key::of_test(&places.without_chance_names(&test)), test.size()) {
            test_folder::write_with(&path, &test, &[])?;
            self.not_copied.extend(not_copied);
        }
        Ok(())
    }

    /// Where a seed goes, if it is to be saved.
    fn place_for(&mut self, key: Key, size: usize) -> Option<PathBuf> {
        let path = self.folder.join(format!("{:016x}", key.0));
        if path.exists() {
            self.duplicates += 1;
            return None;
        }
        if self.bytes + size > MAX_BYTES || self.saved + 1 >= MAX_ENTRIES as u64 {
            self.drop_for("a campaign takes no more seeds");
            return None;
        }
        (self.saved, self.bytes) = (self.saved + 1, self.bytes + size);
        Some(path)
    }

    fn drop_for(&mut self, reason: &'static str) {
        *self.dropped.entry(reason).or_default() += 1;
    }
}

fn entries_of(test: &SystemTest) -> usize {
    let paths = test.files.iter().flat_map(|file| crate::program::path_of(&file.path).ancestors());
    paths.collect::<BTreeSet<_>>().len()
}
