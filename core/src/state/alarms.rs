//! Failures: those that wait for triage, and those that it confirmed.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

use super::{Campaign, Effect, FoldError, Origin};
use crate::alarm::{Alarm, AlarmId, Checker, Difference, Failure, Symptom};
use crate::events::{BitSet, Job, Suspect, Triaged};
use crate::system_test::SystemTest;

impl Alarm {
    /// The alarm that a triage ends in, if any.
    pub fn of(triaged: &Triaged, origin: Origin) -> Option<Alarm> {
        let Triaged { symptom, functions, test, flaky, telling_names, report, .. } = triaged.clone();
        let symptom = symptom?;
        let oracle = report.sanitizer.filter(|_| symptom.failure == Failure::Memory(Checker::Oracle));
        let hash = oracle.map(|(build, _)| build.hash).or(report.library.map(|(_, hash)| hash));
        let build = Alarm::build_of(hash.unwrap_or(report.program_hash));
        Some(Alarm { symptom, functions, telling_names, build, test, origin, flaky })
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Alarms {
    pub raised: Vec<Alarm>,
    pub waiting: Vec<Suspect>,
    /// In triage.
    pub open: BTreeSet<AlarmId>,
    /// Triage has made an alarm of it, under this id or another.
    settled: BTreeSet<AlarmId>,
    /// Those of `settled` that a seed shows.
    of_seeds: BTreeSet<AlarmId>,
    /// How often a timeout in this place has proved only slow.
    pub cleared: BTreeMap<AlarmId, u32>,
    /// How many differences of each look have been suspects.
    pub differences_seen: BTreeMap<AlarmId, u32>,
    /// The ids that those have had.
    judged_differences: BTreeSet<AlarmId>,
    /// The count of runs when the latest job began, which a resume in the middle of that leaves as it is.
    pub runs_before_job: u64,
}

impl Alarms {
    pub(crate) fn is_settled(&self, symptom: &Symptom) -> bool {
        [&self.settled, &self.judged_differences].iter().any(|ids| ids.contains(&symptom.id))
            || self.raised.iter().any(|alarm| alarm.symptom.is_same_bug(symptom))
    }

    /// Where a symptom would wait. Of the timeouts in one place only the latest does, unless a seed's is there.
    pub(crate) fn place_for(&self, symptom: &Symptom) -> Option<usize> {
        if self.is_settled(symptom) || self.open.contains(&symptom.id) {
            return None;
        }
        let Some(twin) = self.waiting.iter().position(|suspect| suspect.symptom.is_same_bug(symptom)) else {
            return Some(self.waiting.len());
        };
        (symptom.failure == Failure::Hang && !matches!(self.waiting[twin].origin, Origin::Seed(_))).then_some(twin)
    }

    /// Whether the symptom was news.
    pub(crate) fn suspect(&mut self, test: &SystemTest, symptom: &Symptom, origin: Origin) -> bool {
        let Some(place) = self.place_for(symptom) else { return false };
        if symptom.failure.difference().is_some() {
            *self.differences_seen.entry(symptom.site).or_default() += 1;
        }
        let suspect = Suspect { test: test.clone(), symptom: symptom.clone(), origin };
        match self.waiting.get_mut(place) {
            Some(twin) => *twin = suspect,
            None => self.waiting.push(suspect),
        }
        true
    }

    /// With another build or other rules, a difference that looks like an earlier one may have another cause.
    pub(crate) fn compare_anew(&mut self) {
        self.differences_seen.clear();
        self.judged_differences.clear();
    }

    pub(crate) fn begin_triage(&mut self, id: AlarmId) {
        self.waiting.retain(|waiting| waiting.symptom.id != id);
        self.open.insert(id);
    }

    /// Whether it is a bug not raised before.
    fn raise(&mut self, alarm: Alarm) -> bool {
        self.waiting.retain(|suspect| !suspect.symptom.is_same_bug(&alarm.symptom));
        let is_new = self.raised.iter().all(|known| !known.symptom.is_same_bug(&alarm.symptom));
        if is_new {
            self.raised.push(alarm);
        }
        is_new
    }
}

impl Campaign {
    pub(super) fn triaged(&mut self, triaged: &Triaged, effects: &mut Vec<Effect>) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let Job::Triage(suspect) = progress.jobs.job(triaged.job)? else {
            return Err(FoldError::NoSuchJob(triaged.job));
        };
        let (was, origin) = (suspect.symptom.id, suspect.origin);
        let is_difference = suspect.symptom.failure.difference().is_some();
        progress.alarms.judged_differences.extend(is_difference.then_some(was));
        if let Some(next) = &triaged.next {
            let test = if triaged.symptom.is_some() { &suspect.test } else { &triaged.test };
            progress.alarms.suspect(test, next, origin);
        }
        if matches!(origin, Origin::Seed(_)) && triaged.symptom.is_some() && !self.environment.only_triages {
            progress.alarms.of_seeds.extend([was, suspect.symptom.site]);
        }
        progress.jobs.open.remove(&triaged.job);
        progress.alarms.open.remove(&was);
        let Some(alarm) = Alarm::of(triaged, origin) else {
            progress.counts.dropped.add("difference: plain runs do not show it, or it varies", is_difference.into());
            // A slow test says little about the next one that times out in the same place.
            *progress.alarms.cleared.entry(was).or_default() += 1;
            self.file_triaged(was, origin, triaged);
            return Ok(());
        };
        progress.alarms.settled.extend((!is_difference).then_some(was));
        let (id, is_known) = (alarm.symptom.id, self.stretch.known.accepts(&alarm));
        if progress.alarms.raise(alarm) {
            self.alarm_reports.insert(id, triaged.report.clone());
            self.untold.extend(self.stretch.on_alarm.as_ref().filter(|_| !is_known).map(|_| id));
            effects.push(Effect::AlarmRaised(id));
        }
        self.file_triaged(was, origin, triaged);
        Ok(())
    }

    /// The kept tests that have been compared: their coverage, and how they differ.
    pub fn compared_tests(&self) -> impl Iterator<Item = (&BitSet, Option<Difference>)> {
        let entries = self.progress.corpus.entries.iter();
        entries.filter(|entry| entry.is_compared).map(|entry| (&entry.edges, entry.difference))
    }

    /// There is a second program, but no test has given an answer to hold to that one's.
    pub fn has_compared_nothing(&self) -> bool {
        self.environment.reference.is_some() && self.compared_tests().next().is_none()
    }

    /// Whether `--known` accepts it.
    pub fn is_known(&self, alarm: &Alarm) -> bool {
        self.stretch.known.accepts(alarm)
    }

    /// Whether it is an alarm that a seed raises, and so may be one that every run raises.
    pub fn is_of_seed(&self, symptom: &Symptom) -> bool {
        self.progress.alarms.of_seeds.contains(&symptom.id)
    }

    /// Whether triage has already made an alarm of this symptom.
    pub fn is_settled(&self, symptom: &Symptom) -> bool {
        self.progress.alarms.is_settled(symptom)
    }
}
