//! Triage of a difference: set noise aside, shorten it, find its cause, and confirm it by plain runs.

use anyhow::Result;
use spandrel_core::alarm::Difference;
use spandrel_core::events::{Denied, Suspect, Triaged, Way};
use spandrel_core::shrink::{Cut, shrink};
use spandrel_core::system_test::SystemTest;

use super::Triage;
use crate::differences::{Cause, Pair, Runs, WORLDS};
use crate::program::{Secrets, recording_limit};

/// One other world shows most output that varies.
const FIRST_WORLDS: u32 = 2;
/// These tell which words of such output vary. Only an alarm that is about to be raised pays for all the worlds.
const NOISY_WORLDS: u32 = 4;
/// Each cut of a test with such output takes plain runs in those worlds.
const NOISY_CUTS: u32 = 60;

/// What a shorter test must still show.
struct Shown {
    difference: Difference,
    reason: Vec<String>,
    is_noisy: bool,
}

impl Triage<'_> {
    pub(super) fn difference(&mut self, suspect: &Suspect) -> Result<Triaged> {
        // The campaign may have lost its second program since.
        let Some(mut pair) = self.worker.pair.take() else { return Ok(Triaged::default()) };
        let triaged = self.examine_difference(&mut pair, &suspect.test);
        self.worker.pair = Some(pair);
        Ok(triaged?.unwrap_or_default())
    }

    /// `None` clears the suspect.
    fn examine_difference(&mut self, pair: &mut Pair, found: &SystemTest) -> Result<Option<Triaged>> {
        let mut runs = self.plainly(pair, found, FIRST_WORLDS)?;
        if runs.vary() && pair.verdict(found, &runs).is_some() {
            runs = self.plainly(pair, found, NOISY_WORLDS)?;
        }
        let Some(difference) = pair.verdict(found, &runs) else { return Ok(None) };
        let mut shown = Shown { difference, reason: pair.reason(found, &runs), is_noisy: runs.vary() };
        let test = self.shortened(pair, found.clone(), &mut shown)?;

        let (worker, limit) = (&mut *self.worker, self.budget.timeout);
        let heartbeat = || worker.link.heartbeat.beat();
        let symptom = match pair.cause(
            &mut worker.tracer,
            &worker.campaign,
            (&test, difference, &shown.reason),
            limit,
            &heartbeat,
        )? {
            Cause::Raised(symptom) => return Ok(Some(Triaged { symptom: Some(symptom), test, ..Triaged::default() })),
            Cause::New(symptom) => symptom,
        };
        let runs = self.plainly(pair, &test, WORLDS)?;
        if pair.verdict(&test, &runs) != Some(difference) {
            return Ok(None);
        }
        let is_denials_doing = is_refused_for_denial(&runs);
        let operations = runs.denied.concat();
        if !operations.is_empty() {
            let alarm = Some(symptom.id).filter(|_| !is_denials_doing);
            self.worker.report(Denied { job: self.budget.job, operations, alarm })?;
        }
        let secrets = Secrets::of(self.campaign());
        Ok((!is_denials_doing).then(|| pair.describe(&self.worker.tracer, symptom, test, &runs, &secrets)))
    }

    fn plainly(&mut self, pair: &mut Pair, test: &SystemTest, worlds: u32) -> Result<Runs> {
        let limit = recording_limit(self.budget.timeout);
        let worker = &mut *self.worker;
        let runs = pair.run_plainly(&mut worker.tracer, test, worlds, limit, &|| worker.link.heartbeat.beat())?;
        self.record(None, Way::Plain, limit, runs.own[0].ending, pair.verdict(test, &runs).is_some());
        Ok(runs)
    }

    /// An argument can often go only once the content is short, so it goes on until a round gains nothing.
    fn shortened(&mut self, pair: &mut Pair, mut test: SystemTest, shown: &mut Shown) -> Result<SystemTest> {
        let vary = self.campaign().stretch().policy.vary;
        let last_trial =
            self.trials.len() as u32 + self.cuts_left(1).min(if shown.is_noisy { NOISY_CUTS } else { u32::MAX });
        loop {
            let (size, cuts) = (test.size(), last_trial - self.trials.len() as u32);
            test = shrink(test, vary, cuts, |cut, shorter| self.still_differs(pair, cut, shorter, shown))?;
            if test.size() == size {
                return Ok(test);
            }
        }
    }

    fn still_differs(&mut self, pair: &mut Pair, cut: Cut, test: &SystemTest, shown: &mut Shown) -> Result<bool> {
        let (tracer, timeout) = (&mut self.worker.tracer, self.budget.timeout);
        let (way, limit) =
            if shown.is_noisy { (Way::Plain, recording_limit(timeout)) } else { (Way::Ordinary, timeout) };
        let runs = if shown.is_noisy {
            pair.run_plainly(tracer, test, NOISY_WORLDS, limit, &|| ())
        } else {
            pair.run_quickly(tracer, test, limit)
        }?;
        let reason = (pair.verdict(test, &runs) == Some(shown.difference)).then(|| pair.reason(test, &runs));
        // A word that the test held was taken for a quotation, so a reason can grow.
        let reason = reason.filter(|reason| shown.reason.iter().all(|word| reason.contains(word)));
        let is_same = reason.map(|reason| shown.reason = reason).is_some();
        Ok(self.record(Some(cut), way, limit, runs.own[0].ending, is_same))
    }
}

/// Whether only one side fails, and was denied something that the other was not.
fn is_refused_for_denial(runs: &Runs) -> bool {
    let (refusing, accepting) = match (runs.own[0].is_success(), runs.other[0].is_success()) {
        (false, true) => (&runs.denied[0], &runs.denied[1]),
        (true, false) => (&runs.denied[1], &runs.denied[0]),
        _ => return false,
    };
    refusing.iter().any(|operation| !accepting.contains(operation))
}
