//! Edge coverage by traps that are only on what is not yet known, so that a run which finds nothing takes none.

mod arm;
mod collector;
mod counting;
mod covered;
mod detour;
mod flags;
mod flow;
mod hit;
mod known;
mod placement;
mod plan;
mod probes;
mod text;
mod windows;

use std::{io, ops::Range, rc::Rc};

use spandrel_context::{Edge, ModuleId};

use crate::{hash::HashSet, kernel::Tid, setup::Module};
pub(crate) use collector::{EdgeCollector, LoopCounters};
use covered::Covered;
pub(crate) use covered::Traps;
pub(crate) use hit::{Hit, Turns};
pub(crate) use placement::{Placement, map_code_near};
use plan::Method;

#[derive(Default)]
pub(crate) struct Coverage {
    /// Indexed by `ModuleId`.
    modules: Vec<Option<Covered>>,
    learnt: HashSet<Edge>,
    counts_every_way: bool,
}

impl Coverage {
    pub(crate) fn new(modules: &[Module]) -> Self {
        let cover = |module: &Module| Some(Covered::new(module.image.clone(), module.code.clone()?));
        Self { modules: modules.iter().map(cover).collect(), ..Self::default() }
    }

    fn covered(&self, module: ModuleId) -> Option<&Covered> {
        self.modules.get(module.0 as usize)?.as_ref()
    }

    fn covered_mut(&mut self, module: ModuleId) -> Option<&mut Covered> {
        self.modules.get_mut(module.0 as usize)?.as_mut()
    }

    /// Branches whose second way only a survey or a watch can see, unless it leads to a block of its own.
    pub(crate) fn crowded_branches(&self) -> usize {
        let methods = self.modules.iter().flatten().flat_map(|covered| &covered.plan.methods);
        methods.filter(|&&method| method == Method::Trap).count()
    }

    pub(crate) fn crowded_choices(&self) -> usize {
        self.modules
            .iter()
            .flatten()
            .flat_map(|covered| &covered.plan.choices)
            .filter(|detour| detour.is_none())
            .count()
    }

    pub(crate) fn can_see(&self, edge: Edge) -> bool {
        self.covered(edge.module).is_some_and(|covered| covered.can_see(edge))
    }

    /// Says whether that is a change, after which only processes with `Traps::Flags` may run on.
    pub(crate) fn count_every_way(&mut self) -> bool {
        let is_change = !std::mem::replace(&mut self.counts_every_way, true);
        self.modules.iter_mut().flatten().filter(|_| is_change).for_each(Covered::count_every_way);
        is_change
    }

    pub(crate) fn learn(&mut self, edge: Edge) {
        if self.learnt.insert(edge)
            && let Some(covered) = self.covered_mut(edge.module)
        {
            covered.learn(edge);
        }
    }

    pub(crate) fn is_learnt(&self, edge: Edge) -> bool {
        self.learnt.contains(&edge)
    }

    /// `None` if the module is not covered, or its code in memory is not that of its file.
    pub(crate) fn place(
        &mut self,
        tid: Tid,
        module: ModuleId,
        bias: u64,
        traps: Traps,
    ) -> io::Result<Option<Placement>> {
        self.covered_mut(module).map_or(Ok(None), |covered| Placement::new(covered, tid, module, bias, traps))
    }

    /// Says whether anything had to change. The process must not have lifted any trap.
    pub(crate) fn rearm(&mut self, tid: Tid, placements: &mut [Placement], traps: Traps) -> io::Result<bool> {
        placements.iter_mut().try_fold(false, |has_changed, placement| {
            let covered = self.covered_mut(placement.module).expect("only covered modules are placed");
            Ok(placement.rearm(covered, tid, traps)? || has_changed)
        })
    }

    /// Whether `rearm` would change nothing.
    pub(crate) fn is_armed(&mut self, placements: &[Placement], traps: Traps) -> bool {
        placements.iter().all(|placement| {
            let covered = self.covered_mut(placement.module).expect("only covered modules are placed");
            Rc::ptr_eq(&covered.armed(placement.module, traps, placement.armed.distance), &placement.armed)
        })
    }

    /// The calls and turns of loops that a process with `Traps::Flags` has counted.
    pub(crate) fn steps(&self, tid: Tid, placements: &[Placement]) -> u64 {
        let counters = placements.iter().flat_map(|placement| {
            let plan = &placement.armed.plan;
            let bytes = tid.read(placement.data().start, (plan.flag_offset(0) - plan.counter_offset(0)) as usize);
            let counter = move |&counter: &u32| bytes.as_chunks().0.get(counter as usize).copied();
            plan.step_counters.iter().filter_map(counter)
        });
        counters.map(|left| u64::from(u32::from_le_bytes(left).wrapping_neg())).sum()
    }

    pub(crate) fn hit(&self, placements: &[Placement], address: u64, flags: u64) -> Option<Hit> {
        placements.iter().find_map(|placement| self.covered(placement.module)?.hit(placement, address, flags))
    }

    pub(crate) fn turns(&self, placements: &[Placement], address: u64) -> Option<Turns> {
        placements.iter().find_map(|placement| self.covered(placement.module)?.turns(placement, address))
    }

    /// Threads would race for the counters. From zero, one takes billions of turns to run out.
    pub(crate) fn stop_counting(&self, tid: Tid, placements: &[Placement]) {
        for data in placements.iter().map(Placement::data) {
            tid.write(data.start, &vec![0; (data.end - data.start) as usize]);
        }
    }

    /// Completes the edges of a run with `Traps::Flags`, and says whether its process could still be read.
    pub(crate) fn read_flags(&self, tid: Tid, placements: &[Placement], edges: &mut Vec<Edge>) -> bool {
        placements.iter().all(|placement| {
            let Range { start, end } = placement.data();
            let found = self.covered(placement.module).zip(tid.read_exact(start, (end - start) as usize));
            found
                .map(|(covered, data)| {
                    flags::complete(placement.module, &covered.code, &placement.armed.plan, &data, edges)
                })
                .is_some()
        })
    }

    /// Maps an address in a trampoline back to the program's code, and leaves any other as it is.
    pub(crate) fn original_address(&self, placements: &[Placement], address: u64) -> u64 {
        let original = |placement: &Placement| self.covered(placement.module)?.original_address(placement, address);
        placements.iter().find_map(original).unwrap_or(address)
    }

    /// Takes away any detour that has overwritten the instruction at `address`, so that it can run in place.
    pub(crate) fn uncover(&self, tid: Tid, placements: &[Placement], address: u64) -> io::Result<()> {
        let window = |placement: &Placement| self.covered(placement.module)?.window_over(placement, address);
        placements.iter().find_map(window).map_or(Ok(()), |(start, bytes)| tid.write_code(start, bytes))
    }
}
