//! A process that is parked for good, and its copies.

use std::io;

use spandrel_context::Edge;

use crate::{
    confine::filters::{MARK, SERVER_CLONE_FLAGS},
    coverage::Traps,
    files::streams::StdinPipe,
    kernel::{PAGE, Registers, Resume, Stop, Tid, core_sharing::SharedCore, procfs, set_arguments},
    purpose::RunSpec,
    quick::{Patch, Screen},
    supervisor::{Origin, Trace, supervise},
    target::Target,
    tracee::Tracee,
};

pub(super) const STUB_BYTES: u64 = PAGE;
/// The server waits inside the call, so one resume makes one copy.
#[rustfmt::skip]
const FORK_LOOP: &[u8] = &[
    0xb8, libc::SYS_clone as u8, 0, 0, 0,   // next: mov eax, SYS_clone
    0x0f, 0x05,                             //       syscall
    0x85, 0xc0, 0x79, 0xf5,                 //       test eax, eax; jns next
    0xcc, 0xeb, 0xf2,                       //       int3; jmp next
];

pub(super) struct ForkPoint {
    pub screen: Screen,
    tracee: Tracee,
    /// What a copy starts with.
    registers: Registers,
    /// What the process had done when it was parked.
    pub edges: Vec<Edge>,
    pub denied: Vec<String>,
    pub resident_bytes: u64,
}

/// Whether the process has descriptors or memory through which its copies would affect each other.
pub(super) fn holds_shared_things(tid: Tid) -> io::Result<bool> {
    Ok(procfs::descriptors(tid)? != [0, 1, 2]
        || procfs::mappings(tid)?.iter().any(|mapping| mapping.shared && mapping.writable))
}

impl ForkPoint {
    /// `tracee` is one stopped process that has our code mapped.
    pub(super) fn park(mut tracee: Tracee, registers: Registers) -> io::Result<Self> {
        let tid = tracee.root();
        let code = tracee.space().stub_address;
        let registers = Registers { orig_rax: u64::MAX, ..registers };
        tid.write_code(code, FORK_LOOP)?;
        let mut looping = Registers { rip: code, ..registers };
        set_arguments(&mut looping, [SERVER_CLONE_FLAGS.into(), 0, 0, 0, 0, MARK.into()]);
        tid.set_registers(&looping)?;
        let resident_bytes = procfs::activity(tid).map_or(0, |activity| activity.resident_bytes);
        Ok(Self { screen: Screen::default(), tracee, registers, edges: Vec::new(), denied: Vec::new(), resident_bytes })
    }

    pub(super) fn is_alive(&self) -> bool {
        self.tracee.root().is_ours() && self.tracee.root().registers().is_ok()
    }

    pub(super) fn end(&mut self) {
        self.screen = Screen::default();
        self.tracee.tree.end();
    }

    /// Those that it had counted when it was parked.
    pub(super) fn steps(&mut self, target: &Target) -> u64 {
        target.binaries.coverage.steps(self.tracee.root(), &self.tracee.space().placements)
    }

    pub(super) fn fork(&mut self, target: &mut Target, core: &SharedCore) -> io::Result<Tracee> {
        const MAX_STOPS: usize = 64;
        let parked = self.tracee.root();
        target.binaries.coverage.rearm(parked, &mut self.tracee.space().placements, Traps::Unlearnt)?;
        core.bring(parked);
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

    pub(super) fn run(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        patches: &[Patch],
        core: &SharedCore,
    ) -> io::Result<(Trace, Tracee)> {
        let mut tracee = self.fork(target, core)?;
        let tid = tracee.root();
        if let Some(traps) = spec.purpose.traps() {
            target.binaries.coverage.rearm(tid, &mut tracee.space().placements, traps)?;
        }
        if !tid.write_all(&patches.iter().map(|(address, bytes)| (*address, &bytes[..])).collect::<Vec<_>>()) {
            return Err(io::Error::last_os_error());
        }
        let stdin_pipe = spec.test.stdin_is_pipe.then(|| pipe_to_stdin(tid, &spec.test.stdin)).transpose()?;
        let origin = Origin::Fork { edges: &self.edges, denied: &self.denied };
        supervise(target, &mut tracee, spec, origin, stdin_pipe).map(|trace| (trace, tracee))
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
