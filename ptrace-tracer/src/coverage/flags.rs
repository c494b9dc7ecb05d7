//! Reads a run's edges from the flags and counters that its trampolines have set.

use spandrel_context::{Edge, ModuleId, Site};
use spandrel_image::CodeMap;

use super::{
    plan::{COUNTER_BYTES, Plan},
    text::block_index,
};

/// Adds to the edges that traps have told of those that follow from the counters and flags in `data`.
pub(super) fn complete(module: ModuleId, code: &CodeMap, plan: &Plan, data: &[u8], edges: &mut Vec<Edge>) {
    let Some(flag_plan) = &plan.flag_plan else { return };
    let (counters, flags) = data.split_at((plan.flag_offset(0) - plan.counter_offset(0)) as usize);
    let is_set = |flag: usize| flags[flag] != 0;
    let trapped = edges.iter().filter(|edge| edge.module == module);
    let mut entered: Vec<_> = trapped.filter_map(|edge| block_index(code, edge.to.into())).collect();

    for (index, detour) in plan.detours.iter().enumerate() {
        for way in (0..2).filter(|way| is_set(2 * index + way)) {
            let edge = Edge::branch(module, detour.from, detour.ends[way]);
            let counted_down = |counter: u32| counters[(counter * COUNTER_BYTES) as usize..].first_chunk();
            let turns =
                detour.counters[way].and_then(counted_down).map_or(1, |left| u32::from_le_bytes(*left).wrapping_neg());
            edges.extend((0..=edge.taken(turns).bucket).map(|bucket| Edge { bucket, ..edge }));
            entered.extend(block_index(code, edge.to.into()));
            entered.extend(code.blocks.partition_point(|&block| block <= edge.from).checked_sub(1));
        }
    }
    for (flag, probe) in (2 * plan.detours.len()..).zip(&flag_plan.probes) {
        if is_set(flag) {
            entered.extend([probe.block].into_iter().chain(block_index(code, probe.target.into())));
        }
    }

    let mut is_listed = vec![false; code.blocks.len()];
    while let Some(block) = entered.pop() {
        if !std::mem::replace(&mut is_listed[block], true) {
            edges.push(Edge::block(Site { module, offset: code.blocks[block] }));
            entered.extend(flag_plan.successors[block]);
        }
    }
}
