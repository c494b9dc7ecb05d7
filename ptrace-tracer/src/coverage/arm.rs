//! Makes a module's code with traps on whatever is not known, and the trampolines that go with it.

use std::{ops::Range, rc::Rc};

use spandrel_context::Edge;
use spandrel_image::{Branch, CodeMap};

use super::{
    plan::{COUNTER_BYTES, Detour, Method, NEAR_JUMP_BYTES, Plan, SHORT_JUMP_BYTES},
    text::{Text, branch_index, ends},
};
use crate::kernel::INT3;

pub(super) const NOP: u8 = 0x90;
const NEAR_JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const SHORT_CONDITIONAL_JUMP: u8 = 0x70;
const DECREMENT_AT_RIP: [u8; 2] = [0xff, 0x0d];
const STORE_AT_RIP: [u8; 2] = [0xc6, 0x05];
const TRAP_IF_ZERO: [u8; 3] = [0x75, 1, INT3];

/// Which edges of one module need no trap.
#[derive(Clone)]
pub(super) struct Known {
    blocks: Vec<bool>,
    /// For each branch, fallen through and taken: a bit for each bucket.
    ways: Vec<[u8; 2]>,
}

impl Known {
    pub(super) fn nothing(code: &CodeMap) -> Self {
        Self { blocks: vec![false; code.blocks.len()], ways: vec![[0; 2]; code.branches.len()] }
    }

    /// The blocks that a plan with flags tells of by other means.
    pub(super) fn told_by(code: &CodeMap, plan: &Plan) -> Self {
        let mut known = Self::nothing(code);
        plan.flag_plan.iter().for_each(|flag_plan| known.blocks.clone_from(&flag_plan.is_told));
        known
    }

    pub(super) fn add(&mut self, code: &CodeMap, edge: Edge) {
        if edge.is_block() {
            self.set_block(code, edge.to, true);
        } else if let Some(index) = branch_index(code, edge.from) {
            for (buckets, end) in self.ways[index].iter_mut().zip(ends(code.branches[index])) {
                *buckets |= u8::from(end == edge.to) << edge.bucket.min(Edge::LAST_BUCKET);
            }
        }
    }

    /// Forgets that a branch went either way, because only then is a `Method::Trap` armed.
    pub(super) fn remove(&mut self, code: &CodeMap, edge: Edge) {
        if edge.from == Edge::ANYWHERE {
            self.set_block(code, edge.to, false);
        } else if let Some(index) = branch_index(code, edge.from) {
            self.ways[index] = self.ways[index].map(|buckets| buckets & !1);
        }
    }

    fn set_block(&mut self, code: &CodeMap, block: u32, is_known: bool) {
        if let Ok(index) = code.blocks.binary_search(&block) {
            self.blocks[index] = is_known;
        }
    }

    fn went(&self, branch: usize) -> [bool; 2] {
        self.ways[branch].map(|buckets| buckets & 1 == 1)
    }

    /// The turns at which a way's counter first stops the run, or 0 if it has no more to tell.
    fn turns_awaited(&self, branch: usize, way: usize) -> u32 {
        (1 << (self.ways[branch][way] | 1).trailing_ones()) & u32::from(u8::MAX)
    }
}

/// The low half of a conditional jump's opcode.
pub(super) fn condition_code(text: &Text, branch: Branch) -> u8 {
    let operand_bytes = if u32::from(branch.length) > NEAR_JUMP_BYTES { 4 } else { 1 };
    text.byte(branch.fallthrough - operand_bytes - 1) & 0xf
}

fn near_jump(from: i64, to: i64) -> [u8; NEAR_JUMP_BYTES as usize] {
    let [a, b, c, d] = ((to - from - i64::from(NEAR_JUMP_BYTES)) as i32).to_le_bytes();
    [NEAR_JUMP, a, b, c, d]
}

#[derive(Clone)]
pub(super) struct Armed {
    pub plan: Rc<Plan>,
    pub code: Vec<u8>,
    /// The same without the traps on blocks.
    pub beneath: Vec<u8>,
    /// The trampolines, and on the pages after them the counters.
    pub trampolines: Vec<u8>,
    /// Where the trampoline area is, as an offset of the module.
    pub distance: i64,
}

impl Armed {
    pub(super) fn new(text: Text, map: &CodeMap, plan: Rc<Plan>, known: &Known, distance: i64) -> Self {
        let (code, trampolines) = (text.bytes.to_vec(), vec![0; plan.area_bytes() as usize]);
        let mut armed = Self { plan: plan.clone(), beneath: code.clone(), code, trampolines, distance };
        let mut arming = Arming { armed: &mut armed, text, map, plan: &plan, known };
        arming.set_probes();
        (0..map.branches.len()).for_each(|index| arming.set_branch(index));
        (0..map.blocks.len()).for_each(|index| arming.set_block(index));
        armed
    }

    /// Gives what `new` would, if `known` has changed for this edge alone.
    pub(super) fn update(&mut self, text: Text, map: &CodeMap, known: &Known, edge: Edge) {
        let plan = &*self.plan.clone();
        let mut arming = Arming { armed: self, text, map, plan, known };
        let branch = match edge.from {
            Edge::ANYWHERE => plan.moved_blocks.get(&edge.to).copied(),
            at => branch_index(map, at),
        };
        let Some(index) = branch else { return arming.set_blocks(edge.to..edge.to.saturating_add(1)) };
        arming.set_branch(index);
        let Branch { at, taken, fallthrough, .. } = map.branches[index];
        let start =
            if let Method::Detour(detour) = plan.methods[index] { plan.detours[detour].window.start } else { at };
        arming.set_blocks(start..fallthrough + 1);
        arming.set_blocks(taken..taken + 1);
    }
}

struct Arming<'a> {
    armed: &'a mut Armed,
    text: Text<'a>,
    map: &'a CodeMap,
    plan: &'a Plan,
    known: &'a Known,
}

impl Arming<'_> {
    /// Writes our bytes if they are wanted, and else the program's own.
    fn put(&mut self, is_wanted: bool, offset: u32, bytes: &[u8]) {
        let bytes = if is_wanted { bytes } else { self.text.slice(offset..offset + bytes.len() as u32) };
        for code in [&mut self.armed.code, &mut self.armed.beneath] {
            code[(offset - self.text.start) as usize..][..bytes.len()].copy_from_slice(bytes);
        }
    }

    fn set_probes(&mut self) {
        let (plan, distance) = (self.plan, self.armed.distance);
        for (index, probe) in plan.flag_plan.iter().flat_map(|flag_plan| &flag_plan.probes).enumerate() {
            let start = plan.probe_offset(index);
            let jump = near_jump(i64::from(probe.end - NEAR_JUMP_BYTES), distance + i64::from(start));
            self.put(true, probe.end - 4, &jump[1..]);
            let mut out = Trampoline { trampolines: &mut self.armed.trampolines, next: start, distance };
            out.flag(plan.flag_offset(2 * plan.detours.len() + index));
            // The ABI keeps no flag across a call.
            if probe.is_call {
                out.decrement(plan.counter_offset(plan.counters - 1));
            }
            out.jump(probe.target);
        }
    }

    fn set_blocks(&mut self, offsets: Range<u32>) {
        let index = |offset| self.map.blocks.partition_point(|&block| block < offset);
        (index(offsets.start)..index(offsets.end)).for_each(|index| self.set_block(index));
    }

    fn set_block(&mut self, index: usize) {
        let (map, plan) = (self.map, self.plan);
        let block = map.blocks[index];
        if !self.text.contains(block) || plan.moved_blocks.contains_key(&block) {
            return;
        }
        let tells_a_way = |&source: &usize| !self.known.went(source)[usize::from(map.branches[source].taken == block)];
        let needs_trap = !self.known.blocks[index] || plan.sole_sources.get(&block).is_some_and(tells_a_way);
        let place = (block - self.text.start) as usize;
        self.armed.code[place] = if needs_trap { INT3 } else { self.armed.beneath[place] };
    }

    fn set_branch(&mut self, index: usize) {
        let (branch, went) = (self.map.branches[index], self.known.went(index));
        match self.plan.methods[index] {
            Method::Detour(detour) => self.set_detour(index, detour),
            Method::Pad(pad) => {
                self.put(!went[1], pad, &[INT3]);
                self.put(!went[1], branch.fallthrough - 1, &[pad.wrapping_sub(branch.fallthrough) as u8]);
            }
            Method::Trap if self.text.contains(branch.at) => self.put(went == [false; 2], branch.at, &[INT3]),
            Method::Trap | Method::Ends => {}
        }
    }

    fn set_detour(&mut self, index: usize, number: usize) {
        let detour = &self.plan.detours[number];
        let mut went = self.known.went(index);
        // A block that has moved into the trampoline is reported from there.
        if !detour.after().is_empty() {
            went[0] &=
                self.map.blocks.binary_search(&detour.branch.fallthrough).is_ok_and(|block| self.known.blocks[block]);
        }
        let turns = [0, 1].map(|way| {
            detour.counters[way].filter(|_| !detour.sets_flags).map_or(0, |_| self.known.turns_awaited(index, way))
        });
        let is_wanted = went != [true; 2] || turns != [0; 2];
        let (entry, distance) = (detour.hop.unwrap_or(detour.window.start), self.armed.distance);
        self.put(is_wanted, entry, &near_jump(entry.into(), distance + i64::from(detour.start)));
        if let Some(hop) = detour.hop {
            self.put(
                is_wanted,
                detour.branch.at,
                &[SHORT_JUMP, hop.wrapping_sub(detour.branch.at + SHORT_JUMP_BYTES) as u8],
            );
        }

        let mut out = Trampoline { trampolines: &mut self.armed.trampolines, next: detour.start, distance };
        out.copy(&self.text, detour, detour.before());
        out.extend(&[
            SHORT_CONDITIONAL_JUMP | condition_code(&self.text, detour.branch),
            (detour.trap(1) - detour.trap(0)) as u8,
        ]);
        for (way, goes_on_at) in [detour.window.end, detour.branch.taken].into_iter().enumerate() {
            match detour.sets_flags {
                true => out.flag(self.plan.flag_offset(2 * number + way)),
                false => out.extend(&[if went[way] { NOP } else { INT3 }]),
            }
            if let Some(counter) = detour.counters[way] {
                out.count(self.plan.counter_offset(counter), turns[way]);
            }
            if way == 0 {
                out.copy(&self.text, detour, detour.after());
            }
            out.jump(goes_on_at);
        }
    }
}

struct Trampoline<'a> {
    trampolines: &'a mut [u8],
    next: u32,
    distance: i64,
}

impl Trampoline<'_> {
    fn extend(&mut self, bytes: &[u8]) {
        self.trampolines[self.next as usize..][..bytes.len()].copy_from_slice(bytes);
        self.next += bytes.len() as u32;
    }

    fn jump(&mut self, to: u32) {
        self.extend(&near_jump(self.distance + i64::from(self.next), to.into()));
    }

    fn flag(&mut self, flag: u32) {
        self.extend(&STORE_AT_RIP);
        self.extend(&(flag - (self.next + 5)).to_le_bytes());
        self.extend(&[1]);
    }

    fn count(&mut self, counter: u32, turns: u32) {
        self.trampolines[counter as usize..][..COUNTER_BYTES as usize].copy_from_slice(&turns.to_le_bytes());
        self.decrement(counter);
        self.extend(&TRAP_IF_ZERO);
    }

    fn decrement(&mut self, counter: u32) {
        self.extend(&DECREMENT_AT_RIP);
        self.extend(&(counter - (self.next + 4)).to_le_bytes());
    }

    fn copy(&mut self, text: &Text, detour: &Detour, range: Range<u32>) {
        let start = self.next;
        let moved_by = self.distance + i64::from(start) - i64::from(range.start);
        self.extend(text.slice(range.clone()));
        for displacement in detour.displacements.iter().filter(|displacement| range.contains(displacement)) {
            let field = &mut self.trampolines[(start + displacement - range.start) as usize..][..4];
            let old = i32::from_le_bytes([field[0], field[1], field[2], field[3]]);
            field.copy_from_slice(&old.wrapping_sub(moved_by as i32).to_le_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use spandrel_context::ModuleId;
    use spandrel_core::random::Random;
    use spandrel_image::Image;

    use super::*;

    #[test]
    fn updating_edge_by_edge_gives_what_arming_anew_gives() {
        let image = Image::open("/usr/bin/sed".as_ref()).unwrap();
        let (map, mut random) = (&image.code_map(), Random::new(1, 0));
        let plan = Rc::new(Plan::new(&Text::of(&image), map, false));
        let mut known = Known::nothing(map);
        let anew = |known: &Known| Armed::new(Text::of(&image), map, plan.clone(), known, 1 << 30);
        let mut armed = anew(&known);
        for round in 0..40 {
            for _ in 0..1000 {
                let branch = *random.pick(&map.branches).unwrap();
                let from = if random.one_in(3) { Edge::ANYWHERE } else { branch.at };
                let turns = if random.one_in(2) { 1 } else { 1 << random.below(8) };
                let edge = Edge::branch(ModuleId(0), from, ends(branch)[random.below(2)]).taken(turns);
                if random.one_in(10) {
                    known.remove(map, edge)
                } else {
                    known.add(map, edge)
                }
                armed.update(Text::of(&image), map, &known, edge);
            }
            let Armed { code, beneath, trampolines, .. } = anew(&known);
            assert!(
                (&code, &beneath, &trampolines) == (&armed.code, &armed.beneath, &armed.trampolines),
                "round {round}"
            );
        }
    }
}
