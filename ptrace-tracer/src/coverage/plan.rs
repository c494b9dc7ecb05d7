//! Chooses, for each conditional jump and each choice, how to learn which way it went without stopping on the way
//! already known.

use spandrel_image::{Branch, CodeMap};

use super::{
    counting::{are_flags_dead, turning_ways},
    detour::{Detour, FLAGGING_BYTES, SHORT_JUMP_BYTES},
    flow::Flow,
    probes::{FlagPlan, Probe},
    text::{Text, ends},
    windows::{NEAR_JUMP_BYTES, Window},
};
use crate::{hash::HashMap, kernel::PAGE};

pub(super) const COUNTER_BYTES: u32 = 4;
/// The instruction that counts a call.
const CALL_COUNTING_BYTES: u32 = 6;
const PROBE_BYTES: u32 = FLAGGING_BYTES + CALL_COUNTING_BYTES + NEAR_JUMP_BYTES;

/// What a plan tells besides the edges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    TurnsOfLoops,
    /// How often each way is taken.
    Counts,
    /// The same, with flags in place of traps.
    Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// Nothing else leads to either end, so the traps on the blocks tell.
    Ends,
    /// The instruction is replaced by a jump to a trampoline, which has a trap for each way.
    Detour(usize),
    /// The jump is aimed at a trap in the padding here. Nothing else leads to the block after it.
    Pad(u32),
    /// No room for any of those: a trap sits on the jump itself, and we work out where it goes.
    Trap,
}

#[derive(Default)]
pub(super) struct Plan {
    /// For each branch of the code map.
    pub methods: Vec<Method>,
    /// For each choice of the code map, its detour. One with no room for that is no edge.
    pub choices: Vec<Option<usize>>,
    /// In the order of their windows.
    pub detours: Vec<Detour>,
    /// The branch that each pad belongs to.
    pub pads: HashMap<u32, usize>,
    /// For a block that only one branch leads to, that branch, unless it has a detour.
    pub sole_sources: HashMap<u32, usize>,
    /// For a block whose start lies in a detour's window, that branch.
    pub moved_blocks: HashMap<u32, usize>,
    /// With flags, the last is that of all calls.
    pub counters: u32,
    /// Those that count calls and turns of loops.
    pub step_counters: Vec<u32>,
    pub flag_plan: Option<FlagPlan>,
}

impl Plan {
    pub(super) fn new(text: &Text, code: &CodeMap, detail: Detail) -> Self {
        let mut planner = Planner { plan: Self::default(), text, code, flow: Flow::of(text, code), detail };
        planner.plan.choices = vec![None; code.choices.len()];
        let windows = Window::around_choices(text, code).into_iter().enumerate();
        let mut choices = windows.filter_map(|(index, room)| Some((index, room?))).peekable();
        for branch in code.branches.iter().map(Some).chain([None]) {
            let is_due = |(index, _): &(usize, _)| branch.is_none_or(|branch| code.choices[*index] < branch.at);
            while let Some((index, (next, window))) = choices.next_if(is_due) {
                let detour = Detour::of_choice(text, code.choices[index], next, window);
                planner.plan.choices[index] = Some(planner.add_detour(detour, [false; 2]));
            }
            if let Some(&branch) = branch {
                planner.add_branch(branch, choices.peek().map_or(u32::MAX, |(_, (_, window))| window.range.start));
            }
        }
        let Planner { mut plan, flow, .. } = planner;
        if detail == Detail::Flags {
            let has_detour: Vec<_> = plan.methods.iter().map(|method| matches!(method, Method::Detour(_))).collect();
            plan.new_counter(true);
            plan.flag_plan = Some(FlagPlan::new(text, code, &flow, &has_detour));
        }
        plan
    }

    fn new_counter(&mut self, counts_steps: bool) -> u32 {
        self.step_counters.extend(counts_steps.then_some(self.counters));
        self.counters += 1;
        self.counters - 1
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
}

struct Planner<'a> {
    plan: Plan,
    text: &'a Text<'a>,
    code: &'a CodeMap,
    flow: Flow,
    detail: Detail,
}

impl Planner<'_> {
    /// Its window must end by `limit`.
    fn add_branch(&mut self, branch: Branch, limit: u32) {
        let (text, code, index) = (self.text, self.code, self.plan.methods.len());
        // A jump table often shares its default case with a jump, but hardly ever the block after one.
        let sole_fallthrough = self.flow.has_one_direct_way_in(code, branch.fallthrough);
        let sole_taken =
            self.flow.has_one_direct_way_in(code, branch.taken) && !self.flow.may_be_jumped_to(code, branch.taken);
        let ends_tell = sole_fallthrough && sole_taken;
        let turning = turning_ways(text, code, &self.flow, branch);
        let method = if !text.contains(branch.at) {
            Method::Trap
        } else if ends_tell && turning == [false; 2] && self.detail == Detail::TurnsOfLoops {
            Method::Ends
        } else if let Some(detour) = self.make_room(branch, limit, turning != [false; 2]) {
            self.plan.moved_blocks.extend(detour.moved_block().map(|block| (block, index)));
            Method::Detour(self.add_detour(detour, turning))
        } else if ends_tell {
            Method::Ends
        } else {
            let pad = sole_fallthrough.then(|| self.flow.take_padding(branch.fallthrough, 1));
            pad.flatten().map_or(Method::Trap, Method::Pad)
        };
        if let Method::Pad(pad) = method {
            self.plan.pads.insert(pad, index);
        }
        if !matches!(method, Method::Detour(_)) {
            let sole_ends =
                ends(branch).into_iter().zip([sole_fallthrough, sole_taken]).filter(|(_, is_sole)| *is_sole);
            self.plan.sole_sources.extend(sole_ends.map(|(end, _)| (end, index)));
        }
        self.plan.methods.push(method);
    }

    fn make_room(&mut self, branch: Branch, limit: u32, is_loop: bool) -> Option<Detour> {
        let sole_fallthrough = self.flow.has_one_direct_way_in(self.code, branch.fallthrough);
        let may_move_next = sole_fallthrough && !self.flow.may_be_jumped_to(self.code, branch.fallthrough);
        let claimed_end = self.plan.detours.last().map_or(0, |previous| previous.window.range.end);
        let free = claimed_end..if may_move_next { limit } else { branch.fallthrough };
        if let Some(window) = Window::around_jump(self.text, self.code, branch, free) {
            return Some(Detour::of_jump(self.text, branch, window, None));
        }
        // Padding is scarce, and a pad takes less of it.
        if sole_fallthrough && !is_loop && self.detail != Detail::Flags {
            return None;
        }
        let hop = self.flow.take_padding(branch.at + SHORT_JUMP_BYTES, NEAR_JUMP_BYTES)?;
        Some(Detour::of_jump(self.text, branch, Window::of_jump(branch), Some(hop)))
    }

    /// `turning` are the ways that make a turn of a loop.
    fn add_detour(&mut self, detour: Detour, turning: [bool; 2]) -> usize {
        let counters = [0, 1].map(|way| {
            let is_wanted = self.detail != Detail::TurnsOfLoops && are_flags_dead(self.text, detour.leads_to(way));
            (turning[way] || is_wanted).then(|| self.plan.new_counter(turning[way]))
        });
        let (start, sets_flags) = (self.plan.probe_offset(0), self.detail == Detail::Flags);
        self.plan.detours.push(Detour { start, counters, sets_flags, ..detour });
        self.plan.detours.len() - 1
    }
}
