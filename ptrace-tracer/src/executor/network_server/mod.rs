//! A program that serves a port. It starts once and is parked at its first wait for a connection; each test gets a copy.

mod descriptors;
mod folders;

use std::{io, net::SocketAddr};

use spandrel_context::Site;
use spandrel_core::system_test::SystemTest;

use descriptors::Descriptors;
use folders::Folders;

use super::exec;
use crate::{
    confine::filters::{MARK, SERVER_CLONE_FLAGS},
    coverage::Traps,
    error::{During, StartError},
    files::streams::FileId,
    kernel::{Registers, Tid, procfs},
    modules,
    network::Exchange,
    policy::denial::remedy,
    purpose::{Purpose, RunSpec, START_UP_LIMIT},
    supervisor::{Origin, Trace, supervise},
    target::Target,
    tracee::Tracee,
};

pub(crate) enum NetworkServer {
    NotStarted,
    Parked(Box<Parked>),
    /// Why copies would not be like the server itself.
    Uncopyable(&'static str),
}

pub(crate) struct Parked {
    tracee: Tracee,
    /// What it was started with: a test without its request.
    setting: SystemTest,
    /// About to make the call that waits.
    registers: Registers,
    wait: Option<Site>,
    moved: Vec<FileId>,
    address: SocketAddr,
    descriptors: Descriptors,
    folders: Folders,
}

/// Where the program listens, after a run that gave it time to start.
pub(crate) fn listening_address(target: &Target, start_up: &Trace) -> Result<SocketAddr, StartError> {
    start_up.exchange.address.ok_or_else(|| {
        let denied = start_up.denied.iter().map(|what| format!("; denied: {what} (see {})", remedy(what).0));
        let message = start_up.ending.iter().map(|&ending| exec::last_words(target, ending)).chain(denied).collect();
        StartError::NotListening { program: target.program.clone(), port: target.rules.port.unwrap_or(0), message }
    })
}

fn setting_of(test: &SystemTest) -> SystemTest {
    SystemTest { request: Vec::new(), breaks: Vec::new(), ..test.clone() }
}

impl NetworkServer {
    pub(crate) fn start(target: &mut Target, test: &SystemTest) -> Result<Self, StartError> {
        let spec = RunSpec::new(test, START_UP_LIMIT, Purpose::ParkAtAccept);
        let (start_up, tracee) = exec::run(target, spec, &target.variables.clone())?;
        let address = listening_address(target, &start_up)?;
        if let Some(obstacle) = obstacle(&tracee, &start_up).during("look at the server")? {
            return Ok(Self::Uncopyable(obstacle));
        }
        let parked = Parked::new(target, tracee, setting_of(test), start_up.exchange.moved, address);
        Ok(Self::Parked(Box::new(parked.during("hold the server")?)))
    }

    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        if let Self::Uncopyable(obstacle) = self { Some(obstacle) } else { None }
    }

    /// The instruction with which each copy begins.
    pub(crate) fn first_instruction(&self) -> Option<Site> {
        if let Self::Parked(parked) = self { parked.wait } else { None }
    }

    pub(crate) fn run(&mut self, target: &mut Target, spec: RunSpec) -> Result<Trace, StartError> {
        if let Self::Parked(parked) = self
            && let Some(exchange) = parked.reopen(target, spec.test)
        {
            return self.run_copy(target, spec, exchange);
        }
        if !matches!(self, Self::Uncopyable(_)) {
            // The old server must be gone before its folder is emptied.
            *self = Self::NotStarted;
            *self = Self::start(target, spec.test)?;
        }
        let Self::Parked(parked) = self else { return Ok(exec::run(target, spec, &target.variables.clone())?.0) };
        let exchange = parked.connect(target, spec.test).during("connect to the server")?;
        self.run_copy(target, spec, exchange)
    }

    fn run_copy(&mut self, target: &mut Target, spec: RunSpec, exchange: Exchange) -> Result<Trace, StartError> {
        let Self::Parked(parked) = self else { unreachable!("only a parked server is connected to") };
        let trace = parked.run_copy(target, spec, exchange);
        // A connection that is still in the queue would go to the next copy.
        if !trace.as_ref().is_ok_and(|trace| trace.exchange.is_accepted) {
            *self = Self::NotStarted;
        }
        Ok(trace.during("run a copy of the server")?)
    }
}

fn obstacle(tracee: &Tracee, start_up: &Trace) -> io::Result<Option<&'static str>> {
    Ok(if start_up.ending.is_some() {
        Some("it waits for connections in an unknown way")
    } else if tracee.tree.tasks.len() > 1 || !tracee.tree.has(tracee.root()) {
        Some("it has several threads or processes")
    } else if procfs::mappings(tracee.root())?.iter().any(|mapping| mapping.shared && mapping.writable) {
        Some("it holds shared memory")
    } else {
        tracee.world.clock.awaits_signal().then_some("it sets timers")
    })
}

impl Parked {
    fn new(
        target: &mut Target,
        mut tracee: Tracee,
        setting: SystemTest,
        moved: Vec<FileId>,
        address: SocketAddr,
    ) -> io::Result<Self> {
        let tid = tracee.root();
        let registers = tid.back_out()?;
        let loaded = modules::loaded(&target.binaries.modules, &procfs::mappings(tid)?);
        for module in &loaded {
            tracee.space().placements.extend(target.binaries.coverage.place(
                tid,
                module.id,
                module.bias,
                Traps::Unlearnt,
            )?);
        }
        let waiting = loaded.iter().find(|module| (module.start..module.end).contains(&registers.rip));
        let wait = waiting.map(|module| Site { module: module.id, offset: (registers.rip - module.bias) as u32 });
        let descriptors = Descriptors::note(tid)?;
        let folders = Folders::note(target.files.workdir.scratch.folders().into(), descriptors.files())?;
        Ok(Self { tracee, setting, registers, wait, moved, address, descriptors, folders })
    }

    /// Undoes what the last copy did to the things that it shared with the server. `None` if that cannot be done.
    fn reopen(&mut self, target: &mut Target, test: &SystemTest) -> Option<Exchange> {
        let tid = self.tracee.root();
        let is_as_it_was = setting_of(test) == self.setting
            && tid.is_ours()
            && self.descriptors.restore(tid).unwrap_or(false)
            && self.folders.restore().unwrap_or(false);
        is_as_it_was.then(|| self.connect(target, test).ok())?
    }

    fn connect(&self, target: &mut Target, test: &SystemTest) -> io::Result<Exchange> {
        target.files.workdir.mark_changed();
        target.files.streams.reset(&test.stdin)?;
        Exchange::open(self.moved.clone(), self.address, &test.request)
    }

    fn run_copy(&mut self, target: &mut Target, spec: RunSpec, exchange: Exchange) -> io::Result<Trace> {
        let server = self.tracee.root();
        target.binaries.coverage.rearm(server, &mut self.tracee.space().placements, Traps::Unlearnt)?;
        let copy = Tid(server.inject(libc::SYS_clone, &[SERVER_CLONE_FLAGS.into(), 0, 0, 0, 0, MARK.into()])? as i32);
        let mut tracee = self.tracee.adopt_copy(copy);
        copy.wait()?;
        copy.set_registers(&self.registers)?;
        target.binaries.coverage.rearm(
            copy,
            &mut tracee.space().placements,
            spec.purpose.traps().unwrap_or(Traps::Unlearnt),
        )?;
        supervise(target, &mut tracee, spec, Origin::Listening(exchange), None)
    }
}
