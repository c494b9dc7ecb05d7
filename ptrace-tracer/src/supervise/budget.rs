//! The checks made at each tick: time, memory, room on disk, and sleepers to wake.
//!
//! A run is charged for the processor time that it uses and for the time in which all of it is blocked. It is not
//! charged for waiting for a processor or for our traps, so its ending depends neither on the machine's load nor
//! on what is learnt.

use std::time::{Duration, Instant};

use spandrel_core::outcome::{Ending, Limit};

use super::Supervisor;
use crate::{
    confine::caps,
    kernel::{Stop, Tid, procfs, ticker::TICK, wait_for_group},
};

/// Several times what a stop costs on an idle machine.
const STOP_ALLOWANCE: Duration = Duration::from_micros(60);
/// An endless loop of system calls must still run out of time.
const EXCUSED_SYSCALL_STOPS: u32 = 20_000;
/// However starved a run is, it ends after this many times its limit, plus `WALL_GRACE`.
const WALL_FACTOR: u32 = 16;
const WALL_GRACE: Duration = Duration::from_secs(3);
const TICKS_TO_STOP: u32 = 200;
const TICKS_PER_FOLDER_CHECK: u32 = 8;

pub(crate) struct Budget {
    limit: Duration,
    charged: Duration,
    started: Instant,
    last_check: Instant,
    checks: u32,
    own_processor_time: Option<Duration>,
    syscall_stops: u32,
    was_blocked: bool,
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
            was_blocked: false,
        }
    }

    pub(super) fn excuse(&mut self, time: Duration) {
        self.limit = self.limit.saturating_add(time);
    }

    pub(super) fn excuse_trap(&mut self) {
        self.excuse(STOP_ALLOWANCE);
    }

    pub(crate) fn excuse_syscall_stop(&mut self) {
        if self.syscall_stops < EXCUSED_SYSCALL_STOPS {
            self.syscall_stops += 1;
            self.excuse(STOP_ALLOWANCE);
        }
    }

    pub(super) fn charged(&self) -> Duration {
        self.charged
    }

    fn is_spent(&self) -> bool {
        let wall_limit = self.limit.saturating_mul(WALL_FACTOR).saturating_add(WALL_GRACE);
        self.charged >= self.limit || self.started.elapsed() >= wall_limit
    }
}

/// How far a clock has gone since it was last read. The first reading only sets the mark.
fn advance(mark: &mut Option<Duration>, now: Duration) -> Duration {
    now.saturating_sub(mark.replace(now).unwrap_or(now))
}

impl Supervisor<'_> {
    pub(super) fn check_budget(&mut self) -> Option<Ending> {
        let interval = self.budget.last_check.elapsed();
        // Ticks do not come exactly a period apart.
        if interval < TICK * 3 / 4 {
            return None;
        }
        self.budget.last_check += interval;
        self.budget.checks += 1;

        let mut busy = None;
        let mut resident_bytes = 0;
        for (tid, is_first, is_asleep) in self
            .family
            .tasks
            .iter()
            .map(|task| (task.tid, task.tid == task.process, task.asleep.is_some()))
            .collect::<Vec<_>>()
        {
            match procfs::activity(tid).filter(|_| tid.is_ours()) {
                Some(activity) => {
                    busy = if activity.is_blocked || is_asleep { busy } else { Some(tid) };
                    resident_bytes += if is_first { activity.resident_bytes } else { 0 };
                }
                // Its end was reported while we had it make a call for us.
                None if !tid.is_ours() => drop(self.family.remove(tid)),
                None => {}
            }
        }
        if resident_bytes > caps::MEMORY_BYTES {
            return Some(Ending::Capped(Limit::Memory));
        }
        let is_folder_due = self.budget.checks.is_multiple_of(TICKS_PER_FOLDER_CHECK) && self.host.workdir.is_changed();
        if is_folder_due && self.host.workdir.bytes_used() > caps::FOLDER_BYTES {
            return Some(Ending::Capped(Limit::FileSize));
        }

        let mut used = advance(&mut self.budget.own_processor_time, procfs::own_processor_time());
        for process in &mut self.family.processes {
            used += procfs::processor_time(process.id)
                .map_or(Duration::ZERO, |now| advance(&mut process.processor_time, now));
        }
        self.budget.charged += if busy.is_some() { used } else { used.max(interval.min(2 * TICK)) };

        let is_stuck = !self.wake_sleepers(busy.is_none()) && busy.is_none();
        // What a program leaves behind when it exits is waited for only while it works.
        let stays_stuck = std::mem::replace(&mut self.budget.was_blocked, is_stuck) && is_stuck;
        if self.root_ending.is_some() && (stays_stuck || self.budget.is_spent()) {
            return self.root_ending;
        }
        if !self.budget.is_spent() {
            self.ask_for_sample(busy);
            return None;
        }
        let suspect = busy.or(self.family.tasks.last().map(|task| task.tid))?;
        self.findings.stack = self.halt(suspect).then(|| self.stack(suspect).ok()).flatten();
        Some(Ending::TimedOut)
    }

    /// Wakes those whose time has really come, or else the earliest if nothing else can run.
    fn wake_sleepers(&mut self, is_idle: bool) -> bool {
        let mut sleepers: Vec<_> = self.family.tasks.iter().filter_map(|task| Some((task.tid, task.asleep?))).collect();
        sleepers.sort_by_key(|(_, sleep)| sleep.until);
        let mut woke = false;
        for (tid, sleep) in sleepers {
            if is_idle && !woke || sleep.really_until <= self.budget.last_check {
                self.family.world.advance_to(sleep.until);
                self.family.task(tid).asleep = None;
                woke |= self.resume(tid, 0).is_ok();
            }
        }
        woke
    }

    /// Says whether the task is now stopped. One that waits for its `vfork` child cannot be.
    fn halt(&mut self, tid: Tid) -> bool {
        if self.family.task(tid).asleep.is_some() {
            return true;
        }
        let mut ticks = 0;
        let _ = tid.interrupt();
        while ticks < TICKS_TO_STOP {
            match wait_for_group(self.family.group) {
                Ok(Some((stopped, stop))) if stopped == tid => return !matches!(stop, Stop::Gone(_)),
                Ok(Some(_)) => {}
                Ok(None) => ticks += 1,
                Err(_) => break,
            }
        }
        false
    }
}
