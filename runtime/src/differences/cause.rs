//! What a shortened difference goes by.
//!
//! Its test is changed a little in many ways. The cause lies in code that all the variants which still differ have run,
//! and as few as may be of those that agree. Between two builds of one program it lies in code that has changed.

use std::time::Duration;

use anyhow::Result;
use spandrel_context::Edge;
use spandrel_core::alarm::{Counterpart, Difference, Failure, Symptom};
use spandrel_core::outcome::Frame;
use spandrel_core::partition::Key;
use spandrel_core::state::{Alarm, Campaign};
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Module, Tracer};

use super::trigger::Trigger;
use super::variants::Variant;
use super::{Answer, Pair};
use crate::program::{ChangedCode, recording_limit};

pub(crate) enum Cause {
    /// An alarm has it already.
    Raised(Symptom),
    New(Symptom),
}

/// A difference under examination.
pub(super) struct Inquiry<'a> {
    pub pair: &'a mut Pair,
    pub tracer: &'a mut Tracer,
    pub campaign: &'a Campaign,
    pub difference: Difference,
    pub limit: Duration,
    pub heartbeat: &'a dyn Fn(),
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
        let mut inquiry = Inquiry { pair: self, tracer, campaign, difference, limit, heartbeat };
        let taken = inquiry.edges(test)?;
        let changed = inquiry.in_changed_code(&taken);
        let name = difference.summary(reason);
        let (mut symptoms, mut variants) = (Vec::new(), None);
        if reason.is_empty() || !changed.is_empty() {
            let variants = variants.insert(inquiry.variants(test)?);
            let edges = inquiry.telling(if changed.is_empty() { &taken } else { &changed }, variants);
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
        if pinned.is_none() && changed.is_empty() && inquiry.pair.counterpart() == Counterpart::Old {
            let variants = variants.map_or_else(|| inquiry.variants(test), Ok)?;
            if let Some(symptom) = inquiry.kin(&taken, &variants)? {
                return Ok(Cause::Raised(symptom));
            }
        }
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
    pub(super) fn edges(&mut self, test: &SystemTest) -> Result<Vec<Edge>> {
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

    /// An alarm of this kind that the same thing sets off.
    fn kin(&mut self, taken: &[Edge], variants: &[Variant]) -> Result<Option<Symptom>> {
        let (is_refusal, first_of_second) = (self.difference.is_refusal(), self.tracer.modules().len() as u32);
        let Some(trigger) = Trigger::of(taken, variants, is_refusal, first_of_second) else { return Ok(None) };
        let (raised, failure) = (self.campaign.progress().alarms(), Failure::Difference(self.difference));
        for alarm in raised.iter().filter(|alarm| alarm.symptom.failure == failure) {
            if !self.pair.triggers.contains_key(&alarm.symptom.id) {
                let (taken, variants) = (self.edges(&alarm.test)?, self.variants(&alarm.test)?);
                self.pair
                    .triggers
                    .insert(alarm.symptom.id, Trigger::of(&taken, &variants, is_refusal, first_of_second));
            }
            let is_same = self.pair.triggers[&alarm.symptom.id].as_ref().is_some_and(|one| one.is_same(&trigger));
            if is_same && self.still_shows(alarm)? {
                return Ok(Some(alarm.symptom.clone()));
            }
        }
        Ok(None)
    }

    /// Those of the test's `edges` that may be the cause, the likeliest first.
    fn telling(&self, edges: &[Edge], variants: &[Variant]) -> Vec<Edge> {
        // How many differing variants lack it, and how many agreeing ones take it.
        let objections = |edge: &Edge| {
            [false, true]
                .map(|side| variants.iter().filter(|one| one.agrees == side && one.takes(*edge) == side).count())
        };
        let edges = Vec::from_iter(edges.iter().map(|edge| (objections(edge), *edge)));
        let least = edges.iter().map(|(objections, _)| *objections).min();
        let edges = edges.into_iter().filter(|(objections, _)| Some(*objections) == least);
        let mut edges = Vec::from_iter(edges.map(|(_, edge)| (self.suspicion(edge), edge)));
        edges.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        edges.into_iter().map(|(_, edge)| edge).collect()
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
