//! The ways to run a test on both programs.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::slice::from_ref;
use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{AlarmId, Aspect, Counterpart, Difference, Reference, Symptom};
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Run, Screening, Setup, Survey, Tracer};

use super::Answer;
use super::rules::Rules;
use super::trigger::Trigger;
use crate::clock::OTHER_CLOCK_SECONDS;
use crate::program::reference::{ReferenceTracer, fed};
use crate::program::{self, ChangedCode};

/// A difference is confirmed by plain runs in this many worlds, the first of which is the campaign's own. Output that
/// takes one of two forms at random is the same in a few worlds too often.
pub(crate) const WORLDS: u32 = 32;

/// The second program, for one tracer of the program itself.
pub(crate) struct Pair {
    pub second: ReferenceTracer,
    pub(super) rules: Rules,
    pub(super) changed_code: OnceCell<ChangedCode>,
    /// Those of the alarms, as far as they have been needed.
    pub(super) triggers: HashMap<AlarmId, Option<Trigger>>,
    clock_seconds: u64,
    calls_function: bool,
}

/// Runs of one test, with an answer for each world. An inverse has none where the program has failed.
#[derive(Default)]
pub(crate) struct Runs {
    pub own: Vec<Answer>,
    pub other: Vec<Answer>,
    /// What confinement denied the program, and the second one.
    pub denied: [Vec<String>; 2],
}

impl Runs {
    pub(crate) fn vary(&self) -> bool {
        [&self.own, &self.other].iter().any(|side| side.iter().any(|answer| *answer != side[0]))
    }
}

impl Pair {
    /// `own` is the set-up that `beside` was started with.
    pub(crate) fn start(own: &Setup, beside: &Tracer, reference: &Reference) -> Result<Self> {
        let (second, rules) = (ReferenceTracer::start(own, beside, reference)?, Rules::new(own, reference)?);
        let (clock_seconds, calls_function) = (own.clock_seconds, own.subject.is_function());
        Ok(Self {
            second,
            rules,
            changed_code: OnceCell::new(),
            triggers: HashMap::new(),
            clock_seconds,
            calls_function,
        })
    }

    pub(crate) fn of(campaign: &Campaign, beside: &Tracer) -> Result<Option<Self>> {
        let reference = campaign.environment().reference.as_ref();
        reference.map(|reference| Self::start(&program::setup_of(campaign), beside, reference)).transpose()
    }

    pub(crate) fn counterpart(&self) -> Counterpart {
        self.rules.reference.counterpart
    }

    /// What the second program is given after the program has answered so, if anything.
    fn input<'a>(&self, test: &'a SystemTest, own: &Answer) -> Option<Cow<'a, SystemTest>> {
        match self.counterpart() {
            Counterpart::Old => (!own.is_cut_off()).then_some(Cow::Borrowed(test)),
            Counterpart::Inverse => own.is_success().then(|| Cow::Owned(fed(&self.rules.reference, own.product()))),
        }
    }

    /// The second program's run in a fresh process. Its edges are the campaign's.
    pub(crate) fn run(&mut self, test: &SystemTest, own: &Answer, limit: Duration) -> Result<Option<(Run, Answer)>> {
        let Some(input) = self.input(test, own) else { return Ok(None) };
        let run = self.second.tracer.run(&input, limit)?;
        let answer = Answer::of_run(&self.second.tracer, &input, &run)?;
        Ok(Some((Run { new_edges: self.second.renumbered(run.new_edges), ..run }, answer)))
    }

    /// The same for its survey.
    pub(crate) fn survey(
        &mut self,
        test: &SystemTest,
        own: &Answer,
        limit: Duration,
    ) -> Result<Option<(Survey, Answer)>> {
        let Some(input) = self.input(test, own) else { return Ok(None) };
        let survey = self.second.tracer.survey(&input, limit)?;
        let answer = Answer::of_survey(&self.second.tracer, &input, &survey);
        Ok(Some((Survey { edges: self.second.renumbered(survey.edges), ..survey }, answer)))
    }

    /// By quick runs where those will do, so it is no verdict.
    pub(crate) fn run_quickly(&mut self, tracer: &mut Tracer, test: &SystemTest, limit: Duration) -> Result<Runs> {
        let answer = |tracer: &mut Tracer, test: &SystemTest| {
            let mut verdict = [None];
            tracer.screen(Screening::Coverage, from_ref(test), &mut verdict, limit)?;
            match verdict[0].as_mut().and_then(Answer::of_quick) {
                Some(answer) => Ok(answer),
                None => tracer.run(test, limit).map_err(Into::into).and_then(|run| Answer::of_run(tracer, test, &run)),
            }
        };
        let own = answer(tracer, test)?;
        let other = self.input(test, &own).map(|input| answer(&mut self.second.tracer, &input)).transpose()?;
        Ok(Runs { own: vec![own], other: Vec::from_iter(other), ..Runs::default() })
    }

    /// Plain runs in up to so many worlds. They end once there is no difference left.
    pub(crate) fn run_plainly(
        &mut self,
        tracer: &mut Tracer,
        test: &SystemTest,
        worlds: u32,
        limit: Duration,
        heartbeat: &dyn Fn(),
    ) -> Result<Runs> {
        let (mut runs, clock) = (Runs::default(), self.clock_seconds);
        for world in 0..worlds {
            heartbeat();
            let answer = |tracer: &mut Tracer, test: &SystemTest, denied: &mut Vec<String>| {
                tracer.set_clock(clock + u64::from(world) * OTHER_CLOCK_SECONDS);
                let run =
                    if world == 0 { tracer.run_plain(test, limit) } else { tracer.run_elsewhere(test, limit, world) };
                tracer.set_clock(clock);
                run.map(|run| {
                    denied.extend(run.denied.iter().filter(|_| world == 0).cloned());
                    Answer::of_survey(tracer, test, &run)
                })
            };
            let own = runs.own.push_mut(answer(tracer, test, &mut runs.denied[0])?);
            if let Some(input) = self.input(test, own) {
                runs.other.push(answer(&mut self.second.tracer, &input, &mut runs.denied[1])?);
            }
            if self.verdict(test, &runs).is_none() {
                break;
            }
        }
        Ok(runs)
    }

    /// Two refusals that agree whatever they say have not been compared, nor have two calls that keep their results to
    /// themselves.
    pub(crate) fn compares(&self, own: &Answer, other: &Answer) -> bool {
        let reference = &self.rules.reference;
        let is_silent = |answer: &Answer| {
            let shows_stderr = reference.compared.contains(&Aspect::Stderr) && !answer.stderr.is_empty();
            answer.stdout.is_empty() && answer.written.is_empty() && !shows_stderr
        };
        if self.calls_function && own.ending == other.ending && is_silent(own) && is_silent(other) {
            return false;
        }
        own.is_success() || other.is_success() || !reference.lets_refusals_agree()
    }

    pub(crate) fn verdict(&self, test: &SystemTest, runs: &Runs) -> Option<Difference> {
        self.rules.judge(test, &runs.own, &runs.other)
    }

    /// `ancestor` is the kept test that this one is, or was made from.
    pub(crate) fn suspect(&self, test: &SystemTest, own: &Answer, other: &Answer, ancestor: u32) -> Option<Symptom> {
        let difference = self.rules.judge(test, from_ref(own), from_ref(other))?;
        Some(difference.suspected(self.rules.looks(difference, test, own, other), ancestor))
    }

    /// For runs with a verdict: why one side refuses the test, in its own words. Empty if neither does.
    pub(crate) fn reason(&self, test: &SystemTest, runs: &Runs) -> Vec<String> {
        let (own, other) = (&runs.own[0], &runs.other[0]);
        if own.is_success() == other.is_success() { Vec::new() } else { self.rules.reason(test, own, other) }
    }
}
