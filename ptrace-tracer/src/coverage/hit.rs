//! What it means when a process stops at a trap.

use spandrel_context::{Edge, Site};
use spandrel_image::Branch;

use super::{arm::NOP, covered::Covered, detour::Detour, placement::Placement, text::branch_index};
use crate::kernel::INT3;

pub(crate) struct Hit {
    pub edges: Vec<Edge>,
    /// Where the program goes on. If that is the trap's own address, it must be lifted first.
    pub next: u64,
    /// The address and byte that lift the trap.
    pub lift: (u64, u8),
    /// The trap is on a jump itself, so lifting it hides the other way too.
    pub guards_both_ways: bool,
}

/// A way's counter has run out.
pub(crate) struct Turns {
    pub edge: Edge,
    pub counter: u64,
    /// What the counter held when the run began.
    pub initial: u32,
}

/// Evaluates a condition code as the processor does.
fn holds(condition: u8, flags: u64) -> bool {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
    let less = sign != overflow;
    [overflow, carry, zero, carry || zero, sign, parity, less, less || zero][usize::from(condition >> 1)]
        != (condition & 1 == 1)
}

impl Covered {
    /// `None` if the trap is not ours. A trap that another thread has just lifted still counts.
    pub(super) fn hit(&self, placement: &Placement, address: u64, flags: u64) -> Option<Hit> {
        let run_time = |offset: u32| placement.bias.wrapping_add(offset.into());
        let way = |branch: Branch, to| Edge::branch(placement.module, branch.at, to);
        let block = |offset| Edge::block(Site { module: placement.module, offset });

        if let Some((detour, offset)) = self.detour_at(placement, address) {
            let to = detour.ends[(0..2).find(|&way| detour.trap(way) == offset)?];
            let mut edges = vec![Edge::branch(placement.module, detour.from, to)];
            edges.extend(detour.moved_block().filter(|&moved| moved == to).map(block));
            return Some(Hit { edges, next: address + 1, lift: (address, NOP), guards_both_ways: false });
        }

        let text = self.text();
        let offset =
            u32::try_from(address.wrapping_sub(placement.bias)).ok().filter(|&offset| text.contains(offset))?;
        if let Some(&index) = placement.armed.plan.pads.get(&offset) {
            let branch = self.code.branches[index];
            let lift = (run_time(branch.fallthrough - 1), text.byte(branch.fallthrough - 1));
            let edges = vec![way(branch, branch.taken)];
            return Some(Hit { edges, next: run_time(branch.taken), lift, guards_both_ways: false });
        }

        let goal = |branch: Branch| {
            if holds(text.condition_of_jump(branch), flags) { branch.taken } else { branch.fallthrough }
        };
        let mut edges = Vec::new();
        if self.code.blocks.binary_search(&offset).is_ok() {
            edges.push(block(offset));
            let source = placement.armed.plan.sole_sources.get(&offset).map(|&index| self.code.branches[index]);
            edges.extend(source.filter(|&branch| goal(branch) == offset).map(|branch| way(branch, offset)));
        }
        let beneath = placement.armed.beneath[(offset - text.start) as usize];
        if let Some(index) = branch_index(&self.code, offset).filter(|_| beneath == INT3) {
            let branch = self.code.branches[index];
            edges.push(way(branch, goal(branch)));
            let lift = (address, text.byte(offset));
            return Some(Hit { edges, next: run_time(goal(branch)), lift, guards_both_ways: true });
        }
        (!edges.is_empty()).then_some(Hit { edges, next: address, lift: (address, beneath), guards_both_ways: false })
    }

    pub(super) fn turns(&self, placement: &Placement, address: u64) -> Option<Turns> {
        let (detour, offset) = self.detour_at(placement, address)?;
        let way = (0..2).find(|&way| detour.last_trap(way) == offset)?;
        let counter = placement.armed.plan.counter_offset(detour.counters[way]?);
        Some(Turns {
            edge: Edge::branch(placement.module, detour.from, detour.ends[way]),
            counter: placement.trampoline_area().start + u64::from(counter),
            initial: u32::from_le_bytes(*placement.armed.trampolines[counter as usize..].first_chunk()?),
        })
    }

    /// The detour whose trampoline holds `address`, and the offset among the trampolines.
    fn detour_at<'a>(&self, placement: &'a Placement, address: u64) -> Option<(&'a Detour, u32)> {
        let trampolines = placement.trampoline_area();
        let offset = trampolines.contains(&address).then(|| (address - trampolines.start) as u32)?;
        let offset = Some(offset).filter(|&offset| offset < placement.armed.plan.probe_offset(0))?;
        let index = placement.armed.plan.detours.partition_point(|detour| detour.start <= offset).checked_sub(1)?;
        Some((&placement.armed.plan.detours[index], offset))
    }

    /// Where the program would be without the trampoline that it is in.
    pub(super) fn original_address(&self, placement: &Placement, address: u64) -> Option<u64> {
        if let Some(probe) = placement.armed.plan.probe_at(address.wrapping_sub(placement.trampoline_area().start)) {
            return Some(placement.bias.wrapping_add(probe.target.into()));
        }
        let (detour, offset) = self.detour_at(placement, address)?;
        let original = if offset < detour.trap(0) {
            detour.window.range.start + (offset - detour.start)
        } else if offset < detour.trap(1) {
            detour.replaced.end + offset.saturating_sub(detour.last_trap(0) + 1)
        } else {
            detour.leads_to(1)
        };
        Some(placement.bias.wrapping_add(original.into()))
    }

    /// The address and original bytes of the window that `address` lies inside, past its first byte.
    pub(super) fn window_over(&self, placement: &Placement, address: u64) -> Option<(u64, &[u8])> {
        let offset = u32::try_from(address.wrapping_sub(placement.bias)).ok()?;
        let index =
            placement.armed.plan.detours.partition_point(|detour| detour.window.range.start < offset).checked_sub(1)?;
        let window = placement.armed.plan.detours[index].window.range.clone();
        window.contains(&offset).then(|| (placement.bias.wrapping_add(window.start.into()), self.text().slice(window)))
    }
}
