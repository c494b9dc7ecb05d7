//! Which differences are worth a triage. One cause can show in most runs, and only a triage tells it from a rare cause
//! that looks alike. So each look of a difference gets an equal part of a bounded share of the runs.

use crate::alarm::Symptom;
use crate::state::Campaign;

/// A triage that finds a known cause costs about a tenth of this many runs.
const RUNS_PER_TRIAGE: u64 = 4000;
/// Tests that stand out for another reason have as much again, and this advance.
const NOTABLE_ADVANCE: u64 = 12;

/// `is_notable` is for a test that covers something new, or that the solver has made to differ.
pub fn is_difference_due(campaign: &Campaign, symptom: &Symptom, is_notable: bool) -> bool {
    let alarms = &campaign.progress().alarms;
    let Some(&seen) = alarms.differences_seen.get(&symptom.site) else { return true };
    let share = alarms.runs_before_job / RUNS_PER_TRIAGE / alarms.differences_seen.len() as u64;
    u64::from(seen) <= if is_notable { 2 * share + NOTABLE_ADVANCE } else { share }
        && alarms.place_for(symptom).is_some()
        && alarms.waiting.iter().all(|suspect| suspect.symptom.site != symptom.site)
}
