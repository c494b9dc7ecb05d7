//! A program that serves a port. It starts once and is held when it waits for its first client; each test gets a copy.

mod connection;
mod descriptors;
mod folders;
mod prefixes;
mod screening;
mod snapshot;

use std::collections::BTreeSet;

use spandrel_core::{
    outcome::Ending,
    system_test::{SystemTest, Variable},
};

use super::exec;
use crate::{
    coverage::Traps,
    error::{During, StartError},
    heap::Layout,
    kernel::core_sharing::{CoreSharing, SharedCore},
    policy::denial::remedy,
    purpose::{DRY_RUN_LIMIT, Purpose, RunSpec, START_UP_LIMIT},
    quick::{Screen, Sites},
    supervisor::Trace,
    target::Target,
};
use prefixes::{Point, Prefixes};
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
    /// What it was last started for.
    setting: Setting,
    /// The date of its first start. What a run at another date has made must not serve the runs at this one.
    usual_clock: Option<u64>,
    start: Option<Snapshot>,
    /// That of the last start. Its process shares nothing with that, and serves the next one as well.
    spare_screen: Screen,
    sites: Sites,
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

/// A test, less its messages.
#[derive(Default)]
struct Setting(SystemTest);

impl Setting {
    fn has_setting_of(&self, test: &SystemTest) -> bool {
        let SystemTest { args, env, files, stdin, stdin_is_pipe, fixed: _, request: _, breaks: _ } = &self.0;
        (args, env, files, stdin, stdin_is_pipe)
            == (&test.args, &test.env, &test.files, &test.stdin, &test.stdin_is_pipe)
    }
}

impl NetworkServer {
    pub(crate) fn new(variables: Vec<Variable>, means: Means) -> Self {
        Self {
            variables,
            means,
            setting: Setting::default(),
            usual_clock: None,
            start: None,
            spare_screen: Screen::default(),
            sites: Sites::default(),
            prefixes: Prefixes::default(),
            obstacle: None,
            cores: CoreSharing::new(),
        }
    }

    fn end(&mut self) {
        self.prefixes.clear();
        if let Some(start) = self.start.take().filter(|start| Some(start.clock_seconds()) == self.usual_clock) {
            self.spare_screen = start.screen;
        }
    }

    /// Ends all its processes.
    pub(crate) fn forget(&mut self) {
        self.end();
        self.spare_screen = Screen::default();
    }

    fn start(&mut self, target: &mut Target, test: &SystemTest) -> Result<(), StartError> {
        // The old server must be gone before its folder is emptied.
        self.end();
        if !self.setting.has_setting_of(test) {
            self.forget();
            self.setting = Setting(SystemTest { request: Vec::new(), breaks: Vec::new(), ..test.clone() });
        }
        let layout = if let Means::Heap(layout) = self.means { Some(layout) } else { None };
        let spec = RunSpec::new(test, START_UP_LIMIT, Purpose::ParkAtAccept(layout));
        let (start_up, tracee) = exec::run(target, spec, &self.variables)?;
        // If it fails under the heap checker, each run is to show how.
        if layout.is_none() {
            ensure_listening(target, &start_up)?;
        }
        self.obstacle = snapshot::obstacle(&tracee, &start_up).during("look at the server")?;
        if self.obstacle.is_none() {
            let mut snapshot = Snapshot::take(target, tracee, &start_up.exchange, test).during("hold the server")?;
            if let Means::Traps(traps) = self.means {
                snapshot.place_traps(target, traps).during("cover the server")?;
            }
            if Some(target.clock_seconds) == self.usual_clock {
                snapshot.screen = std::mem::take(&mut self.spare_screen);
            }
            self.start = Some(snapshot);
        }
        Ok(())
    }

    /// Whether two runs of the test take the same edges and get the same replies.
    pub(crate) fn repeats(&mut self, target: &mut Target, test: &SystemTest) -> Result<bool, StartError> {
        let mut shown = || {
            let trace = self.run(target, RunSpec::new(test, DRY_RUN_LIMIT, Purpose::Cover(Traps::All)))?;
            let edges = BTreeSet::from_iter(trace.coverage.edges);
            Ok::<_, StartError>((trace.ending != Some(Ending::TimedOut)).then_some((edges, trace.exchange.replies)))
        };
        Ok(shown()? == shown()?)
    }

    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        self.obstacle
    }

    /// Readies the snapshot that the test is to start from. `None` if the server cannot be held.
    fn prepare(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        may_skip: bool,
        core: &SharedCore,
    ) -> Result<Option<Point>, StartError> {
        let clocks = [target.clock_seconds, *self.usual_clock.get_or_insert(target.clock_seconds)];
        self.start.take_if(|start| !clocks.contains(&start.clock_seconds()));
        let may_skip = may_skip && clocks[0] == clocks[1];
        let is_due = may_skip && self.prefixes.is_due(spec.test);
        let is_usable = self.setting.has_setting_of(spec.test)
            && self
                .start
                .as_mut()
                .is_some_and(|start| !is_due || start.restore() && self.prefixes.add(start, target, spec, core));
        if is_usable && may_skip && self.prefixes.find(spec.test) {
            return Ok(Some(Point::Latest));
        } else if self.obstacle.is_none() && !(is_usable && self.start.as_mut().is_some_and(Snapshot::restore)) {
            self.start(target, spec.test)?;
        }
        Ok(self.start.as_ref().map(|_| Point::Start))
    }

    pub(crate) fn run(&mut self, target: &mut Target, spec: RunSpec) -> Result<Trace, StartError> {
        let core = self.cores.begin_run();
        // Any other run is to see all that the server does with the first messages.
        let may_skip = matches!(spec.purpose, Purpose::Cover(Traps::Unlearnt));
        let Some(point) = self.prepare(target, spec, may_skip, &core)? else {
            return Ok(exec::run(target, spec, &self.variables)?.0);
        };
        let snapshot = self.prefixes.at(point, &mut self.start);
        let trace = snapshot.run(target, spec, None, &core).map(|(trace, _)| trace);
        let skipped = snapshot.prefix.len();
        match &trace {
            _ if snapshot.is_spoilt => self.end(),
            Ok(trace) if may_skip => self.prefixes.note_run(spec.test, skipped, trace),
            _ => {}
        }
        Ok(trace.during("run a copy of the server")?)
    }
}
