//! When a stretch stops, and how long its workers may take to wind up.

use std::time::{Duration, Instant};

use spandrel_core::events::StopReason;
use spandrel_core::schedule::{self, Phase};
use spandrel_core::state::{Alarm, Campaign};

/// How long workers get to report what they have done, once a stop is asked for.
pub(super) const WIND_UP: Duration = Duration::from_millis(400);
/// How long crashes that were seen may still take to become alarms, once the time is up.
const LAST_TRIAGE: Duration = Duration::from_secs(10);

pub(super) struct Limits {
    began: Instant,
    /// With the time by which the workers must have wound up.
    stopping: Option<(StopReason, Instant)>,
}

impl Limits {
    pub(super) fn new(began: Instant) -> Self {
        Self { began, stopping: None }
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }

    /// A reason to stop even though workers are busy.
    pub(super) fn reached(&self, campaign: &Campaign, alarms_of_peers: &[Alarm]) -> Option<StopReason> {
        let mut alarms = campaign.progress().alarms().iter().chain(alarms_of_peers);
        if campaign.stretch().until_alarm && alarms.any(|alarm| !campaign.is_known(alarm)) {
            Some(StopReason::Alarm)
        } else {
            time_limit(campaign).filter(|limit| self.elapsed() >= *limit).map(|_| StopReason::Time)
        }
    }

    /// Returns whether the workers must be told. The first reason stands, unless a later one is more urgent.
    pub(super) fn stop(&mut self, reason: StopReason) -> bool {
        let is_news = self.stopping.is_none_or(|(earlier, _)| is_urgent(reason) && !is_urgent(earlier));
        if is_news {
            self.stopping = Some((reason, Instant::now() + WIND_UP));
        }
        is_news
    }

    /// `None` if no job at all may begin.
    pub(super) fn phase(&self) -> Option<Phase> {
        match self.stopping {
            None => Some(Phase::Searching),
            Some((reason, _)) => (!is_urgent(reason)).then_some(Phase::Closing),
        }
    }

    /// Puts off the end of a stretch whose time is up, since a crash is being confirmed.
    pub(super) fn wait_for_triage(&mut self, campaign: &Campaign) {
        if let Some((StopReason::Time, deadline)) = &mut self.stopping {
            let latest = self.began + time_limit(campaign).unwrap_or_default() + LAST_TRIAGE;
            *deadline = latest.min(Instant::now() + WIND_UP);
        }
    }

    /// Why the stretch is over, once the workers have wound up or have had their time for it.
    pub(super) fn end(&self, is_busy: bool) -> Option<StopReason> {
        self.stopping.filter(|(_, deadline)| !is_busy || *deadline <= Instant::now()).map(|(reason, _)| reason)
    }
}

/// Why to stop when no worker has anything to do. `None` waits for new tests.
pub(super) fn reason_when_idle(campaign: &Campaign) -> Option<StopReason> {
    let stretch = campaign.stretch();
    let has_goal = stretch.run_limit.is_some() || stretch.until_alarm;
    if stretch.own_run_limit().is_some_and(|limit| campaign.progress().counts().runs >= limit) {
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
