//! Runs tests in one environment: from a fork server where that is possible, and else anew.

use spandrel_core::system_test::Variable;

use crate::{
    RunError, StartError,
    coverage::Traps,
    error::During,
    host::Host,
    server::{self, Server},
    supervise::{Findings, Order},
};

pub(crate) struct Runner {
    variables: Vec<Variable>,
    traps: Option<Traps>,
    /// Or why the program has none.
    server: Result<Server, &'static str>,
}

impl Runner {
    pub(crate) fn start(host: &mut Host, variables: Vec<Variable>, traps: Option<Traps>) -> Result<Self, StartError> {
        let (start_up, family) = host.run_to_entry(&variables)?;
        let obstacle = server::obstacle(host, &family, &start_up).during("look at the program")?;
        let server = match obstacle {
            Some(obstacle) => Err(obstacle),
            None => Ok(Server::new(host, family, &start_up, traps).during("set up the fork server")?),
        };
        Ok(Self { variables, traps, server })
    }

    /// Why each run is started anew, if it is.
    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        self.server.as_ref().err().copied()
    }

    pub(crate) fn execute(&mut self, host: &mut Host, order: Order) -> Result<Findings, RunError> {
        match self.attempt(host, order) {
            Err(_) if self.server.as_ref().is_ok_and(|server| !server.is_alive()) => {
                self.server.iter_mut().for_each(Server::end);
                *self = Self::start(host, self.variables.clone(), self.traps)?;
                self.attempt(host, order)
            }
            result => result,
        }
    }

    fn attempt(&mut self, host: &mut Host, order: Order) -> Result<Findings, RunError> {
        if let Ok(server) = &mut self.server
            && let Some(stack) = server.stack_for(&self.variables, order.test)
        {
            host.prepare(order.test)?;
            return server.run(host, order, &stack).during("run the program");
        }
        Ok(host.run_anew(order, &self.variables)?.0)
    }
}
