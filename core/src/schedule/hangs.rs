//! Which timeouts are worth confirming, and what that costs.

use crate::alarm::{Failure, Symptom};
use crate::events::{Suspect, Trial};
use crate::state::Campaign;
use crate::system_test::{SystemTest, Vary};

/// Timeouts are common and dear to confirm, so one that is less likely a bug than so many others does not wait.
const MAX_LIKELIER_HANGS: usize = 16;
/// Numbers up to this long ask for no more work than a run has time for.
const HARMLESS_DIGITS: usize = 4;

/// Whether a worker should report a failure.
pub fn is_news(campaign: &Campaign, test: &SystemTest, symptom: &Symptom) -> bool {
    let alarms = &campaign.progress().alarms;
    let Some(place) = alarms.place_for(symptom) else { return false };
    if symptom.failure != Failure::Hang {
        return true;
    }
    let own = doubt(campaign, test, symptom);
    let is_likelier = |other: &&Suspect| doubt(campaign, &other.test, &other.symptom) <= own;
    let hangs = alarms.waiting.iter().filter(|suspect| suspect.symptom.failure == Failure::Hang);
    match alarms.waiting.get(place) {
        Some(twin) => !is_likelier(&twin),
        None => hangs.filter(is_likelier).nth(MAX_LIKELIER_HANGS - 1).is_none(),
    }
}

/// Lower for a timeout that is likelier to be a bug: a test with a huge number has probably asked for the work.
pub(super) fn doubt(campaign: &Campaign, test: &SystemTest, symptom: &Symptom) -> (usize, u32, u32) {
    let cleared = campaign.progress().alarms.cleared.get(&symptom.id).copied().unwrap_or(0);
    (digits_asked(test), cleared, test.size().max(1).ilog2())
}

/// The length of the longest number in a test, unless that is harmless.
fn digits_asked(test: &SystemTest) -> usize {
    let parts = test.varying_parts(Vary::ALL);
    let contents = parts.into_iter().filter_map(|part| test.part(part));
    let numbers = contents.flat_map(|bytes| bytes.split(|byte| !byte.is_ascii_digit()));
    numbers.map(<[u8]>::len).max().unwrap_or(0).max(HARMLESS_DIGITS)
}

/// An estimate. Shortening tends to tests that end just within the limit, so runs that end cost time too.
pub(super) fn triage_ms(trials: &[Trial]) -> u64 {
    let estimate = |trial: &Trial| match (Failure::of(trial.ending), trial.cut) {
        (Some(Failure::Hang), _) => trial.limit_ms,
        (_, None) => trial.limit_ms / 2,
        (_, Some(_)) => trial.limit_ms / 4,
    };
    trials.iter().map(estimate).fold(0, u64::saturating_add)
}
