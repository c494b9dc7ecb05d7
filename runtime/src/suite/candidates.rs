//! A campaign's kept tests, with what each covers and how good a member of a suite it would be.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use spandrel_context::Edge;
use spandrel_core::alarm::Failure;
use spandrel_core::events::{Expected, Stability, TestIndex};
use spandrel_core::partition::Key;
use spandrel_core::schedule;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::Tracer;

use super::behaviour::{Behaviour, Observer};
use crate::campaign::outputs;
use crate::folder::test_name;
use crate::program::{self, OutputFilter, Secrets, chooses_libraries, path_of, recording_limit};
use crate::terminal::note;
use crate::test_folder::{self, Conditions, Expectation};

/// A kept test of some shard.
pub(crate) struct Candidate<'a> {
    campaign: &'a Campaign,
    index: TestIndex,
    expectation: Expectation,
    size: usize,
    /// Equal for a test that several shards hold.
    pub key: Key,
    pub edges: Vec<Edge>,
}

impl Candidate<'_> {
    /// The best come first: those that neither fail nor vary, and then the small.
    pub(crate) fn rank(&self) -> (bool, bool, usize) {
        let expected = &self.expectation.expected;
        let varies = matches!(expected.stability, Stability::StdoutVaries | Stability::EndingVaries);
        (self.fails(), varies, self.size + expected.stdout.len())
    }

    pub(crate) fn fails(&self) -> bool {
        Failure::of(self.expectation.expected.ending).is_some()
    }

    pub(super) fn test(&self) -> Result<SystemTest> {
        self.campaign.test(self.index).context("a kept test is missing")
    }

    /// It keeps the name that it has in its campaign.
    pub(super) fn place_in(&self, output: &Path) -> PathBuf {
        let name = test_name(self.campaign.stretch().policy.shard.index, self.index);
        output.join(Path::new(&name).file_name().unwrap_or_default())
    }

    pub(crate) fn is_of(&self, campaign: &Campaign) -> bool {
        std::ptr::eq(self.campaign, campaign)
    }

    pub(crate) fn lacks_written_files(&self) -> bool {
        self.expectation.written.is_none() && self.expectation.expected.stability != Stability::EndingVaries
    }

    /// `tracer` must run the campaign's own build.
    pub(crate) fn record_written_files(&mut self, tracer: &mut Tracer) -> Result<()> {
        let campaign = self.campaign;
        let mut observer = Observer {
            tracer,
            filter: OutputFilter::of(campaign),
            test: &self.test()?,
            recorded: None,
            clock_seconds: campaign.created().clock_seconds,
            timeout: recording_limit(Duration::from_millis(schedule::timeout_ms(campaign))),
        };
        let first = observer.run()?;
        let Behaviour { expected, written } = observer.repeat(first)?;
        self.expectation = Expectation::new(expected, written, Conditions::of(campaign));
        Ok(())
    }

    pub(crate) fn write(&self, output: &Path) -> Result<()> {
        let mut test = outputs::completed(self.campaign, &self.test()?, false);
        test.env.retain(|own| !chooses_libraries(&own.name));
        let mut expectation = self.expectation.clone();
        // The suite leaves its campaign behind, and with it the only other record of the clock.
        expectation.conditions.clock_seconds = Some(self.campaign.created().clock_seconds);
        Ok(test_folder::write_with(&self.place_in(output), &test, &expectation.files())?)
    }
}

fn is_unmeasured(campaign: &Campaign, test: TestIndex) -> bool {
    campaign.progress().coverage_of(test).iter().next().is_none()
        && campaign.expected(test).is_none_or(|one| one.stability != Stability::EndingVaries)
}

/// Whether no suite can be made without running the program.
pub(crate) fn needs_runs(campaign: &Campaign) -> bool {
    (0..campaign.progress().tests().len() as u32).any(|test| is_unmeasured(campaign, TestIndex(test)))
}

/// The tests that the campaign stopped too soon to survey are surveyed now.
pub(crate) fn candidates_of(campaign: &Campaign) -> Result<Vec<Candidate<'_>>> {
    let (progress, created) = (campaign.progress(), campaign.created());
    let (mut candidates, mut tracer) = (Vec::new(), None);
    for (index, test) in (0..).map(TestIndex).zip(progress.tests()) {
        if Secrets::hidden_in(campaign, &test).is_some() {
            note(format!("note: test {} is left out, since it holds the value of an --env NAME", index.0));
            continue;
        }
        let mut edges: Vec<_> =
            progress.coverage_of(index).iter().map(|number| progress.edges()[number as usize]).collect();
        let mut expected = campaign.expected(index).cloned();
        if is_unmeasured(campaign, index) {
            let tracer = match &mut tracer {
                Some(tracer) => tracer,
                None => tracer.insert(program::start_same_build(campaign).with_context(|| {
                    format!("some tests have yet to be measured on {}", path_of(&created.program).display())
                })?),
            };
            let timeout = Duration::from_millis(schedule::timeout_ms(campaign));
            let survey = tracer.survey(&test, recording_limit(timeout))?;
            let (ending, stdout) = (survey.run.ending, &OutputFilter::of(campaign).apply(survey.stdout));
            let first = || Expected::of(ending, stdout, &created.program, campaign.room_for_stdout());
            expected = Some(expected.unwrap_or_else(first).weakened_by(ending, stdout));
            edges = survey.edges;
        }
        let expectation =
            expected.map(|one| Expectation::new(one, campaign.written(index).cloned(), Conditions::of(campaign)));
        let (size, key) = (test.size(), Key::of_test(&test));
        candidates.extend(expectation.map(|expectation| Candidate { campaign, index, expectation, size, key, edges }));
    }
    Ok(candidates)
}
