//! A program that serves a port. It starts once and is held when it waits for its first client; each test gets a copy.

mod connection;
mod descriptors;
mod folders;
mod prefixes;
mod snapshot;

use spandrel_core::system_test::{SystemTest, Variable};

use super::exec;
use crate::{
    coverage::Traps,
    error::{During, StartError},
    heap::Layout,
    kernel::core_sharing::CoreSharing,
    policy::denial::remedy,
    purpose::{Purpose, RunSpec, START_UP_LIMIT},
    supervisor::Trace,
    target::Target,
};
use prefixes::Prefixes;
use snapshot::Snapshot;

/// What a held server is watched with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Means {
    Traps(Traps),
    Heap(Layout),
}

pub(crate) struct NetworkServer {
    variables: Vec<Variable>,
    pub means: Means,
    pub has_workers: bool,
    /// With the test that it was started for, less its messages.
    start: Option<(Snapshot, SystemTest)>,
    prefixes: Prefixes,
    /// Why copies would not be like the server itself.
    obstacle: Option<&'static str>,
    cores: CoreSharing,
}

/// For a run that gave the program time to start.
pub(crate) fn ensure_listening(target: &Target, start_up: &Trace) -> Result<(), StartError> {
    let has_failed = start_up.ending.is_some() && !start_up.exchange.is_connected();
    let Some(port) = target.rules.port.clone().filter(|_| has_failed) else { return Ok(()) };
    let denied = start_up.denied.iter().map(|what| format!("; denied: {what} (see {})", remedy(what).0));
    let mut message: String =
        start_up.ending.iter().map(|&ending| exec::last_words(target, ending)).chain(denied).collect();
    if let Some(number) =
        port.number().filter(|_| !start_up.exchange.moved.is_empty() && start_up.exchange.listener.is_none())
    {
        message += &format!("; it may use {}:{number}", if port.takes_datagrams() { "tcp" } else { "udp" });
    }
    Err(StartError::NotListening { program: target.program.clone(), port, message })
}

fn setting_of(test: &SystemTest) -> SystemTest {
    SystemTest { request: Vec::new(), breaks: Vec::new(), ..test.clone() }
}

impl NetworkServer {
    pub(crate) fn new(variables: Vec<Variable>, means: Means) -> Self {
        Self {
            variables,
            means,
            has_workers: false,
            start: None,
            prefixes: Prefixes::default(),
            obstacle: None,
            cores: CoreSharing::new(),
        }
    }

    pub(crate) fn end(&mut self) {
        self.prefixes.clear();
        self.start = None;
    }

    pub(crate) fn start(&mut self, target: &mut Target, test: &SystemTest) -> Result<(), StartError> {
        // The old server must be gone before its folder is emptied.
        self.end();
        let layout = if let Means::Heap(layout) = self.means { Some(layout) } else { None };
        let spec = RunSpec::new(test, START_UP_LIMIT, Purpose::ParkAtAccept(layout));
        let (start_up, tracee) = exec::run(target, spec, &self.variables)?;
        // If it fails under the heap checker, each run is to show how.
        if layout.is_none() {
            ensure_listening(target, &start_up)?;
        }
        self.obstacle = snapshot::obstacle(&tracee, &start_up).during("look at the server")?;
        if self.obstacle.is_none() {
            self.has_workers = tracee.tree.processes.len() > 1;
            let mut snapshot = Snapshot::take(target, tracee, &start_up.exchange, test).during("hold the server")?;
            if let Means::Traps(traps) = self.means {
                snapshot.place_traps(target, traps).during("cover the server")?;
            }
            self.start = Some((snapshot, setting_of(test)));
        }
        Ok(())
    }

    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        self.obstacle
    }

    pub(crate) fn run(&mut self, target: &mut Target, spec: RunSpec) -> Result<Trace, StartError> {
        let core = self.cores.begin_run();
        // Any other run is to see all that the server does with the first messages.
        let may_skip = matches!(spec.purpose, Purpose::Cover(Traps::Unlearnt));
        self.start.take_if(|(_, setting)| *setting != setting_of(spec.test));
        if may_skip && self.prefixes.is_due(spec.test) {
            self.start.take_if(|(start, _)| !start.restore() || !self.prefixes.add(start, target, spec, &core));
        }
        let later = (may_skip && self.start.is_some()).then(|| self.prefixes.find(spec.test)).flatten();
        let ran = match later {
            Some(later) => later.run(target, spec, None, &core),
            None => {
                if self.obstacle.is_none() && !self.start.as_mut().is_some_and(|(start, _)| start.restore()) {
                    self.start(target, spec.test)?;
                }
                let Some((start, _)) = &mut self.start else {
                    return Ok(exec::run(target, spec, &self.variables)?.0);
                };
                start.run(target, spec, None, &core)
            }
        };
        let trace = ran.map(|(trace, _)| trace);
        match &trace {
            Ok(trace) if !trace.exchange.may_be_queued() => {
                if may_skip {
                    self.prefixes.note_run(spec.test, trace);
                }
            }
            _ => self.end(),
        }
        Ok(trace.during("run a copy of the server")?)
    }
}
