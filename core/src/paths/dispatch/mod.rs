//! The decisions of one shard of a path search: who gets a task, what is journaled, and when to stop.
//!
//! A task leaves the frontier in the same record that adds its children. So tasks in queues, in messages and in
//! dead workers are all still in it, and an empty frontier is the end.

#[cfg(test)]
mod tests;

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{boxed::Box, format, vec, vec::Vec};
use core::time::Duration;

use spandrel_context::Task;

use super::records::{Record, SetAside};
use super::routing::Routing;
use super::state::Search;
use crate::strikes::Strikes;

/// A task that has ended this many workers is set aside.
const STRIKES: u8 = 3;
/// A loop without end may have paths without end. So once a path has spent a whole budget, and the search can no longer
/// be complete, it goes on only for this many tests or this long, unless it was given a time.
const TESTS_AFTER_EXHAUSTION: u64 = 5000;
const TIME_AFTER_EXHAUSTION: Duration = Duration::from_secs(20);
/// A search for goals that was given no time stops when it has found no test for this long.
const TIME_WITHOUT_A_TEST: Duration = Duration::from_secs(10);

/// A record with the bytes that it came in, so that the one coordinator need not encode what all workers find.
#[derive(Debug)]
pub struct Report {
    pub record: Record,
    pub payload: Option<Vec<u8>>,
}

#[derive(Debug)]
pub enum Action {
    /// It is folded already.
    Journal(Box<Report>),
    Deliver {
        worker: u32,
        tasks: Vec<Task>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Finished,
    Time,
    /// A path has spent a whole budget, and the search has gone on for long enough since.
    Exhausted,
    /// A search for goals has found nothing for long enough.
    Stalled,
}

pub struct Dispatcher {
    routing: Routing,
    time_limit: Option<Duration>,
    /// Reports of tasks whose parent's report is still on its way from another worker.
    waiting: BTreeMap<u64, Report>,
    strikes: Strikes<u64, STRIKES>,
    set_aside: BTreeSet<u64>,
    /// The time and the number of tests when a path was first seen to have spent its budget.
    exhausted_at: Option<(Duration, u64)>,
    /// The same when the number of tests last changed.
    advanced_at: (Duration, u64),
}

impl Dispatcher {
    pub fn new(routing: Routing, time_limit: Option<Duration>) -> Self {
        let (waiting, strikes, set_aside) = Default::default();
        Self { routing, time_limit, waiting, strikes, set_aside, exhausted_at: None, advanced_at: Default::default() }
    }

    /// Gives those of `tasks` that are open and this shard's to their workers.
    pub fn deliver<'a>(&self, search: &Search, tasks: impl IntoIterator<Item = &'a Task>) -> Vec<Action> {
        let mut shares: BTreeMap<u32, Vec<Task>> = BTreeMap::new();
        for task in tasks.into_iter().filter(|task| search.awaits(task.id)) {
            if let Some(worker) = self.routing.owner(task) {
                shares.entry(worker).or_default().push(task.clone());
            }
        }
        shares.into_iter().map(|(worker, tasks)| Action::Deliver { worker, tasks }).collect()
    }

    /// Only a task of the frontier is journaled, so none is there twice, whatever the workers have repeated.
    pub fn report(&mut self, search: &mut Search, report: Report) -> Vec<Action> {
        let (mut ready, mut actions) = (vec![report], Vec::new());
        while let Some(report) = ready.pop() {
            let (task, spawned) = match &report.record {
                Record::Finished(finished) => (Some(finished.task), &finished.spawned[..]),
                Record::SetAside(set_aside) => (Some(set_aside.task), &[][..]),
                Record::Baseline(_) if search.baseline().is_none() => (None, &[][..]),
                _ => continue,
            };
            if let Some(early) = task.filter(|task| !search.awaits(*task)) {
                self.waiting.insert(early, report);
                continue;
            }
            search.apply(self.routing.shard.index, &report.record);
            actions.extend(self.deliver(search, spawned.iter().filter(|task| !Routing::goes_by_peers(task))));
            ready.extend(spawned.iter().filter_map(|child| self.waiting.remove(&child.id)));
            actions.push(Action::Journal(Box::new(report)));
        }
        actions
    }

    /// A worker was lost with `task` in hand. Report first all that any worker had sent, and start its successor
    /// before acting.
    pub fn lost(&mut self, search: &mut Search, task: Option<u64>, cause: &str) -> Vec<Action> {
        let mut actions = Vec::new();
        if let Some(task) = task.filter(|task| self.strikes.add(*task) && self.set_aside.insert(*task)) {
            let reason = format!("a path prefix was set aside after it had ended {STRIKES} workers ({cause})");
            let record = Record::SetAside(SetAside { task, reason });
            actions = self.report(search, Report { record, payload: None });
        }
        // It may also have held tasks for any other worker. They drop those that they already have.
        actions.extend(self.deliver(search, search.frontier()));
        actions
    }

    /// The tasks that a new worker must refuse. It may meet them again, by repeating a parent that was not reported.
    pub fn set_aside(&self) -> &BTreeSet<u64> {
        &self.set_aside
    }

    pub fn stop(&mut self, search: &Search, elapsed: Duration) -> Option<Stop> {
        if search.is_finished() {
            return Some(Stop::Finished);
        }
        if let Some(limit) = self.time_limit {
            return (elapsed >= limit).then_some(Stop::Time);
        }
        if search.started().request.options.has_goals() {
            let tests = search.summary().paths;
            if tests != self.advanced_at.1 {
                self.advanced_at = (elapsed, tests);
            }
            return (elapsed > self.advanced_at.0 + TIME_WITHOUT_A_TEST).then_some(Stop::Stalled);
        }
        let tests = (search.exhausted() > 0).then(|| search.summary().paths)?;
        let (then, tests_then) = *self.exhausted_at.get_or_insert((elapsed, tests));
        (elapsed > then + TIME_AFTER_EXHAUSTION || tests > tests_then + TESTS_AFTER_EXHAUSTION)
            .then_some(Stop::Exhausted)
    }
}
