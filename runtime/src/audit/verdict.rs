//! Whether alarms have been fixed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{AlarmId, Checker, Difference, Failure, Known, Reference, Symptom};
use spandrel_core::events::{Environment, Event, OracleBuild, Started, Way};
use spandrel_core::outcome::{Ending, Limit};
use spandrel_core::schedule;
use spandrel_core::state::{Alarm, Campaign};
use spandrel_core::system_test::Variable;
use spandrel_ptrace_tracer::{Tracer, remedy};

use super::rerun;
use crate::alarms::denials::with_remedy;
use crate::alarms::{self, Finding, Observed, Oracles, Replayed};
use crate::campaign::history;
use crate::differences::{Answer, Pair, WORLDS};
use crate::folder::Folder;
use crate::names::ending_name;
use crate::options::GrantOptions;
use crate::program::{self, checked_limit, chooses_libraries, hang_limit, path_of, recording_limit};

/// A flaky alarm gets this many chances.
const FLAKY_ATTEMPTS: u32 = 5;
/// Each other failure that a test shows first costs a run. The known ones are not counted.
const MAX_PASSED: usize = 16;

/// The options under which an alarm was raised.
struct Setting {
    environment: Environment,
    oracle: Option<OracleBuild>,
}

/// Runs these alarms of a shard again. `campaign` is its last state, and has been authorized. Each shard has its own
/// test for an alarm, so `verdicts` keeps the worst.
pub(crate) fn judge(
    folder: &Folder,
    grants: &GrantOptions,
    campaign: &Campaign,
    alarms: &[Alarm],
    verdicts: &mut BTreeMap<AlarmId, Replayed>,
) -> Result<()> {
    for (index, (setting, ids)) in settings(folder, campaign, alarms)?.into_iter().enumerate() {
        let campaign = as_raised(folder, grants, campaign, &setting)?;
        let mut tracer = if index == 0 { rerun::start(&campaign) } else { program::start(&campaign) }?;
        let mut oracles = Oracles::of(&tracer, &campaign)?;
        let mut pair = None;
        for alarm in alarms.iter().filter(|alarm| ids.contains(&alarm.symptom.id)) {
            let mut trial =
                Trial { tracer: &mut tracer, oracles: &mut oracles, campaign: &campaign, alarm, setting: &setting };
            let verdict = match alarm.symptom.failure.difference() {
                Some(difference) => trial.compared(difference, &mut pair)?,
                None => trial.verdict()?,
            };
            let id = alarm.symptom.id;
            let other_shards = verdicts.remove(&id).unwrap_or(Replayed::Fixed);
            verdicts.insert(id, verdict.max(other_shards));
        }
    }
    Ok(())
}

fn settings(folder: &Folder, campaign: &Campaign, alarms: &[Alarm]) -> Result<Vec<(Setting, Vec<AlarmId>)>> {
    let mut waiting: Vec<AlarmId> = alarms.iter().map(|alarm| alarm.symptom.id).collect();
    let mut settings: Vec<(Setting, Vec<AlarmId>)> = Vec::new();
    history::visit(folder, campaign.stretch().policy.shard.index, |moment| {
        let (environment, oracle) = (moment.before.environment(), &moment.before.stretch().oracle);
        let raised = if let Event::Triaged(triaged) = moment.event { triaged.symptom.as_ref() } else { None };
        for id in waiting.extract_if(.., |id| raised.is_some_and(|symptom| symptom.id == *id)) {
            match settings.last_mut().filter(|(last, _)| last.environment == *environment && last.oracle == *oracle) {
                Some((_, ids)) => ids.push(id),
                None => settings.push((Setting { environment: environment.clone(), oracle: oracle.clone() }, vec![id])),
            }
        }
        Ok(if waiting.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    if !waiting.is_empty() {
        let (environment, oracle) = (campaign.environment().clone(), campaign.stretch().oracle.clone());
        settings.push((Setting { environment, oracle }, waiting));
    }
    Ok(settings)
}

/// With what the campaign has dropped or changed since, lest that pass for a fix. What chooses the code is today's.
fn as_raised<'a>(
    folder: &Folder,
    grants: &GrantOptions,
    campaign: &'a Campaign,
    Setting { environment: then, oracle }: &Setting,
) -> Result<Cow<'a, Campaign>> {
    let (now, stretch) = (campaign.environment(), campaign.stretch());
    let mut merged = now.clone();
    let is_todays =
        |one: &Variable| chooses_libraries(&one.name) || one.name == b"PATH" || now.passed_on.contains(&one.name);
    merged.variables.retain(is_todays);
    let is_absent = |old: &&Variable| merged.variables.iter().all(|new| new.name != old.name);
    merged.variables.extend(then.variables.iter().filter(is_absent).cloned().collect::<Vec<_>>());
    merged.variables.sort();
    let dropped = then.support.iter().filter(|old| now.support.iter().all(|new| new.path != old.path));
    merged.support.extend(dropped.cloned());
    merged.fail_on.extend(then.fail_on.iter().filter(|rule| !now.fail_on.contains(rule)).cloned());
    (merged.port, merged.leaks) = (then.port.clone(), now.leaks || then.leaks);
    let is_alike = |one: &Reference| then.reference.as_ref().is_none_or(|old| old.counterpart == one.counterpart);
    merged.reference = merged.reference.take().filter(is_alike).or(then.reference.clone());
    if merged == *now && (stretch.oracle.is_some() || oracle.is_none()) {
        return Ok(Cow::Borrowed(campaign));
    }
    // Today's grants must have been given for the earlier options too.
    let mut raised = campaign.clone();
    raised.apply(
        &Environment {
            variables: then.variables.clone(),
            support: then.support.clone(),
            reference: merged.reference.clone(),
            ..now.clone()
        }
        .into(),
    )?;
    raised.apply(&Started { oracle: oracle.clone(), ..stretch.clone() }.into())?;
    grants.authorize(folder, &mut raised)?;
    raised.apply(&merged.into())?;
    raised.apply(&Started { oracle: stretch.oracle.clone().or(oracle.clone()), ..stretch.clone() }.into())?;
    Ok(Cow::Owned(raised))
}

struct Trial<'a> {
    tracer: &'a mut Tracer,
    oracles: &'a mut Oracles,
    campaign: &'a Campaign,
    alarm: &'a Alarm,
    setting: &'a Setting,
}

impl Trial<'_> {
    fn verdict(&mut self) -> Result<Replayed> {
        let mut verdict = Replayed::Fixed;
        for _ in 0..if self.alarm.flaky { FLAKY_ATTEMPTS } else { 1 } {
            if let Failure::Memory(checker) = self.alarm.symptom.failure {
                verdict = verdict.max(self.under_own_checker(checker));
            }
            if verdict < Replayed::Reproduced {
                verdict = verdict.max(self.plainly()?);
            }
            if verdict >= Replayed::Reproduced {
                return Ok(verdict);
            }
        }
        if self.alarm.flaky {
            // It may be flaky because it needs the campaign's own environment.
            if self.observe(Way::Ordinary, recording_limit(self.timeout()))?.0 == Replayed::Reproduced {
                return Ok(Replayed::Reproduced);
            }
        }
        if verdict == Replayed::Fixed && self.oracles.lacks_sanitizer_for(&self.alarm.symptom) {
            verdict = Replayed::Unknown("this build lacks the sanitizer that found it".into());
        }
        Ok(verdict.max(self.under_other_checkers()?))
    }

    /// `pair` is started when it is first needed.
    fn compared(&mut self, difference: Difference, pair: &mut Option<Result<Option<Pair>>>) -> Result<Replayed> {
        let (test, limit) = (&self.alarm.test, recording_limit(self.timeout()));
        let pair = match pair.get_or_insert_with(|| Pair::of(self.campaign, self.tracer)) {
            Ok(Some(pair)) => pair,
            Ok(None) => return Ok(Replayed::Unknown("the campaign has no second program".into())),
            Err(error) => return Ok(Replayed::Unknown(spandrel_workers::describe(error))),
        };
        let runs = pair.run_plainly(self.tracer, test, WORLDS, limit, &|| ())?;
        Ok(match pair.verdict(test, &runs) {
            Some(now) if now == difference => Replayed::Reproduced,
            Some(now) => Replayed::FailsOtherwise(now.name()),
            None if runs.other.iter().any(Answer::is_cut_off) => {
                Replayed::Unknown("the second program's run did not end".into())
            }
            None => self.plainly()?,
        })
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(schedule::timeout_ms(self.campaign))
    }

    /// What a run's findings say. A crash or a hang is left to its ending unless it is the alarm's.
    fn observe(&mut self, way: Way, limit: Duration) -> Result<(Replayed, Observed)> {
        let (own, campaign) = (&self.alarm.symptom, self.campaign);
        let alarms = campaign.progress().alarms();
        let most_passed = MAX_PASSED + alarms.iter().filter(|alarm| campaign.is_known(alarm)).count();
        let (mut passed, mut verdict) = (Vec::new(), Replayed::Fixed);
        loop {
            let passes = |seen: &Symptom| passed.contains(&seen.id);
            let mut run = self.oracles.observe(self.tracer, &self.alarm.test, way, limit, &passes)?;
            let Some(Finding { symptom: seen, .. }) = run.finding.take() else { return Ok((verdict, run)) };
            if passed.len() == most_passed {
                return Ok((verdict.max(Replayed::Unknown("too many other failures come first".into())), run));
            }
            let is_ending = matches!(seen.failure, Failure::Signal(_) | Failure::Hang);
            let is_it = |alarm: &&Alarm| !is_ending && self.oracles.is_raised_as(&seen, &alarm.symptom);
            match alarms.iter().find(is_it).filter(|other| other.symptom.id != own.id) {
                // Another alarm may stand in front of this one.
                Some(other) if campaign.is_known(other) => {}
                Some(_) => verdict = Replayed::FailsOtherwise(seen.summary()),
                None if !is_ending && self.is_another_known(&seen) => {}
                None if seen.failure == own.failure => return Ok((Replayed::Reproduced, run)),
                None if is_ending => return Ok((verdict, run)),
                None => verdict = Replayed::FailsOtherwise(seen.summary()),
            }
            passed.push(seen.id);
        }
    }

    /// By its names, since a rebuild gives it another id.
    fn is_another_known(&self, seen: &Symptom) -> bool {
        let seen = self.oracles.as_alarm(seen, &self.alarm.test);
        self.campaign.is_known(&seen)
            && !self.campaign.is_known(self.alarm)
            && !Known::of(std::slice::from_ref(self.alarm)).accepts(&seen)
    }

    fn plainly(&mut self) -> Result<Replayed> {
        let (timeout, is_hang) = (self.timeout(), self.alarm.symptom.failure == Failure::Hang);
        // Only the patient run can tell a hang from a slow run.
        let but_for_hang = |verdict| if is_hang && verdict == Replayed::Reproduced { Replayed::Fixed } else { verdict };
        let (mut verdict, mut run) = self.observe(Way::Plain, recording_limit(timeout))?;
        let mut ending = run.ending;
        if matches!(ending, Ending::TimedOut | Ending::Capped(Limit::Output)) {
            let (late, patient) = self.observe(Way::Patient, hang_limit(timeout))?;
            (verdict, ending) = (but_for_hang(verdict).max(late), patient.ending);
            // That run's stderr was thrown away.
            if verdict == Replayed::Fixed && run.ending == Ending::TimedOut && matches!(ending, Ending::Exited { .. }) {
                (verdict, run) = self.observe(Way::Plain, hang_limit(timeout))?;
                verdict = but_for_hang(verdict);
            }
        }
        Ok(match ending {
            _ if verdict != Replayed::Fixed => verdict,
            Ending::Exited { .. } => self.new_denial(&run.denied).map_or(Replayed::Fixed, |denial| {
                Replayed::Unknown(format!("it is now denied this: {}", with_remedy(denial)))
            }),
            Ending::TimedOut => Replayed::FailsOtherwise("it hangs".into()),
            Ending::Signalled { .. } | Ending::Capped(_) => Replayed::FailsOtherwise(ending_name(ending)),
        })
    }

    /// One that may have stopped the run short of the bug. A fix lets a run go on to other changes that it was never
    /// allowed, so those count only if a grant has been withdrawn.
    fn new_denial<'d>(&self, denied: &'d [String]) -> Option<&'d String> {
        let (then, now) = (&self.setting.environment, self.campaign.environment());
        let is_narrower = then.unconfined || then.allow_write.iter().any(|path| !now.allow_write.contains(path));
        let earlier = self.campaign.denials().beside_alarms.get(&self.alarm.symptom.id);
        let mut new = denied.iter().filter(|denial| earlier.is_none_or(|earlier| !earlier.contains(denial)));
        new.find(|denial| is_narrower || remedy(denial).0 == "--allow-read")
    }

    fn under_own_checker(&mut self, checker: Checker) -> Replayed {
        if checker != Checker::Oracle && !self.tracer.checks_heap() {
            return Replayed::Unknown("the heap of this build cannot be checked".into());
        }
        let limit = checked_limit(self.timeout()).max(recording_limit(self.timeout()));
        match self.observe(Way::Checked(checker), limit) {
            Err(error) => Replayed::Unknown(spandrel_workers::describe(&error)),
            Ok((Replayed::Fixed, run)) => match run.ending {
                Ending::Exited { .. } if checker == Checker::Leaks && run.check_run(checker).unguarded > 0 => {
                    Replayed::Unknown("its heap could not be searched for leaks".into())
                }
                Ending::Exited { .. } => Replayed::Fixed,
                ending @ Ending::Signalled { .. } => Replayed::FailsOtherwise(ending_name(ending)),
                ending => Replayed::Unknown(format!("the checked run did not end: {}", ending_name(ending))),
            },
            Ok((verdict, _)) => verdict,
        }
    }

    fn under_other_checkers(&mut self) -> Result<Replayed> {
        let (campaign, limit) = (self.campaign, checked_limit(self.timeout()));
        // A sanitizer build that was not rebuilt knows nothing of the fix.
        let has_new_oracle = campaign.stretch().oracle.as_ref().is_some_and(|build| {
            let now = alarms::options::oracle_build(path_of(&build.program).as_os_str());
            now.is_ok_and(|now| self.setting.oracle.as_ref().is_none_or(|old| old.hash != now.hash))
        });
        for checker in campaign.checkers() {
            let can_tell = if checker == Checker::Oracle { has_new_oracle } else { self.tracer.checks_heap() };
            if !can_tell || Failure::Memory(checker) == self.alarm.symptom.failure {
                continue;
            }
            let (verdict, _) = self.observe(Way::Checked(checker), limit)?;
            if verdict != Replayed::Fixed {
                return Ok(verdict);
            }
        }
        Ok(Replayed::Fixed)
    }
}
