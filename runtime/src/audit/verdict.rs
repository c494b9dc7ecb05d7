//! Whether alarms have been fixed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{AlarmId, Checker, Failure, Symptom};
use spandrel_core::events::{Environment, Event, OracleBuild, Started, Way};
use spandrel_core::outcome::{Ending, Limit};
use spandrel_core::schedule;
use spandrel_core::state::{Alarm, Campaign};
use spandrel_core::system_test::Variable;
use spandrel_ptrace_tracer::Tracer;

use super::rerun;
use crate::alarms::{self, Observed, Oracles, Replayed};
use crate::campaign::history;
use crate::folder::Folder;
use crate::names::ending_name;
use crate::options::GrantOptions;
use crate::program::{self, LOADER_VARIABLES, checked_limit, hang_limit, path_of, recording_limit};

/// A flaky alarm gets this many chances.
const FLAKY_ATTEMPTS: u32 = 5;
/// Each other failure that a test shows first costs a run.
const MAX_PASSED: usize = 16;

/// The options under which an alarm was raised.
struct Setting {
    environment: Environment,
    oracle: Option<OracleBuild>,
}

/// Runs these alarms of a shard again. `campaign` is its last state, and has been authorized.
pub(crate) fn judge(
    folder: &Folder,
    grants: &GrantOptions,
    campaign: &Campaign,
    alarms: &[Alarm],
) -> Result<BTreeMap<AlarmId, Replayed>> {
    let mut verdicts = BTreeMap::new();
    for (index, (setting, ids)) in settings(folder, campaign, alarms)?.into_iter().enumerate() {
        let campaign = as_raised(folder, grants, campaign, &setting)?;
        let mut tracer = if index == 0 { rerun::start(&campaign) } else { program::start(&campaign) }?;
        let mut oracles = Oracles::of(&tracer, &campaign)?;
        for alarm in alarms.iter().filter(|alarm| ids.contains(&alarm.symptom.id)) {
            let mut trial = Trial { tracer: &mut tracer, oracles: &mut oracles, campaign: &campaign, alarm };
            verdicts.insert(alarm.symptom.id, trial.verdict(setting.oracle.as_ref())?);
        }
    }
    Ok(verdicts)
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
    let is_todays = |one: &Variable| {
        LOADER_VARIABLES.iter().chain(&["PATH"]).any(|name| name.as_bytes() == one.name)
            || now.passed_on.contains(&one.name)
    };
    merged.variables.retain(is_todays);
    let is_absent = |old: &&Variable| merged.variables.iter().all(|new| new.name != old.name);
    merged.variables.extend(then.variables.iter().filter(is_absent).cloned().collect::<Vec<_>>());
    merged.variables.sort();
    let dropped = then.support.iter().filter(|old| now.support.iter().all(|new| new.path != old.path));
    merged.support.extend(dropped.cloned());
    merged.fail_on.extend(then.fail_on.iter().filter(|rule| !now.fail_on.contains(rule)).cloned());
    (merged.port, merged.leaks) = (then.port, now.leaks || then.leaks);
    if merged == *now && (stretch.oracle.is_some() || oracle.is_none()) {
        return Ok(Cow::Borrowed(campaign));
    }
    // Today's grants must have been given for the earlier options too.
    let mut raised = campaign.clone();
    raised.apply(
        &Environment { variables: then.variables.clone(), support: then.support.clone(), ..now.clone() }.into(),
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
}

impl Trial<'_> {
    /// `old_oracle` is the sanitizer build as it was when the alarm was raised.
    fn verdict(&mut self, old_oracle: Option<&OracleBuild>) -> Result<Replayed> {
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
            if self.observe(Way::Ordinary, recording_limit(self.timeout()))?.0 == Some(Replayed::Reproduced) {
                return Ok(Replayed::Reproduced);
            }
        }
        Ok(verdict.max(self.under_other_checkers(old_oracle)?))
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(schedule::timeout_ms(self.campaign))
    }

    /// What a run's findings say, if it has any. A crash or a hang is left to its ending unless it is the alarm's.
    fn observe(&mut self, way: Way, limit: Duration) -> Result<(Option<Replayed>, Ending)> {
        let (own, campaign) = (&self.alarm.symptom, self.campaign);
        let (mut passed, mut verdict) = (Vec::new(), None);
        loop {
            let passes = |seen: &Symptom| passed.contains(&seen.id);
            let Observed { finding, ending, .. } =
                self.oracles.observe(self.tracer, &self.alarm.test, way, limit, &passes)?;
            let Some(seen) = finding.map(|finding| finding.symptom).filter(|_| passed.len() < MAX_PASSED) else {
                return Ok((verdict, ending));
            };
            let is_ending = matches!(seen.failure, Failure::Signal(_) | Failure::Hang);
            let is_it = |alarm: &&Alarm| !is_ending && self.oracles.is_raised_as(&seen, &alarm.symptom);
            match campaign.progress().alarms().iter().find(is_it).filter(|other| other.symptom.id != own.id) {
                // Another alarm may stand in front of this one.
                Some(other) if campaign.is_known(other) => {}
                Some(_) => verdict = Some(Replayed::FailsOtherwise(seen.summary())),
                None if seen.failure == own.failure => return Ok((Some(Replayed::Reproduced), ending)),
                None if is_ending => return Ok((verdict, ending)),
                None => verdict = Some(Replayed::FailsOtherwise(seen.summary())),
            }
            passed.push(seen.id);
        }
    }

    fn plainly(&mut self) -> Result<Replayed> {
        let timeout = self.timeout();
        let (mut verdict, mut ending) = self.observe(Way::Plain, recording_limit(timeout))?;
        if matches!(ending, Ending::TimedOut | Ending::Capped(Limit::Output)) {
            let is_hang = self.alarm.symptom.failure == Failure::Hang;
            let earlier = verdict.filter(|_| !is_hang);
            (verdict, ending) = self.observe(Way::Patient, hang_limit(timeout))?;
            verdict = verdict.max(earlier);
        }
        Ok(verdict.unwrap_or_else(|| match ending {
            Ending::Exited { .. } => Replayed::Fixed,
            Ending::TimedOut => Replayed::FailsOtherwise("it hangs".into()),
            Ending::Signalled { .. } | Ending::Capped(_) => Replayed::FailsOtherwise(ending_name(ending)),
        }))
    }

    fn under_own_checker(&mut self, checker: Checker) -> Replayed {
        if checker != Checker::Oracle && !self.tracer.checks_heap() {
            return Replayed::Unknown("the heap of this build cannot be checked".into());
        }
        let limit = checked_limit(self.timeout()).max(recording_limit(self.timeout()));
        match self.observe(Way::Checked(checker), limit) {
            Err(error) => Replayed::Unknown(format!("{error:#}")),
            Ok((Some(verdict), _)) => verdict,
            Ok((None, ending)) => match ending {
                Ending::Exited { .. } => Replayed::Fixed,
                ending @ Ending::Signalled { .. } => Replayed::FailsOtherwise(ending_name(ending)),
                ending => Replayed::Unknown(format!("the checked run did not end: {}", ending_name(ending))),
            },
        }
    }

    fn under_other_checkers(&mut self, old_oracle: Option<&OracleBuild>) -> Result<Replayed> {
        let (campaign, limit) = (self.campaign, checked_limit(self.timeout()));
        // A sanitizer build that was not rebuilt knows nothing of the fix.
        let has_new_oracle = campaign.stretch().oracle.as_ref().is_some_and(|build| {
            let now = alarms::options::oracle_build(path_of(&build.program).as_os_str());
            now.is_ok_and(|now| old_oracle.is_none_or(|old| old.hash != now.hash))
        });
        for checker in campaign.checkers() {
            let can_tell = if checker == Checker::Oracle { has_new_oracle } else { self.tracer.checks_heap() };
            if !can_tell || Failure::Memory(checker) == self.alarm.symptom.failure {
                continue;
            }
            if let (Some(verdict), _) = self.observe(Way::Checked(checker), limit)? {
                return Ok(verdict);
            }
        }
        Ok(Replayed::Fixed)
    }
}
