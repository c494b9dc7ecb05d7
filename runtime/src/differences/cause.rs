//! What a shortened difference goes by.
//!
//! Its test is changed a little in many ways. The cause lies in code that all the variants which still differ have run,
//! and as few as may be of those that agree. Between two builds of one program it lies in code that has changed.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use spandrel_context::{Edge, Part, Piece};
use spandrel_core::alarm::{Counterpart, Difference, Symptom};
use spandrel_core::outcome::Frame;
use spandrel_core::partition::Key;
use spandrel_core::shrink::Cut;
use spandrel_core::state::{Alarm, Campaign};
use spandrel_core::system_test::{SystemTest, Vary};
use spandrel_ptrace_tracer::{Module, Tracer};

use super::{Answer, Pair};
use crate::program::{ChangedCode, recording_limit};

const MAX_VARIANTS: usize = 48;
/// Of those that agree, and of those that differ.
const SURVEYED_VARIANTS: usize = 10;

pub(crate) enum Cause {
    /// An alarm has it already.
    Raised(Symptom),
    New(Symptom),
}

/// A difference under examination.
struct Inquiry<'a> {
    pair: &'a mut Pair,
    tracer: &'a mut Tracer,
    campaign: &'a Campaign,
    difference: Difference,
    limit: Duration,
}

impl Pair {
    /// `reason` is what a side that refuses the test says.
    pub(crate) fn cause(
        &mut self,
        tracer: &mut Tracer,
        campaign: &Campaign,
        (test, difference, reason): (&SystemTest, Difference, &[String]),
        limit: Duration,
        heartbeat: &dyn Fn(),
    ) -> Result<Cause> {
        let modules = [tracer.modules(), &self.second.modules].concat();
        let mut inquiry = Inquiry { pair: self, tracer, campaign, difference, limit };
        let taken = inquiry.edges(test)?;
        let changed = inquiry.in_changed_code(&taken);
        let name = difference.summary(reason);
        let mut symptoms = Vec::new();
        if reason.is_empty() || !changed.is_empty() {
            let edges = inquiry.telling(test, if changed.is_empty() { taken } else { changed }, heartbeat)?;
            symptoms
                .extend(edges.into_iter().map(|edge| at(edge, &modules[edge.module.0 as usize], difference, &name)));
        }
        if symptoms.is_empty() {
            symptoms.push(difference.caused(Key::EMPTY.then_bytes(name.as_bytes()), name, None));
        }
        for symptom in &mut symptoms {
            // An alarm that has been fixed must not stand for what has gone wrong there since.
            while let Some(alarm) = campaign.progress().alarm(symptom.id) {
                if alarm.test == *test || inquiry.still_shows(alarm)? {
                    return Ok(Cause::Raised(alarm.symptom.clone()));
                }
                *symptom = difference.caused(Key(symptom.id.0.into()), symptom.name.clone(), symptom.culprit.take());
            }
        }
        let pinned = symptoms.iter().position(|symptom| campaign.stretch().known.pins(symptom.id));
        let mut symptom = symptoms.swap_remove(pinned.unwrap_or(0));
        for frame in symptom.culprit.iter_mut().chain(&mut symptom.stack.frames) {
            let module = modules.iter().find(|module| module.name == frame.module);
            frame.function = module.and_then(|module| module.image.function_name(frame.offset));
        }
        Ok(Cause::New(symptom))
    }
}

fn at(edge: Edge, module: &Module, difference: Difference, name: &str) -> Symptom {
    let frame = Frame { module: module.name.clone(), offset: edge.source().offset.into(), function: None };
    let key = Key::EMPTY.then_bytes(module.name.as_bytes()).then(edge.from.into()).then(edge.to.into());
    difference.caused(key, name.into(), Some(frame))
}

impl Inquiry<'_> {
    /// In both programs, sorted.
    fn edges(&mut self, test: &SystemTest) -> Result<Vec<Edge>> {
        let limit = recording_limit(self.limit);
        let survey = self.tracer.survey(test, limit)?;
        let other = self.pair.survey(test, &Answer::of_survey(self.tracer, test, &survey), limit)?;
        let all = survey.edges.into_iter().chain(other.into_iter().flat_map(|(survey, _)| survey.edges));
        Ok(all.filter(|edge| edge.bucket == 0).collect())
    }

    fn still_shows(&mut self, alarm: &Alarm) -> Result<bool> {
        let runs = self.pair.run_quickly(self.tracer, &alarm.test, recording_limit(self.limit))?;
        Ok(self.pair.verdict(&alarm.test, &runs).is_some()
            || runs.own.iter().chain(&runs.other).any(Answer::is_cut_off))
    }

    fn in_changed_code(&self, edges: &[Edge]) -> Vec<Edge> {
        if self.pair.counterpart() != Counterpart::Old {
            return Vec::new();
        }
        let changed = self
            .pair
            .changed_code
            .get_or_init(|| ChangedCode::between(self.tracer.modules(), &self.pair.second.modules));
        let is_changed = |edge: &Edge| changed.is_slight && edge.is_block() && changed.blocks.contains(&edge.target());
        edges.iter().copied().filter(is_changed).collect()
    }

    /// Those of the test's `edges` that may be the cause, the likeliest first.
    fn telling(&mut self, test: &SystemTest, edges: Vec<Edge>, heartbeat: &dyn Fn()) -> Result<Vec<Edge>> {
        // For each edge: how many differing variants lack it, and how many agreeing ones take it.
        let mut objections: BTreeMap<Edge, [u32; 2]> = edges.into_iter().map(|edge| (edge, [0, 0])).collect();
        let mut surveyed = [0, 0];
        for variant in variants(test, self.campaign.stretch().policy.vary) {
            heartbeat();
            let runs = self.pair.run_quickly(self.tracer, &variant, self.limit)?;
            let verdict = self.pair.verdict(&variant, &runs);
            let (agrees, is_cut_off) = (verdict.is_none(), runs.own.iter().chain(&runs.other).any(Answer::is_cut_off));
            let side = usize::from(agrees);
            if is_cut_off
                || verdict.is_some_and(|other| other != self.difference)
                || surveyed[side] == SURVEYED_VARIANTS
            {
                continue;
            }
            surveyed[side] += 1;
            let taken = self.edges(&variant)?;
            for (edge, counts) in &mut objections {
                counts[side] += u32::from(taken.binary_search(edge).is_ok() == agrees);
            }
        }
        let least = objections.values().min().copied();
        let edges = objections.into_iter().filter(|(_, counts)| Some(*counts) == least);
        let mut edges = Vec::from_iter(edges.map(|(edge, _)| (self.suspicion(edge), edge)));
        edges.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        Ok(edges.into_iter().map(|(_, edge)| edge).collect())
    }

    /// How well the edge tells the kept tests that differ in this way from those that agree: Ochiai's measure, squared.
    fn suspicion(&self, edge: Edge) -> f64 {
        let (mut differing, mut agreeing) = (1.0, 0.0);
        if let Some(number) = self.campaign.progress().edge_number(edge) {
            for (_, difference) in self.campaign.compared_tests().filter(|(edges, _)| edges.contains(number)) {
                differing += f64::from(difference == Some(self.difference));
                agreeing += f64::from(difference.is_none());
            }
        }
        differing * differing / (differing + agreeing)
    }
}

/// The test without each argument, and with single bytes replaced or left out, spread evenly over it.
fn variants(test: &SystemTest, vary: Vary) -> Vec<SystemTest> {
    let parts = test.varying_parts(vary);
    let without =
        |part: &Part| if let Part::Arg(index) = *part { Some(Cut::Argument(index).applied_to(test)) } else { None };
    let mut variants = Vec::from_iter(parts.iter().filter_map(without).take(MAX_VARIANTS / 4));
    let bytes =
        |&part: &Part| (0..).zip(test.part(part).unwrap_or_default()).map(move |(offset, byte)| (part, offset, *byte));
    let step = parts.iter().flat_map(bytes).count().div_ceil(MAX_VARIANTS / 2).max(1);
    let places = Vec::from_iter(parts.iter().flat_map(bytes).step_by(step));
    // The last bytes are content, which tells more than the spelling of an option does.
    for &(part, offset, byte) in places.iter().rev() {
        let mut variant = test.clone();
        let other = match byte {
            b'1' => b'2',
            b'0'..=b'9' => b'1',
            b'a' => b'b',
            _ => b'a',
        };
        variant.part_mut(part).into_iter().for_each(|bytes| bytes[offset as usize] = other);
        variants.extend([variant, Cut::Bytes(Piece { part, offset, length: 1 }).applied_to(test)]);
    }
    variants.truncate(MAX_VARIANTS);
    variants
}
