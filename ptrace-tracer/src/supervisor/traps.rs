//! Our breakpoints: on the entry point, on the start of a unit, and on edges.

use std::io;

use spandrel_image::Position;

use super::{
    loading,
    run::{Next, Run},
};
use crate::{
    carve::StoppedThread,
    coverage::Hit,
    kernel::{INT3, Registers, Stop, Tid, procfs},
    purpose::Purpose,
};

/// `None` if the trap is the program's own.
pub(super) fn on_trap(run: &mut Run, tid: Tid) -> io::Result<Option<Next>> {
    let mut registers = tid.registers()?;
    registers.rip -= 1;
    let address = registers.rip;
    let space = run.tracee.tree.space(tid);
    if let Some(entry) = space.entry.take_if(|entry| entry.address == address) {
        tid.patch(address, entry.beneath)?;
        tid.set_registers(&registers)?;
        return loading::on_entry(run, tid).map(Some);
    }

    if run.recording.returns.has_trap(address) {
        run.budget.excuse_syscall_stop();
        let at = Position { rip: address, rsp: registers.rsp, rbp: registers.rbp };
        let frame = || run.binaries.stack_from(tid, &[], at).ok()?.frames.into_iter().next();
        return run.recording.returns.on_trap(tid, &registers, frame).map(|()| Some(Next::Go));
    }
    if let Some(turns) = run.binaries.coverage.turns(&space.placements, address) {
        run.budget.excuse_trap();
        run.coverage.on_turns(tid, &mut space.loop_counters, turns);
        return repair_trap_action(run, tid).map(|()| Some(Next::Go));
    }

    let unit_start = space.unit_start.filter(|start| start.address == address);
    let hit = run.binaries.coverage.hit(&space.placements, address, registers.eflags);
    let hit = match (hit, unit_start) {
        (Some(hit), _) => hit,
        (None, Some(start)) => {
            Hit { edges: Vec::new(), next: address, lift: (address, start.beneath), guards_both_ways: false }
        }
        (None, None) => return Ok(None),
    };
    run.budget.excuse_trap();
    let mut keep = run.coverage.on_hit(&hit, address);
    if unit_start.is_some() {
        keep |= on_unit_start(run, tid, &registers);
    }

    let must_step = keep && hit.next == address;
    if must_step || !keep {
        tid.patch(hit.lift.0, hit.lift.1)?;
    }
    tid.set_registers(&Registers { rip: hit.next, ..registers })?;
    repair_trap_action(run, tid)?;
    // Under a block's trap there may be an `int3` of the program's own.
    if hit.next == address && hit.lift.1 == INT3 {
        tid.set_registers(&Registers { rip: address + 1, ..registers })?;
        return Ok(None);
    }
    run.tracee.tree.task(tid).stepping_over = must_step.then_some(address);
    Ok(Some(Next::Go))
}

/// Says whether the unit is still to come.
pub(super) fn on_unit_start(run: &mut Run, tid: Tid, registers: &Registers) -> bool {
    if !run.recording.count_arrival() {
        return run.recording.awaited_unit.is_some();
    }
    let (space, modules) = (run.tracee.tree.space(tid), &run.binaries.modules);
    let thread = StoppedThread { tid, registers, space, modules, test: run.spec.test };
    if let Purpose::Watch { probes, .. } = run.spec.purpose {
        run.recording.read_probes(&thread, probes);
    } else {
        let started = procfs::own_processor_time();
        run.recording.carve(run.carver, &thread);
        run.budget.excuse(procfs::own_processor_time() - started);
    }
    false
}

/// A trap that comes while SIGTRAP is blocked, as it is in its own handler, makes the kernel drop the handler.
fn repair_trap_action(run: &mut Run, tid: Tid) -> io::Result<()> {
    let Some(action) = &run.tracee.tree.space(tid).trap_action else { return Ok(()) };
    if !procfs::catches_signal(tid, libc::SIGTRAP) {
        tid.inject_with(libc::SYS_rt_sigaction, action, |action| vec![libc::SIGTRAP as u64, action, 0, 8])?;
        tid.set_signal_mask(tid.signal_mask()? | 1 << (libc::SIGTRAP - 1))?;
    }
    Ok(())
}

/// Puts back a trap that the task has stepped past, and says whether this stop is only the step's own.
pub(super) fn finish_step(run: &mut Run, tid: Tid, stop: Stop) -> io::Result<bool> {
    let Some(address) = run.tracee.tree.task(tid).stepping_over.take() else { return Ok(false) };
    tid.patch(address, INT3)?;
    Ok(stop == Stop::Signal(libc::SIGTRAP))
}
