//! Runs that carve a unit, or watch one.

use std::time::Duration;

use spandrel_context::{Context, Edge, ModuleId, Site};
use spandrel_core::system_test::SystemTest;

use super::Tracer;
use crate::{
    driver::Driver,
    error::{NotCarved, RunError},
    purpose::{Purpose, RunSpec},
    recording::Unit,
    report::{Run, Start, Watch, Watched},
};

impl Tracer {
    pub fn carve(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
        start: Start,
    ) -> Result<(Run, Result<Context, NotCarved>), RunError> {
        let mut trace = self.execute(RunSpec::new(test, timeout, Purpose::Carve(self.unit(start))))?;
        let syscalls = trace.recording.observer.take().map_or(Vec::new(), |observer| observer.record);
        let context = trace.recording.context.take().unwrap_or(Err(NotCarved::NotReached));
        Ok((self.conclude(&mut trace), context.map(|context| Context { syscalls, ..context })))
    }

    pub fn watch(&mut self, test: &SystemTest, timeout: Duration, watch: &Watch) -> Result<Watched, RunError> {
        let purpose = Purpose::Watch { unit: self.unit(watch.start), probes: &watch.probes, goal: watch.goal };
        let mut trace = self.execute(RunSpec::new(test, timeout, purpose))?;
        let goal_reached =
            watch.goal.is_some_and(|goal| trace.coverage.goal_count >= 1 << goal.bucket.min(Edge::LAST_BUCKET));
        Ok(Watched { run: self.conclude(&mut trace), values: trace.recording.values, goal_reached })
    }

    fn unit(&self, start: Start) -> Unit {
        let entry = Site { module: ModuleId(0), offset: self.target.binaries.modules[0].image.entry() as u32 };
        let (site, skip) = match start {
            Start::Entry if self.target.binaries.driver.is_some() => (Driver::DELIVERY, 0),
            Start::Entry if self.target.rules.port.is_some() => (Unit::FIRST_READ, 0),
            Start::Entry => (entry, 0),
            Start::Call { function, call } => (function, call),
        };
        Unit { site, skip }
    }
}
