//! How a run is started.

pub(crate) mod exec;
mod fork_server;
pub(crate) mod network_server;
mod screening;

use spandrel_core::{
    events::ForkReason,
    system_test::{SystemTest, Variable},
};

use crate::{
    coverage::Traps,
    error::{During, RunError, StartError},
    purpose::RunSpec,
    report::Screened,
    supervisor::Trace,
    target::Target,
};
use fork_server::ForkServer;
use network_server::{Means, NetworkServer};

/// Runs tests in one environment.
pub(crate) enum Executor {
    /// Each run begins with `execve`, for this reason.
    Exec { variables: Vec<Variable>, reason: &'static str },
    /// Each run is a copy of the parked program, unless its test needs an `execve` of its own.
    ForkServer { variables: Vec<Variable>, traps: Option<Traps>, server: Box<ForkServer> },
    /// Each run is a copy of a server that waits for a connection.
    NetworkServer(Box<NetworkServer>),
    /// The same under the heap checker, which lays out the blocks of the start-up too: a server for each layout.
    CheckedServers { variables: Vec<Variable>, servers: Vec<NetworkServer> },
}

impl Executor {
    /// The quickest way that gives the same results as `execve`. Runs start out with `traps` set.
    pub(crate) fn start(
        target: &mut Target,
        variables: Vec<Variable>,
        traps: Option<Traps>,
    ) -> Result<Self, StartError> {
        if target.rules.port.is_some() {
            return Ok(match traps {
                Some(traps) => Self::NetworkServer(Box::new(NetworkServer::new(variables, Means::Traps(traps)))),
                None => Self::CheckedServers { variables, servers: Vec::new() },
            });
        }
        let (start_up, tracee) = exec::run_to_entry(target, &variables)?;
        if let Some(reason) = fork_server::obstacle(target, &tracee, &start_up).during("look at the program")? {
            return Ok(Self::Exec { variables, reason });
        }
        let server = ForkServer::new(target, tracee, &variables, traps).during("set up the fork server")?;
        Ok(Self::ForkServer { variables, traps, server: Box::new(server) })
    }

    /// Starts a program that serves a port now and not at its first test, so that `obstacle` is known. False if its
    /// runs are seen not to repeat.
    pub(crate) fn warm_up(&mut self, target: &mut Target, test: &SystemTest) -> Result<bool, StartError> {
        if let Self::NetworkServer(server) = self { server.repeats(target, test) } else { Ok(true) }
    }

    /// Why each run is started anew, if it is.
    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        match self {
            Self::Exec { reason, .. } => Some(reason),
            Self::ForkServer { .. } | Self::CheckedServers { .. } => None,
            Self::NetworkServer(server) => server.obstacle(),
        }
    }

    pub(crate) fn execute(&mut self, target: &mut Target, spec: RunSpec) -> Result<Trace, RunError> {
        let result = self.attempt(target, spec);
        if let (Err(_), Self::ForkServer { server, .. }) = (&result, &mut *self)
            && !server.is_alive()
        {
            self.restart(target)?;
            return self.attempt(target, spec);
        }
        result
    }

    /// Ends the processes that runs are copied from.
    pub(crate) fn restart(&mut self, target: &mut Target) -> Result<(), StartError> {
        match self {
            Self::Exec { .. } => {}
            Self::ForkServer { variables, traps, server } => {
                server.end();
                *self = Self::start(target, variables.clone(), *traps)?;
            }
            Self::NetworkServer(server) => server.forget(),
            Self::CheckedServers { servers, .. } => servers.clear(),
        }
        Ok(())
    }

    /// Why no run can be a quick one, if none can.
    pub(crate) fn quick_obstacle(&self) -> Option<ForkReason> {
        self.obstacle().map(|_| ForkReason::StartedAnew)
    }

    /// See `Tracer::screen`. The first test is that of `spec`.
    pub(crate) fn screen(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        tests: &[SystemTest],
        verdicts: &mut [Option<Screened>],
    ) -> Result<(), RunError> {
        match (self.quick_obstacle(), self) {
            (None, Self::ForkServer { server, .. }) => {
                target.files.workdir.lay_out(&spec.test.files).during("lay out the test's files")?;
                // If the fork server is gone, the run in a fresh process starts it again.
                if server.screen(target, spec, tests, verdicts).is_err() {
                    verdicts[0] = Some(Screened::NeedsFork(ForkReason::NoSnapshot));
                }
            }
            (None, Self::NetworkServer(server)) => server.screen(target, spec, tests, verdicts)?,
            (None, Self::CheckedServers { variables, servers }) => match checked_server(servers, variables, spec) {
                Some(server) => server.screen(target, spec, tests, verdicts)?,
                None => verdicts.fill(Some(Screened::NeedsFork(ForkReason::StartedAnew))),
            },
            _ => verdicts.fill(Some(Screened::NeedsFork(ForkReason::StartedAnew))),
        }
        Ok(())
    }

    /// See `Effort::start_up_steps`.
    pub(crate) fn start_up_steps(&mut self, target: &mut Target, spec: RunSpec) -> Result<u64, RunError> {
        let Self::ForkServer { server, .. } = self else { return Ok(0) };
        target.files.prepare(spec.test)?;
        server.start_up_steps(target, spec).during("run the program")
    }

    fn attempt(&mut self, target: &mut Target, spec: RunSpec) -> Result<Trace, RunError> {
        match self {
            Self::Exec { variables, .. } => Ok(exec::run(target, spec, variables)?.0),
            Self::ForkServer { variables, server, .. } => {
                target.files.prepare(spec.test)?;
                match server.run(target, spec).during("run the program")? {
                    Some(trace) => Ok(trace),
                    None => Ok(exec::run(target, spec, variables)?.0),
                }
            }
            Self::NetworkServer(server) => Ok(server.run(target, spec)?),
            Self::CheckedServers { variables, servers } => match checked_server(servers, variables, spec) {
                Some(server) => Ok(server.run(target, spec)?),
                None => Ok(exec::run(target, spec, variables)?.0),
            },
        }
    }
}

/// The one with the layout of `spec`, if that is common enough to have one.
fn checked_server<'a>(
    servers: &'a mut Vec<NetworkServer>,
    variables: &[Variable],
    spec: RunSpec,
) -> Option<&'a mut NetworkServer> {
    let means = Means::Heap(spec.purpose.heap_check().map(|check| check.layout).filter(|layout| layout.is_common())?);
    Some(match servers.iter().position(|server| server.means == means) {
        Some(index) => &mut servers[index],
        None => servers.push_mut(NetworkServer::new(variables.into(), means)),
    })
}
