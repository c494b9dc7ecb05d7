//! A run's whole coverage with few stops: trampolines set flags, from which most blocks follow.
//!
//! This holds only if a block that is entered runs on to its first jump or call, so the run must meet no signal.

use iced_x86::{Code, FlowControl, Instruction};
use spandrel_context::{Edge, ModuleId, Site};
use spandrel_image::CodeMap;

use super::{
    Text,
    arm::{branch_index, ends},
    flow::Flow,
    plan::{COUNTER_BYTES, Method, Plan},
};

/// A near call or jump that is aimed at a trampoline of its own. Nothing moves, and return addresses stay true.
pub(super) struct Probe {
    pub block: usize,
    pub end: u32,
    pub target: u32,
}

#[derive(Default)]
pub(super) struct Recording {
    pub probes: Vec<Probe>,
    /// For each block, whether the flags tell if it ran.
    pub is_told: Vec<bool>,
    /// For each block, the one that surely runs after it.
    successors: Vec<Option<usize>>,
}

fn block_index(code: &CodeMap, offset: u64) -> Option<usize> {
    code.blocks.binary_search(&offset.try_into().ok()?).ok()
}

impl Recording {
    pub(super) fn new(text: &Text, code: &CodeMap, flow: &Flow, methods: &[Method]) -> Self {
        let count = code.blocks.len();
        let mut recording = Self { probes: Vec::new(), is_told: vec![false; count], successors: vec![None; count] };
        let mut told_ways_in = vec![0; count];
        for index in (0..count).filter(|&index| text.contains(code.blocks[index])) {
            for next in recording.scan(text, code, methods, index).into_iter().flatten() {
                told_ways_in[next] += 1;
            }
        }
        for (index, &block) in code.blocks.iter().enumerate() {
            recording.is_told[index] |= flow.has_only_these_ways_in(code, block, told_ways_in[index]);
        }
        recording
    }

    /// Returns the blocks into which this one's ways will be known.
    fn scan(&mut self, text: &Text, code: &CodeMap, methods: &[Method], block: usize) -> [Option<usize>; 2] {
        let end = code.blocks.get(block + 1).map_or(text.end(), |&next| next.min(text.end()));
        let mut decoder = text.decoder(code.blocks[block]..end);
        let mut instruction = Instruction::default();
        // Until something comes that may not return.
        let mut is_sure = true;
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            let target = instruction.near_branch_target();
            let is_probed = text.contains(target as u32)
                && (instruction.code() == Code::Jmp_rel32_64 || instruction.code() == Code::Call_rel32_64 && is_sure);
            if is_probed {
                self.probes.push(Probe { block, end: instruction.next_ip32(), target: target as u32 });
                self.is_told[block] |= is_sure;
            }
            match instruction.flow_control() {
                FlowControl::Next => {}
                FlowControl::Call | FlowControl::IndirectCall | FlowControl::Interrupt => is_sure = false,
                FlowControl::UnconditionalBranch if is_probed => return [block_index(code, target), None],
                FlowControl::UnconditionalBranch => {
                    return self.goes_on(block, block_index(code, target).filter(|_| is_sure));
                }
                FlowControl::ConditionalBranch => {
                    let flagged = branch_index(code, instruction.ip32())
                        .filter(|&index| matches!(methods[index], Method::Detour(_)));
                    self.is_told[block] |= is_sure && flagged.is_some();
                    return flagged.map_or([None; 2], |index| {
                        ends(code.branches[index]).map(|end| block_index(code, end.into()))
                    });
                }
                _ => return [None; 2],
            }
        }
        self.goes_on(block, block_index(code, end.into()).filter(|_| is_sure))
    }

    fn goes_on(&mut self, block: usize, successor: Option<usize>) -> [Option<usize>; 2] {
        self.successors[block] = successor;
        [successor, None]
    }
}

/// Adds to the edges that traps have told of those that follow from the counters and flags in `data`.
pub(super) fn complete(module: ModuleId, code: &CodeMap, plan: &Plan, data: &[u8], edges: &mut Vec<Edge>) {
    let Some(recording) = &plan.recording else { return };
    let (counters, flags) = data.split_at((plan.flag_offset(0) - plan.counter_offset(0)) as usize);
    let is_set = |flag: usize| flags[flag] != 0;
    let trapped = edges.iter().filter(|edge| edge.module == module);
    let mut entered: Vec<_> = trapped.filter_map(|edge| block_index(code, edge.to.into())).collect();

    for (index, detour) in plan.detours.iter().enumerate() {
        for way in (0..2).filter(|way| is_set(2 * index + way)) {
            let edge = Edge::branch(module, detour.branch.at, ends(detour.branch)[way]);
            let counted_down = |counter: u32| counters[(counter * COUNTER_BYTES) as usize..].first_chunk();
            let turns =
                detour.counters[way].and_then(counted_down).map_or(1, |left| u32::from_le_bytes(*left).wrapping_neg());
            edges.extend((0..=edge.taken(turns).bucket).map(|bucket| Edge { bucket, ..edge }));
            entered.extend(block_index(code, edge.to.into()));
            entered.extend(code.blocks.partition_point(|&block| block <= edge.from).checked_sub(1));
        }
    }
    for (flag, probe) in (2 * plan.detours.len()..).zip(&recording.probes) {
        if is_set(flag) {
            entered.extend([probe.block].into_iter().chain(block_index(code, probe.target.into())));
        }
    }

    let mut is_listed = vec![false; code.blocks.len()];
    while let Some(block) = entered.pop() {
        if !std::mem::replace(&mut is_listed[block], true) {
            edges.push(Edge::block(Site { module, offset: code.blocks[block] }));
            entered.extend(recording.successors[block]);
        }
    }
}
