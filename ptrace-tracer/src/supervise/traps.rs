//! Our breakpoints: on the entry point, on the start of a unit, and on edges.

use std::io;

use spandrel_context::{Edge, Location};

use super::{Next, Supervisor, Unit, family::Breakpoint};
use crate::{
    carve,
    coverage::{Hit, Traps, Turns},
    kernel::{INT3, Registers, Stop, Tid, procfs},
    modules,
};

/// How often a trap on a jump is put up with in one run, in the hope of seeing the jump go the other way.
const JUMP_TRAP_HITS: u32 = 64;
/// The same, for a jump that is a watch's goal.
const GOAL_JUMP_TRAP_HITS: u32 = 8192;
/// Stops a watch from copying a whole address space.
const MAX_PROBE_BYTES: u32 = 16 << 20;

impl Supervisor<'_> {
    /// Puts traps into the modules of this process that have none yet.
    pub(super) fn plant(&mut self, tid: Tid) -> io::Result<()> {
        let Some(traps) = self.order.traps else { return Ok(()) };
        self.snapshot = None;
        let loaded = modules::loaded(&self.host.modules, &procfs::mappings(tid)?);
        let space = self.family.space(tid);
        for module in &loaded {
            if space.placements.iter().all(|placement| placement.module != module.id) {
                // A process that has used up the room for trampolines runs without coverage of this module.
                space.placements.extend(self.host.coverage.place(tid, module.id, module.bias, traps).unwrap_or(None));
            }
        }
        if let Some(Unit { site, .. }) = self.order.unit.filter(|unit| !unit.is_reached && space.unit_start.is_none())
            && let Some(module) = loaded.iter().find(|module| module.id == site.module)
            && let address = module.bias.wrapping_add(site.offset.into())
            && modules::is_code(&self.host.modules[site.module.0 as usize].image, site.offset.into())
        {
            self.host.coverage.uncover(tid, &space.placements, address)?;
            space.unit_start = Some(Breakpoint { address, beneath: tid.patch(address, INT3)? });
        }
        Ok(())
    }

    /// `None` if the trap is the program's own.
    pub(super) fn on_trap(&mut self, tid: Tid) -> io::Result<Option<Next>> {
        let mut registers = tid.registers()?;
        registers.rip -= 1;
        let address = registers.rip;
        let space = self.family.space(tid);
        if let Some(entry) = space.entry.take_if(|entry| entry.address == address) {
            tid.patch(address, entry.beneath)?;
            tid.set_registers(&registers)?;
            return self.on_entry(tid).map(Some);
        }

        self.snapshot = None;
        if let Some(turns) = self.host.coverage.turns(&space.placements, address) {
            return self.on_turns(tid, turns).map(Some);
        }

        let unit_start = space.unit_start.filter(|start| start.address == address);
        let hit = self.host.coverage.hit(&space.placements, address, registers.eflags);
        let hit = match (hit, unit_start) {
            (Some(hit), _) => hit,
            (None, Some(start)) => {
                Hit { edges: Vec::new(), next: address, lift: (address, start.beneath), guards_both_ways: false }
            }
            (None, None) => return Ok(None),
        };
        self.budget.excuse_trap();
        let mut keep = self.count(&hit, address);
        if unit_start.is_some() {
            keep |= self.on_unit_start(tid, &registers)?;
        }
        self.findings.edges.extend(&hit.edges);

        let must_step = keep && hit.next == address;
        if must_step || !keep {
            tid.patch(hit.lift.0, hit.lift.1)?;
        }
        tid.set_registers(&Registers { rip: hit.next, ..registers })?;
        self.repair_trap_action(tid)?;
        // Under a block's trap there may be an `int3` of the program's own.
        if hit.next == address && hit.lift.1 == INT3 {
            tid.set_registers(&Registers { rip: address + 1, ..registers })?;
            return Ok(None);
        }
        self.family.task(tid).stepping_over = must_step.then_some(address);
        Ok(Some(Next::Go))
    }

    /// Notes the bucket that a loop has reached, and sets its counter for the next.
    fn on_turns(&mut self, tid: Tid, Turns { edge, counter, initial }: Turns) -> io::Result<Next> {
        self.budget.excuse_trap();
        let space = self.family.space(tid);
        let awaited = space.turns_awaited.entry(counter).or_insert(initial);
        let turns = std::mem::take(awaited);
        if turns > 0 && !space.has_threads {
            self.findings.edges.push(edge.taken(turns));
            if turns < 1 << Edge::LAST_BUCKET {
                *awaited = 2 * turns;
                tid.write(counter, &turns.to_le_bytes());
            }
        }
        self.repair_trap_action(tid)?;
        Ok(Next::Go)
    }

    /// Counts the goal, and says whether the trap has more to tell.
    fn count(&mut self, hit: &Hit, address: u64) -> bool {
        let mut hits_allowed = JUMP_TRAP_HITS;
        let mut keep = false;
        if let Some(Traps::UnlearntAnd(goal)) = self.order.traps {
            let edge = Edge { bucket: 0, ..goal };
            // The jump's trap has already counted the way into a block that only this jump leads to.
            let is_counted = self.jump_counted_goal && !hit.guards_both_ways;
            let is_goal = hit.edges.contains(&edge);
            self.jump_counted_goal = is_goal && hit.guards_both_ways;
            self.findings.goal_count += u32::from(is_goal && !is_counted);
            if self.findings.goal_count < 1 << goal.bucket.min(Edge::LAST_BUCKET) {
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

    /// Says whether the unit is still to come.
    fn on_unit_start(&mut self, tid: Tid, registers: &Registers) -> io::Result<bool> {
        let Some(unit) = self.order.unit.as_mut().filter(|unit| !unit.is_reached) else { return Ok(false) };
        if unit.skip > 0 {
            unit.skip -= 1;
            return Ok(true);
        }
        unit.is_reached = true;
        match unit.probes {
            Some(probes) => {
                let read = |&(location, length): &(Location, u32)| match location {
                    Location::Register(register) => carve::general_registers(registers)[register as usize]
                        .to_le_bytes()[..length.min(8) as usize]
                        .to_vec(),
                    Location::Memory(address) => tid.read(address, length.min(MAX_PROBE_BYTES) as usize),
                    Location::Input => Vec::new(),
                };
                self.findings.values = Some(probes.iter().map(read).collect());
            }
            None => {
                let started = procfs::own_processor_time();
                self.findings.context = Some(self.carve(tid, registers));
                self.budget.excuse(procfs::own_processor_time() - started);
            }
        }
        Ok(false)
    }

    /// A trap that comes while SIGTRAP is blocked, as it is in its own handler, makes the kernel drop the handler.
    fn repair_trap_action(&mut self, tid: Tid) -> io::Result<()> {
        let Some(action) = &self.family.space(tid).trap_action else { return Ok(()) };
        if !procfs::catches_signal(tid, libc::SIGTRAP) {
            tid.inject_with(libc::SYS_rt_sigaction, action, |action| vec![libc::SIGTRAP as u64, action, 0, 8])?;
            tid.set_signal_mask(tid.signal_mask()? | 1 << (libc::SIGTRAP - 1))?;
        }
        Ok(())
    }

    /// Puts back a trap that the task has stepped past, and says whether this stop is only the step's own.
    pub(super) fn finish_step(&mut self, tid: Tid, stop: Stop) -> io::Result<bool> {
        let Some(address) = self.family.task(tid).stepping_over.take() else { return Ok(false) };
        tid.patch(address, INT3)?;
        Ok(stop == Stop::Signal(libc::SIGTRAP))
    }
}
