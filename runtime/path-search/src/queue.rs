//! The tasks that one worker has to do, and their order.

use std::collections::{BTreeMap, HashSet};

use rustc_hash::FxBuildHasher;
use spandrel_context::Task;

/// A copy of a task comes only just after a worker has been replaced, so recent ids are enough to tell it.
const RECENT_TASKS: usize = 14_000;
/// Short paths go first only while the queue is below this.
const SHALLOW_QUEUE: usize = 10_000;
/// Peers pass tasks on only after a batch. A worker with fewer than this would run dry meanwhile, so it takes shallow
/// tasks, which spawn the most.
const STOCK_TASKS: usize = 1000;

/// Which task goes next. A queue only moves down this list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    /// This keeps the frontier small.
    #[default]
    Deepest,
    /// A path is slow and may have no end. It must get on towards its budget, and the short paths must not wait for that.
    Alternating,
    /// A path has proved endless, so the search may be cut short.
    Shallowest,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// By depth and id.
    tasks: BTreeMap<(u32, u64), Task>,
    /// The first task to come with each outcome of each decision goes before all others, so that no branch waits for
    /// the paths under its neighbour.
    pioneers: BTreeMap<(u32, u64), Task>,
    edges: HashSet<u32, FxBuildHasher>,
    /// The tasks begun lately, the newer half first.
    recent: [HashSet<u64, FxBuildHasher>; 2],
    has_peers: bool,
    order: Order,
    took_shallowest: bool,
}

impl Queue {
    pub(crate) fn new(has_peers: bool) -> Self {
        Self { has_peers, ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.pioneers.is_empty()
    }

    pub(crate) fn push(&mut self, task: Task) {
        let key = (task.depth, task.id);
        if !self.recent.iter().any(|half| half.contains(&task.id)) && !self.pioneers.contains_key(&key) {
            let tasks = if self.edges.insert(task.edge) { &mut self.pioneers } else { &mut self.tasks };
            tasks.insert(key, task);
        }
    }

    pub(crate) fn switch_to(&mut self, order: Order) {
        self.order = self.order.max(order);
    }

    pub(crate) fn pop(&mut self) -> Option<Task> {
        let prefers_shallowest = match self.order {
            Order::Deepest => self.has_peers && self.tasks.len() < STOCK_TASKS,
            Order::Alternating => !self.took_shallowest,
            Order::Shallowest => true,
        };
        self.took_shallowest = prefers_shallowest && self.tasks.len() < SHALLOW_QUEUE;
        let other = || if self.took_shallowest { self.tasks.pop_first() } else { self.tasks.pop_last() };
        let (_, task) = self.pioneers.pop_first().or_else(other)?;
        if self.recent[0].len() == RECENT_TASKS {
            self.recent.swap(0, 1);
            self.recent[0].clear();
        }
        self.recent[0].insert(task.id);
        Some(task)
    }
}
