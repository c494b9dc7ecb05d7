//! Runs tests in one environment: from a fork server where that is possible, and else anew.

use spandrel_context::Site;
use spandrel_core::system_test::{SystemTest, Variable};

use crate::{
    RunError, StartError,
    coverage::Traps,
    error::During,
    host::Host,
    server::{self, Server},
    service::Service,
    supervise::{Findings, Order},
};

pub(crate) struct Runner {
    variables: Vec<Variable>,
    traps: Option<Traps>,
    /// Or why the program has none.
    server: Result<Server, &'static str>,
    /// Takes the place of `server` for a program that serves a port.
    service: Option<Service>,
}

impl Runner {
    pub(crate) fn start(host: &mut Host, variables: Vec<Variable>, traps: Option<Traps>) -> Result<Self, StartError> {
        if host.port.is_some() {
            // The heap checker, which has no traps, must see the blocks of the start-up too.
            let service = traps.map(|_| Service::NotStarted);
            return Ok(Self { variables, traps, server: Err("it serves a port"), service });
        }
        let (start_up, family) = host.run_to_entry(&variables)?;
        let obstacle = server::obstacle(host, &family, &start_up).during("look at the program")?;
        let server = match obstacle {
            Some(obstacle) => Err(obstacle),
            None => Ok(Server::new(host, family, &start_up, &variables, traps).during("set up the fork server")?),
        };
        Ok(Self { variables, traps, server, service: None })
    }

    /// Starts a program that serves a port now and not at its first test, so that `obstacle` is known.
    pub(crate) fn warm_up(&mut self, host: &mut Host, test: &SystemTest) -> Result<(), StartError> {
        self.service.iter_mut().try_for_each(|service| Service::start(host, test).map(|started| *service = started))
    }

    /// Where each run begins, if not at the program's entry point.
    pub(crate) fn first_instruction(&self) -> Option<Site> {
        self.service.as_ref()?.first_instruction()
    }

    /// Why each run is started anew, if it is.
    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        self.service.as_ref().map_or(self.server.as_ref().err().copied(), Service::obstacle)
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
        if let Some(service) = &mut self.service {
            return Ok(service.run(host, order)?);
        }
        if let Ok(server) = &mut self.server {
            host.prepare(order.test)?;
            if let Some(findings) = server.run(host, order).during("run the program")? {
                return Ok(findings);
            }
        }
        Ok(host.run_anew(order, &self.variables)?.0)
    }
}
