//! The fork server: the program, stopped before its first instruction, of which each run gets a copy.

mod arguments;
mod later;
mod point;
mod reset;
mod stub;

use std::{io, time::Instant};

use spandrel_core::system_test::Variable;

use crate::{
    coverage::{Traps, map_code_near},
    kernel::{Registers, core_sharing::CoreSharing, procfs},
    modules,
    pause::Hidden,
    purpose::RunSpec,
    supervisor::Trace,
    target::Target,
    tracee::Tracee,
};
use arguments::ArgumentArea;
use later::{LaterPoints, Parking};
use point::{ForkPoint, holds_shared_things};

pub(crate) struct ForkServer {
    later: LaterPoints,
    entry: ForkPoint,
    area: ArgumentArea,
    cores: CoreSharing,
}

/// Why copies of this process would not be like runs of their own, if they would not.
pub(crate) fn obstacle(target: &Target, tracee: &Tracee, start_up: &Trace) -> io::Result<Option<&'static str>> {
    Ok(if tracee.tree.tasks.len() > 1 {
        Some("its libraries start threads or processes")
    } else if target.files.workdir.is_changed() || !target.files.streams.are_untouched() {
        Some("its libraries write as they load")
    } else if start_up.recording.observer.as_ref().is_some_and(|observer| !observer.read.is_empty()) {
        Some("its libraries read input as they load")
    } else if holds_shared_things(tracee.root())? {
        Some("its libraries hold descriptors or shared memory")
    } else {
        tracee.world.clock.awaits_signal().then_some("its libraries set timers")
    })
}

impl ForkServer {
    /// `tracee` is one process, stopped at its entry point.
    pub(crate) fn new(
        target: &mut Target,
        mut tracee: Tracee,
        start_up: &Trace,
        variables: &[Variable],
        traps: Option<Traps>,
    ) -> io::Result<Self> {
        let tid = tracee.root();
        let (registers, mappings) = (tid.registers()?, procfs::mappings(tid)?);
        let area = ArgumentArea::new(target, tid, &mappings, variables)?;
        let space = tracee.space();
        (space.executed, space.initial_stack) = (None, area.stack_pointer());
        if let Some(traps) = traps {
            for module in modules::loaded(&target.binaries.modules, &mappings) {
                space.placements.extend(target.binaries.coverage.place(tid, module.id, module.bias, traps)?);
            }
        }
        space.stub_address = map_code_near(tid, registers.rip, stub::BYTES)?;
        let registers = Registers { rsp: area.stack_pointer(), ..registers };
        let entry = ForkPoint::park(tracee, registers, start_up.changes.signal_actions, traps)?;
        Ok(Self { later: LaterPoints::default(), entry, area, cores: CoreSharing::new() })
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.entry.is_alive()
    }

    pub(crate) fn end(&mut self) {
        self.later = LaterPoints::default();
        self.entry.end();
    }

    /// The target must be prepared for the test. `None` if that needs an `execve` of its own.
    pub(crate) fn run(&mut self, target: &mut Target, spec: RunSpec) -> io::Result<Option<Trace>> {
        let (mut began, core) = (Instant::now(), self.cores.begin_run());
        let text = self.area.in_slots(spec.test);
        let may_start_later = LaterPoints::may_serve(&spec) && text.is_some();
        let from_entry = |area: &ArgumentArea, with_text: bool| {
            let mut patches = area.tables(spec.test, text.is_some())?;
            patches.extend(text.clone().filter(|_| with_text));
            Some(patches)
        };

        if let Some(hidden) = may_start_later.then(|| self.later.take_due(target, &spec)).flatten()
            && let Some(patches) = from_entry(&self.area, hidden != Hidden::Everything)
        {
            let Self { later, entry, area, .. } = self;
            later.add(Parking { target, entry, area, patches: &patches, core: &core, spec, hidden })?;
            target.files.streams.reset(&spec.test.stdin)?;
            began = Instant::now();
        }
        let later = may_start_later.then(|| self.later.find(target, &spec)).flatten();
        let used = later.as_ref().map(|(hidden, _)| *hidden);
        let trace = match later {
            Some((hidden, point)) => {
                let patches = if hidden == Hidden::Everything { text.as_slice() } else { &[] };
                match point.run(target, spec, patches, &core) {
                    Err(_) if !point.is_alive() => {
                        self.later.discard();
                        drop(core);
                        target.files.prepare(spec.test).map_err(io::Error::other)?;
                        return self.run(target, spec);
                    }
                    result => result?.0,
                }
            }
            None => {
                let Some(patches) = from_entry(&self.area, true) else { return Ok(None) };
                self.entry.run(target, spec, &patches, &core)?.0
            }
        };
        if may_start_later {
            self.later.note_run(target, &spec, used, began.elapsed());
        }
        Ok(Some(trace))
    }
}
