//! The files of a campaign that only triages, and which alarm each shows.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use serde::{Deserialize, Serialize};

use super::{Campaign, FoldError, Origin};
use crate::alarm::{AlarmId, Symptom};
use crate::events::{Arrival, Arrived, Examined, Job, Suspect, TestIndex, Triaged};
use crate::partition::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileVerdict {
    NotJudged,
    DoesNotFail,
    Shows(AlarmId),
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CrashFiles {
    /// By name, with what each held last. Files with the same content are each listed.
    listed: BTreeMap<String, (Key, TestIndex)>,
    /// Those that fail in a way that no alarm is known for yet. None is dropped for a twin: that may prove only slow.
    waiting: BTreeMap<TestIndex, Suspect>,
    alarms: BTreeMap<TestIndex, AlarmId>,
    /// The alarm that triage has made of each symptom.
    outcomes: BTreeMap<AlarmId, AlarmId>,
}

fn listing(arrived: &Arrived) -> Option<(String, Key)> {
    let Arrival::Seed { name } = &arrived.from else { return None };
    Some((name.clone(), Key::of_test(&arrived.test)))
}

impl Campaign {
    /// In the order of their names. Empty unless the campaign only triages.
    pub fn crash_files(&self) -> impl Iterator<Item = (&str, FileVerdict)> {
        let files = &self.crash_files;
        let surveyed = |job: &Job| if let Job::Survey(test) = job { Some(*test) } else { None };
        let unfinished: BTreeSet<_> = self.progress.jobs.unfinished().filter_map(surveyed).collect();
        files.listed.iter().map(move |(name, (_, test))| {
            let is_judged = self.is_surveyed(*test) && !unfinished.contains(test) && !files.waiting.contains_key(test);
            let verdict = files.alarms.get(test).map_or(FileVerdict::DoesNotFail, |alarm| FileVerdict::Shows(*alarm));
            (name.as_str(), if is_judged { verdict } else { FileVerdict::NotJudged })
        })
    }

    /// Whether journaling this seed would add nothing.
    pub fn has_seed(&self, seed: &Arrived) -> bool {
        match listing(seed).filter(|_| self.environment.only_triages) {
            Some((name, key)) => self.crash_files.listed.get(&name).is_some_and(|(listed, _)| *listed == key),
            None => self.progress.holds(&seed.test),
        }
    }

    /// The files whose failure needs a triage that has not begun.
    pub(crate) fn suspect_files(&self) -> impl Iterator<Item = &Suspect> {
        let is_due = |(test, suspect): &(&TestIndex, &Suspect)| {
            self.is_surveyed(**test) && !self.progress.alarms.open.contains(&suspect.symptom.id)
        };
        self.crash_files.waiting.iter().filter(is_due).map(|(_, suspect)| suspect)
    }

    fn is_surveyed(&self, test: TestIndex) -> bool {
        self.progress.corpus.entries[test.0 as usize].surveyed
    }

    pub(super) fn list_file(&mut self, arrived: &Arrived, test: TestIndex) {
        if self.environment.only_triages {
            self.crash_files.listed.extend(listing(arrived).map(|(name, key)| (name, (key, test))));
        }
    }

    /// For when a file may end otherwise than it did.
    pub(super) fn examine_files_again(&mut self) {
        for (_, test) in self.crash_files.listed.values() {
            self.progress.corpus.entries[test.0 as usize].surveyed = false;
        }
    }

    pub(super) fn examined(&mut self, examined: &Examined) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let &Job::Survey(index) = progress.jobs.job(examined.job)? else {
            return Err(FoldError::NoSuchJob(examined.job));
        };
        progress.jobs.open.remove(&examined.job);
        progress.cover(&examined.new_edges, index, &self.build);
        let edges = progress.numbered(&Default::default(), &examined.new_edges);
        progress.coverage.credit_to_seeds(&edges);
        progress.counts.input_used |= examined.shows_use_of_input;
        self.crash_files.alarms.remove(&index);
        self.crash_files.waiting.remove(&index);
        if let Some(symptom) = examined.symptom.clone() {
            let test = self.test(index).ok_or(FoldError::NoSuchTest(index))?;
            self.file_fails(index, Suspect { test, symptom, origin: Origin::Seed(index) });
        }
        Ok(())
    }

    /// `was` is the symptom that the triage began with. Its alarm, if any, has been raised.
    pub(super) fn file_triaged(&mut self, was: AlarmId, origin: Origin, triaged: &Triaged) {
        let Origin::Seed(index) = origin else { return };
        let waiting = &mut self.crash_files.waiting;
        let is_awaited = waiting.get(&index).is_some_and(|suspect| suspect.symptom.id == was);
        match triaged.symptom.as_ref().and_then(|symptom| self.raised_as(symptom)) {
            Some(alarm) if self.environment.only_triages => {
                self.crash_files.outcomes.insert(was, alarm);
                for (test, suspect) in core::mem::take(&mut self.crash_files.waiting) {
                    self.file_fails(test, suspect);
                }
            }
            None if is_awaited => {
                self.crash_files.waiting.remove(&index);
                if let Some(symptom) = triaged.next.clone() {
                    self.file_fails(index, Suspect { test: triaged.test.clone(), symptom, origin });
                }
            }
            _ => {}
        }
    }

    fn file_fails(&mut self, file: TestIndex, suspect: Suspect) {
        match self.crash_files.outcomes.get(&suspect.symptom.id).copied().or(self.raised_as(&suspect.symptom)) {
            Some(alarm) => drop(self.crash_files.alarms.insert(file, alarm)),
            None => drop(self.crash_files.waiting.insert(file, suspect)),
        }
    }

    fn raised_as(&self, symptom: &Symptom) -> Option<AlarmId> {
        let mut raised = self.progress.alarms().iter().map(|alarm| &alarm.symptom);
        raised.find(|raised| raised.is_same_bug(symptom)).map(|raised| raised.id)
    }
}
