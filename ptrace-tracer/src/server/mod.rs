//! The fork server: the program, stopped before its first instruction, of which each run gets a copy.

mod reset;
mod stub;

use std::io;

use spandrel_core::system_test::{MAX_ARG_BYTES, SystemTest, Variable};

use reset::{Snapshot, Used};

use crate::{
    confine::filters::{MARK, SERVER_CLONE_FLAGS},
    coverage::{Traps, map_code_near},
    host::Host,
    initial_stack::{self, InitialStack},
    kernel::{Registers, Resume, Stop, Tid, core_sharing::CoreSharing, procfs, set_arguments},
    launch::SPARE_STREAMS,
    modules,
    streams::Feed,
    supervise::{Family, Findings, Order, Space, Supervisor},
};

/// Each run's arguments start this far below the server's own, so that their length moves no stack frame.
const ARGUMENT_ROOM: u64 = 64 << 10;
/// Variables that the loader or a runtime has read before the entry point.
const EARLY_VARIABLES: [&str; 6] = ["LD_", "GLIBC_", "MALLOC_", "ASAN_", "UBSAN_", "LSAN_"];

pub(crate) struct Server {
    /// The last run's process, if it can be used again.
    used: Option<Used>,
    snapshot: Option<Snapshot>,
    cores: CoreSharing,
    family: Family,
    registers: Registers,
    stack: InitialStack,
    /// The program's name, after its interpreter's if it is a script.
    leading_arguments: Vec<Vec<u8>>,
    /// Where the C library keeps its pointer to the environment.
    environ: Vec<u64>,
}

/// Why copies of this process would not be like runs of their own, if they would not.
pub(crate) fn obstacle(host: &Host, family: &Family, start_up: &Findings) -> io::Result<Option<&'static str>> {
    let tid = family.root;
    let streams = [0, 1, 2, SPARE_STREAMS, SPARE_STREAMS + 1, SPARE_STREAMS + 2].map(|descriptor| descriptor as i32);
    Ok(if family.tasks.len() > 1 {
        Some("its libraries start threads or processes")
    } else if host.workdir.is_changed() || !host.streams.are_untouched() {
        Some("its libraries write as they load")
    } else if start_up.observer.as_ref().is_some_and(|observer| !observer.read.is_empty()) {
        Some("its libraries read input as they load")
    } else if procfs::descriptors(tid)? != streams
        || procfs::mappings(tid)?.iter().any(|mapping| mapping.shared && mapping.writable)
    {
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
        traps: Option<Traps>,
    ) -> io::Result<Self> {
        let tid = family.root;
        let registers = tid.registers()?;
        let stack = InitialStack::read(tid, registers.rsp)?;
        let leading_arguments =
            stack.arguments.iter().filter_map(|&address| tid.read_string(address, MAX_ARG_BYTES)).collect();
        let mappings = procfs::mappings(tid)?;
        let mut environ = Vec::new();
        for mapping in modules::code_files(&mappings) {
            let slot = host.images.open(&mapping.path).ok().and_then(|image| {
                let symbol = image.symbol("__environ").or_else(|| image.symbol("environ"))?;
                Some(modules::bias(&image, mapping)?.wrapping_add(symbol.offset))
            });
            environ.extend(slot.filter(|&slot| tid.read_word(slot) == Some(stack.environment_address())));
        }

        let space = family.space(tid);
        space.executed = None;
        if let Some(traps) = traps {
            for module in modules::loaded(&host.modules, &mappings) {
                space.placements.extend(host.coverage.place(tid, module.id, module.bias, traps)?);
            }
        }
        let code = map_code_near(tid, registers.rip, stub::BYTES)?;
        space.own_code = code;
        tid.write_code(code, &stub::FORK_LOOP)?;
        let start = Registers { rsp: stack.address - ARGUMENT_ROOM, orig_rax: u64::MAX, ..registers };
        let snapshot = Snapshot::take(tid, code, start, start_up.changes.signal_actions)?;
        let mut looping = Registers { rip: code, orig_rax: u64::MAX, ..registers };
        set_arguments(&mut looping, [SERVER_CLONE_FLAGS.into(), 0, 0, 0, 0, MARK.into()]);
        tid.set_registers(&looping)?;
        Ok(Self {
            used: None,
            snapshot,
            cores: CoreSharing::new(),
            family,
            registers: start,
            stack,
            leading_arguments,
            environ,
        })
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.family.root.is_ours() && self.family.root.registers().is_ok()
    }

    pub(crate) fn end(&mut self) {
        self.used = None;
        self.family.end();
    }

    /// The stack that the test starts with, unless it needs an `execve` of its own.
    pub(crate) fn stack_for(&self, variables: &[Variable], test: &SystemTest) -> Option<initial_stack::Built> {
        let is_early = |name: &[u8]| EARLY_VARIABLES.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        if test.env.iter().any(|variable| is_early(&variable.name)) {
            return None;
        }
        let arguments: Vec<_> = self.leading_arguments.iter().chain(&test.args).map(Vec::as_slice).collect();
        let environment = initial_stack::environment(variables, test);
        let built = initial_stack::build(self.registers.rsp, &arguments, &environment, &self.stack.auxiliary);
        (built.bytes.len() as u64 <= ARGUMENT_ROOM).then_some(built)
    }

    fn rearm(&mut self, host: &mut Host) -> io::Result<()> {
        let server = self.family.root;
        for placement in &mut self.family.space(server).placements {
            if host.coverage.rearm(server, placement, Traps::Unlearnt)? {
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
        let server = self.family.root;
        for _ in 0..MAX_STOPS {
            server.resume(Resume::Freely, 0)?;
            match server.wait()? {
                Stop::Spawned => {
                    let family = self.family_of(server.event_task()?);
                    family.root.wait()?;
                    family.root.set_registers(&self.registers)?;
                    return Ok(family);
                }
                Stop::Gone(_) => break,
                _ => {}
            }
        }
        Err(io::Error::from_raw_os_error(libc::ESRCH))
    }

    pub(crate) fn run(&mut self, host: &mut Host, order: Order, stack: &initial_stack::Built) -> io::Result<Findings> {
        let core = self.cores.begin_run();
        let share_core = |tid| core.iter().for_each(|core| core.bring(tid));
        self.rearm(host)?;
        // The other runs have the process make calls before it starts, or would see those that reset it.
        let is_ordinary = order.traps == Some(Traps::Unlearnt) && order.unit.is_none() && !order.test.stdin_is_pipe;
        let server = self.family.root;
        let reset =
            self.used.take_if(|_| is_ordinary).and_then(|used| self.snapshot.as_ref()?.restore(server, used).ok());
        let (mut family, memory) = match reset {
            Some((used, memory)) => {
                let family = self.family_of(used.root);
                used.release();
                share_core(family.root);
                (family, Some(memory))
            }
            None => {
                share_core(server);
                (self.fork()?, None)
            }
        };

        let tid = family.root;
        let space = family.space(tid);
        space.initial_stack = stack.address;
        if let Some(traps) = order.traps {
            for placement in &mut space.placements {
                host.coverage.rearm(tid, placement, traps)?;
            }
        }
        let environment = stack.environment_address.to_le_bytes();
        let mut pieces = memory.as_ref().map_or(Vec::new(), |memory| memory.pieces());
        pieces.push((stack.address, &stack.bytes));
        pieces.extend(self.environ.iter().map(|&slot| (slot, &environment[..])));
        if !tid.write_all(&pieces) {
            return Err(io::Error::last_os_error());
        }
        let feed = order.test.stdin_is_pipe.then(|| pipe_to_stdin(tid, &order.test.stdin)).transpose()?;
        let mut supervisor = Supervisor::new(host, &mut family, order, feed);
        supervisor.snapshot = self.snapshot.as_ref().filter(|_| is_ordinary).map(Snapshot::mappings);
        let findings = supervisor.start()?;
        if findings.changes.can_be_undone {
            self.used = Some(Used { family, memory, signal_actions: findings.changes.signal_actions });
        }
        Ok(findings)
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
