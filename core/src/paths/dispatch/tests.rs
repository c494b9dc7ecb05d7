use alloc::collections::VecDeque;

use super::*;
use crate::partition::{Key, Shard};
use crate::paths::{Finished, Request, Started};
use crate::random::Random;

const WORKERS: u32 = 3;
const ROUTING: Routing = Routing { shard: Shard::ALONE, workers: WORKERS };
const DEPTH: u32 = 5;

fn new_search() -> Search {
    let (request, shard) = (Request::default(), Shard::ALONE);
    Search::new(&Started {
        request,
        identity: [0; 32],
        shard,
        workers: WORKERS,
        unix_milliseconds: 0,
        goals: Vec::new(),
        assumed: Vec::new(),
    })
}

fn report(finished: Finished) -> Report {
    Report { record: Record::Finished(finished), payload: None }
}

/// A full binary tree, in which some tasks are too large to go from worker to worker.
fn children(task: &Task) -> Vec<Task> {
    let child = |way| {
        let id = Key(task.id).then(way).0;
        let model = vec![0; if id.is_multiple_of(5) { Routing::DATAGRAM_BYTES / 8 } else { 0 }];
        Task { id, depth: task.depth + 1, model, ..Task::default() }
    };
    (0..2).filter(|_| task.depth < DEPTH).map(child).collect()
}

/// Behaves as a real one does: it goes on with its own children at once, and passes on others once it has reported.
#[derive(Default)]
struct Worker {
    queue: Vec<Task>,
    begun: BTreeSet<u64>,
    refused: BTreeSet<u64>,
    held: Vec<Finished>,
    sent: VecDeque<Finished>,
    outbox: Vec<Task>,
}

struct World {
    search: Search,
    dispatcher: Dispatcher,
    workers: [Worker; WORKERS as usize],
    journal: Vec<Record>,
}

impl World {
    fn act(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::Journal(report) => self.journal.push(report.record),
                Action::Deliver { worker, tasks } => self.workers[worker as usize].queue.extend(tasks),
            }
        }
    }

    fn hear(&mut self, index: usize) -> bool {
        let Some(finished) = self.workers[index].sent.pop_front() else { return false };
        let actions = self.dispatcher.report(&mut self.search, report(finished));
        self.act(actions);
        true
    }

    fn lose(&mut self, index: usize, task: Option<u64>) {
        (0..self.workers.len()).for_each(|index| while self.hear(index) {});
        let actions = self.dispatcher.lost(&mut self.search, task, "killed");
        self.workers[index] = Worker { refused: self.dispatcher.set_aside().clone(), ..Worker::default() };
        self.act(actions);
    }

    fn step(&mut self, random: &mut Random, deadly: u64) {
        let index = random.below(self.workers.len());
        let (worker, is_own) = (&mut self.workers[index], |task: &Task| ROUTING.owner(task) == Some(index as u32));
        match random.below(40) {
            0 => self.lose(index, None),
            1..10 => drop(self.hear(index)),
            10..16 => {
                let spawned = worker.held.iter().flat_map(|finished| finished.spawned.clone());
                worker.outbox.extend(spawned.filter(|task| !is_own(task) && Routing::goes_by_peers(task)));
                worker.sent.extend(worker.held.drain(..));
            }
            16..24 => {
                let Some(task) = worker.outbox.pop() else { return };
                self.workers[ROUTING.owner(&task).unwrap() as usize].queue.push(task);
            }
            _ => match worker.queue.pop().filter(|task| !worker.refused.contains(&task.id)) {
                Some(task) if task.id == deadly => self.lose(index, Some(deadly)),
                Some(task) if worker.begun.insert(task.id) => {
                    worker.queue.extend(children(&task).into_iter().filter(is_own));
                    worker.held.push(Finished { task: task.id, spawned: children(&task), ..Finished::default() });
                }
                _ => {}
            },
        }
    }
}

#[test]
fn whatever_is_lost_or_late_each_task_is_journaled_once_and_after_its_parent() {
    // It ends every worker that takes it, and has 6 tasks below it.
    let deadly = Key::EMPTY.then(0).then(1).then(1).0;
    for seed in 0..100 {
        let (search, dispatcher) = (new_search(), Dispatcher::new(ROUTING, None));
        let mut world = World { search, dispatcher, workers: Default::default(), journal: Vec::new() };
        world.act(world.dispatcher.deliver(&world.search, world.search.frontier()));
        let mut random = Random::new(seed, 0);
        let stop = (0..100_000).find_map(|_| {
            world.step(&mut random, deadly);
            world.dispatcher.stop(&world.search, Duration::ZERO)
        });
        assert_eq!(stop, Some(Stop::Finished), "seed {seed}");
        let mut open = BTreeSet::from([Key::EMPTY.0]);
        for record in &world.journal {
            match record {
                Record::Finished(finished) => {
                    assert!(open.remove(&finished.task), "seed {seed}");
                    open.extend(finished.spawned.iter().map(|task| task.id));
                }
                Record::SetAside(aside) => assert!(aside.task == deadly && open.remove(&deadly), "seed {seed}"),
                other => panic!("{other:?}"),
            }
        }
        assert_eq!((open.len(), world.journal.len(), world.search.reasons().len()), (0, 63 - 6, 1), "seed {seed}");
    }
}

#[test]
fn a_search_that_cannot_be_complete_goes_on_only_as_long_as_was_asked() {
    let stops = |limit: Option<u64>, exhausted| {
        let (mut search, mut dispatcher) = (new_search(), Dispatcher::new(ROUTING, limit.map(Duration::from_secs)));
        let spawned = children(&Task::default());
        dispatcher
            .report(&mut search, report(Finished { task: Key::EMPTY.0, spawned, exhausted, ..Finished::default() }));
        [5, 25, 26, 60].map(|seconds| dispatcher.stop(&search, Duration::from_secs(seconds)))
    };
    assert_eq!(stops(None, 0), [None; 4]);
    assert_eq!(stops(None, 1), [None, None, Some(Stop::Exhausted), Some(Stop::Exhausted)]);
    assert_eq!(stops(Some(60), 1), [None, None, None, Some(Stop::Time)]);
}
