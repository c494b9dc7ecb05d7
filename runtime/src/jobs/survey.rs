//! Measuring all that a kept test covers, and whether its output repeats.

use std::time::Instant;

use anyhow::{Context, Result};
use spandrel_core::events::{Expected, Stability, Surveyed, TestIndex};
use spandrel_core::outcome::Ending;
use spandrel_core::state::{BitSet, Origin};

use super::{Budget, Worker, ran_to_its_end, replies};
use crate::clock::OTHER_CLOCK_SECONDS;
use crate::program::{Output, OutputFilter, recording_limit};

const STDERR_BYTES: usize = 1024;
/// More would soon fill the dictionary.
const WORDS_OF_A_FIND: usize = 2;
const DENIED_OPERATIONS: usize = 8;

impl Worker {
    pub(super) fn expected(&self, ending: Ending, stdout: &[u8]) -> Expected {
        Expected::of(ending, stdout, &self.campaign.created().program, self.campaign.room_for_stdout())
    }

    pub(super) fn survey(&mut self, budget: Budget, index: TestIndex) -> Result<()> {
        let test = &self.campaign.test(index).context("the job's test is missing")?;
        let is_seed = matches!(self.campaign.progress().origins()[index.0 as usize], Origin::Seed(_));
        let mut survey = self.tracer.survey(test, recording_limit(budget.timeout))?;
        let filter = OutputFilter::of(&self.campaign);
        let Output { ending, stdout, mut written } = filter.output(&self.tracer, test, survey.run.ending, None)?;
        let compared = self.survey_second(budget, index, test, &mut survey)?;
        let mut endings = vec![ending];
        let (mut known_edges, mut new_edges) = (BitSet::default(), Vec::new());
        if !ran_to_its_end(survey.run.ending) {
            survey.edges.clear();
        }
        for &edge in &survey.edges {
            match self.campaign.progress().edge_number(edge) {
                Some(number) => known_edges.insert(number),
                None => new_edges.push(edge),
            }
        }
        self.learn(&new_edges);
        let mut micros = None;
        let known = self.campaign.expected(index);
        let mut expected = match known {
            Some(known) if known.ending == survey.run.ending && known.hash.is_none() && known.stdout == stdout => {
                known.clone()
            }
            _ => self.expected(ending, &stdout),
        };
        if budget.runs > 1 && ran_to_its_end(survey.run.ending) {
            let (clock, began) = (self.campaign.created().clock_seconds, Instant::now());
            self.tracer.set_clock(clock + OTHER_CLOCK_SECONDS);
            let later = self.tracer.run(test, recording_limit(budget.timeout))?.ending;
            micros = is_seed.then(|| began.elapsed().as_micros().max(1) as u64);
            self.tracer.set_clock(clock);
            endings.push(later);
            let later = filter.output(&self.tracer, test, later, None)?;
            if !expected.allows(later.ending, &later.stdout) || !written.allows(&later.written) {
                expected.stability = Stability::ByClock;
                if budget.runs > 2 {
                    let again = self.tracer.run(test, recording_limit(budget.timeout))?.ending;
                    endings.push(again);
                    let again = filter.output(&self.tracer, test, again, None)?;
                    expected = expected.weakened_by(again.ending, &again.stdout);
                    written = written.weakened_by(&again.written);
                }
            }
        }
        let written = Some(written).filter(|_| expected.stability != Stability::EndingVaries);
        let expected = Some(expected).filter(|expected| known != Some(expected));
        if is_seed {
            self.judge_denied_seed(budget, test, &survey)?;
        }
        let output_bytes = (survey.stdout.len() + survey.stderr.len()) as u64;
        let wrote_to_stderr = !survey.stderr.is_empty();
        survey.stderr.truncate(if is_seed { STDERR_BYTES } else { 0 });
        survey.denied.truncate(DENIED_OPERATIONS);
        let symptom = self.symptom(test, &survey.run, budget.timeout)?.or(compared.suspect);
        let effort = self.tracer.divide_effort(test, survey.effort, recording_limit(budget.timeout))?;
        let mut tokens = Vec::new();
        if self.campaign.environment().port.is_some() {
            tokens = self.campaign.progress().tokens_to_learn(replies::words(test, &stdout)).0;
            tokens.truncate(if is_seed { usize::MAX } else { WORDS_OF_A_FIND });
        }
        self.report(Surveyed {
            tokens,
            effort,
            is_compared: compared.is_compared,
            difference: compared.difference,
            job: budget.job,
            endings,
            micros: micros.max(compared.micros),
            symptom,
            known_edges,
            new_edges,
            read: survey.read,
            output_bytes,
            spawned: survey.spawned,
            wrote_to_stderr,
            stderr: survey.stderr,
            denied: survey.denied,
            written,
            expected,
        })
    }
}
