//! Failures: those that wait for triage, and those that it confirmed.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{string::String, vec::Vec};
use rkyv::{Archive, Deserialize, Serialize};

use super::{Campaign, Effect, FoldError, Origin};
use crate::alarm::{AlarmId, Failure, Symptom};
use crate::events::{Job, Suspect, Triaged, Trial};
use crate::system_test::{SystemTest, Vary};

/// Timeouts are common and dear to confirm, so few may wait.
const MAX_WAITING_HANGS: usize = 16;
/// Numbers up to this long ask for no more work than a run has time for.
const HARMLESS_DIGITS: usize = 4;

#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub symptom: Symptom,
    /// The names of each frame from the culprit outwards, inlined functions first. A module stands in for a name.
    pub functions: Vec<Vec<String>>,
    /// Shortened.
    pub test: SystemTest,
    /// Of the test before it was shortened.
    pub origin: Origin,
    pub flaky: bool,
}

impl Alarm {
    /// The alarm that a triage ends in, if any.
    pub fn of(triaged: &Triaged, origin: Origin) -> Option<Alarm> {
        let Triaged { symptom, functions, test, flaky, .. } = triaged.clone();
        Some(Alarm { symptom: symptom?, functions, test, origin, flaky })
    }
}

#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Alarms {
    pub raised: Vec<Alarm>,
    pub waiting: Vec<Suspect>,
    /// In triage.
    pub open: BTreeSet<AlarmId>,
    /// Triage has made an alarm of it, under this id or another.
    settled: BTreeSet<AlarmId>,
    /// How often a timeout in this place has proved only slow.
    cleared: BTreeMap<AlarmId, u32>,
}

/// The length of the longest number in a test, unless that is harmless.
fn digits_asked(test: &SystemTest) -> usize {
    let parts = test.varying_parts(Vary::ALL);
    let contents = parts.into_iter().filter_map(|part| test.part(part));
    let numbers = contents.flat_map(|bytes| bytes.split(|byte| !byte.is_ascii_digit()));
    numbers.map(<[u8]>::len).max().unwrap_or(0).max(HARMLESS_DIGITS)
}

/// How long a hang may be shortened, if each cut has this limit.
pub fn hang_shortening_ms(limit_ms: u64) -> u64 {
    limit_ms.saturating_mul(16).max(2000)
}

/// An estimate. Shortening tends to tests that end just within the limit, so runs that end cost time too.
fn hang_triage_ms(trials: &[Trial]) -> u64 {
    let estimate = |trial: &Trial| trial.limit_ms >> u8::from(Failure::of(trial.ending) != Some(Failure::Hang));
    let sum = |trials: &[&Trial]| trials.iter().fold(0u64, |sum, trial| sum.saturating_add(estimate(trial)));
    let (cuts, others): (Vec<_>, Vec<_>) = trials.iter().partition(|trial| trial.cut.is_some());
    let allowance = cuts.first().map_or(0, |cut| hang_shortening_ms(cut.limit_ms));
    sum(&cuts).min(allowance).saturating_add(sum(&others))
}

impl Alarms {
    pub(crate) fn is_settled(&self, symptom: &Symptom) -> bool {
        self.settled.contains(&symptom.id) || self.raised.iter().any(|alarm| alarm.symptom.is_same_bug(symptom))
    }

    /// Lower for a timeout that is likelier to be a bug: a test with a huge number has probably asked for the work.
    pub(crate) fn doubt(&self, test: &SystemTest, symptom: &Symptom) -> (usize, u32, u32) {
        (digits_asked(test), self.cleared.get(&symptom.id).copied().unwrap_or(0), test.size().max(1).ilog2())
    }

    /// The place in the queue that a symptom would take: at its end, or that of a more doubtful hang.
    fn place_for(&self, test: &SystemTest, symptom: &Symptom) -> Option<usize> {
        if self.is_settled(symptom) || self.open.contains(&symptom.id) {
            return None;
        }
        let twin = self.waiting.iter().position(|suspect| suspect.symptom.is_same_bug(symptom));
        if symptom.failure != Failure::Hang {
            return twin.is_none().then_some(self.waiting.len());
        }
        let doubt_at = |index: &usize| self.doubt(&self.waiting[*index].test, &self.waiting[*index].symptom);
        let hangs = (0..self.waiting.len()).filter(|index| self.waiting[*index].symptom.failure == Failure::Hang);
        if twin.is_none() && hangs.clone().count() < MAX_WAITING_HANGS {
            return Some(self.waiting.len());
        }
        twin.or_else(|| hangs.max_by_key(doubt_at)).filter(|rival| self.doubt(test, symptom) < doubt_at(rival))
    }

    pub(crate) fn is_news(&self, test: &SystemTest, symptom: &Symptom) -> bool {
        self.place_for(test, symptom).is_some()
    }

    /// Whether the symptom was news.
    pub(crate) fn suspect(&mut self, test: &SystemTest, symptom: &Symptom, origin: Origin) -> bool {
        let Some(place) = self.place_for(test, symptom) else { return false };
        let suspect = Suspect { test: test.clone(), symptom: symptom.clone(), origin };
        match self.waiting.get_mut(place) {
            Some(rival) => *rival = suspect,
            None => self.waiting.push(suspect),
        }
        true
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
        let Job::Triage(suspect) = progress.agenda.job(triaged.job)? else {
            return Err(FoldError::NoSuchJob(triaged.job));
        };
        let (was, origin) = (suspect.symptom.id, suspect.origin);
        if suspect.symptom.failure == Failure::Hang {
            self.hang_ms = self.hang_ms.saturating_add(hang_triage_ms(&triaged.trials));
        }
        progress.agenda.open.remove(&triaged.job);
        progress.alarms.open.remove(&was);
        let Some(alarm) = Alarm::of(triaged, origin) else {
            // A slow test says little about the next one that times out in the same place.
            *progress.alarms.cleared.entry(was).or_default() += 1;
            return Ok(());
        };
        progress.alarms.settled.insert(was);
        let (id, is_known) = (alarm.symptom.id, self.stretch.known.accepts(&alarm));
        if progress.alarms.raise(alarm) {
            self.alarm_reports.insert(id, triaged.report.clone());
            self.untold.extend(self.stretch.on_alarm.as_ref().filter(|_| !is_known).map(|_| id));
            effects.push(Effect::AlarmRaised(id));
        }
        Ok(())
    }

    /// Whether `--known` accepts it.
    pub fn is_known(&self, alarm: &Alarm) -> bool {
        self.stretch.known.accepts(alarm)
    }

    /// Whether triage has already made an alarm of this symptom.
    pub fn is_settled(&self, symptom: &Symptom) -> bool {
        self.progress.alarms.is_settled(symptom)
    }
}
