//! Quick runs of numbered tests, made ahead of need and handed out in order.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::events::ForkReason;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Screened, Screening, Tracer};

/// Enough to spread the cost of handing tests over, and few enough for them to stay in the cache.
const MAX_AHEAD: u32 = 256;
const MAX_BYTES_AHEAD: usize = 512 << 10;
const MS_AHEAD: u32 = 8;

pub(crate) struct Screener {
    screening: Screening,
    timeout: Duration,
    ahead: u32,
    /// The number of the first of `tests`.
    first: u32,
    tests: Vec<SystemTest>,
    verdicts: Vec<Option<Screened>>,
}

impl Screener {
    pub(crate) fn new(screening: Screening, tests_per_ms: u32, timeout: Duration) -> Self {
        let ahead = tests_per_ms.saturating_mul(MS_AHEAD).min(MAX_AHEAD);
        Self { screening, timeout, ahead, first: 0, tests: Vec::new(), verdicts: Vec::new() }
    }

    /// The first of `numbers`, which must not be empty, and what a quick run says of it. Numbers must only go up.
    pub(crate) fn take(
        &mut self,
        tracer: &mut Tracer,
        numbers: std::ops::Range<u32>,
        make: impl FnMut(u32) -> Result<SystemTest>,
    ) -> Result<(SystemTest, Screened)> {
        let index = self.screen(tracer, numbers, make)?.start;
        let verdict = self.verdicts[index].take().expect("the first test gets a verdict");
        Ok((std::mem::take(&mut self.tests[index]), verdict))
    }

    /// What `take` would give next, and the later tests that are made already, with the verdicts that they have.
    pub(crate) fn peek(
        &mut self,
        tracer: &mut Tracer,
        numbers: std::ops::Range<u32>,
        make: impl FnMut(u32) -> Result<SystemTest>,
    ) -> Result<(&[SystemTest], &[Option<Screened>])> {
        let ahead = self.screen(tracer, numbers, make)?;
        Ok((&self.tests[ahead.clone()], &self.verdicts[ahead]))
    }

    fn screen(
        &mut self,
        tracer: &mut Tracer,
        numbers: std::ops::Range<u32>,
        mut make: impl FnMut(u32) -> Result<SystemTest>,
    ) -> Result<std::ops::Range<usize>> {
        if (numbers.start - self.first) as usize >= self.tests.len() {
            self.first = numbers.start;
            self.tests.clear();
            let mut bytes = 0;
            for number in numbers.clone().take(self.ahead as usize) {
                let test = make(number)?;
                bytes += test.size();
                self.tests.push(test);
                if bytes > MAX_BYTES_AHEAD {
                    break;
                }
            }
            self.verdicts.clear();
            self.verdicts.resize(self.tests.len(), None);
        }
        let index = (numbers.start - self.first) as usize;
        let end = self.tests.len().min(index + numbers.len());
        if self.verdicts[index].is_none() {
            tracer.screen(self.screening, &self.tests[index..end], &mut self.verdicts[index..end], self.timeout)?;
        }
        Ok(index..end)
    }

    /// Those that took an unlearnt edge may take none now, and another quick run is cheaper than a fresh process.
    pub(crate) fn note_learning(&mut self) {
        for verdict in &mut self.verdicts {
            verdict.take_if(|verdict| *verdict == Screened::NeedsFork(ForkReason::NewCoverage));
        }
    }
}
