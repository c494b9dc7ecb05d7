//! Code that comes into a process, by `execve` or `dlopen`, and the traps that it gets.

use std::{ffi::OsString, fs, io, os::unix::ffi::OsStringExt, path::PathBuf};

use super::run::{Next, Run};
use crate::{
    driver::Driver,
    initial_stack::InitialStack,
    kernel::{INT3, Tid, procfs},
    modules::{self, Executed},
    process_tree::{AddressSpace, Breakpoint, Task},
    purpose::Purpose,
    recording::Unit,
};

pub(super) fn on_exec(run: &mut Run, tid: Tid) -> io::Result<Next> {
    // A thread that calls `execve` takes over the first task's id, and its own vanishes without a report.
    let former = tid.event_task()?;
    if former != tid {
        run.tracee.tree.remove(former);
    }
    *run.tracee.tree.task(tid) = Task::new(tid, tid);
    run.awaits_exec = false;
    run.dormant.forget(tid);

    let stack = InitialStack::read(tid, tid.registers()?.rsp)?;
    stack.hide_vdso(tid);
    if let Some(address) = stack.value(libc::AT_RANDOM) {
        tid.write(address, &run.tracee.world.randomness.bytes(16));
    }
    let mut space = AddressSpace { initial_stack: stack.address, ..AddressSpace::default() };
    let wants_traps = run.coverage.traps.is_some() || matches!(run.spec.purpose, Purpose::CheckReturns);
    let may_need_traps = wants_traps && (run.binaries.has_late_modules || run.binaries.is_run_by(tid));
    if let Some(address) = stack.value(libc::AT_ENTRY).filter(|_| run.spec.purpose.lists_modules() || may_need_traps) {
        space.entry = Some(Breakpoint { address, beneath: tid.patch(address, INT3)? });
    }
    if run.spec.purpose.lists_modules() {
        space.executed = Some(run.recording.executed.len());
        run.recording.executed.push(Executed {
            program: fs::read_link(tid.proc_path("exe"))?,
            named: stack
                .value(libc::AT_EXECFN)
                .and_then(|name| tid.read_string(name, libc::PATH_MAX as usize))
                .map(|name| PathBuf::from(OsString::from_vec(name)))
                .filter(|path| path.is_absolute()),
            by_first_process: tid == run.tracee.tree.root,
            linked: Vec::new(),
            loaded_later: Vec::new(),
        });
    }
    if !std::mem::replace(run.tracee.tree.space(tid), space).placements.is_empty() {
        run.coverage.note_unflagged_flow();
    }
    Ok(Next::Go)
}

/// The loader has done its work, and the program's first instruction is next.
pub(super) fn on_entry(run: &mut Run, tid: Tid) -> io::Result<Next> {
    if let Some(index) = run.tracee.tree.space(tid).executed {
        let mappings = procfs::mappings(tid)?;
        run.recording.executed[index].linked = modules::code_files(&mappings).map(|code| code.path.clone()).collect();
    }
    if let Some(driver) = &run.binaries.driver {
        driver.mute_hooks(tid, &procfs::mappings(tid)?)?;
    }
    if matches!(run.spec.purpose, Purpose::ParkAtEntry) && tid == run.tracee.tree.root {
        return Ok(Next::Park);
    }
    if matches!(run.spec.purpose, Purpose::CheckReturns) {
        run.recording.returns.arm(tid, &run.binaries.modules)?;
    }
    set_traps(run, tid)?;
    Ok(Next::Go)
}

/// The program has mapped a file's code at `address`, as `dlopen` does.
pub(super) fn on_code_mapped(run: &mut Run, tid: Tid, address: u64) -> io::Result<()> {
    let space = run.tracee.tree.space(tid);
    if space.entry.is_some() {
        return Ok(());
    }
    let executed = space.executed;
    let mappings = procfs::mappings(tid)?;
    let Some(code) = modules::code_files(&mappings).find(|code| code.range.contains(&address)) else {
        return Ok(());
    };
    if let Some(index) = executed {
        run.recording.executed[index].loaded_later.push(code.path.clone());
    }
    let Some(module) = run.binaries.modules.iter().position(|module| module.path == code.path) else { return Ok(()) };
    // It may have been closed and opened again, which leaves none of our traps.
    let space = run.tracee.tree.space(tid);
    let was_placed = space.placements.extract_if(.., |placement| placement.module.0 as usize == module).count() > 0;
    space.unit_start.take_if(|start| code.range.contains(&start.address));
    if was_placed {
        run.coverage.note_unflagged_flow();
    }
    set_traps(run, tid)
}

/// Puts traps into the modules of this process that have none yet.
pub(super) fn set_traps(run: &mut Run, tid: Tid) -> io::Result<()> {
    let Some(traps) = run.coverage.traps else { return Ok(()) };
    let mappings = procfs::mappings(tid)?;
    let loaded = modules::loaded(&run.binaries.modules, &mappings);
    let space = run.tracee.tree.space(tid);
    for module in &loaded {
        if space.placements.iter().all(|placement| placement.module != module.id) {
            // A process that has used up the room for trampolines runs without coverage of this module.
            space.placements.extend(run.binaries.coverage.place(tid, module.id, module.bias, traps).unwrap_or(None));
        }
    }
    let address = |Unit { site, .. }| match &run.binaries.driver {
        Some(driver) if site == Driver::DELIVERY => driver.delivery(&mappings),
        _ if site == Unit::FIRST_READ => None,
        _ => {
            let bias = loaded.iter().find(|module| module.id == site.module)?.bias;
            let is_code = run.binaries.modules[site.module.0 as usize].image.is_code(site.offset.into());
            is_code.then(|| bias.wrapping_add(site.offset.into()))
        }
    };
    if let Some(address) = run.recording.awaited_unit.filter(|_| space.unit_start.is_none()).and_then(address) {
        run.binaries.coverage.uncover(tid, &space.placements, address)?;
        space.unit_start = Some(Breakpoint { address, beneath: tid.patch(address, INT3)? });
    }
    Ok(())
}
