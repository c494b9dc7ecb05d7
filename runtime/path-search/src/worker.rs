//! A worker: it searches the prefixes that it owns, has their tests checked, and passes on what they spawn.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use spandrel_context::Task;
use spandrel_core::paths::{Baseline, Finished, Record, Routing};
use spandrel_workers::{Heartbeat, Link, decode, stop_is_pending};

use crate::inboxes::Inboxes;
use crate::queue::{Order, Queue};

/// The one kind of message that a worker gets. What it sends are records, under their own kinds.
pub(crate) const TASKS: u16 = 1;

/// Results are held until a batch is worth its process.
const BATCH_TESTS: usize = 2048;
const BATCH_TIME: Duration = Duration::from_millis(100);
/// How often a busy worker looks for messages, and a blocked one tries its sockets again.
const GLANCE_TIME: Duration = Duration::from_millis(4);
const IDLE_TIME: Duration = Duration::from_millis(100);

/// What knows the function under test.
pub trait Explorer {
    /// Searches below one prefix. The worker fills in its own number.
    fn explore(&mut self, task: &Task) -> Result<Explored>;

    /// Runs the tests on the real CPU, and notes in `open` those that go differently.
    fn check(&mut self, batch: &mut [Finished]) -> Result<()>;
}

pub struct Explored {
    pub finished: Finished,
    /// One of the spawned tasks goes on with a path that this one began.
    pub has_paused_path: bool,
    /// Its tests must not wait in a batch, since the next task may take long.
    pub is_urgent: bool,
}

pub struct Worker<'a> {
    link: &'a mut Link,
    index: u32,
    routing: Routing,
    inboxes: &'a Inboxes,
    set_aside: &'a BTreeSet<u64>,
    queue: Queue,
    outboxes: Vec<Vec<Task>>,
}

impl<'a> Worker<'a> {
    pub(crate) fn new(
        link: &'a mut Link,
        index: u32,
        routing: Routing,
        inboxes: &'a Inboxes,
        set_aside: &'a BTreeSet<u64>,
    ) -> Self {
        let (queue, outboxes) = (Queue::new(routing.workers > 1), vec![Vec::new(); routing.workers as usize]);
        Self { link, index, routing, inboxes, set_aside, queue, outboxes }
    }

    /// An explorer beats it for as long as it gets on.
    pub fn heartbeat(&self) -> Rc<Heartbeat> {
        self.link.heartbeat.clone()
    }

    /// Works until it is asked to stop.
    pub fn run(mut self, baseline: Baseline, explorer: &mut impl Explorer) -> Result<()> {
        self.send(&Record::Baseline(baseline));
        let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(4));
        self.link.channel.register(poll.registry(), Token(0))?;
        poll.registry().register(&mut SourceFd(&self.inboxes.read_end(self.index)), Token(1), Interest::READABLE)?;
        while !stop_is_pending() && !self.link.channel.is_closed() {
            let mut batch = self.search_a_batch(explorer)?;
            explorer.check(&mut batch)?;
            self.report(batch)?;
            self.exchange()?;
            if self.queue.is_empty() {
                let is_blocked = self.outboxes.iter().any(|outbox| !outbox.is_empty());
                // An interrupted wait is as good as a short one.
                let _ = poll.poll(&mut events, Some(if is_blocked { GLANCE_TIME } else { IDLE_TIME }));
            }
        }
        Ok(())
    }

    fn send(&mut self, record: &Record) {
        self.link.channel.send(record.kind(), &record.encode());
    }

    fn accept(&mut self, task: Task) {
        if !self.set_aside.contains(&task.id) {
            self.queue.push(task);
        }
    }

    fn exchange(&mut self) -> Result<()> {
        self.link.heartbeat.beat();
        for (peer, outbox) in (0..).zip(&mut self.outboxes) {
            self.inboxes.send(peer, outbox)?;
        }
        let mut tasks = self.inboxes.receive(self.index)?;
        while let Some(message) = self.link.channel.receive() {
            assert_eq!(message.kind, TASKS);
            tasks.extend(decode::<Vec<Task>>(&message.payload)?);
        }
        tasks.into_iter().for_each(|task| self.accept(task));
        Ok(())
    }

    fn search_a_batch(&mut self, explorer: &mut impl Explorer) -> Result<Vec<Finished>> {
        let (start, mut glanced, mut tests, mut batch) = (Instant::now(), Duration::ZERO, 0, Vec::new());
        while tests < BATCH_TESTS && glanced < BATCH_TIME {
            let Some(task) = self.queue.pop() else { break };
            let (finished, is_urgent) = self.search(explorer, &task)?;
            tests += finished.tests.len();
            batch.push(finished);
            if is_urgent {
                break;
            }
            let elapsed = start.elapsed();
            if self.queue.is_empty() || elapsed > glanced + GLANCE_TIME {
                glanced = elapsed;
                self.exchange()?;
            }
        }
        Ok(batch)
    }

    fn search(&mut self, explorer: &mut impl Explorer, task: &Task) -> Result<(Finished, bool)> {
        self.link.heartbeat.set_task(Some(task.id));
        let Explored { finished, has_paused_path, is_urgent } = explorer.explore(task)?;
        self.link.heartbeat.set_task(None);
        for child in &finished.spawned {
            if self.routing.owner(child) == Some(self.index) {
                self.accept(child.clone());
            }
        }
        if finished.exhausted > 0 {
            self.queue.switch_to(Order::Shallowest);
        } else if has_paused_path {
            self.queue.switch_to(Order::Alternating);
        }
        Ok((Finished { worker: self.index, ..finished }, is_urgent))
    }

    /// Peers hear of the spawned tasks only afterwards, so that no result waits for one that could die with this worker.
    fn report(&mut self, batch: Vec<Finished>) -> Result<()> {
        for finished in batch {
            for task in finished.spawned.iter().filter(|task| Routing::goes_by_peers(task)) {
                if let Some(peer) = self.routing.owner(task).filter(|peer| *peer != self.index) {
                    self.outboxes[peer as usize].push(task.clone());
                }
            }
            self.send(&Record::Finished(finished));
        }
        Ok(self.link.channel.flush_blocking()?)
    }
}
