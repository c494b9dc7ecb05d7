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
}

fn in_common(messages: &[Vec<u8>], test: &SystemTest) -> usize {
    messages.iter().zip(test.messages()).take_while(|(one, other)| one == other).count()
}

impl Prefixes {
    pub(super) fn clear(&mut self) {
        self.snapshots.clear();
    }

    /// The latest point of the test that has a snapshot, ready for a run.
    pub(super) fn find(&mut self, test: &SystemTest) -> Option<&mut Snapshot> {
        let fitting =
            self.snapshots.iter().enumerate().filter(|(_, one)| in_common(&one.prefix, test) == one.prefix.len());
        let (index, _) = fitting.max_by_key(|(_, one)| one.prefix.len())?;
        let mut snapshot = self.snapshots.remove(index);
        snapshot.restore().then(|| self.snapshots.push_mut(snapshot))
    }

    pub(super) fn note_run(&mut self, test: &SystemTest, trace: &Trace) {
        let common = in_common(&self.last, test);
        let skipped = self
            .snapshots
            .last()
            .map_or(0, |one| if in_common(&one.prefix, test) == one.prefix.len() { one.prefix.len() } else { 0 });
        if common < self.shared || self.shared <= skipped {
            (self.shared, self.spent) = (common, Duration::ZERO);
        }
        let times = &trace.exchange.sent_at;
        if let Some(reached) =
            self.shared.checked_sub(skipped).filter(|&later| later > 0).and_then(|later| times.get(later))
        {
            self.spent += reached.duration_since(times[0]).saturating_sub(COST_OF_A_RUN);
        }
        self.last = test.messages().map(Vec::from).collect();
    }

    pub(super) fn is_due(&self, test: &SystemTest) -> bool {
        self.spent > self.cost.max(LEAST_COST) * PAYBACK && in_common(&self.last, test) >= self.shared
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
        let is_usable = !trace.exchange.may_be_queued() && start.restore();
        let made = made.filter(|_| is_usable);
        self.cost = began.elapsed() + if made.is_some() { Duration::ZERO } else { 2 * self.cost };
        self.spent = Duration::ZERO;
        self.snapshots.extend(made);
        self.snapshots.drain(..self.snapshots.len().saturating_sub(MAX_SNAPSHOTS));
        is_usable
    }
}
