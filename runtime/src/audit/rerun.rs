//! Making a journaled run again, on the program as it is now.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use spandrel_core::alarm::Symptom;
use spandrel_core::events::{Event, Mutation, Uneventful, Way};
use spandrel_core::outcome::Ending;
use spandrel_core::schedule;
use spandrel_core::state::{Campaign, PastEnding, PastRun};
use spandrel_ptrace_tracer::{Screened, Screening, Tracer};

use crate::alarms::Oracles;
use crate::campaign::history;
use crate::clock::OTHER_CLOCK_SECONDS;
use crate::folder::Folder;
use crate::program::{self, Screener, checked_limit, recording_limit};
use crate::terminal::{note, printable};

/// Starts the program, and says if it is no longer the build that the campaign last saw.
pub(crate) fn start(campaign: &Campaign) -> Result<Tracer> {
    let tracer = program::start(campaign)?;
    for name in program::changed_modules(campaign.build(), &tracer) {
        note(format!("note: {} has changed since the campaign ran (rebuilt or upgraded)", printable(name)));
    }
    Ok(tracer)
}

/// A run, and the state in which it was made.
pub(crate) struct Recalled {
    pub run: PastRun,
    pub campaign: Campaign,
    timeout: Duration,
    way: Way,
    clock_shift: u64,
}

/// Finds a shard's system run by its number, from 1.
pub(crate) fn recall(folder: &Folder, shard: u32, number: u64) -> Result<Recalled> {
    let mut found = None;
    let history = history::visit(folder, shard, |moment| {
        let earlier = moment.before.progress().counts().runs;
        let index = number.wrapping_sub(earlier + 1);
        if index >= moment.event.run_count() as u64 {
            return Ok(ControlFlow::Continue(()));
        }
        let run =
            moment.before.past_run(moment.event, index as usize).context("this build cannot make that run again")?;
        let way = moment.event.way(index as usize);
        let trial = moment.event.trials().get(index as usize);
        let timeout_ms = trial.map_or_else(|| schedule::timeout_ms(moment.before), |trial| trial.limit_ms);
        let timeout = match (way, Duration::from_millis(timeout_ms)) {
            (Way::Checked(_) | Way::Canaries, timeout) if trial.is_none() => checked_limit(timeout),
            (_, timeout) => timeout,
        };
        let is_shifted = matches!(moment.event, Event::Surveyed(_)) && index == 1;
        found = Some((run, way, timeout, if is_shifted { OTHER_CLOCK_SECONDS } else { 0 }));
        Ok(ControlFlow::Break(()))
    })?;
    let campaign = history.campaign;
    let Some((run, way, timeout, clock_shift)) = found else {
        bail!(
            "there is no run {number}: runs count from 1, and shard {shard} has made {}",
            campaign.progress().counts().runs
        );
    };
    Ok(Recalled { run, timeout, campaign, way, clock_shift })
}

pub(crate) struct Repeated {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Recalled {
    /// The endings that the journal allows for the run. Those of uneventful runs are only counted, so there is more
    /// than one if they do not all end as they did.
    pub(crate) fn journaled(&self) -> Result<Vec<Ending>> {
        match &self.run.ending {
            PastEnding::Known(ending) => Ok(vec![*ending]),
            PastEnding::Among { mutants, number, runs } => {
                let (again, ending) = self.repeat_all(mutants, *number)?;
                Ok(match ending.filter(|_| again.digest == runs.digest) {
                    Some(ending) => vec![ending],
                    None => runs.endings.iter().map(|(ending, _)| *ending).collect(),
                })
            }
        }
    }

    /// Also says how mutant `wanted` ends.
    fn repeat_all(&self, mutants: &Mutation, wanted: u32) -> Result<(Uneventful, Option<Ending>)> {
        let (mut tracer, batch) = (program::start(&self.campaign)?, self.campaign.batch(mutants));
        let is_same_build = program::changed_modules(self.campaign.build(), &tracer).is_empty();
        tracer.learn(if is_same_build { self.campaign.progress().edges() } else { &[] });
        let screening = if self.way == Way::Canaries { Screening::Canaries } else { Screening::Coverage };
        let (mut screener, limit) = (Screener::new(screening, u32::MAX, self.timeout), self.timeout);
        let (mut runs, mut found) = (Uneventful::default(), None);
        let make = |number| batch.as_ref().and_then(|batch| batch.mutant(&self.campaign, number));
        for number in mutants.next..mutants.end {
            let make = |number| make(number).context("this build cannot make that run again");
            let ending = match screener.take(&mut tracer, number..mutants.end, make)? {
                (_, Screened::Uneventful { code, .. }) => Ending::Exited { code },
                (test, _) if screening == Screening::Canaries => tracer.run_with_canaries(&test, limit)?.0,
                (test, _) => {
                    let run = tracer.run(&test, limit)?;
                    tracer.learn(&run.new_edges);
                    screener.note_learning();
                    run.ending
                }
            };
            runs.add(number, ending);
            found = found.or((number == wanted).then_some(ending));
        }
        Ok((runs, found))
    }

    pub(crate) fn repeat(&self) -> Result<Repeated> {
        let mut tracer = start(&self.campaign)?;
        tracer.set_clock(self.campaign.created().clock_seconds + self.clock_shift);
        let test = &self.run.test;
        let survey = match (self.way, &self.run.ending) {
            (Way::Checked(_) | Way::Canaries, _) => {
                let passes = |symptom: &Symptom| self.campaign.is_of_seed(symptom);
                let mut oracles = Oracles::of(&tracer, &self.campaign)?;
                let seen = oracles.observe(&mut tracer, test, self.way, self.timeout, &passes)?;
                let stderr = seen.finding.and_then(|finding| finding.words).unwrap_or(seen.stderr);
                return Ok(Repeated { ending: seen.ending, stdout: tracer.stdout()?, stderr });
            }
            (Way::Patient, _) => {
                let ending = tracer.run_sampled(test, self.timeout)?.0.ending;
                return Ok(Repeated { ending, stdout: Vec::new(), stderr: Vec::new() });
            }
            (Way::Plain, _) => tracer.run_plain(test, self.timeout)?,
            // A run that timed out is given the limit that it had.
            (Way::Ordinary, PastEnding::Known(Ending::TimedOut)) => tracer.survey(test, self.timeout)?,
            (Way::Ordinary, _) => tracer.survey(test, recording_limit(self.timeout))?,
        };
        Ok(Repeated { ending: survey.run.ending, stdout: survey.stdout, stderr: survey.stderr })
    }
}
