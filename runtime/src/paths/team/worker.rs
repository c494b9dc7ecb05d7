//! A worker: it searches the prefixes that it owns, runs their tests on the real CPU, and passes on what they spawn.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::workers::decode;
use anyhow::Result;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustc_hash::FxBuildHasher;
use spandrel_context::{PathTest, Task};
use spandrel_core::partition::{Key, Shard};
use spandrel_core::paths::Record;
use spandrel_core::paths::{Baseline, Finished};
use spandrel_explorer::paths::Searcher;

use super::peers::{Inboxes, fits_datagram};
use super::vitals::Vitals;
use super::{FATAL, TASKS};
use crate::paths::cpu::{Checker, Process};
use crate::paths::subject::Subject;
use crate::workers::{Channel, stop_is_pending};

/// Results are held until a batch is worth its process.
const BATCH_TESTS: usize = 2048;
const BATCH_TIME: Duration = Duration::from_millis(100);
/// How often a busy worker looks for messages, and a blocked one tries its sockets again.
const GLANCE_TIME: Duration = Duration::from_millis(4);
const IDLE_TIME: Duration = Duration::from_millis(100);
/// A copy of a task comes only just after a worker has been replaced, so recent ids are enough to tell it.
const RECENT_TASKS: usize = 14_000;
/// Short paths go first only while the queue is below this.
const SHALLOW_QUEUE: usize = 10_000;
/// Peers pass tasks on only after a batch. A worker with fewer than this would run dry meanwhile, so it takes shallow
/// tasks, which spawn the most.
const STOCK_TASKS: usize = 1000;

pub(super) struct Assignment<'a> {
    pub(super) subject: &'a Subject,
    pub(super) shard: Shard,
    pub(super) index: u32,
    pub(super) inboxes: &'a Inboxes,
    pub(super) vitals: &'a Vitals,
    pub(super) set_aside: &'a BTreeSet<u64>,
}

pub(super) fn main(assignment: &Assignment, channel: &mut Channel) {
    if let Err(error) = work(assignment, channel) {
        channel.send(FATAL, crate::terminal::describe(&error).as_bytes());
        let _ = channel.flush_blocking();
    }
}

fn work(assignment: &Assignment, channel: &mut Channel) -> Result<()> {
    let Assignment { subject, inboxes, vitals, index, .. } = *assignment;
    let (process, context, placement) = Process::start(subject)?;
    let searcher = Searcher::new(&subject.plan, &subject.image, &placement, &context, &vitals.pulse)?;
    let baseline = Baseline { globals: searcher.baseline().to_vec() };
    let record = Record::Baseline(baseline.clone());
    channel.send(record.kind(), &record.encode());
    let mut poll = Poll::new()?;
    channel.register(poll.registry(), Token(0))?;
    poll.registry().register(&mut SourceFd(&inboxes.read_end(index)), Token(1), Interest::READABLE)?;
    let mut worker = Worker {
        assignment,
        channel,
        searcher,
        checker: Checker::new(process, subject, &placement, &context, baseline.globals, &vitals.pulse),
        queue: BTreeMap::new(),
        recent: Default::default(),
        held: Vec::new(),
        order: Order::Deepest,
        took_shallowest: false,
        outboxes: vec![Vec::new(); inboxes.workers() as usize],
    };
    let mut events = Events::with_capacity(4);
    while !stop_is_pending() && !worker.channel.is_closed() {
        worker.search_a_batch()?;
        worker.settle()?;
        worker.exchange()?;
        if worker.queue.is_empty() {
            let is_blocked = worker.outboxes.iter().any(|outbox| !outbox.is_empty());
            // An interrupted wait is as good as a short one.
            let _ = poll.poll(&mut events, Some(if is_blocked { GLANCE_TIME } else { IDLE_TIME }));
        }
    }
    Ok(())
}

/// Which task of the queue goes next. A worker only moves down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    /// This keeps the frontier small.
    Deepest,
    /// A path is slow and may have no end. It must get on towards its budget, and the short paths must not wait for that.
    Alternating,
    /// A path has proved endless, so the search may be cut short.
    Shallowest,
}

struct Worker<'a> {
    assignment: &'a Assignment<'a>,
    channel: &'a mut Channel,
    searcher: Searcher<'a>,
    checker: Checker<'a>,
    /// By depth and id.
    queue: BTreeMap<(u32, u64), Task>,
    /// The tasks begun lately, the newer half first.
    recent: [HashSet<u64, FxBuildHasher>; 2],
    /// Not yet run on the real CPU.
    held: Vec<Finished>,
    order: Order,
    took_shallowest: bool,
    outboxes: Vec<Vec<Task>>,
}

impl Worker<'_> {
    /// `None` if another shard owns it, which will find it in this one's journal.
    fn owner(&self, task: &Task) -> Option<u32> {
        let key = Key(task.id);
        self.assignment.shard.owns(key).then(|| key.owner(self.assignment.inboxes.workers()))
    }

    fn accept(&mut self, task: Task) {
        if !self.recent.iter().any(|half| half.contains(&task.id)) && !self.assignment.set_aside.contains(&task.id) {
            self.queue.insert((task.depth, task.id), task);
        }
    }

    fn exchange(&mut self) -> Result<()> {
        let Assignment { inboxes, index, vitals, .. } = *self.assignment;
        vitals.pulse.fetch_add(1, Relaxed);
        for (peer, outbox) in (0..).zip(&mut self.outboxes) {
            inboxes.send(peer, outbox)?;
        }
        let mut tasks = inboxes.receive(index)?;
        while let Some(message) = self.channel.receive() {
            assert_eq!(message.kind, TASKS);
            tasks.extend(decode::<Vec<Task>>(&message.payload)?);
        }
        tasks.into_iter().for_each(|task| self.accept(task));
        Ok(())
    }

    fn next_task(&mut self) -> Option<Task> {
        let prefers_shallowest = match self.order {
            Order::Deepest => self.outboxes.len() > 1 && self.queue.len() < STOCK_TASKS,
            Order::Alternating => !self.took_shallowest,
            Order::Shallowest => true,
        };
        self.took_shallowest = prefers_shallowest && self.queue.len() < SHALLOW_QUEUE;
        let next = if self.took_shallowest { self.queue.pop_first() } else { self.queue.pop_last() };
        next.map(|(_, task)| task)
    }

    fn search_a_batch(&mut self) -> Result<()> {
        let (start, mut glanced, mut tests) = (Instant::now(), Duration::ZERO, 0);
        while tests < BATCH_TESTS && glanced < BATCH_TIME {
            let Some(task) = self.next_task() else { break };
            tests += self.search(&task)?;
            let elapsed = start.elapsed();
            if self.queue.is_empty() || elapsed > glanced + GLANCE_TIME {
                glanced = elapsed;
                self.exchange()?;
            }
        }
        Ok(())
    }

    /// Gives the number of tests.
    fn search(&mut self, task: &Task) -> Result<usize> {
        let Assignment { index, vitals, .. } = *self.assignment;
        if self.recent[0].len() == RECENT_TASKS {
            self.recent.swap(0, 1);
            self.recent[0].clear();
        }
        self.recent[0].insert(task.id);
        vitals.task.store(task.id, Relaxed);
        let mut found = self.searcher.search(task);
        for (test, branches) in &found.samples {
            if !self.checker.takes_branches(&found.tests[*test], branches)? {
                found.open.add(&our_fault("the call takes other branches"), 1);
            }
        }
        vitals.task.store(0, Relaxed);
        for child in &found.spawned {
            if self.owner(child) == Some(index) {
                self.accept(child.clone());
            }
        }
        if found.exhausted > 0 {
            self.order = Order::Shallowest;
        } else if found.has_paused_path {
            self.order = self.order.max(Order::Alternating);
        }
        let count = found.tests.len();
        self.held.push(Finished {
            task: task.id,
            worker: index,
            tests: found.tests,
            spawned: found.spawned,
            open: found.open,
            exhausted: found.exhausted,
            queries: found.queries,
            hard_queries: found.hard_queries,
        });
        Ok(count)
    }

    /// Checks the held tests and reports them. Only then do peers hear of the spawned tasks, so that no result waits
    /// for one that could die with this worker.
    fn settle(&mut self) -> Result<()> {
        let mut held = std::mem::take(&mut self.held);
        let all =
            held.iter().enumerate().flat_map(|(task, finished)| finished.tests.iter().map(move |test| (task, test)));
        let (tasks, tests): (Vec<usize>, Vec<&PathTest>) = all.unzip();
        for (test, how) in self.checker.differences(&tests)? {
            held[tasks[test]].open.add(&our_fault(&how), 1);
        }
        let mut spawned = Vec::new();
        for finished in held {
            spawned.extend_from_slice(&finished.spawned);
            let record = Record::Finished(finished);
            self.channel.send(record.kind(), &record.encode());
        }
        self.channel.flush_blocking()?;
        for task in spawned.into_iter().filter(fits_datagram) {
            if let Some(peer) = self.owner(&task).filter(|&peer| peer != self.assignment.index) {
                self.outboxes[peer as usize].push(task);
            }
        }
        Ok(())
    }
}

fn our_fault(how: &str) -> String {
    format!(
        "on the real CPU {how}, which is Spandrel's fault unless the code reads an uninitialised value or an address"
    )
}
