//! A program that has taken its input and then only waits for events, as a viewer does, has ended.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{fs, time::Duration};

use libc::*;

use crate::{
    files::streams::Streams,
    kernel::{Tid, procfs, ticker::TICK},
    process_tree::{ProcessTree, Task},
    syscall::Call,
    world::{
        clock::{self, Clock},
        ids::FIRST_ID,
    },
};

/// A wait or a timer that takes longer is not waited for.
const LONGEST_AWAITED: Duration = Duration::from_secs(2);
/// A shorter one may be followed by more work, so it must come to nothing this often, if time allows.
const FRUITLESS_WAITS: u32 = 5;
const MAX_PATIENCE: Duration = Duration::from_millis(2500);
/// A task that we hold in place of a sleep is woken at each tick.
const HELD_SLEEP: Duration = TICK.saturating_mul(8);
/// Sleeps of a lone task take no time. This many in a row, with nothing else between them, are a loop.
const FRUITLESS_SLEEPS: u32 = 1000;
/// What a mutex of the C library holds while a task waits for it.
const CONTENDED: u64 = 2;

enum Wait {
    /// For something from outside, and for no longer than this.
    Event(Duration),
    /// For another task to end.
    Task,
    /// For a condition or a pipe, as an idle worker does.
    Work,
    /// For a lock, or for anything else.
    Stuck,
}

/// What a run has done since it last did anything but wait.
#[derive(Default)]
pub(super) struct Idleness {
    time: Duration,
    sleeps: u32,
    output_lengths: [u64; 2],
    /// By task, the limit of its latest wait, if that had one.
    limits: Vec<(Tid, Duration)>,
}

impl Idleness {
    /// For each call that stops for us. Says whether the run is now in a loop of sleeps.
    pub(super) fn note_call(&mut self, call: &Call, streams: &Streams) -> bool {
        match call.number {
            SYS_nanosleep | SYS_clock_nanosleep | SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_epoll_wait
            | SYS_epoll_pwait | SYS_epoll_pwait2 => {
                let limit = clock::time_limit(call);
                self.limits.retain(|(tid, _)| *tid != call.tid);
                self.limits.extend(limit.map(|limit| (call.tid, limit)));
                self.note_output(streams);
                self.sleeps += u32::from(limit.is_some_and(|limit| !limit.is_zero()));
            }
            SYS_clock_gettime | SYS_gettimeofday | SYS_time | SYS_futex | SYS_stat | SYS_fstat | SYS_newfstatat
            | SYS_statx | SYS_alarm | SYS_setitimer | SYS_timerfd_settime => {}
            _ => (self.time, self.sleeps) = (Duration::ZERO, 0),
        }
        self.sleeps >= FRUITLESS_SLEEPS
    }

    pub(super) fn has_waited_for_time(&self, tid: Tid) -> bool {
        self.limits.iter().any(|(waiter, limit)| *waiter == tid && *limit > TICK)
    }

    pub(super) fn note_busy_tick(&mut self) {
        self.time /= 2;
    }

    /// For a tick at which no task runs. Says whether the run will do no more.
    pub(super) fn note_blocked_tick(&mut self, tree: &ProcessTree, clock: &mut Clock, streams: &Streams) -> bool {
        self.note_output(streams);
        let Some(patience) = self.patience(tree, clock) else {
            self.time = Duration::ZERO;
            return false;
        };
        self.time += TICK;
        self.time > patience.max(TICK)
    }

    fn note_output(&mut self, streams: &Streams) {
        let lengths = streams.output_lengths();
        if std::mem::replace(&mut self.output_lengths, lengths) != lengths {
            (self.time, self.sleeps) = (Duration::ZERO, 0);
        }
    }

    /// How long the tasks must go on waiting as they do now. `None` if that is not idle waiting.
    fn patience(&self, tree: &ProcessTree, clock: &mut Clock) -> Option<Duration> {
        let mut periods = Vec::new();
        for task in &tree.tasks {
            match self.wait_of(task)? {
                Wait::Event(limit) => periods.push(limit),
                Wait::Work if task.tid != tree.root => {}
                Wait::Task => {}
                Wait::Work | Wait::Stuck => return None,
            }
        }
        if periods.is_empty() {
            return None;
        }
        for (left, period) in clock.timers().filter(|(left, _)| *left <= LONGEST_AWAITED) {
            periods.push(Some(period.max(left)).filter(|_| !period.is_zero())?);
        }
        let longest = periods.into_iter().filter(|period| *period <= LONGEST_AWAITED).max().unwrap_or_default();
        Some((longest * FRUITLESS_WAITS).min(MAX_PATIENCE))
    }

    fn wait_of(&self, task: &Task) -> Option<Wait> {
        if task.asleep.is_some() {
            return Some(Wait::Event(HELD_SLEEP));
        }
        if procfs::activity(task.tid)?.is_dead {
            return Some(Wait::Task);
        }
        let (number, [first, second, third, ..]) = procfs::blocking_call(task.tid)?;
        let limit = self.limits.iter().find(|(tid, _)| *tid == task.tid).map(|(_, limit)| *limit);
        Some(match number {
            SYS_pause | SYS_rt_sigsuspend | SYS_accept | SYS_accept4 => Wait::Event(Duration::MAX),
            SYS_rt_sigtimedwait => Wait::Event(if third == 0 { Duration::MAX } else { LONGEST_AWAITED }),
            SYS_nanosleep | SYS_clock_nanosleep | SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_epoll_wait
            | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_restart_syscall => {
                // A wait whose start we did not see has no limit.
                Wait::Event(limit.filter(|_| task.call.is_some()).unwrap_or(Duration::MAX))
            }
            SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg => {
                let source = fs::read_link(task.tid.descriptor_path(first as i32)).ok()?.to_string_lossy().into_owned();
                let is_from_a_task = source.starts_with("pipe:") || source.starts_with("socket:");
                if is_from_a_task { Wait::Work } else { Wait::Event(Duration::MAX) }
            }
            SYS_wait4 | SYS_waitid => Wait::Task,
            // A join waits for the thread's id to be cleared.
            SYS_futex if (FIRST_ID..2 * FIRST_ID).contains(&(third as i32)) => Wait::Task,
            SYS_futex if second as i32 & FUTEX_CMD_MASK == FUTEX_WAIT && third == CONTENDED => Wait::Stuck,
            SYS_futex => Wait::Work,
            _ => Wait::Stuck,
        })
    }
}
