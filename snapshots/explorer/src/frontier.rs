//! The branches that a run passed whose other way would be news.

use std::collections::BTreeSet;

use spandrel_context::{Context, Edge, Goal};
use spandrel_emulator::Machine;

use crate::FastMap;

/// A comparison belongs to a jump that follows within this many bytes.
const COMPARISON_DISTANCE: u64 = 24;
/// How many visits of one jump are kept. A table of keywords has one for each.
pub(crate) const MAX_VISITS: usize = 64;

/// A wanted edge that the run passed by without a condition for it, as after a helper that returns true or false.
#[derive(Clone, Copy)]
pub(crate) struct MissedEdge {
    pub(crate) at: u64,
    /// Its place in the jump log.
    pub(crate) jump: usize,
    pub(crate) goal: Goal,
}

pub(crate) struct Frontier {
    pub(crate) in_order: Vec<MissedEdge>,
    by_address: Vec<MissedEdge>,
}

impl Frontier {
    /// Of the machine's last run.
    pub(crate) fn new(machine: &Machine, mut is_wanted: impl FnMut(Goal) -> bool) -> Self {
        let mut visits: FastMap<(u64, bool), (Option<Goal>, usize)> = FastMap::default();
        let mut in_order = Vec::new();
        for (index, &jump) in machine.jump_log().iter().enumerate().filter(|(_, jump)| !jump.symbolic) {
            let (goal, visits) = visits.entry((jump.at, jump.taken)).or_insert_with(|| {
                (other_way(machine.context(), jump.at, jump.taken).map(Goal::Edge).filter(|&goal| is_wanted(goal)), 0)
            });
            *visits += 1;
            if let Some(goal) = goal.filter(|_| *visits <= MAX_VISITS) {
                in_order.push(MissedEdge { at: jump.at, jump: index, goal });
            }
        }
        let mut by_address = in_order.clone();
        by_address.sort_by_key(|passed| passed.at);
        Self { in_order, by_address }
    }

    /// Also the wanted ways of the jumps among the `earlier` edges, which the run did not log.
    pub(crate) fn edges(
        &self,
        context: &Context,
        earlier: &[Edge],
        mut is_wanted: impl FnMut(Goal) -> bool,
    ) -> BTreeSet<Edge> {
        let logged = self
            .in_order
            .iter()
            .filter_map(|passed| if let Goal::Edge(edge) = passed.goal { Some(edge) } else { None });
        let jumps = earlier
            .iter()
            .filter(|edge| !edge.is_block() && !edge.is_choice())
            .filter_map(|edge| context.address(edge.source()));
        let ways = jumps.flat_map(|at| [true, false].map(|taken| other_way(context, at, taken))).flatten();
        logged.chain(ways.filter(|&edge| is_wanted(Goal::Edge(edge)))).collect()
    }

    /// The first visit of the jump that the comparison at this address decides.
    pub(crate) fn decided_by(&self, comparison: u64) -> Option<MissedEdge> {
        let next = self.by_address.get(self.by_address.partition_point(|passed| passed.at <= comparison))?;
        (next.at - comparison <= COMPARISON_DISTANCE).then_some(*next)
    }
}

/// `None` outside the covered modules.
pub(crate) fn edge(context: &Context, from: Option<u64>, to: u64) -> Option<Edge> {
    let site = context.site(to).filter(|_| context.module_at(to).is_some_and(|module| module.covered))?;
    let from = from.map_or(Some(Edge::ANYWHERE), |from| Some(context.site(from)?.offset))?;
    Some(Edge::branch(site.module, from, site.offset))
}

pub(crate) fn choice_edge(context: &Context, at: u64, holds: bool) -> Option<Edge> {
    edge(context, None, at).map(|block| Edge::choice(block.target(), holds))
}

/// The way that a conditional jump or a choice did not go.
pub(crate) fn other_way(context: &Context, at: u64, taken: bool) -> Option<Edge> {
    let code = context.read(at, 8);
    let prefixes =
        code.iter().take_while(|byte| matches!(byte, 0x2e | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2)).count();
    let (length, distance) = match code[prefixes..] {
        [0x70..=0x7f, distance, ..] => (2, i64::from(distance as i8)),
        [0x0f, 0x80..=0x8f, a, b, c, d, ..] => (6, i64::from(i32::from_le_bytes([a, b, c, d]))),
        [0x0f, 0x40..=0x4f | 0x90..=0x9f, ..] => return choice_edge(context, at, !taken),
        _ => return None,
    };
    let next = at + prefixes as u64 + length;
    edge(context, Some(at), if taken { next } else { next.wrapping_add_signed(distance) })
}
