//! Runs under the heap checker.

use std::time::Duration;

use spandrel_core::{
    heap_error::{Allocation, Guard, HeapError},
    outcome::Ending,
    system_test::SystemTest,
};

use super::Tracer;
use crate::{
    error::RunError,
    heap_checker::{self, HeapChecker},
    report::Checked,
    target::Target,
};

impl Tracer {
    /// False if the program's allocator cannot be replaced, which `shortfalls` explains.
    pub fn checks_heap(&self) -> bool {
        heap_checker::obstacle(&self.target.binaries.modules).is_none()
    }

    /// A run without edges, which catches the first misuse of the heap that `passes` does not let by. It needs
    /// `checks_heap`.
    pub fn run_checked(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
        guard: Guard,
        passes: &dyn Fn(&HeapError) -> bool,
    ) -> Result<Checked, RunError> {
        let (checker, target) = self.heap_checker()?;
        checker.run(target, test, timeout, guard, passes)
    }

    /// A cheap run without edges that tells only whether the heap was used amiss, and then where a guard should
    /// go to catch that. It needs `checks_heap`.
    pub fn run_with_canaries(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
    ) -> Result<(Ending, Option<Guard>), RunError> {
        let (checker, target) = self.heap_checker()?;
        checker.run_with_canaries(target, test, timeout)
    }

    /// Some of the blocks that nothing points to at exit, from as many places as there are. `None` if the heap is too
    /// large to be searched. It needs `checks_heap`.
    pub fn find_leaks(
        &mut self,
        test: &SystemTest,
        timeout: Duration,
    ) -> Result<(Ending, Option<Vec<Allocation>>), RunError> {
        let (checker, target) = self.heap_checker()?;
        checker.find_leaks(target, test, timeout)
    }

    pub(super) fn heap_checker(&mut self) -> Result<(&mut HeapChecker, &mut Target), RunError> {
        let checker = match self.heap_checker.take() {
            Some(checker) => checker,
            None => HeapChecker::start(&mut self.target, self.dry_run.as_ref())?,
        };
        Ok((self.heap_checker.insert(checker), &mut self.target))
    }
}
