//! One snapshot's quick runs: how many to make at once, when to check one, and when to stop trying.
//!
//! This goes by the clock. It may, since it decides only which tests get a fresh process as well.

use std::time::{Duration, Instant};

use spandrel_agent::protocol::MAX_RUNS;
use spandrel_core::events::ForkReason;

use super::{
    process::{QuickEnd, QuickProcess},
    request::QuickRun,
    sites::Sites,
};
use crate::{kernel::procfs, target::Target};

const BATCH_TIME: Duration = Duration::from_millis(10);
/// A run that takes this many times the usual, or at least this long, goes to a fresh process, which times it.
const SLOW_FACTOR: u32 = 16;
const SHORTEST_LIMIT: Duration = Duration::from_millis(2);
/// Quick runs get this many times as long as the fresh processes that check them.
const TIME_PER_RECHECK: u32 = 64;
/// After so many runs in a row that need a fresh process by their nature, the next ones get it at once.
const DECLINES_BEFORE_REST: u32 = 64;
const SHORTEST_REST: u32 = 256;
const MAX_REST_DOUBLINGS: u32 = 12;
/// Pages that only a rare run has used stay with the process, until there are this many bytes of them.
const MAX_GROWTH_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub(crate) struct Screen {
    /// With the memory that it began with.
    process: Option<(QuickProcess, u64)>,
    /// Of a run. Zero until one has been made.
    usual: Duration,
    until_recheck: Duration,
    declines: u32,
    /// Why the next so many tests get no quick run.
    rest: Option<(ForkReason, u32)>,
    rests: u32,
    /// Of its process. The first runs, which open pages and find the sites of calls, cost as much again as making it.
    pub cost_of_start: Duration,
    /// How many of a dialogue's messages are to be timed, and what those have taken.
    pub timed_messages: usize,
    pub prefix_time: Duration,
}

fn resident_bytes(process: &QuickProcess) -> u64 {
    procfs::activity(process.id()).map_or(0, |activity| activity.resident_bytes)
}

impl Screen {
    /// Counts one test against a rest, if there is one.
    pub(crate) fn take_rest(&mut self) -> Option<ForkReason> {
        let (reason, left) = self.rest?;
        self.rest = (left > 1).then_some((reason, left - 1));
        Some(reason)
    }

    /// Drops the snapshot, and takes no other for a while, which is longer each time.
    pub(crate) fn rest(&mut self, reason: ForkReason) {
        self.rest = Some((reason, SHORTEST_REST << self.rests.min(MAX_REST_DOUBLINGS)));
        (self.process, self.declines, self.rests) = (None, 0, self.rests + 1);
    }

    pub(crate) fn process(&self) -> Option<&QuickProcess> {
        self.process.as_ref().map(|(process, _)| process)
    }

    pub(crate) fn adopt(&mut self, process: QuickProcess, time: Duration) {
        self.cost_of_start = 2 * time;
        let resident = resident_bytes(&process);
        (self.process, self.until_recheck) = (Some((process, resident)), Duration::ZERO);
    }

    pub(crate) fn batch_length(&self) -> usize {
        BATCH_TIME.as_nanos().checked_div(self.usual.as_nanos()).unwrap_or(1).clamp(1, MAX_RUNS as u128) as usize
    }

    pub(crate) fn is_recheck_due(&self) -> bool {
        self.until_recheck.is_zero()
    }

    /// A fresh process has agreed, and taken this long.
    pub(crate) fn note_recheck(&mut self, time: Duration) {
        self.until_recheck = time * TIME_PER_RECHECK;
        self.process.take_if(|(process, at_first)| resident_bytes(process) > *at_first + MAX_GROWTH_BYTES);
    }

    /// The ends of the first runs, and of at least one.
    pub(crate) fn run(
        &mut self,
        target: &mut Target,
        sites: &mut Sites,
        runs: &[QuickRun],
        timeout: Duration,
    ) -> Vec<QuickEnd> {
        let limit = if self.usual.is_zero() { timeout } else { (self.usual * SLOW_FACTOR).max(SHORTEST_LIMIT) };
        let began = Instant::now();
        let ends = self.process.as_mut().and_then(|(process, _)| {
            process.run(target, sites, runs, limit.min(timeout / 2), self.timed_messages).ok()
        });
        self.prefix_time += ends.as_ref().map_or(Duration::ZERO, |(_, time)| *time).min(began.elapsed());
        let ends = ends.map(|(ends, _)| ends).unwrap_or_else(|| {
            // Any of them may be to blame, and may have spoilt the results of the others.
            self.process = None;
            runs.iter().map(|_| QuickEnd::Declined(ForkReason::Damaged)).collect()
        });
        let (time, count) = (began.elapsed(), ends.len() as u32);
        self.until_recheck = self.until_recheck.saturating_sub(time);
        self.usual = if self.usual.is_zero() { time / count } else { (self.usual + time / count) / 2 };
        for end in &ends {
            match *end {
                QuickEnd::Exited { .. } => self.declines = 0,
                QuickEnd::Declined(ForkReason::NewCoverage) => {}
                QuickEnd::Declined(_) => self.declines += 1,
            }
        }
        if let Some(&QuickEnd::Declined(reason)) = ends.last().filter(|_| self.declines >= DECLINES_BEFORE_REST)
            && reason != ForkReason::Damaged
        {
            self.rest(reason);
        }
        ends
    }
}
