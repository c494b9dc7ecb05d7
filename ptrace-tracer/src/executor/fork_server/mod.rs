//! The fork server: the program, stopped before its first instruction, of which each run gets a copy.

mod arguments;
mod later;
mod point;
mod screening;

use std::{io, time::Instant};

use spandrel_core::system_test::{SystemTest, Variable};

use crate::{
    coverage::{Traps, map_code_near},
    kernel::{
        Registers,
        core_sharing::{CoreSharing, SharedCore},
        procfs,
    },
    modules,
    pause::Hidden,
    purpose::RunSpec,
    quick::{Patch, Sites},
    supervisor::Trace,
    target::Target,
    tracee::Tracee,
};
use arguments::ArgumentArea;
use later::{LaterPoints, Parking};
use point::{ForkPoint, STUB_BYTES, holds_shared_things};

pub(crate) struct ForkServer {
    later: LaterPoints,
    entry: ForkPoint,
    area: ArgumentArea,
    cores: CoreSharing,
    sites: Sites,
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
        space.stub_address = map_code_near(tid, registers.rip, STUB_BYTES)?;
        let registers = Registers { rsp: area.stack_pointer(), ..registers };
        let entry = ForkPoint::park(tracee, registers)?;
        Ok(Self { later: LaterPoints::default(), entry, area, cores: CoreSharing::new(), sites: Sites::default() })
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
        let core = self.cores.begin_run();
        self.park_if_due(target, spec, &core)?;
        let (began, place) = (Instant::now(), self.place(target, &spec));
        let hidden = place.map(|place| self.later.hidden(place));
        let Some(patches) = self.patches(spec.test, hidden) else { return Ok(None) };
        let point = match place {
            Some(place) => self.later.use_point(place),
            None => &mut self.entry,
        };
        let trace = match point.run(target, spec, &patches, &core) {
            Err(_) if place.is_some() && !point.is_alive() => {
                self.later.discard_last_used();
                drop(core);
                target.files.prepare(spec.test).map_err(io::Error::other)?;
                return self.run(target, spec);
            }
            result => result?.0,
        };
        if self.may_start_later(&spec) {
            self.later.note_runs(target, &spec, hidden, 1, began.elapsed());
        }
        Ok(Some(trace))
    }

    fn may_start_later(&self, spec: &RunSpec) -> bool {
        LaterPoints::may_serve(spec) && self.area.fits_slots(spec.test)
    }

    /// Among the later points, that from which the run starts. `None` is the entry point.
    fn place(&self, target: &Target, spec: &RunSpec) -> Option<usize> {
        self.may_start_later(spec).then(|| self.later.find(target, spec)).flatten()
    }

    fn point(&mut self, place: Option<usize>) -> &mut ForkPoint {
        place.map_or(&mut self.entry, |place| self.later.point(place))
    }

    /// What a copy of a point that hides so much lacks of the test. `None` if it needs an `execve` of its own.
    fn patches(&self, test: &SystemTest, hidden: Option<Hidden>) -> Option<Vec<Patch>> {
        match hidden {
            None => Some(self.area.tables(test)?.into_iter().chain(self.area.in_slots(test)).collect()),
            Some(Hidden::Everything) => Some(Vec::from_iter(self.area.in_slots(test))),
            Some(Hidden::StdinAndFiles | Hidden::Stdin) => Some(Vec::new()),
        }
    }

    fn park_if_due(&mut self, target: &mut Target, spec: RunSpec, core: &SharedCore) -> io::Result<()> {
        let due = self.may_start_later(&spec).then(|| self.later.take_due(target, &spec)).flatten();
        due.map_or(Ok(()), |hidden| self.park(target, spec, hidden, core))
    }

    fn park(&mut self, target: &mut Target, spec: RunSpec, hidden: Hidden, core: &SharedCore) -> io::Result<()> {
        let patches =
            if hidden == Hidden::Everything { self.area.tables(spec.test) } else { self.patches(spec.test, None) };
        let (Some(patches), Self { later, entry, area, .. }) = (patches, self) else { return Ok(()) };
        later.add(Parking { target, entry, area, patches: &patches, core, spec, hidden })?;
        target.files.streams.reset(&spec.test.stdin)
    }
}
