//! Runs under a checker, which sees errors that raise no signal.

use std::time::Duration;

use anyhow::{Context, Result};
use spandrel_core::alarm::{Checker, Failure, Symptom};
use spandrel_core::events::CheckRun;
use spandrel_core::heap_error::Guard;
use spandrel_core::outcome::Frame;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Setup, Tracer};

use super::{Symbols, explain, sanitizer};
use crate::program::recording_limit;

/// A run under a checker.
pub(crate) struct Examined {
    pub run: CheckRun,
    pub symptom: Option<Symptom>,
    pub explanation: Vec<String>,
    pub allocated: Vec<Frame>,
    pub freed: Vec<Frame>,
    /// Of the oracle build, only its sanitizer's report.
    pub stderr: Vec<u8>,
}

impl Examined {
    pub(super) fn clean(run: CheckRun, stderr: Vec<u8>) -> Self {
        Self { run, symptom: None, explanation: Vec::new(), allocated: Vec::new(), freed: Vec::new(), stderr }
    }
}

/// The heap checker, which is the program's own tracer's, and the oracle build, which is started when first needed.
#[derive(Default)]
pub(crate) struct Checkers {
    oracle: Option<Tracer>,
    /// See `Setup::lenient`.
    is_lenient: bool,
}

impl Checkers {
    pub(crate) fn lenient() -> Self {
        Self { is_lenient: true, ..Self::default() }
    }

    pub(crate) fn run(
        &mut self,
        tracer: &mut Tracer,
        campaign: &Campaign,
        test: &SystemTest,
        checker: Checker,
        limit: Duration,
    ) -> Result<Examined> {
        if let Checker::Heap(guard) = checker {
            return check_heap(tracer, campaign, test, guard, limit);
        }
        let oracle = match &mut self.oracle {
            Some(oracle) => oracle,
            absent => {
                let build = campaign.stretch().oracle.as_ref().context("the campaign has no --oracle-build")?;
                let setup = Setup { lenient: self.is_lenient, ..crate::program::setup_of(campaign) };
                absent.insert(Tracer::start(&sanitizer::setup(setup, build))?)
            }
        };
        sanitizer::run(oracle, test, recording_limit(limit))
    }

    /// For the build in which `failure` was seen.
    pub(crate) fn symbols<'a>(&'a self, tracer: &'a Tracer, failure: Failure) -> Symbols<'a> {
        let oracle = self.oracle.as_ref().filter(|_| failure == Failure::Memory(Checker::Oracle));
        Symbols::new(oracle.unwrap_or(tracer).modules())
    }
}

fn check_heap(
    tracer: &mut Tracer,
    campaign: &Campaign,
    test: &SystemTest,
    guard: Guard,
    limit: Duration,
) -> Result<Examined> {
    let checked = tracer.run_checked(test, limit, guard)?;
    let (guarded, unguarded) = (checked.guarded, checked.unguarded);
    let run = CheckRun { checker: Checker::Heap(guard), ending: checked.ending, guarded, unguarded };
    let mut examined = Examined::clean(run, checked.stderr);
    if let Some(error) = checked.error {
        examined.symptom = Some(Symptom::of_heap_error(&error, guard, campaign.build()));
        examined.explanation = explain::heap_error(&error);
        if let Some(block) = error.allocation {
            (examined.allocated, examined.freed) = (block.allocated, block.freed);
        }
    }
    Ok(examined)
}
