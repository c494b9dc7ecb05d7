//! A process that is parked for good, and its copies.

use std::io;

use spandrel_context::Edge;

use super::{
    reset::{Memory, Snapshot, Used},
    stub,
};
use crate::{
    confine::filters::{MARK, SERVER_CLONE_FLAGS},
    coverage::Traps,
    host::Host,
    kernel::{Registers, Resume, Stop, Tid, core_sharing::SharedCore, procfs, set_arguments},
    streams::Feed,
    supervise::{Family, Findings, Order, Space, Supervisor},
};

/// An address and the bytes that a test puts there.
pub(super) type Piece = (u64, Vec<u8>);

pub(super) struct Point {
    /// The last run's process, if it can be used again.
    used: Option<Used>,
    snapshot: Option<Snapshot>,
    family: Family,
    /// What a copy starts with.
    registers: Registers,
    /// What the process had done when it was parked.
    pub edges: Vec<Edge>,
    pub denied: Vec<String>,
    pub signal_actions: u64,
    pub resident_bytes: u64,
}

impl Point {
    /// `family` is one stopped process that has our code mapped. `signal_actions` names the signals that it handles.
    pub(super) fn park(
        mut family: Family,
        registers: Registers,
        signal_actions: u64,
        traps: Option<Traps>,
    ) -> io::Result<Self> {
        let tid = family.root;
        let code = family.space(tid).own_code;
        let registers = Registers { orig_rax: u64::MAX, ..registers };
        // Other runs lift traps or protect memory, which no reset undoes.
        let can_reset = traps == Some(Traps::Unlearnt);
        let snapshot = can_reset.then(|| Snapshot::take(tid, code, registers, signal_actions)).transpose()?.flatten();
        tid.write_code(code, stub::FORK_LOOP)?;
        let mut looping = Registers { rip: code, ..registers };
        set_arguments(&mut looping, [SERVER_CLONE_FLAGS.into(), 0, 0, 0, 0, MARK.into()]);
        tid.set_registers(&looping)?;
        let resident_bytes = procfs::activity(tid).map_or(0, |activity| activity.resident_bytes);
        Ok(Self {
            used: None,
            snapshot,
            family,
            registers,
            edges: Vec::new(),
            denied: Vec::new(),
            signal_actions,
            resident_bytes,
        })
    }

    pub(super) fn is_alive(&self) -> bool {
        self.family.root.is_ours() && self.family.root.registers().is_ok()
    }

    pub(super) fn end(&mut self) {
        self.used = None;
        self.family.end();
    }

    fn rearm(&mut self, host: &mut Host) -> io::Result<()> {
        let parked = self.family.root;
        for placement in &mut self.family.space(parked).placements {
            if host.coverage.rearm(parked, placement, Traps::Unlearnt)? {
                self.used = None;
            }
        }
        Ok(())
    }

    fn family_of(&mut self, tid: Tid) -> Family {
        let space: Space = self.family.space(self.family.root).clone();
        Family::new(self.family.group, tid, space, &self.family.world)
    }

    fn fork(&mut self) -> io::Result<Family> {
        const MAX_STOPS: usize = 64;
        let parked = self.family.root;
        for _ in 0..MAX_STOPS {
            parked.resume(Resume::Freely, 0)?;
            match parked.wait()? {
                Stop::Spawned => {
                    let family = self.family_of(parked.event_task()?);
                    family.root.wait()?;
                    family.root.set_registers(&self.registers)?;
                    return Ok(family);
                }
                Stop::Signal(libc::SIGTRAP) => {
                    return Err(io::Error::from_raw_os_error(-(parked.registers()?.rax as i32)));
                }
                Stop::Gone(_) => break,
                _ => {}
            }
        }
        Err(io::Error::from_raw_os_error(libc::ESRCH))
    }

    fn reuse(&mut self) -> Option<(Family, Memory)> {
        let (used, memory) = self.snapshot.as_ref()?.restore(self.family.root, self.used.take()?).ok()?;
        let family = self.family_of(used.root);
        used.release();
        Some((family, memory))
    }

    /// The run's process is returned too, unless it is kept for the next run.
    pub(super) fn run(
        &mut self,
        host: &mut Host,
        order: Order,
        pieces: &[Piece],
        core: &SharedCore,
    ) -> io::Result<(Findings, Option<Family>)> {
        self.rearm(host)?;
        // The other runs have the process make calls before it starts, or would see those that reset it.
        let is_ordinary = order.is_ordinary() && !order.test.stdin_is_pipe;
        let (mut family, memory) = match is_ordinary.then(|| self.reuse()).flatten() {
            Some((family, memory)) => {
                core.bring(family.root);
                (family, Some(memory))
            }
            None => {
                core.bring(self.family.root);
                (self.fork()?, None)
            }
        };

        let tid = family.root;
        if let Some(traps) = order.traps {
            for placement in &mut family.space(tid).placements {
                host.coverage.rearm(tid, placement, traps)?;
            }
        }
        let mut writes = memory.as_ref().map_or(Vec::new(), Memory::pieces);
        writes.extend(pieces.iter().map(|(address, bytes)| (*address, &bytes[..])));
        if !tid.write_all(&writes) {
            return Err(io::Error::last_os_error());
        }
        let feed = order.test.stdin_is_pipe.then(|| pipe_to_stdin(tid, &order.test.stdin)).transpose()?;
        let mut supervisor = Supervisor::new(host, &mut family, order, feed);
        supervisor.snapshot = self.snapshot.as_ref().filter(|_| is_ordinary).map(Snapshot::mappings);
        supervisor.findings.edges.clone_from(&self.edges);
        supervisor.findings.denied.clone_from(&self.denied);
        let findings = supervisor.start()?;
        if !findings.changes.can_be_undone {
            return Ok((findings, Some(family)));
        }
        self.used = Some(Used { family, memory, signal_actions: findings.changes.signal_actions });
        Ok((findings, None))
    }
}

fn pipe_to_stdin(tid: Tid, bytes: &[u8]) -> io::Result<Feed<'_>> {
    // A new pipe takes the lowest free numbers: 0, and the one after stderr.
    const WRITING_END: u64 = 3;
    tid.inject(libc::SYS_close, &[0])?;
    tid.inject_with(libc::SYS_pipe, &[0; 8], |ends| vec![ends])?;
    let feed = Feed::open(&tid.descriptor_path(0), bytes)?;
    tid.inject(libc::SYS_close, &[WRITING_END])?;
    Ok(feed)
}
