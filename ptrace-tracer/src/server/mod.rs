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
    host::Host,
    kernel::{Registers, Tid, core_sharing::CoreSharing, procfs},
    launch::SPARE_STREAMS,
    modules,
    supervise::{Family, Findings, Order},
    syscalls::Hidden,
};
use arguments::ArgumentRoom;
use later::{LaterPoints, Parking};
use point::Point;

pub(crate) struct Server {
    later: LaterPoints,
    entry: Point,
    room: ArgumentRoom,
    cores: CoreSharing,
}

/// Whether the process has descriptors or memory through which its copies would affect each other.
fn holds_shared_things(tid: Tid) -> io::Result<bool> {
    let streams = [0, 1, 2, SPARE_STREAMS, SPARE_STREAMS + 1, SPARE_STREAMS + 2].map(|descriptor| descriptor as i32);
    Ok(procfs::descriptors(tid)? != streams
        || procfs::mappings(tid)?.iter().any(|mapping| mapping.shared && mapping.writable))
}

/// Why copies of this process would not be like runs of their own, if they would not.
pub(crate) fn obstacle(host: &Host, family: &Family, start_up: &Findings) -> io::Result<Option<&'static str>> {
    Ok(if family.tasks.len() > 1 {
        Some("its libraries start threads or processes")
    } else if host.workdir.is_changed() || !host.streams.are_untouched() {
        Some("its libraries write as they load")
    } else if start_up.observer.as_ref().is_some_and(|observer| !observer.read.is_empty()) {
        Some("its libraries read input as they load")
    } else if holds_shared_things(family.root)? {
        Some("its libraries hold descriptors or shared memory")
    } else {
        family.world.has_timers.then_some("its libraries set timers")
    })
}

impl Server {
    /// `family` is one process, stopped at its entry point.
    pub(crate) fn new(
        host: &mut Host,
        mut family: Family,
        start_up: &Findings,
        variables: &[Variable],
        traps: Option<Traps>,
    ) -> io::Result<Self> {
        let tid = family.root;
        let (registers, mappings) = (tid.registers()?, procfs::mappings(tid)?);
        let room = ArgumentRoom::new(host, tid, &mappings, variables)?;
        let space = family.space(tid);
        (space.executed, space.initial_stack) = (None, room.stack_pointer());
        if let Some(traps) = traps {
            for module in modules::loaded(&host.modules, &mappings) {
                space.placements.extend(host.coverage.place(tid, module.id, module.bias, traps)?);
            }
        }
        space.own_code = map_code_near(tid, registers.rip, stub::BYTES)?;
        let registers = Registers { rsp: room.stack_pointer(), ..registers };
        let entry = Point::park(family, registers, start_up.changes.signal_actions, traps)?;
        Ok(Self { later: LaterPoints::default(), entry, room, cores: CoreSharing::new() })
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.entry.is_alive()
    }

    pub(crate) fn end(&mut self) {
        self.later = LaterPoints::default();
        self.entry.end();
    }

    /// The host must be prepared for the test. `None` if that needs an `execve` of its own.
    pub(crate) fn run(&mut self, host: &mut Host, order: Order) -> io::Result<Option<Findings>> {
        let (mut began, core) = (Instant::now(), self.cores.begin_run());
        let text = self.room.in_slots(order.test);
        let may_start_later = LaterPoints::may_serve(&order) && text.is_some();
        let from_entry = |room: &ArgumentRoom, with_text: bool| {
            let mut pieces = room.tables(order.test, text.is_some())?;
            pieces.extend(text.clone().filter(|_| with_text));
            Some(pieces)
        };

        if let Some(hidden) = may_start_later.then(|| self.later.take_due(host, &order)).flatten()
            && let Some(pieces) = from_entry(&self.room, hidden != Hidden::Everything)
        {
            let Self { later, entry, room, .. } = self;
            later.add(Parking { host, entry, room, pieces: &pieces, core: &core, order, hidden })?;
            host.streams.reset(&order.test.stdin)?;
            began = Instant::now();
        }
        let later = may_start_later.then(|| self.later.find(host, &order)).flatten();
        let used = later.as_ref().map(|(hidden, _)| *hidden);
        let findings = match later {
            Some((hidden, point)) => {
                let pieces = if hidden == Hidden::Everything { text.as_slice() } else { &[] };
                match point.run(host, order, pieces, &core) {
                    Err(_) if !point.is_alive() => {
                        self.later.discard();
                        drop(core);
                        host.prepare(order.test).map_err(io::Error::other)?;
                        return self.run(host, order);
                    }
                    result => result?.0,
                }
            }
            None => {
                let Some(pieces) = from_entry(&self.room, true) else { return Ok(None) };
                self.entry.run(host, order, &pieces, &core)?.0
            }
        };
        if may_start_later {
            self.later.note_run(host, &order, used, began.elapsed());
        }
        Ok(Some(findings))
    }
}
