//! Chooses, for each conditional jump, how to learn which way it went without stopping on the way already known.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction};

use spandrel_image::{Branch, CodeMap};

use super::{
    flow::Flow,
    loops,
    probes::{FlagPlan, Probe},
    text::Text,
};
use crate::{hash::HashMap, kernel::PAGE};

pub(super) const NEAR_JUMP_BYTES: u32 = 5;
pub(super) const SHORT_JUMP_BYTES: u32 = 2;
/// The instructions that count a turn, of which the last is a trap.
const COUNTING_BYTES: u32 = 9;
pub(super) const COUNTER_BYTES: u32 = 4;
/// The instruction that sets a flag.
const FLAGGING_BYTES: u32 = 7;
/// The instruction that counts a call.
const CALL_COUNTING_BYTES: u32 = 6;
const PROBE_BYTES: u32 = FLAGGING_BYTES + CALL_COUNTING_BYTES + NEAR_JUMP_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// Nothing else leads to either end, so the traps on the blocks tell.
    Ends,
    /// The jump is replaced by one to a trampoline, which has a trap for each way.
    Detour(usize),
    /// The jump is aimed at a trap in the padding here. Nothing else leads to the block after it.
    Pad(u32),
    /// No room for any of those: a trap sits on the jump itself, and we work out where it goes.
    Trap,
}

/// A trampoline is: the instructions before the jump, the jump, a trap, the instructions after it, a jump back,
/// a trap, and a jump to the original goal. Where a way is counted, that follows its trap.
pub(super) struct Detour {
    pub branch: Branch,
    /// The instructions that move: the jump, and neighbours if it is too short to hold a near jump.
    pub window: Range<u32>,
    /// Padding that holds the near jump, if the window cannot.
    pub hop: Option<u32>,
    /// Where the window has displacements from `rip`.
    pub displacements: Vec<u32>,
    /// Among the module's trampolines.
    pub start: u32,
    /// By way, among the module's counters.
    pub counters: [Option<u32>; 2],
    /// Each way sets a flag in place of its trap.
    pub sets_flags: bool,
}

impl Detour {
    pub(super) fn before(&self) -> Range<u32> {
        self.window.start..self.branch.at
    }

    pub(super) fn after(&self) -> Range<u32> {
        self.branch.fallthrough..self.window.end
    }

    /// Way 0 falls through, and way 1 is taken.
    pub(super) fn trap(&self, way: usize) -> u32 {
        match way {
            0 => self.start + self.before().len() as u32 + SHORT_JUMP_BYTES,
            _ => self.last_trap(0) + 1 + self.after().len() as u32 + NEAR_JUMP_BYTES,
        }
    }

    /// The counter's trap, if the way has a counter.
    pub(super) fn last_trap(&self, way: usize) -> u32 {
        self.trap(way)
            + (if self.sets_flags { FLAGGING_BYTES - 1 } else { 0 })
            + self.counters[way].map_or(0, |_| COUNTING_BYTES)
    }

    fn end(&self) -> u32 {
        self.last_trap(1) + 1 + NEAR_JUMP_BYTES
    }
}

#[derive(Default)]
pub(super) struct Plan {
    /// For each branch of the code map.
    pub methods: Vec<Method>,
    /// One for each `Method::Detour`, in the same order.
    pub detours: Vec<Detour>,
    /// The branch that each pad belongs to.
    pub pads: HashMap<u32, usize>,
    /// For a block that only one branch leads to, that branch, unless it has a detour.
    pub sole_sources: HashMap<u32, usize>,
    /// For a block whose start lies in a detour's window, that branch.
    pub moved_blocks: HashMap<u32, usize>,
    /// With flags, the last is that of all calls.
    pub counters: u32,
    pub flag_plan: Option<FlagPlan>,
}

impl Plan {
    /// A plan `with_flags` has a detour wherever one fits.
    pub(super) fn new(text: &Text, code: &CodeMap, with_flags: bool) -> Self {
        let mut flow = Flow::of(text, code);
        let mut plan = Self { flag_plan: with_flags.then(FlagPlan::default), ..Self::default() };
        for (index, &branch) in code.branches.iter().enumerate() {
            // A jump table often shares its default case with a jump, but hardly ever the block after one.
            let sole_fallthrough = flow.has_one_direct_way_in(code, branch.fallthrough);
            let sole_taken =
                flow.has_one_direct_way_in(code, branch.taken) && !flow.may_be_jumped_to(code, branch.taken);
            let counted = loops::counted_ways(text, code, &flow, branch);
            let ends_tell = sole_fallthrough && sole_taken;
            let method = if !text.contains(branch.at) {
                Method::Trap
            } else if ends_tell && counted == [false; 2] && !with_flags {
                Method::Ends
            } else if let Some(detour) = plan.make_detour(text, code, &mut flow, branch, counted) {
                if !detour.after().is_empty() {
                    plan.moved_blocks.insert(branch.fallthrough, index);
                }
                plan.detours.push(detour);
                Method::Detour(plan.detours.len() - 1)
            } else if ends_tell {
                Method::Ends
            } else {
                sole_fallthrough
                    .then(|| flow.take_padding(branch.fallthrough, 1))
                    .flatten()
                    .map_or(Method::Trap, Method::Pad)
            };
            if let Method::Pad(pad) = method {
                plan.pads.insert(pad, index);
            }
            if !matches!(method, Method::Detour(_)) {
                let ends = [(branch.fallthrough, sole_fallthrough), (branch.taken, sole_taken)];
                plan.sole_sources.extend(ends.iter().filter(|(_, is_sole)| *is_sole).map(|&(end, _)| (end, index)));
            }
            plan.methods.push(method);
        }
        let has_detour: Vec<_> = plan.methods.iter().map(|method| matches!(method, Method::Detour(_))).collect();
        plan.counters += u32::from(with_flags);
        plan.flag_plan = with_flags.then(|| FlagPlan::new(text, code, &flow, &has_detour));
        plan
    }

    fn probes(&self) -> &[Probe] {
        self.flag_plan.as_ref().map_or(&[], |flag_plan| &flag_plan.probes)
    }

    /// The probes' trampolines follow those of the detours.
    pub(super) fn probe_offset(&self, probe: usize) -> u32 {
        self.detours.last().map_or(0, Detour::end) + probe as u32 * PROBE_BYTES
    }

    pub(super) fn probe_at(&self, offset: u64) -> Option<&Probe> {
        self.probes().get((offset.checked_sub(self.probe_offset(0).into())? / u64::from(PROBE_BYTES)) as usize)
    }

    /// Counters and flags keep off the pages of code, where each write would stall the processor.
    pub(super) fn counter_offset(&self, counter: u32) -> u32 {
        self.probe_offset(self.probes().len()).next_multiple_of(PAGE as u32) + counter * COUNTER_BYTES
    }

    /// Each detour has two flags, and then each probe one.
    pub(super) fn flag_offset(&self, flag: usize) -> u32 {
        self.counter_offset(self.counters) + flag as u32
    }

    pub(super) fn area_bytes(&self) -> u32 {
        self.flag_offset(if self.flag_plan.is_some() { 2 * self.detours.len() + self.probes().len() } else { 0 })
    }

    fn make_detour(
        &mut self,
        text: &Text,
        code: &CodeMap,
        flow: &mut Flow,
        branch: Branch,
        counted: [bool; 2],
    ) -> Option<Detour> {
        let (window, start, sets_flags) =
            (branch.at..branch.fallthrough, self.probe_offset(0), self.flag_plan.is_some());
        let narrow = |hop| Detour {
            branch,
            window: window.clone(),
            hop,
            displacements: Vec::new(),
            start,
            counters: [None; 2],
            sets_flags,
        };
        let sole_fallthrough = flow.has_one_direct_way_in(code, branch.fallthrough);
        let may_move_next = sole_fallthrough && !flow.may_be_jumped_to(code, branch.fallthrough);
        let claimed_end = self.detours.last().map_or(0, |previous| previous.window.end);
        let mut detour = narrow(None);
        if !widen(&mut detour, text, code, claimed_end, may_move_next) {
            // Padding is scarce, and a pad takes less of it.
            if sole_fallthrough && counted == [false; 2] && !sets_flags {
                return None;
            }
            detour = narrow(Some(flow.take_padding(branch.at + SHORT_JUMP_BYTES, NEAR_JUMP_BYTES)?));
        }
        detour.counters = counted.map(|is_counted| {
            self.counters += u32::from(is_counted);
            is_counted.then(|| self.counters - 1)
        });
        Some(detour)
    }
}

/// An instruction that does the same elsewhere, given a new displacement.
struct Movable {
    range: Range<u32>,
    displacement: Option<u32>,
}

/// `None` stands for one that cannot move. A call cannot: its return address must be one that unwinders know.
fn instructions(text: &Text, range: Range<u32>) -> Vec<Option<Movable>> {
    let mut decoder = text.decoder(range);
    let mut instruction = Instruction::default();
    let mut found = Vec::new();
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        let start = instruction.ip() as u32;
        let displacement = instruction
            .is_ip_rel_memory_operand()
            .then(|| start + decoder.get_constant_offsets(&instruction).displacement_offset() as u32);
        let movable = Movable { range: start..instruction.next_ip() as u32, displacement };
        found.push((instruction.flow_control() == FlowControl::Next).then_some(movable));
    }
    found
}

/// Takes neighbouring instructions into the window until it can hold a near jump, and says whether it can.
fn widen(detour: &mut Detour, text: &Text, code: &CodeMap, claimed_end: u32, may_move_next: bool) -> bool {
    const LONGEST_INSTRUCTION: u32 = 15;
    let is_wide = |detour: &Detour| detour.window.len() >= NEAR_JUMP_BYTES as usize;
    let Branch { at, fallthrough, .. } = detour.branch;
    if is_wide(detour) {
        return true;
    }
    let next_block = code.blocks.partition_point(|&block| block <= at);
    let block = code.blocks[..next_block].last().map_or(at, |&block| block.max(claimed_end).max(text.start));
    let mut neighbours: Vec<_> = instructions(text, block..at).into_iter().rev().map_while(|movable| movable).collect();
    if may_move_next {
        let limit = code.blocks.get(next_block + 1).map_or(text.end(), |&block| block.min(text.end()));
        let after = fallthrough..limit.min(fallthrough + 2 * LONGEST_INSTRUCTION);
        neighbours.extend(instructions(text, after).into_iter().map_while(|movable| movable));
    }
    neighbours.into_iter().any(|movable| {
        detour.window = detour.window.start.min(movable.range.start)..detour.window.end.max(movable.range.end);
        detour.displacements.extend(movable.displacement);
        is_wide(detour)
    })
}
