//! When a stretch stops, and how long its workers may take to wind up.

use std::time::{Duration, Instant};

use spandrel_core::events::{Job, StopReason};
use spandrel_core::schedule::{self, Phase};
use spandrel_core::state::{Alarm, Campaign};

/// How long workers get to report what they have done, once a stop is asked for.
pub(super) const WIND_UP: Duration = Duration::from_millis(400);
/// How long the failures that were seen may still take to be judged, once the time is up.
const LAST_TRIAGE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
struct Stopping {
    reason: StopReason,
    since: Instant,
    /// When the stretch ends, whatever the workers hold.
    deadline: Instant,
}

pub(super) struct Limits {
    began: Instant,
    stopping: Option<Stopping>,
    /// How many of this shard's alarms, and of its peers', have been held against `--known`.
    alarms_seen: [usize; 2],
    has_new_alarm: bool,
}

impl Limits {
    pub(super) fn new(began: Instant) -> Self {
        Self { began, stopping: None, alarms_seen: [0; 2], has_new_alarm: false }
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }

    /// A reason to stop even though workers are busy.
    pub(super) fn reached(&mut self, campaign: &Campaign, alarms_of_peers: &[Alarm]) -> Option<StopReason> {
        for (alarms, seen) in [campaign.progress().alarms(), alarms_of_peers].into_iter().zip(&mut self.alarms_seen) {
            let fresh = &alarms[std::mem::replace(seen, alarms.len())..];
            self.has_new_alarm |= fresh.iter().any(|alarm| !campaign.is_known(alarm));
        }
        if campaign.stretch().until_alarm && self.has_new_alarm {
            Some(StopReason::Alarm)
        } else {
            time_limit(campaign).filter(|limit| self.elapsed() >= *limit).map(|_| StopReason::Time)
        }
    }

    /// Returns whether the workers must be told. The first reason stands, unless a later one is more urgent.
    pub(super) fn stop(&mut self, reason: StopReason) -> bool {
        let is_news = self.stopping.is_none_or(|earlier| is_urgent(reason) && !is_urgent(earlier.reason));
        if is_news {
            self.stopping = Some(Stopping { reason, since: Instant::now(), deadline: Instant::now() + WIND_UP });
        }
        is_news
    }

    /// `None` if no job at all may begin.
    pub(super) fn phase(&self) -> Option<Phase> {
        match self.stopping {
            None => Some(Phase::Searching),
            Some(stopping) if is_urgent(stopping.reason) => None,
            Some(_) => Some(if self.has_new_alarm { Phase::Closing } else { Phase::Judging }),
        }
    }

    /// Whether the time is up, and so is the workers' time to wind up.
    pub(super) fn is_overdue(&self) -> bool {
        self.stopping.is_some_and(|stopping| stopping.reason == StopReason::Time && stopping.since.elapsed() >= WIND_UP)
    }

    /// Puts off the end of a stretch that has reached its limit, if the job is one to wait for.
    pub(super) fn wait_for(&mut self, job: &Job, campaign: &Campaign) {
        if self.phase().is_some_and(|phase| phase.waits_for(job))
            && let Some(Stopping { reason: StopReason::Time | StopReason::Runs, deadline, .. }) = &mut self.stopping
        {
            let (next, latest) = (Instant::now() + WIND_UP, time_limit(campaign).map(|limit| limit + LAST_TRIAGE));
            *deadline = latest.map_or(next, |latest| next.min(self.began + latest));
        }
    }

    /// Why the stretch is over, once the workers have wound up or have had their time for it.
    pub(super) fn end(&self, is_busy: bool) -> Option<StopReason> {
        self.stopping.filter(|stopping| !is_busy || stopping.deadline <= Instant::now()).map(|stopping| stopping.reason)
    }
}

/// Why to stop when no worker has anything to do. `None` waits for new tests.
pub(super) fn reason_when_idle(campaign: &Campaign) -> Option<StopReason> {
    let stretch = campaign.stretch();
    let has_goal = stretch.run_limit.is_some() || stretch.until_alarm;
    if campaign.environment().only_triages {
        Some(StopReason::NothingLeft)
    } else if stretch.own_run_limit().is_some_and(|limit| campaign.progress().counts().runs >= limit) {
        Some(StopReason::Runs)
    } else if schedule::is_futile(campaign) {
        Some(StopReason::NoInputRead)
    } else if campaign.is_throttled() {
        Some(StopReason::DiskLimit)
    } else {
        (has_goal && stretch.time_limit_ms.is_none()).then_some(StopReason::NothingLeft)
    }
}

/// It does not even wait for a crash to be confirmed.
fn is_urgent(reason: StopReason) -> bool {
    matches!(reason, StopReason::Signal | StopReason::DiskLimit)
}

fn time_limit(campaign: &Campaign) -> Option<Duration> {
    campaign.stretch().time_limit_ms.map(Duration::from_millis)
}
