//! A program that serves a port. It starts once and is held at its first wait for a connection; each test gets a copy.

mod descriptors;
mod folders;

use std::{io, net::SocketAddr};

use spandrel_context::Site;
use spandrel_core::system_test::SystemTest;

use descriptors::Descriptors;
use folders::Folders;

use crate::{
    StartError,
    confine::filters::{MARK, SERVER_CLONE_FLAGS},
    coverage::Traps,
    error::During,
    host::Host,
    kernel::{Registers, Tid, procfs},
    modules,
    start::START_UP_LIMIT,
    streams::FileId,
    supervise::{Exchange, Family, Findings, Order, Supervisor},
};

pub(crate) enum Service {
    NotStarted,
    Held(Box<Held>),
    /// Why copies would not be like the server itself.
    Uncopyable(&'static str),
}

pub(crate) struct Held {
    family: Family,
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
pub(crate) fn listening_address(host: &Host, start_up: &Findings) -> Result<SocketAddr, StartError> {
    start_up.exchange.address.ok_or_else(|| {
        let denied = start_up.denied.iter().map(|what| format!("; denied: {what}"));
        let message = start_up.ending.iter().map(|&ending| host.last_words(ending)).chain(denied).collect();
        StartError::NotListening { program: host.program.clone(), port: host.port.unwrap_or(0), message }
    })
}

fn setting_of(test: &SystemTest) -> SystemTest {
    SystemTest { request: Vec::new(), ..test.clone() }
}

impl Service {
    pub(crate) fn start(host: &mut Host, test: &SystemTest) -> Result<Self, StartError> {
        let order = Order { until_wait: true, ..Order::new(test, START_UP_LIMIT, None) };
        let (start_up, family) = host.run_anew(order, &host.variables.clone())?;
        let address = listening_address(host, &start_up)?;
        if let Some(obstacle) = obstacle(&family, &start_up).during("look at the server")? {
            return Ok(Self::Uncopyable(obstacle));
        }
        let held = Held::new(host, family, setting_of(test), start_up.exchange.moved, address);
        Ok(Self::Held(Box::new(held.during("hold the server")?)))
    }

    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        if let Self::Uncopyable(obstacle) = self { Some(obstacle) } else { None }
    }

    /// The instruction with which each copy begins.
    pub(crate) fn first_instruction(&self) -> Option<Site> {
        if let Self::Held(held) = self { held.wait } else { None }
    }

    pub(crate) fn run(&mut self, host: &mut Host, order: Order) -> Result<Findings, StartError> {
        if let Self::Held(held) = self
            && let Some(exchange) = held.reopen(host, order.test)
        {
            return self.run_copy(host, order, exchange);
        }
        if !matches!(self, Self::Uncopyable(_)) {
            // The old server must be gone before its folder is emptied.
            *self = Self::NotStarted;
            *self = Self::start(host, order.test)?;
        }
        let Self::Held(held) = self else { return Ok(host.run_anew(order, &host.variables.clone())?.0) };
        let exchange = held.connect(host, order.test).during("connect to the server")?;
        self.run_copy(host, order, exchange)
    }

    fn run_copy(&mut self, host: &mut Host, order: Order, exchange: Exchange) -> Result<Findings, StartError> {
        let Self::Held(held) = self else { unreachable!("only a held server is connected to") };
        let findings = held.run_copy(host, order, exchange);
        // A connection that is still in the queue would go to the next copy.
        if !findings.as_ref().is_ok_and(|findings| findings.exchange.is_accepted) {
            *self = Self::NotStarted;
        }
        Ok(findings.during("run a copy of the server")?)
    }
}

fn obstacle(family: &Family, start_up: &Findings) -> io::Result<Option<&'static str>> {
    Ok(if start_up.ending.is_some() {
        Some("it waits for connections in an unknown way")
    } else if family.tasks.len() > 1 || !family.has(family.root) {
        Some("it has several threads or processes")
    } else if procfs::mappings(family.root)?.iter().any(|mapping| mapping.shared && mapping.writable) {
        Some("it holds shared memory")
    } else {
        family.world.has_timers.then_some("it sets timers")
    })
}

impl Held {
    fn new(
        host: &mut Host,
        mut family: Family,
        setting: SystemTest,
        moved: Vec<FileId>,
        address: SocketAddr,
    ) -> io::Result<Self> {
        let tid = family.root;
        let registers = tid.back_out()?;
        let loaded = modules::loaded(&host.modules, &procfs::mappings(tid)?);
        for module in &loaded {
            family.space(tid).placements.extend(host.coverage.place(tid, module.id, module.bias, Traps::Unlearnt)?);
        }
        let waiting = loaded.iter().find(|module| (module.start..module.end).contains(&registers.rip));
        let wait = waiting.map(|module| Site { module: module.id, offset: (registers.rip - module.bias) as u32 });
        let descriptors = Descriptors::note(tid)?;
        let folders = Folders::note(host.workdir.scratch.folders().into(), descriptors.files())?;
        Ok(Self { family, setting, registers, wait, moved, address, descriptors, folders })
    }

    /// Undoes what the last copy did to the things that it shared with the server. `None` if that cannot be done.
    fn reopen(&mut self, host: &mut Host, test: &SystemTest) -> Option<Exchange> {
        let tid = self.family.root;
        let is_as_it_was = setting_of(test) == self.setting
            && tid.is_ours()
            && self.descriptors.restore(tid).unwrap_or(false)
            && self.folders.restore().unwrap_or(false);
        is_as_it_was.then(|| self.connect(host, test).ok())?
    }

    fn connect(&self, host: &mut Host, test: &SystemTest) -> io::Result<Exchange> {
        host.workdir.mark_changed();
        host.streams.reset(&test.stdin)?;
        Exchange::open(self.moved.clone(), self.address, &test.request)
    }

    fn run_copy(&mut self, host: &mut Host, order: Order, exchange: Exchange) -> io::Result<Findings> {
        let server = self.family.root;
        for placement in &mut self.family.space(server).placements {
            host.coverage.rearm(server, placement, Traps::Unlearnt)?;
        }
        let copy = Tid(server.inject(libc::SYS_clone, &[SERVER_CLONE_FLAGS.into(), 0, 0, 0, 0, MARK.into()])? as i32);
        let space = self.family.space(server).clone();
        let mut family = Family::new(self.family.group, copy, space, &self.family.world);
        copy.wait()?;
        copy.set_registers(&self.registers)?;
        for placement in &mut family.space(copy).placements {
            host.coverage.rearm(copy, placement, order.traps.unwrap_or(Traps::Unlearnt))?;
        }
        let mut supervisor = Supervisor::new(host, &mut family, order, None);
        supervisor.join(exchange);
        supervisor.start()
    }
}
