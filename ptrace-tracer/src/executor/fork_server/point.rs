//! A process that is parked for good, and its copies.

use std::io;

use spandrel_context::Edge;

use super::{
    reset::{Finished, Memory, Snapshot},
    stub,
};
use crate::{
    confine::filters::{MARK, SERVER_CLONE_FLAGS},
    coverage::Traps,
    files::streams::StdinPipe,
    kernel::{Registers, Resume, Stop, Tid, core_sharing::SharedCore, procfs, set_arguments},
    launch::spare_streams,
    purpose::RunSpec,
    supervisor::{Origin, Trace, supervise},
    target::Target,
    tracee::Tracee,
};

/// An address and the bytes that a test puts there.
pub(super) type Patch = (u64, Vec<u8>);

pub(super) struct ForkPoint {
    /// The last run's process, if it can be used again.
    used: Option<Finished>,
    snapshot: Option<Snapshot>,
    tracee: Tracee,
    /// What a copy starts with.
    registers: Registers,
    /// What the process had done when it was parked.
    pub edges: Vec<Edge>,
    pub denied: Vec<String>,
    pub signal_actions: u64,
    pub resident_bytes: u64,
}

/// Whether the process has descriptors or memory through which its copies would affect each other.
pub(super) fn holds_shared_things(tid: Tid) -> io::Result<bool> {
    let streams = [[0, 1, 2], spare_streams().map(|descriptor| descriptor as i32)].concat();
    Ok(procfs::descriptors(tid)? != streams
        || procfs::mappings(tid)?.iter().any(|mapping| mapping.shared && mapping.writable))
}

impl ForkPoint {
    /// `tracee` is one stopped process that has our code mapped. `signal_actions` names the signals that it handles.
    pub(super) fn park(
        mut tracee: Tracee,
        registers: Registers,
        signal_actions: u64,
        traps: Option<Traps>,
    ) -> io::Result<Self> {
        let tid = tracee.root();
        let code = tracee.space().stub_address;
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
            tracee,
            registers,
            edges: Vec::new(),
            denied: Vec::new(),
            signal_actions,
            resident_bytes,
        })
    }

    pub(super) fn is_alive(&self) -> bool {
        self.tracee.root().is_ours() && self.tracee.root().registers().is_ok()
    }

    pub(super) fn end(&mut self) {
        self.used = None;
        self.tracee.tree.end();
    }

    fn fork(&mut self) -> io::Result<Tracee> {
        const MAX_STOPS: usize = 64;
        let parked = self.tracee.root();
        for _ in 0..MAX_STOPS {
            parked.resume(Resume::Freely, 0)?;
            match parked.wait()? {
                Stop::Spawned => {
                    let tracee = self.tracee.adopt_copy(parked.event_task()?);
                    tracee.root().wait()?;
                    tracee.root().set_registers(&self.registers)?;
                    return Ok(tracee);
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

    fn reuse(&mut self) -> Option<(Tracee, Memory)> {
        let (used, memory) = self.snapshot.as_ref()?.restore(self.tracee.root(), self.used.take()?).ok()?;
        let tracee = self.tracee.adopt_copy(used.root());
        used.tree.release();
        Some((tracee, memory))
    }

    /// The run's process is returned too, unless it is kept for the next run.
    pub(super) fn run(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        patches: &[Patch],
        core: &SharedCore,
    ) -> io::Result<(Trace, Option<Tracee>)> {
        if target.binaries.coverage.rearm(self.tracee.root(), &mut self.tracee.space().placements, Traps::Unlearnt)? {
            self.used = None;
        }
        // The other runs have the process make calls before it starts, or would see those that reset it.
        let is_ordinary = spec.purpose.is_ordinary() && !spec.test.stdin_is_pipe;
        let (mut tracee, memory) = match is_ordinary.then(|| self.reuse()).flatten() {
            Some((tracee, memory)) => {
                core.bring(tracee.root());
                (tracee, Some(memory))
            }
            None => {
                core.bring(self.tracee.root());
                (self.fork()?, None)
            }
        };

        let tid = tracee.root();
        if let Some(traps) = spec.purpose.traps() {
            target.binaries.coverage.rearm(tid, &mut tracee.space().placements, traps)?;
        }
        let mut writes = memory.as_ref().map_or(Vec::new(), Memory::patches);
        writes.extend(patches.iter().map(|(address, bytes)| (*address, &bytes[..])));
        if !tid.write_all(&writes) {
            return Err(io::Error::last_os_error());
        }
        let stdin_pipe = spec.test.stdin_is_pipe.then(|| pipe_to_stdin(tid, &spec.test.stdin)).transpose()?;
        let resettable = self.snapshot.as_ref().filter(|_| is_ordinary).map(Snapshot::mappings);
        let origin = Origin::Fork { edges: &self.edges, denied: &self.denied, resettable };
        let trace = supervise(target, &mut tracee, spec, origin, stdin_pipe)?;
        if !trace.changes.can_be_undone {
            return Ok((trace, Some(tracee)));
        }
        self.used = Some(Finished { tracee, memory, signal_actions: trace.changes.signal_actions });
        Ok((trace, None))
    }
}

fn pipe_to_stdin(tid: Tid, bytes: &[u8]) -> io::Result<StdinPipe<'_>> {
    // A new pipe takes the lowest free numbers: 0, and the one after stderr.
    const WRITING_END: u64 = 3;
    tid.inject(libc::SYS_close, &[0])?;
    tid.inject_with(libc::SYS_pipe, &[0; 8], |ends| vec![ends])?;
    let stdin_pipe = StdinPipe::open(&tid.descriptor_path(0), bytes)?;
    tid.inject(libc::SYS_close, &[WRITING_END])?;
    Ok(stdin_pipe)
}
