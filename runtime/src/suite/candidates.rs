//! A campaign's kept tests, with what each covers and how good a member of a suite it would be.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use spandrel_context::Edge;
use spandrel_core::alarm::Failure;
use spandrel_core::events::{Expected, Stability, TestIndex};
use spandrel_core::partition::Key;
use spandrel_core::schedule;
use spandrel_core::state::Campaign;

use crate::campaign::outputs;
use crate::folder::test_name;
use crate::program::{self, path_of, recording_limit};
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
        (Failure::of(expected.ending).is_some(), varies, self.size + expected.stdout.len())
    }

    pub(crate) fn write(&self, output: &Path) -> Result<()> {
        let test = &self.campaign.test(self.index).context("a kept test is missing")?;
        let name = test_name(self.campaign.stretch().policy.shard.index, self.index);
        let mut expectation = self.expectation.clone();
        // The suite leaves its campaign behind, and with it the only other record of the clock.
        expectation.conditions.clock_seconds = Some(self.campaign.created().clock_seconds);
        let folder = output.join(Path::new(&name).file_name().unwrap_or_default());
        Ok(test_folder::write_with(&folder, &outputs::completed(self.campaign, test, false), &expectation.files())?)
    }
}

fn is_unmeasured(campaign: &Campaign, test: TestIndex) -> bool {
    campaign.progress().coverage_of(test).iter().next().is_none()
        && campaign.expected(test).is_none_or(|one| one.stability != Stability::EndingVaries)
}

/// Whether `candidates_of` would run the program.
pub(crate) fn needs_runs(campaign: &Campaign) -> bool {
    (0..campaign.progress().tests().len() as u32).any(|test| is_unmeasured(campaign, TestIndex(test)))
}

/// The tests that the campaign stopped too soon to survey are surveyed now.
pub(crate) fn candidates_of(campaign: &Campaign) -> Result<Vec<Candidate<'_>>> {
    let (progress, created) = (campaign.progress(), campaign.created());
    let (mut candidates, mut tracer) = (Vec::new(), None);
    for (index, test) in (0..).map(TestIndex).zip(progress.tests()) {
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
            let (ending, stdout) = (survey.run.ending, &survey.stdout);
            let first = || Expected::of(ending, stdout, &created.program, campaign.room_for_stdout());
            expected = Some(expected.unwrap_or_else(first).weakened_by(ending, stdout));
            edges = survey.edges;
            edges.retain(|edge| progress.edge_number(*edge).is_some());
        }
        let expectation = expected.map(|one| Expectation::new(one, Conditions::of(campaign)));
        let (size, key) = (test.size(), Key::of_test(&test));
        candidates.extend(expectation.map(|expectation| Candidate { campaign, index, expectation, size, key, edges }));
    }
    Ok(candidates)
}
