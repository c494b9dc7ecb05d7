//! Failures: those that wait for triage, and those that it confirmed.

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use rkyv::{Archive, Deserialize, Serialize};

use super::Origin;
use crate::alarm::{AlarmId, Failure, Symptom};
use crate::events::Suspect;
use crate::system_test::SystemTest;

/// Timeouts are common and dear to confirm, so few may wait.
const MAX_WAITING_HANGS: usize = 8;

#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub symptom: Symptom,
    /// Shortened.
    pub test: SystemTest,
    /// Of the test before it was shortened.
    pub origin: Origin,
    pub flaky: bool,
}

#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Alarms {
    pub raised: Vec<Alarm>,
    pub waiting: VecDeque<Suspect>,
    /// Raised, waiting or in triage.
    seen: BTreeSet<AlarmId>,
}

impl Alarms {
    pub(crate) fn is_news(&self, symptom: &Symptom) -> bool {
        let waiting_hangs = || self.waiting.iter().filter(|suspect| suspect.symptom.failure == Failure::Hang).count();
        !self.seen.contains(&symptom.id) && (symptom.failure != Failure::Hang || waiting_hangs() < MAX_WAITING_HANGS)
    }

    /// Whether the symptom was news.
    pub(crate) fn suspect(&mut self, test: &SystemTest, symptom: &Symptom, origin: Origin) -> bool {
        let is_news = self.is_news(symptom);
        if is_news {
            self.seen.insert(symptom.id);
            self.waiting.push_back(Suspect { test: test.clone(), symptom: symptom.clone(), origin });
        }
        is_news
    }

    /// A slow test says nothing about the next one that times out in the same place.
    pub(crate) fn clear(&mut self, suspect: AlarmId) {
        if self.raised.iter().all(|alarm| alarm.symptom.id != suspect) {
            self.seen.remove(&suspect);
        }
    }

    /// Whether it is a bug not raised before.
    pub(crate) fn raise(&mut self, alarm: Alarm) -> bool {
        let is_new = self.raised.iter().all(|known| known.symptom.id != alarm.symptom.id);
        if is_new {
            self.seen.insert(alarm.symptom.id);
            self.raised.push(alarm);
        }
        is_new
    }
}
