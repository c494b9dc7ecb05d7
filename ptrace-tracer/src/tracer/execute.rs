//! One run, with the repeats that it may need, and what its trace says.

use spandrel_context::Edge;
use spandrel_core::{
    events::Effort,
    outcome::{Ending, Limit, Stack},
};

use super::Tracer;
use crate::{
    error::{During, RunError},
    executor::exec,
    purpose::{DRY_RUN_LIMIT, Purpose, RunSpec},
    recording::{panic, returns},
    report::{Run, Survey},
    supervisor::Trace,
};

const FLICKER_REPEATS: usize = 2;

impl Tracer {
    pub(super) fn execute(&mut self, spec: RunSpec) -> Result<Trace, RunError> {
        let mut trace = self.execute_once(spec)?;
        let traps = spec.purpose.traps().expect("runs without traps are made elsewhere");
        // Which edges threads take depends on how they meet. Only those that come every time count as new.
        for _ in 0..FLICKER_REPEATS {
            let is_new = |edge: &Edge| !self.target.binaries.coverage.is_learnt(*edge);
            if !trace.coverage.had_threads
                || trace.ending == Some(Ending::TimedOut)
                || !trace.coverage.edges.iter().any(is_new)
            {
                break;
            }
            let mut again = self.execute_once(RunSpec { purpose: Purpose::Cover(traps), ..spec })?.coverage.edges;
            again.sort_unstable();
            trace
                .coverage
                .edges
                .retain(|edge| self.target.binaries.coverage.is_learnt(*edge) || again.binary_search(edge).is_ok());
        }
        if self.has_panicked(&trace)? {
            let again = self.execute_once(RunSpec { purpose: Purpose::LocatePanic(traps), ..spec })?;
            trace.take_panic(again.recording.panic_stack);
        }
        self.blame_wrong_return(&mut trace, spec)?;
        Ok(trace)
    }

    pub(super) fn may_be_smashed(&self, trace: &Trace) -> bool {
        const FAULTS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGTRAP];
        matches!(trace.ending, Some(Ending::Signalled { signal }) if FAULTS.contains(&signal.into()))
            && trace.stack.as_ref().is_some_and(|stack| returns::may_follow_wrong_return(stack, self.modules()))
    }

    /// A crash that follows a return through a smashed stack counts as a SIGSEGV at that return, wherever it led.
    pub(super) fn blame_wrong_return(&mut self, trace: &mut Trace, spec: RunSpec) -> Result<(), RunError> {
        if self.may_be_smashed(trace) {
            let timeout = spec.timeout + DRY_RUN_LIMIT;
            let again = self.execute_plain(RunSpec { purpose: Purpose::CheckReturns, timeout, ..spec })?;
            if let Some(frame) = again.recording.returns.last_wrong() {
                trace.ending = Some(Ending::Signalled { signal: libc::SIGSEGV as u8 });
                trace.stack = Some(Stack { frames: vec![frame], fault_address: None });
            }
        }
        Ok(())
    }

    pub(super) fn execute_once(&mut self, spec: RunSpec) -> Result<Trace, RunError> {
        self.executor.execute(&mut self.target, spec)
    }

    pub(super) fn execute_plain(&mut self, spec: RunSpec) -> Result<Trace, RunError> {
        let variables = self.target.plain_variables.clone();
        Ok(exec::run(&mut self.target, spec, &variables)?.0)
    }

    pub(super) fn has_panicked(&self, trace: &Trace) -> Result<bool, RunError> {
        Ok(trace.ending == Some(panic::ENDING)
            && panic::is_message(&self.target.files.streams.stderr().during("read the program's stderr")?))
    }

    pub(super) fn conclude(&mut self, trace: &mut Trace) -> Run {
        trace.coverage.edges.sort_unstable();
        trace.coverage.edges.dedup();
        let mut new_edges: Vec<_> = trace
            .coverage
            .edges
            .iter()
            .copied()
            .filter(|&edge| !self.target.binaries.coverage.is_learnt(edge))
            .collect();
        let ending = trace.end();
        self.rejections.judge(&self.target, ending, &mut new_edges);
        let stdout = (!new_edges.is_empty()).then(|| self.stdout().ok()).flatten();
        let stderr =
            self.target.keeps_stderr.then(|| self.target.files.streams.stderr().ok()).flatten().unwrap_or_default();
        let has_grown = ending == Ending::Capped(Limit::Memory) && trace.recording.growth.is_steady();
        Run {
            ending,
            stack: trace.stack.take(),
            has_grown,
            by_own_timer: trace.recording.by_own_timer,
            stderr,
            new_edges,
            stdout,
        }
    }

    pub(super) fn describe(&mut self, mut trace: Trace) -> Result<Survey, RunError> {
        let needs_fork = self.executor.quick_obstacle().is_some()
            || trace.recording.observer.as_ref().is_some_and(|observer| observer.needs_fork);
        let for_memory = trace.recording.observer.as_ref().map_or(0, |observer| observer.large_mappings.steps());
        Ok(Survey {
            effort: Effort { start_up_steps: 0, later_steps: trace.steps + for_memory, needs_fork },
            run: self.conclude(&mut trace),
            edges: trace.coverage.edges,
            read: trace.recording.observer.map_or(Vec::new(), |observer| observer.read.into_iter().collect()),
            stdout: self.stdout()?,
            stderr: self.target.files.streams.stderr().during("read the program's stderr")?,
            denied: trace.denied,
            spawned: trace.spawned,
        })
    }
}
