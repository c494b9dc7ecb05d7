//! A run's time limit.
//!
//! A run is charged for the processor time that it uses and for the time in which all of it is blocked. It is not
//! charged for waiting for a processor or for our traps, so its ending depends neither on the machine's load nor
//! on what is learnt.

use std::time::{Duration, Instant};

use crate::{
    kernel::{procfs, ticker::TICK},
    process_tree::Process,
};

/// Several times what a stop costs on an idle machine.
const STOP_ALLOWANCE: Duration = Duration::from_micros(60);
/// An endless loop of system calls must still run out of time.
const EXCUSED_SYSCALL_STOPS: u32 = 20_000;
/// However starved a run is, it ends after this many times its limit, plus `WALL_GRACE`.
const WALL_FACTOR: u32 = 16;
const WALL_GRACE: Duration = Duration::from_secs(3);

pub(super) struct Budget {
    limit: Duration,
    charged: Duration,
    started: Instant,
    pub last_check: Instant,
    pub checks: u32,
    own_processor_time: Option<Duration>,
    syscall_stops: u32,
    is_extended: bool,
    pub was_blocked: bool,
}

impl Budget {
    pub(super) fn new(limit: Duration) -> Self {
        let now = Instant::now();
        Self {
            limit,
            charged: Duration::ZERO,
            started: now,
            last_check: now,
            checks: 0,
            own_processor_time: None,
            syscall_stops: 0,
            is_extended: false,
            was_blocked: false,
        }
    }

    pub(super) fn excuse(&mut self, time: Duration) {
        self.limit = self.limit.saturating_add(time);
    }

    pub(super) fn excuse_trap(&mut self) {
        self.excuse(STOP_ALLOWANCE);
    }

    pub(super) fn excuse_syscall_stop(&mut self) {
        if self.syscall_stops < EXCUSED_SYSCALL_STOPS {
            self.syscall_stops += 1;
            self.excuse(STOP_ALLOWANCE);
        }
    }

    pub(super) fn charged(&self) -> Duration {
        self.charged
    }

    pub(super) fn spend(&mut self) {
        self.charged = self.charged.max(self.limit);
    }

    pub(super) fn extend_once(&mut self, time: Duration) {
        if !std::mem::replace(&mut self.is_extended, true) {
            self.excuse(time);
        }
    }

    /// The time since the last check, if the next is due.
    pub(super) fn begin_check(&mut self) -> Option<Duration> {
        // Ticks do not come exactly a period apart.
        let interval = Some(self.last_check.elapsed()).filter(|&interval| interval >= TICK * 3 / 4)?;
        self.last_check += interval;
        self.checks += 1;
        Some(interval)
    }

    pub(super) fn charge(&mut self, processes: &mut [Process], interval: Duration, is_busy: bool) {
        let mut used = advance(&mut self.own_processor_time, procfs::own_processor_time());
        for process in processes {
            used += procfs::processor_time(process.id)
                .map_or(Duration::ZERO, |now| advance(&mut process.processor_time, now));
        }
        self.charged += if is_busy { used } else { used.max(interval.min(2 * TICK)) };
    }

    pub(super) fn is_spent(&self) -> bool {
        let wall_limit = self.limit.saturating_mul(WALL_FACTOR).saturating_add(WALL_GRACE);
        self.charged >= self.limit || self.started.elapsed() >= wall_limit
    }
}

/// How far a clock has gone since it was last read. The first reading only sets the mark.
fn advance(mark: &mut Option<Duration>, now: Duration) -> Duration {
    now.saturating_sub(mark.replace(now).unwrap_or(now))
}
