//! `--fail-on`, `--leaks` and a second program in a check: failures that change nothing which a test has recorded.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{AlarmId, Checker, Failure, Known, Symptom};
use spandrel_core::events::{Environment, Mapped, Way};
use spandrel_core::outcome::Ending;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Setup, Tracer};

use crate::alarms::Oracles;
use crate::alarms::options::require_leak_checker;
use crate::differences::{Answer, Pair, WORLDS};
use crate::names::ending_name;
use crate::program::Secrets;

#[derive(Default)]
pub(crate) struct FailureRules {
    /// Its `fail_on`, `leaks` and `reference` are the rules.
    pub environment: Environment,
    accepted: Known,
    /// They were typed, and not taken from the campaign.
    are_given: bool,
}

impl FailureRules {
    pub(crate) fn given(environment: Environment) -> Option<Self> {
        (environment.leaks || !environment.fail_on.is_empty() || environment.reference.is_some()).then(|| Self {
            environment,
            are_given: true,
            ..Self::default()
        })
    }

    /// What the campaign has raised is no change. No program is started that only its journal names.
    pub(super) fn of(campaign: &Campaign) -> Self {
        let accepted = Known::of(campaign.progress().alarms());
        Self {
            environment: Environment { reference: None, ..campaign.environment().clone() },
            accepted,
            are_given: false,
        }
    }
}

pub(super) enum Searched {
    Clean,
    /// The summary of the test's first failure. The lines of a diff may follow it.
    Failed(String),
    /// The run of one of two programs was cut off.
    Uncompared,
}

/// For one tracer.
pub(super) struct FailureSearch<'a> {
    rules: &'a FailureRules,
    oracles: Oracles,
    pair: Option<Pair>,
    ways: Vec<Way>,
    accepted: Vec<AlarmId>,
}

impl<'a> FailureSearch<'a> {
    pub(super) fn new(rules: &'a FailureRules, setup: &Setup, tracer: &Tracer) -> Result<Self> {
        let environment = &rules.environment;
        if rules.are_given {
            require_leak_checker(environment, tracer.checks_heap())?;
        }
        let complaints = (!environment.fail_on.is_empty()).then_some(Way::Ordinary);
        let leaks = (environment.leaks && tracer.checks_heap()).then_some(Way::Checked(Checker::Leaks));
        let (oracles, ways) =
            (Oracles::new(tracer, environment, Mapped::default())?, complaints.into_iter().chain(leaks).collect());
        let pair = environment.reference.as_ref().map(|reference| Pair::start(setup, tracer, reference)).transpose()?;
        Ok(Self { rules, oracles, pair, ways, accepted: Vec::new() })
    }

    pub(super) fn run(
        &mut self,
        tracer: &mut Tracer,
        test: &SystemTest,
        limit: Duration,
        secrets: &Secrets,
    ) -> Result<Searched> {
        for &way in &self.ways {
            loop {
                let passes = |seen: &Symptom| {
                    !matches!(seen.failure, Failure::Complaint | Failure::Memory(_)) || self.accepted.contains(&seen.id)
                };
                let Some(finding) = self.oracles.observe(tracer, test, way, limit, &passes)?.finding else { break };
                let alarm = self.oracles.as_alarm(&finding.symptom, test);
                if !self.rules.accepted.accepts(&alarm) {
                    return Ok(Searched::Failed(alarm.symptom.summary()));
                }
                self.accepted.push(finding.symptom.id);
            }
        }
        let Some(pair) = &mut self.pair else { return Ok(Searched::Clean) };
        let runs = pair.run_plainly(tracer, test, WORLDS, limit, &|| ())?;
        if let Some(difference) = pair.verdict(test, &runs) {
            let summary = difference.summary(&pair.reason(test, &runs));
            let lines = [vec![summary], pair.diff(difference, test, &runs, secrets)].concat();
            return Ok(Searched::Failed(lines.join("\n")));
        }
        Ok(match (runs.own[0].ending, runs.other.first()) {
            _ if runs.own.iter().chain(&runs.other).any(Answer::is_cut_off) => Searched::Uncompared,
            // A campaign leaves this to an alarm of its own kind, which a check does not have.
            (ending @ Ending::Signalled { .. }, Some(old)) if old.ending != ending => {
                Searched::Failed(format!("only the new program ends with {}", ending_name(ending)))
            }
            _ => Searched::Clean,
        })
    }
}
