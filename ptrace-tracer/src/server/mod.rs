//! The fork server: the program, stopped before its first instruction, of which each run gets a copy.

use std::io;

use spandrel_core::system_test::{MAX_ARG_BYTES, SystemTest};

use crate::{
    confine::filters::{MARK, SERVER_CLONE_FLAGS},
    coverage::{Traps, map_code_near},
    host::Host,
    initial_stack::{self, InitialStack},
    kernel::{PAGE, Registers, Resume, Stop, Tid, procfs, set_arguments},
    launch::SPARE_STREAMS,
    modules,
    streams::Feed,
    supervise::{Family, Findings, Order, Space, Supervisor},
};

/// `mov eax, SYS_clone; syscall; jmp back`. The server waits inside the call, so one resume makes one copy.
const FORK_LOOP: [u8; 9] = [0xb8, libc::SYS_clone as u8, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7];
/// Each run's arguments start this far below the server's own, so that their length moves no stack frame.
const ARGUMENT_ROOM: u64 = 64 << 10;
/// Variables that the loader or a runtime has read before the entry point.
const EARLY_VARIABLES: [&str; 6] = ["LD_", "GLIBC_", "MALLOC_", "ASAN_", "UBSAN_", "LSAN_"];

pub(crate) struct Server {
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
    pub(crate) fn new(host: &mut Host, mut family: Family) -> io::Result<Self> {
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
        for module in modules::loaded(&host.modules, &mappings) {
            space.placements.extend(host.coverage.place(tid, module.id, module.bias, Traps::Unlearnt)?);
        }
        let code = map_code_near(tid, registers.rip, PAGE)?;
        space.own_mappings.push(code);
        tid.write_code(code, &FORK_LOOP)?;
        let mut looping = Registers { rip: code, orig_rax: u64::MAX, ..registers };
        set_arguments(&mut looping, [SERVER_CLONE_FLAGS.into(), 0, 0, 0, 0, MARK.into()]);
        tid.set_registers(&looping)?;
        Ok(Self { family, registers, stack, leading_arguments, environ })
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.family.root.is_ours() && self.family.root.registers().is_ok()
    }

    pub(crate) fn end(&mut self) {
        self.family.end();
    }

    /// The stack that the test starts with, unless it needs an `execve` of its own.
    pub(crate) fn stack_for(&self, host: &Host, test: &SystemTest) -> Option<initial_stack::Built> {
        let is_early = |name: &[u8]| EARLY_VARIABLES.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        if test.env.iter().any(|variable| is_early(&variable.name)) {
            return None;
        }
        let arguments: Vec<_> = self.leading_arguments.iter().chain(&test.args).map(Vec::as_slice).collect();
        let environment = initial_stack::environment(&host.variables, test);
        let built =
            initial_stack::build(self.stack.address - ARGUMENT_ROOM, &arguments, &environment, &self.stack.auxiliary);
        (built.bytes.len() as u64 <= ARGUMENT_ROOM).then_some(built)
    }

    fn fork(&mut self, host: &mut Host) -> io::Result<Family> {
        const MAX_STOPS: usize = 64;
        let server = self.family.root;
        for placement in &mut self.family.space(server).placements {
            host.coverage.rearm(server, placement, Traps::Unlearnt)?;
        }
        for _ in 0..MAX_STOPS {
            server.resume(Resume::Freely, 0)?;
            match server.wait()? {
                Stop::Spawned => {
                    let child = server.event_task()?;
                    let space: Space = self.family.space(server).clone();
                    let family = Family::new(self.family.group, child, space, &self.family.world);
                    child.wait()?;
                    return Ok(family);
                }
                Stop::Gone(_) => break,
                _ => {}
            }
        }
        Err(io::Error::from_raw_os_error(libc::ESRCH))
    }

    pub(crate) fn run(&mut self, host: &mut Host, order: Order, stack: &initial_stack::Built) -> io::Result<Findings> {
        let mut family = self.fork(host)?;
        let tid = family.root;
        let space = family.space(tid);
        space.initial_stack = stack.address;
        if let Some(traps) = order.traps {
            for placement in &mut space.placements {
                host.coverage.rearm(tid, placement, traps)?;
            }
        }
        let environment = stack.environment_address.to_le_bytes();
        let mut pieces = vec![(stack.address, &stack.bytes[..])];
        pieces.extend(self.environ.iter().map(|&slot| (slot, &environment[..])));
        if !tid.write_all(&pieces) {
            return Err(io::Error::last_os_error());
        }
        tid.set_registers(&Registers { rsp: stack.address, orig_rax: u64::MAX, ..self.registers })?;
        let feed = order.test.stdin_is_pipe.then(|| pipe_to_stdin(tid, &order.test.stdin)).transpose()?;
        Supervisor::new(host, &mut family, order, feed).start()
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
