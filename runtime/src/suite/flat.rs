//! Tests as plain files, the corpus of a fuzzer that varies one input.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use spandrel_context::Part;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::{SystemTest, Vary};

use super::candidates::Candidate;
use crate::program::path_of;
use crate::terminal::note;

pub(crate) struct Flat {
    /// What goes into a plain file.
    input: Part,
    /// What every test must be without that.
    rest: SystemTest,
}

impl Flat {
    /// The first seed shows what the input is.
    pub(crate) fn of(campaign: &Campaign) -> Result<Self> {
        let first = campaign.progress().tests().next().unwrap_or_default();
        let contents = first.varying_parts(Vary { args: false, env: false, ..campaign.stretch().policy.vary });
        let is_filled = |part: &&Part| first.part(**part).is_some_and(|bytes| !bytes.is_empty());
        let input = match (&Vec::from_iter(contents.iter().filter(is_filled))[..], contents.last()) {
            (&[input], _) | (&[], Some(input)) => *input,
            _ => bail!("--flat needs tests of one input, such as stdin or the file @@, and this campaign's are not"),
        };
        Ok(Self { input, rest: without(first, input) })
    }

    /// Drops the tests that a plain file cannot stand for, and those that would stop a fuzzer as it starts.
    pub(crate) fn select(&self, candidates: &mut Vec<Candidate>) {
        let all = candidates.len();
        candidates.retain(|one| !one.fails());
        let passing = candidates.len();
        candidates.retain(|one| one.test().is_ok_and(|test| without(test, self.input) == self.rest));
        for (count, why) in [(all - passing, "crash or hang"), (passing - candidates.len(), "vary more than the input")]
        {
            if count > 0 {
                note(format!("note: tests that {why} are left out: {count}"));
            }
        }
    }

    /// The file ends as the input's own name does, since many programs go by that.
    pub(crate) fn write(&self, candidate: &Candidate, output: &Path) -> Result<()> {
        let (test, mut path) = (candidate.test()?, candidate.place_in(output));
        if let Part::File(index) = self.input {
            path.set_extension(path_of(&test.files[index as usize].path).extension().unwrap_or_default());
        }
        fs::write(&path, test.part(self.input).unwrap_or_default())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The input's name goes too, and so do the fixed arguments that hold it: they follow the seed's extension.
fn without(mut test: SystemTest, input: Part) -> SystemTest {
    test.part_mut(input).into_iter().for_each(Vec::clear);
    if let Part::File(index) = input {
        test.files.get_mut(index as usize).into_iter().for_each(|file| file.path.clear());
    }
    test.args.drain(..test.fixed as usize);
    test
}
