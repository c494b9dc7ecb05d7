//! Snapshots within a dialogue, so that the messages which many tests begin with are paid for once.
//!
//! This goes by the clock. It may, since a run from such a snapshot shows what one from the start does.

use std::time::{Duration, Instant};

use spandrel_core::system_test::SystemTest;

use super::snapshot::{self, Snapshot};
use crate::{kernel::core_sharing::SharedCore, purpose::RunSpec, supervisor::Trace, target::Target};

const MAX_SNAPSHOTS: usize = 8;
/// What it takes at least to make a snapshot, and to give a copy its connection.
const LEAST_COST: Duration = Duration::from_millis(2);
const COST_OF_A_RUN: Duration = Duration::from_micros(60);
/// Tests must have spent this many times the cost of a snapshot on its messages.
const PAYBACK: u32 = 2;

#[derive(Default)]
pub(super) struct Prefixes {
    /// The one that was used last comes last.
    snapshots: Vec<Snapshot>,
    last: Vec<Vec<u8>>,
    /// How many messages the latest tests have in common, and the time that those have taken.
    shared: usize,
    spent: Duration,
    /// Of the last snapshot, and of all attempts since.
    cost: Duration,
    /// What it takes until a snapshot's quick runs are up to speed, if the server has any.
    pub cost_of_an_agent: Duration,
}

fn in_common(messages: &[Vec<u8>], test: &SystemTest) -> usize {
    messages.iter().zip(test.messages()).take_while(|(one, other)| one == other).count()
}

pub(super) fn begins_with(test: &SystemTest, messages: &[Vec<u8>]) -> bool {
    in_common(messages, test) == messages.len()
}

/// Which snapshot a run starts from.
#[derive(Clone, Copy)]
pub(super) enum Point {
    Start,
    Latest,
}

impl Prefixes {
    pub(super) fn clear(&mut self) {
        self.snapshots.clear();
    }

    /// Says whether a point of the test has a snapshot. The latest such is then `Point::Latest`, and ready for a run.
    pub(super) fn find(&mut self, test: &SystemTest) -> bool {
        let fitting = self.snapshots.iter().enumerate().filter(|(_, one)| begins_with(test, &one.prefix));
        let Some((index, _)) = fitting.max_by_key(|(_, one)| one.prefix.len()) else { return false };
        let mut snapshot = self.snapshots.remove(index);
        snapshot.restore().then(|| self.snapshots.push(snapshot)).is_some()
    }

    pub(super) fn at<'a>(&'a mut self, point: Point, start: &'a mut Option<Snapshot>) -> &'a mut Snapshot {
        let snapshot = if let Point::Latest = point { self.snapshots.last_mut() } else { start.as_mut() };
        snapshot.expect("a point is only named once it is ready")
    }

    /// For tests whose runs start after so many messages. Gives how many the latest tests have in common.
    pub(super) fn note_tests(&mut self, tests: &[SystemTest], skipped: usize) -> usize {
        let first: Vec<_> = tests[0].messages().map(Vec::from).collect();
        let among = tests.iter().map(|test| in_common(&first, test)).min().unwrap_or(0);
        let common = in_common(&self.last, &tests[0]).min(among);
        if common < self.shared || self.shared <= skipped {
            (self.shared, self.spent) = (if tests.len() > 1 { among } else { common }, Duration::ZERO);
        }
        self.last = first;
        self.shared
    }

    /// What some runs have spent on the messages that they have in common.
    pub(super) fn note_time(&mut self, time: Duration) {
        self.spent += time;
    }

    pub(super) fn note_run(&mut self, test: &SystemTest, skipped: usize, trace: &Trace) {
        let later = self.note_tests(std::slice::from_ref(test), skipped).saturating_sub(skipped);
        let times = &trace.exchange.sent_at;
        if let Some(reached) = times.get(later) {
            self.note_time(reached.duration_since(times[0]).saturating_sub(COST_OF_A_RUN));
        }
    }

    pub(super) fn is_due(&self, test: &SystemTest) -> bool {
        self.spent > (self.cost.max(LEAST_COST) + self.cost_of_an_agent) * PAYBACK
            && in_common(&self.last, test) >= self.shared
    }

    /// Says whether `start`, which must be ready for a run, can be used again.
    pub(super) fn add(&mut self, start: &mut Snapshot, target: &mut Target, spec: RunSpec, core: &SharedCore) -> bool {
        let began = Instant::now();
        let Ok((trace, tracee)) = start.run(target, spec, Some(self.shared), core) else { return false };
        // A copy must hold every trap that is not learnt, and `--fail-on` must see all of stderr.
        let is_faithful =
            trace.coverage.edges.is_empty() && !(target.keeps_stderr && target.files.streams.output_lengths()[1] > 0);
        let can_be_copied = is_faithful && matches!(snapshot::obstacle(&tracee, &trace), Ok(None));
        let tracee = Some(tracee).filter(|_| can_be_copied);
        let made = tracee.and_then(|tracee| Snapshot::take(target, tracee, &trace.exchange, spec.test).ok());
        // The two share their epoll sets and the like, so each must be as the other needs it.
        let is_usable = start.restore();
        let made = made.filter(|_| is_usable);
        self.cost = began.elapsed() + if made.is_some() { Duration::ZERO } else { 2 * self.cost };
        self.spent = Duration::ZERO;
        self.snapshots.extend(made);
        self.snapshots.drain(..self.snapshots.len().saturating_sub(MAX_SNAPSHOTS));
        is_usable
    }
}
