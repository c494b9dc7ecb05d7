//! Keeps tracer and tracee on one core during a run. They take turns anyway, and waking an idle core for each turn
//! costs more than the turn.
//!
//! No core is chosen: it is whichever the scheduler has this thread on. The thread is free again between runs, and
//! every so often for a whole run, so that tracers which met on one core drift apart.

use std::time::{Duration, Instant};

use nix::{
    sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity},
    unistd::Pid,
};

use super::Tid;

const FREE_RUN_EVERY: Duration = Duration::from_millis(25);
const THIS_THREAD: Tid = Tid(0);

pub(crate) struct CoreSharing {
    last_free_run: Instant,
}

/// Frees this thread when dropped.
pub(crate) struct SharedCore {
    allowed: CpuSet,
    chosen: CpuSet,
}

/// A refusal costs only speed.
fn restrict(tid: Tid, cores: &CpuSet) {
    let _ = sched_setaffinity(Pid::from_raw(tid.0), cores);
}

impl CoreSharing {
    pub(crate) fn new() -> Self {
        Self { last_free_run: Instant::now() }
    }

    pub(crate) fn begin_run(&mut self) -> SharedCore {
        let allowed = sched_getaffinity(Pid::from_raw(THIS_THREAD.0)).unwrap_or_default();
        let mut chosen = CpuSet::new();
        if self.last_free_run.elapsed() >= FREE_RUN_EVERY || sched_getcpu().and_then(|core| chosen.set(core)).is_err() {
            self.last_free_run = Instant::now();
            chosen = allowed;
        }
        if chosen != allowed {
            restrict(THIS_THREAD, &chosen);
        }
        SharedCore { allowed, chosen }
    }
}

impl SharedCore {
    pub(crate) fn bring(&self, tid: Tid) {
        restrict(tid, &self.chosen);
    }
}

impl Drop for SharedCore {
    fn drop(&mut self) {
        if self.chosen != self.allowed {
            restrict(THIS_THREAD, &self.allowed);
        }
    }
}
