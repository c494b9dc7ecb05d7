//! Makes a module's code with traps on whatever is not known, and the trampolines that go with it.

use std::{ops::Range, rc::Rc};

use spandrel_context::Edge;
use spandrel_image::{Branch, CodeMap};

use super::{
    detour::{Detour, SHORT_JUMP_BYTES},
    known::{Known, Ways},
    plan::{COUNTER_BYTES, Method, Plan},
    text::{Text, branch_index},
    windows::NEAR_JUMP_BYTES,
};
use crate::kernel::INT3;

pub(super) const NOP: u8 = 0x90;
const NEAR_JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const SHORT_CONDITIONAL_JUMP: u8 = 0x70;
const DECREMENT_AT_RIP: [u8; 2] = [0xff, 0x0d];
const STORE_AT_RIP: [u8; 2] = [0xc6, 0x05];
const TRAP_IF_ZERO: [u8; 3] = [0x75, 1, INT3];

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
        (0..map.choices.len()).for_each(|index| arming.set_choice(index));
        (0..map.blocks.len()).for_each(|index| arming.set_block(index));
        armed
    }

    /// Gives what `new` would, if `known` has changed for this edge alone.
    pub(super) fn update(&mut self, text: Text, map: &CodeMap, known: &Known, edge: Edge) {
        let plan = &*self.plan.clone();
        let mut arming = Arming { armed: self, text, map, plan, known };
        if let Ok(index) = map.choices.binary_search(&edge.from) {
            arming.set_choice(index);
            let windows = plan.choices[index].map(|detour| plan.detours[detour].window.range.clone());
            return windows.into_iter().for_each(|window| arming.set_blocks(window));
        }
        let branch = match edge.from {
            Edge::ANYWHERE => plan.moved_blocks.get(&edge.to).copied(),
            at => branch_index(map, at),
        };
        let Some(index) = branch else { return arming.set_blocks(edge.to..edge.to.saturating_add(1)) };
        arming.set_branch(index);
        let Branch { at, taken, fallthrough, .. } = map.branches[index];
        let start =
            if let Method::Detour(detour) = plan.methods[index] { plan.detours[detour].window.range.start } else { at };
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
            out.jump(probe.target.into());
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
        let tells_a_way =
            |&source: &usize| !self.known.branches[source].went()[usize::from(map.branches[source].taken == block)];
        let needs_trap = !self.known.blocks[index] || plan.sole_sources.get(&block).is_some_and(tells_a_way);
        let place = (block - self.text.start) as usize;
        self.armed.code[place] = if needs_trap { INT3 } else { self.armed.beneath[place] };
    }

    fn set_branch(&mut self, index: usize) {
        let (branch, went) = (self.map.branches[index], self.known.branches[index].went());
        match self.plan.methods[index] {
            Method::Detour(detour) => self.set_detour(self.known.branches[index], detour),
            Method::Pad(pad) => {
                self.put(!went[1], pad, &[INT3]);
                self.put(!went[1], branch.fallthrough - 1, &[pad.wrapping_sub(branch.fallthrough) as u8]);
            }
            Method::Trap if self.text.contains(branch.at) => self.put(went == [false; 2], branch.at, &[INT3]),
            Method::Trap | Method::Ends => {}
        }
    }

    fn set_choice(&mut self, index: usize) {
        if let Some(detour) = self.plan.choices[index] {
            self.set_detour(self.known.choices[index], detour);
        }
    }

    fn set_detour(&mut self, known: Ways, number: usize) {
        let detour = &self.plan.detours[number];
        let mut went = known.went();
        // A block that has moved into the trampoline is reported from there.
        if let Some(moved) = detour.moved_block() {
            went[0] &= self.map.blocks.binary_search(&moved).is_ok_and(|block| self.known.blocks[block]);
        }
        let turns = [0, 1]
            .map(|way| detour.counters[way].filter(|_| !detour.sets_flags).map_or(0, |_| known.count_awaited(way)));
        let is_wanted = went != [true; 2] || turns != [0; 2];
        let (entry, distance) = (detour.hop.unwrap_or(detour.window.range.start), self.armed.distance);
        self.put(is_wanted, entry, &near_jump(entry.into(), distance + i64::from(detour.start)));
        if let Some(hop) = detour.hop {
            self.put(is_wanted, detour.from, &[SHORT_JUMP, hop.wrapping_sub(detour.from + SHORT_JUMP_BYTES) as u8]);
        }

        let mut out = Trampoline { trampolines: &mut self.armed.trampolines, next: detour.start, distance };
        out.copy(&self.text, detour, detour.before());
        out.extend(&[SHORT_CONDITIONAL_JUMP | detour.condition, (detour.trap(1) - detour.trap(0)) as u8]);
        let goal =
            if detour.is_choice() { distance + i64::from(detour.last_trap(0) + 1) } else { detour.ends[1].into() };
        for (way, goes_on_at) in [detour.window.range.end.into(), goal].into_iter().enumerate() {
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

    fn jump(&mut self, to: i64) {
        self.extend(&near_jump(self.distance + i64::from(self.next), to));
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
        for displacement in detour.window.displacements.iter().filter(|displacement| range.contains(displacement)) {
            let field = &mut self.trampolines[(start + displacement - range.start) as usize..][..4];
            let old = i32::from_le_bytes([field[0], field[1], field[2], field[3]]);
            field.copy_from_slice(&old.wrapping_sub(moved_by as i32).to_le_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use spandrel_context::{ModuleId, Site};
    use spandrel_core::random::Random;
    use spandrel_image::Image;

    use super::*;
    use crate::coverage::{plan::Detail, text::ends};

    #[test]
    fn updating_edge_by_edge_gives_what_arming_anew_gives() {
        let image = Image::open("/usr/bin/sed".as_ref()).unwrap();
        let (map, mut random) = (&image.code_map(), Random::new(1, 0));
        let plan = Rc::new(Plan::new(&Text::of(&image), map, Detail::Counts));
        let mut known = Known::nothing(map);
        let anew = |known: &Known| Armed::new(Text::of(&image), map, plan.clone(), known, 1 << 30);
        let mut armed = anew(&known);
        for round in 0..40 {
            for _ in 0..1000 {
                let branch = *random.pick(&map.branches).unwrap();
                let from = if random.one_in(3) { Edge::ANYWHERE } else { branch.at };
                let turns = if random.one_in(2) { 1 } else { 1 << random.below(8) };
                let choice = Site { module: ModuleId(0), offset: *random.pick(&map.choices).unwrap() };
                let edge = match random.one_in(20) {
                    true => Edge::choice(choice, random.one_in(2)),
                    false => Edge::branch(ModuleId(0), from, ends(branch)[random.below(2)]),
                };
                let edge = edge.taken(turns);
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
