//! The edges of one run, as its traps report them.

use spandrel_context::Edge;

use super::{
    covered::Traps,
    hit::{Hit, Turns},
};
use crate::{hash::HashMap, kernel::Tid};

/// How often a trap on a jump is put up with in one run, in the hope of seeing the jump go the other way.
const JUMP_TRAP_HITS: u32 = 64;
/// The same, for a jump that is a watch's goal.
const GOAL_JUMP_TRAP_HITS: u32 = 8192;

/// The loop counters of one address space.
#[derive(Clone, Default)]
pub(crate) struct LoopCounters {
    /// For each counter that has run out, by address, the turns at which it next does.
    turns_awaited: HashMap<u64, u32>,
    /// Threads would race for them.
    pub are_stopped: bool,
}

#[derive(Default)]
pub(crate) struct EdgeCollector {
    /// `None` leaves the program's code as it is.
    pub traps: Option<Traps>,
    /// In no order, and with repeats.
    pub edges: Vec<Edge>,
    pub goal_count: u32,
    pub had_threads: bool,
    /// The run did something that `Traps::Flags` cannot follow, and was given up.
    pub has_given_up: bool,
    /// For each trap on a jump, how often it was hit and where the jump first went.
    jump_trap_hits: HashMap<u64, (u32, u32)>,
    /// The last trap was on a jump, and counted the goal.
    jump_counted_goal: bool,
}

impl EdgeCollector {
    pub(crate) fn new(traps: Option<Traps>) -> Self {
        Self { traps, ..Self::default() }
    }

    /// Control has gone a way that no flag shows: to a signal handler, another task or other code.
    pub(crate) fn note_unflagged_flow(&mut self) {
        self.has_given_up = self.traps == Some(Traps::Flags);
    }

    /// Notes the bucket that a loop has reached, and sets its counter for the next.
    pub(crate) fn on_turns(&mut self, tid: Tid, counters: &mut LoopCounters, Turns { edge, counter, initial }: Turns) {
        let awaited = counters.turns_awaited.entry(counter).or_insert(initial);
        let turns = std::mem::take(awaited);
        if turns > 0 && !counters.are_stopped {
            self.edges.push(edge.taken(turns));
            if turns < 1 << Edge::LAST_BUCKET {
                *awaited = 2 * turns;
                tid.write(counter, &turns.to_le_bytes());
            }
        }
    }

    /// Notes the edges, counts the goal, and says whether the trap has more to tell.
    pub(crate) fn on_hit(&mut self, hit: &Hit, address: u64) -> bool {
        self.edges.extend(&hit.edges);
        let mut hits_allowed = JUMP_TRAP_HITS;
        let mut keep = false;
        if let Some(Traps::UnlearntAnd(goal)) = self.traps {
            let edge = Edge { bucket: 0, ..goal };
            // The jump's trap has already counted the way into a block that only this jump leads to.
            let is_counted = self.jump_counted_goal && !hit.guards_both_ways;
            let is_goal = hit.edges.contains(&edge);
            self.jump_counted_goal = is_goal && hit.guards_both_ways;
            self.goal_count += u32::from(is_goal && !is_counted);
            if self.goal_count < 1 << goal.bucket.min(Edge::LAST_BUCKET) {
                keep = is_goal;
                if hit.edges.iter().any(|way| (way.module, way.from) == (goal.module, goal.from)) {
                    hits_allowed = GOAL_JUMP_TRAP_HITS;
                }
            }
        }
        if let Some(way) = hit.edges.last().filter(|_| hit.guards_both_ways) {
            let (hits, first_way) = self.jump_trap_hits.entry(address).or_insert((0, way.to));
            *hits += 1;
            keep |= *hits < hits_allowed && (*first_way == way.to || hits_allowed == GOAL_JUMP_TRAP_HITS);
        }
        keep
    }
}
