//! Which worker holds which job, and how long it may be silent over it.

use std::time::Duration;

use spandrel_core::events::{Issued, Job, JobId};
use spandrel_core::state::Campaign;
use spandrel_workers::Pool;

use crate::jobs::message;
use crate::program::{checked_limit, hang_limit, recording_limit};

/// Added to what a job's runs may take, before a silent worker counts as hung.
const SILENCE_MARGIN: Duration = Duration::from_secs(8);
/// A run that hangs uses all its processor time, for which the tracer waits up to this many times as long.
const STARVED_SLOWDOWN: u32 = 16;
/// Budgets bound an exploration, but z3 does not count all its work.
const EXPLORE_SILENCE: Duration = Duration::from_secs(20);

/// By worker.
pub(super) struct Assignments(Vec<Option<JobId>>);

impl Assignments {
    pub(super) fn new(pool: &Pool) -> Self {
        Self(vec![None; pool.size()])
    }

    /// The event that issued the job must be the last one that the worker was sent.
    pub(super) fn assign(&mut self, pool: &mut Pool, worker: usize, issued: &Issued, job: &Job) {
        self.0[worker] = Some(issued.id);
        pool.send(worker, message::ASSIGN, &[]);
        pool.watch(worker, Some(patience(job, Duration::from_millis(issued.timeout_ms))));
    }

    /// The job that a worker holds. It is let go as soon as the state says so.
    pub(super) fn job(&mut self, pool: &mut Pool, worker: usize, campaign: &Campaign) -> Option<JobId> {
        self.release_if(pool, worker, |job| !campaign.is_assigned(job));
        self.0[worker]
    }

    pub(super) fn release_if(&mut self, pool: &mut Pool, worker: usize, is_over: impl FnOnce(JobId) -> bool) {
        if self.0[worker].take_if(|job| is_over(*job)).is_some() {
            pool.watch(worker, None);
        }
    }
}

fn patience(job: &Job, timeout: Duration) -> Duration {
    SILENCE_MARGIN
        + match job {
            Job::Mutate(_) => recording_limit(timeout) * 2,
            Job::Lift(_) | Job::Check(_) => recording_limit(checked_limit(timeout)) * 4,
            Job::Survey(_) => recording_limit(timeout) * STARVED_SLOWDOWN,
            Job::Explore(_) => recording_limit(timeout) * 4 + EXPLORE_SILENCE,
            Job::Triage(_) => hang_limit(timeout) * STARVED_SLOWDOWN,
        }
}
