//! The ways to run a test.

use std::{io, time::Duration};

use spandrel_context::{Context, Edge, Tally};
use spandrel_core::system_test::SystemTest;

use crate::{Module, NotCarved, Run, RunError, Setup, Start, StartError, Survey, Watch, Watched};

/// Runs tests of one program. It belongs to the thread that started it.
pub struct Tracer {
    modules: Vec<Module>,
    limits: Tally,
}

fn unsupported<T>() -> Result<T, RunError> {
    Err(RunError::System { action: "trace", source: io::ErrorKind::Unsupported.into() })
}

impl Tracer {
    pub fn start(_setup: &Setup) -> Result<Self, StartError> {
        Ok(unsupported()?)
    }

    /// Indexed by `ModuleId`.
    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    /// What is lost on this program and machine, by reason. Fixed at the start.
    pub fn shortfalls(&self) -> &Tally {
        &self.limits
    }

    pub fn learn(&mut self, _edges: &[Edge]) {}

    pub fn run(&mut self, _test: &SystemTest, _timeout: Duration) -> Result<Run, RunError> {
        unsupported()
    }

    pub fn run_captured(&mut self, _test: &SystemTest, _timeout: Duration) -> Result<(Run, Vec<u8>), RunError> {
        unsupported()
    }

    pub fn survey(&mut self, _test: &SystemTest, _timeout: Duration) -> Result<Survey, RunError> {
        unsupported()
    }

    pub fn run_plain(&mut self, _test: &SystemTest, _timeout: Duration) -> Result<Survey, RunError> {
        unsupported()
    }

    pub fn carve(
        &mut self,
        _test: &SystemTest,
        _timeout: Duration,
        _start: Start,
    ) -> Result<(Run, Result<Context, NotCarved>), RunError> {
        unsupported()
    }

    pub fn watch(&mut self, _test: &SystemTest, _timeout: Duration, _watch: &Watch) -> Result<Watched, RunError> {
        unsupported()
    }
}
