//! The second program's quick runs of a batch, made ahead of need as the program's own are.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::Counterpart;
use spandrel_core::events::ForkReason;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Screened, Screening};

use super::Pair;
use super::answer::product;
use crate::program::reference::fed;

#[derive(Default)]
pub(crate) struct Lane {
    /// The number of the mutant that the first of `verdicts` is for.
    first: u32,
    verdicts: VecDeque<Option<Screened>>,
}

impl Lane {
    /// The verdict for mutant `number`, which is the first of `tests`. `own` has those of the program's quick runs.
    /// `None` if the second program has no run to make.
    pub(crate) fn take(
        &mut self,
        pair: &mut Pair,
        number: u32,
        (tests, own): (&[SystemTest], &[Option<Screened>]),
        timeout: Duration,
    ) -> Result<Option<Screened>> {
        self.verdicts.drain(..self.verdicts.len().min((number - self.first) as usize));
        self.verdicts.resize(self.verdicts.len().max(tests.len()), None);
        self.first = number;
        let (reference, tracer) = (&pair.rules.reference, &mut pair.second.tracer);
        match (reference.counterpart, &own[0]) {
            _ if self.verdicts[0].is_some() => {}
            (Counterpart::Old, Some(Screened::Uneventful { .. })) => {
                tracer.screen(
                    Screening::Coverage,
                    tests,
                    &mut self.verdicts.make_contiguous()[..tests.len()],
                    timeout,
                )?;
            }
            (Counterpart::Inverse, Some(Screened::Uneventful { code: 0, .. })) => {
                let input = |(index, verdict): (usize, &Option<Screened>)| match verdict {
                    Some(Screened::Uneventful { code: 0, stdout, written, .. }) if self.verdicts[index].is_none() => {
                        Some((index, fed(reference, product(stdout, written))))
                    }
                    _ => None,
                };
                let (indices, inputs): (Vec<_>, Vec<_>) = own.iter().enumerate().filter_map(input).unzip();
                let mut verdicts = vec![None; inputs.len()];
                tracer.screen(Screening::Coverage, &inputs, &mut verdicts, timeout)?;
                indices.into_iter().zip(verdicts).for_each(|(index, verdict)| self.verdicts[index] = verdict);
            }
            _ => {}
        }
        Ok(self.verdicts[0].take())
    }

    /// See `Screener::note_learning`.
    pub(crate) fn note_learning(&mut self) {
        for verdict in &mut self.verdicts {
            verdict.take_if(|verdict| *verdict == Screened::NeedsFork(ForkReason::NewCoverage));
        }
    }
}
