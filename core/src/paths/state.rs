//! The fold of a path search's records. Its size follows the frontier, not the paths that are finished.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{format, string::String, vec::Vec};

use spandrel_context::{PathGoal, Tally, Task};

use super::{Baseline, Finished, Record, SetAside, Started, Stopped, Summary};
use crate::partition::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoalState {
    Covered,
    Infeasible,
    Open,
}

/// The order in which the shards' journals are folded does not matter.
#[derive(Clone, Debug)]
pub struct Search {
    /// The most recent start of any shard.
    started: Started,
    /// Spawned and not finished.
    frontier: BTreeMap<u64, Task>,
    /// Finished by one shard, while the record that spawns them is still unread in another's journal.
    early: BTreeSet<u64>,
    baseline: Option<Baseline>,
    changed_objects: BTreeSet<u32>,
    /// By shard and worker.
    tests: BTreeMap<(u32, u32), u64>,
    failures: u64,
    tasks: u64,
    queries: u64,
    exhausted: u64,
    open: Tally,
    assumed: BTreeSet<String>,
    settled: BTreeMap<u32, GoalState>,
    obstacles: Tally,
    digest: u64,
    written: Option<Stopped>,
}

impl Search {
    pub fn new(started: &Started) -> Self {
        let root = Task { id: Key::EMPTY.0, ..Task::default() };
        let mut search = Self {
            started: started.clone(),
            frontier: [(root.id, root)].into(),
            early: BTreeSet::new(),
            baseline: None,
            changed_objects: BTreeSet::new(),
            tests: BTreeMap::new(),
            failures: 0,
            tasks: 0,
            queries: 0,
            exhausted: 0,
            open: Tally::default(),
            assumed: BTreeSet::new(),
            settled: BTreeMap::new(),
            obstacles: Tally::default(),
            digest: Key::EMPTY.then_bytes(&started.identity).0,
            written: None,
        };
        search.start(started);
        search
    }

    /// Folds a record of `shard`'s journal.
    pub fn apply(&mut self, shard: u32, record: &Record) {
        match record {
            Record::Started(started) => self.start(started),
            Record::Baseline(baseline) => self.baseline = Some(baseline.clone()),
            Record::Finished(finished) => self.finish(shard, finished),
            Record::SetAside(set_aside) => self.set_aside(set_aside),
            Record::Stopped(stopped) => self.stop(stopped),
        }
    }

    fn start(&mut self, started: &Started) {
        for worker in 0..started.workers.min(u16::MAX.into()) {
            self.tests.entry((started.shard.index, worker)).or_default();
        }
        if started.unix_milliseconds >= self.started.unix_milliseconds {
            self.started = started.clone();
        }
    }

    fn finish(&mut self, shard: u32, finished: &Finished) {
        self.close(finished.task);
        for task in &finished.spawned {
            if !self.early.remove(&task.id) {
                self.frontier.insert(task.id, task.clone());
            }
        }
        *self.tests.entry((shard, finished.worker)).or_default() += finished.tests.len() as u64;
        let mut digest = Key(finished.task);
        for test in &finished.tests {
            self.failures += u64::from(test.ending.is_failure());
            self.changed_objects.extend(test.changes.iter().map(|change| change.index));
            digest = digest.then_bytes(&test.input).then_bytes(&test.result);
        }
        self.digest = self.digest.wrapping_add(digest.0);
        self.queries = self.queries.saturating_add(finished.queries);
        self.exhausted += u64::from(finished.exhausted);
        self.open.merge(&finished.open);
        self.assumed.extend(finished.assumed.iter().cloned());
        self.settled.extend(finished.progress.infeasible.iter().map(|&goal| (goal, GoalState::Infeasible)));
        self.settled.extend(finished.progress.met.iter().map(|&goal| (goal, GoalState::Covered)));
        self.obstacles.merge(&finished.progress.obstacles);
    }

    fn set_aside(&mut self, set_aside: &SetAside) {
        self.close(set_aside.task);
        self.open.add(&set_aside.reason, 1);
    }

    fn close(&mut self, task: u64) {
        self.tasks += 1;
        if self.frontier.remove(&task).is_none() {
            self.early.insert(task);
        }
    }

    fn stop(&mut self, stopped: &Stopped) {
        if self.written.as_ref().is_none_or(|written| written.tasks <= stopped.tasks) {
            self.written = Some(stopped.clone());
        }
    }

    pub fn started(&self) -> &Started {
        &self.started
    }

    pub fn frontier(&self) -> impl ExactSizeIterator<Item = &Task> {
        self.frontier.values()
    }

    pub fn awaits(&self, task: u64) -> bool {
        self.frontier.contains_key(&task)
    }

    pub fn is_finished(&self) -> bool {
        self.frontier.is_empty()
    }

    /// Whether the tests that were last written out are all there are so far.
    pub fn has_stopped(&self) -> bool {
        self.written.as_ref().is_some_and(|written| written.tasks == self.tasks)
    }

    pub fn baseline(&self) -> Option<&Baseline> {
        self.baseline.as_ref()
    }

    /// The objects that any test changes.
    pub fn changed_objects(&self) -> &BTreeSet<u32> {
        &self.changed_objects
    }

    /// Every shard and worker that took part, in the order of `Summary::paths_per_worker`.
    pub fn workers(&self) -> impl Iterator<Item = (u32, u32)> {
        self.tests.keys().copied()
    }

    pub fn tasks(&self) -> u64 {
        self.tasks
    }

    pub fn queries(&self) -> u64 {
        self.queries
    }

    /// Paths that were given up after spending a whole budget.
    pub fn exhausted(&self) -> u64 {
        self.exhausted
    }

    /// The same for any number of workers and restarts.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// Until the tests are written out, a path that was reached in several ways counts once for each.
    pub fn summary(&self) -> Summary {
        match &self.written {
            Some(written) if self.has_stopped() => written.summary.clone(),
            _ => Summary {
                paths: self.tests.values().sum(),
                failures: self.failures,
                paths_per_worker: self.tests.values().copied().collect(),
            },
        }
    }

    /// What was held fixed. Other paths may be feasible where one of these does not hold.
    pub fn assumed(&self) -> BTreeSet<&str> {
        self.started.assumed.iter().chain(&self.assumed).map(String::as_str).collect()
    }

    pub fn goals(&self) -> impl Iterator<Item = (&PathGoal, GoalState)> {
        let state = |index: u32| self.settled.get(&index).copied().unwrap_or(GoalState::Open);
        self.started.goals.iter().zip((0..).map(state))
    }

    /// What was left open. The search is complete if nothing was.
    pub fn reasons(&self) -> Vec<String> {
        let counted =
            |(reason, count)| if count == 1 { String::from(reason) } else { format!("{reason} ({count} times)") };
        let mut reasons: Vec<String> = self.open.iter().map(counted).collect();
        if self.started.request.options.has_goals() {
            let open = self.goals().filter(|(_, state)| *state == GoalState::Open).count();
            if open > 0 {
                reasons.extend(self.obstacles.iter().map(|(obstacle, _)| obstacle.into()));
                let (goals, stopped) = (if open == 1 { "goal is" } else { "goals are" }, !self.is_finished());
                let advice = if stopped { "; `spandrel resume` with a longer -V goes on" } else { "" };
                reasons.push(format!("{open} {goals} neither met nor shown to be infeasible{advice}"));
            }
        } else if !self.is_finished() {
            let left = self.frontier.len();
            reasons.push(format!("the search stopped with {left} path prefixes left; `spandrel resume` goes on"));
        }
        reasons
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;
    use crate::{partition::Shard, paths::Request, random::Random};

    /// A random tree of tasks, parents first.
    fn tree(random: &mut Random) -> Vec<Finished> {
        let mut records = vec![Finished { task: Key::EMPTY.0, ..Finished::default() }];
        for id in 1..40 {
            let parent = random.below(records.len());
            records[parent].spawned.push(Task { id, ..Task::default() });
            records.push(Finished { task: id, ..Finished::default() });
        }
        records
    }

    #[test]
    fn in_any_order_the_frontier_empties_with_the_last_record() {
        let started = Started {
            request: Request::default(),
            identity: [0; 32],
            shard: Shard::ALONE,
            workers: 1,
            unix_milliseconds: 0,
            assumed: Vec::new(),
            goals: Vec::new(),
        };
        for seed in 0..200 {
            let mut random = Random::new(seed, 0);
            let mut records = tree(&mut random);
            let [mut in_order, mut shuffled] = [Search::new(&started), Search::new(&started)];
            records.iter().for_each(|record| in_order.finish(0, record));
            while !records.is_empty() {
                assert!(!shuffled.is_finished(), "seed {seed}");
                shuffled.finish(0, &records.swap_remove(random.below(records.len())));
            }
            assert!(shuffled.is_finished() && shuffled.early.is_empty(), "seed {seed}");
            assert_eq!(shuffled.digest(), in_order.digest(), "seed {seed}");
        }
    }
}
