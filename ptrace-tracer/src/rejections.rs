//! Inputs that a harness rejects. Their edges stay unlearnt, so that an accepted input can still be kept for them.

use spandrel_context::Edge;
use spandrel_core::{events::ForkReason, outcome::Ending, subject::REJECTED, system_test::SystemTest};

use crate::{driver::Driver, error::RunError, executor::Executor, purpose::RunSpec, report::Screened, target::Target};

const MEETS_TRAP: Option<Screened> = Some(Screened::NeedsFork(ForkReason::NewCoverage));

#[derive(Default)]
pub(crate) struct Rejections {
    /// A rejected input has met a trap, as each that is like it will.
    have_met_traps: bool,
    without_traps: Option<Executor>,
}

impl Rejections {
    pub(crate) fn judge(&mut self, target: &Target, ending: Ending, new_edges: &mut Vec<Edge>) {
        let is_harness = target.binaries.driver.as_ref().is_some_and(Driver::is_of_harness);
        if is_harness && ending == (Ending::Exited { code: REJECTED }) {
            self.have_met_traps |= !new_edges.is_empty();
            new_edges.clear();
        }
    }

    /// Spares a fresh process to those that have met a trap, and that a quick run without traps shows to be rejected.
    pub(crate) fn screen(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        tests: &[SystemTest],
        verdicts: &mut [Option<Screened>],
    ) -> Result<(), RunError> {
        if !self.have_met_traps {
            return Ok(());
        }
        let executor = match &mut self.without_traps {
            Some(executor) => executor,
            absent => absent.insert(Executor::start(target, target.variables.clone(), None)?),
        };
        // Only the tests that lack a verdict are run.
        let mut again = Vec::from_iter(verdicts.iter().map(|verdict| MEETS_TRAP.filter(|_| *verdict != MEETS_TRAP)));
        while let Some(first) = again.iter().position(Option::is_none) {
            executor.screen(target, RunSpec { test: &tests[first], ..spec }, &tests[first..], &mut again[first..])?;
        }
        for (verdict, again) in verdicts.iter_mut().zip(again) {
            if matches!(again, Some(Screened::Uneventful { code: REJECTED, .. })) {
                *verdict = again;
            }
        }
        Ok(())
    }
}
