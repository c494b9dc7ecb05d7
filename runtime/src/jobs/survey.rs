//! Measuring all that a kept test covers.

use std::time::Instant;

use anyhow::{Context, Result};
use spandrel_core::events::{Surveyed, TestIndex};
use spandrel_core::state::{BitSet, Origin};

use super::{Terms, Worker, ran_to_its_end, recording_limit};

const STDERR_BYTES: usize = 1024;
const DENIED_OPERATIONS: usize = 8;

impl Worker {
    pub(super) fn survey(&mut self, terms: Terms, index: TestIndex) -> Result<()> {
        let test = self.campaign.test(index).context("the job's test is missing")?;
        let progress = self.campaign.progress();
        let is_seed = matches!(progress.origins()[index.0 as usize], Origin::Seed(_));
        let mut survey = self.tracer.survey(test, recording_limit(terms.timeout))?;
        let mut endings = vec![survey.run.ending];
        let (mut known_edges, mut new_edges) = (BitSet::default(), Vec::new());
        if !ran_to_its_end(survey.run.ending) {
            survey.edges.clear();
        }
        for edge in survey.edges {
            match progress.edge_number(edge) {
                Some(number) => known_edges.insert(number),
                None => new_edges.push(edge),
            }
        }
        self.tracer.learn(&new_edges);
        let mut micros = None;
        if is_seed && terms.runs > 1 && ran_to_its_end(survey.run.ending) {
            let began = Instant::now();
            endings.push(self.tracer.run(test, recording_limit(terms.timeout))?.ending);
            micros = Some(began.elapsed().as_micros().max(1) as u64);
        }
        let output_bytes = (survey.stdout.len() + survey.stderr.len()) as u64;
        survey.stderr.truncate(if is_seed { STDERR_BYTES } else { 0 });
        survey.denied.truncate(DENIED_OPERATIONS);
        self.report(Surveyed {
            job: terms.job,
            endings,
            micros,
            symptom: self.symptom(&survey.run),
            known_edges,
            new_edges,
            read: survey.read,
            output_bytes,
            stderr: survey.stderr,
            denied: survey.denied,
        })
    }
}
