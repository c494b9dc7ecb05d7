//! Time and sleep.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    io,
    time::{Duration, Instant},
};

use libc::*;
use nix::time::ClockId;

use crate::{
    kernel::{Tid, ticker::TICK, word, word_bytes},
    process_tree::{ProcessTree, Sleep},
    syscall::{Call, Reply},
};

/// Each reading moves the clock, so that a loop which waits for it ends.
pub(crate) const CLOCK_STEP: Duration = Duration::from_micros(100);
pub(crate) const UPTIME: Duration = Duration::from_secs(1000);
/// A longer sleep ends no sooner, and the clock cannot overflow.
const LONGEST_SLEEP: Duration = Duration::from_secs(1 << 32);

pub(super) fn timespec_bytes(time: Duration) -> Vec<u8> {
    word_bytes(&[time.as_secs(), time.subsec_nanos().into()])
}

pub(super) fn read_timespec(tid: Tid, address: u64) -> Option<Duration> {
    let bytes = tid.read_exact(address, 16)?;
    let (seconds, nanoseconds) = (word(&bytes, 0), word(&bytes, 8));
    (seconds as i64 >= 0 && nanoseconds < 1_000_000_000).then(|| Duration::new(seconds, nanoseconds as u32))
}

/// How long a call sleeps or waits at most.
pub(crate) fn time_limit(call: &Call) -> Option<Duration> {
    let timespec = |index: usize| read_timespec(call.tid, call.arguments[index]);
    let milliseconds = |index: usize| call.int(index).try_into().ok().map(Duration::from_millis);
    match call.number {
        SYS_nanosleep => timespec(0),
        SYS_clock_nanosleep | SYS_ppoll => timespec(2),
        SYS_poll => milliseconds(2),
        SYS_epoll_wait | SYS_epoll_pwait => milliseconds(3),
        SYS_epoll_pwait2 => timespec(3),
        SYS_select => timespec(4).map(as_timeval),
        _ => timespec(4),
    }
}

/// Takes what was read as nanoseconds for microseconds.
pub(super) fn as_timeval(time: Duration) -> Duration {
    Duration::from_secs(time.as_secs()).saturating_add(Duration::from_micros(time.subsec_nanos().into()))
}

/// Whether something other than time may end the wait.
fn awaits_events(call: &Call) -> bool {
    match call.number {
        SYS_nanosleep | SYS_clock_nanosleep => false,
        SYS_poll | SYS_ppoll => call.int(1) != 0,
        SYS_select | SYS_pselect6 => call.int(0) != 0,
        _ => true,
    }
}

fn futex_clock(call: &Call) -> i32 {
    if call.int(1) & FUTEX_CLOCK_REALTIME == 0 && call.int(1) & FUTEX_CMD_MASK != FUTEX_LOCK_PI {
        CLOCK_MONOTONIC
    } else {
        CLOCK_REALTIME
    }
}

#[derive(Clone, Default)]
pub(crate) struct Clock {
    /// The time at which the run starts, in seconds since 1970.
    pub start_seconds: u64,
    pub(super) extra_step: Duration,
    elapsed: Duration,
    /// By the process that has set each.
    alarms: Vec<((Tid, TimerId), Alarm)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TimerId {
    /// One of the three of `setitimer`.
    Interval(i32),
    Posix(i32),
    Descriptor(i32),
}

/// A timer that is set. It is the kernel's and takes real time, and the run's clock catches up when it has fired.
#[derive(Clone)]
struct Alarm {
    until: Duration,
    really_until: Instant,
    period: Duration,
}

impl Clock {
    pub(super) fn read(&mut self) -> Duration {
        self.catch_up();
        self.elapsed += CLOCK_STEP + self.extra_step;
        self.elapsed
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.elapsed
    }

    fn catch_up(&mut self) {
        let elapsed = &mut self.elapsed;
        self.alarms.retain_mut(|(_, alarm)| {
            let Some(late) = Instant::now().checked_duration_since(alarm.really_until) else { return true };
            let periods = late.as_nanos().checked_div(alarm.period.as_nanos()).unwrap_or(0);
            let passed = alarm.period.saturating_mul(periods.try_into().unwrap_or(u32::MAX));
            *elapsed = (*elapsed).max(alarm.until + passed);
            alarm.until += passed + alarm.period;
            alarm.really_until += passed + alarm.period;
            !alarm.period.is_zero()
        });
    }

    /// A `delay` of zero stops the timer.
    pub(super) fn set_timer(&mut self, timer: (Tid, TimerId), delay: Duration, period: Duration) {
        self.catch_up();
        self.alarms.retain(|(other, _)| *other != timer);
        let (delay, period) = (delay.min(LONGEST_SLEEP), period.min(LONGEST_SLEEP));
        if !delay.is_zero() {
            self.alarms
                .push((timer, Alarm { until: self.elapsed + delay, really_until: Instant::now() + delay, period }));
        }
    }

    /// A fork inherits no timer that sends a signal.
    pub(crate) fn awaits_signal(&self) -> bool {
        self.alarms.iter().any(|((_, timer), _)| !matches!(timer, TimerId::Descriptor(_)))
    }

    /// For each timer that is set, how long it has left and its period, which is zero if it fires once.
    pub(crate) fn timers(&mut self) -> impl Iterator<Item = (Duration, Duration)> {
        self.catch_up();
        self.alarms
            .iter()
            .map(|(_, alarm)| (alarm.really_until.saturating_duration_since(Instant::now()), alarm.period))
    }

    pub(super) fn forget_timers(&mut self) {
        self.alarms.clear();
    }

    /// How long it is until `clock` shows `time`.
    pub(super) fn time_until(&mut self, clock: i32, time: Duration) -> Duration {
        self.elapsed_at(clock, time).saturating_sub(self.read())
    }

    pub(crate) fn advance_to(&mut self, elapsed: Duration) {
        self.elapsed = self.elapsed.max(elapsed);
    }

    /// What a clock shows when the run starts.
    fn origin(&self, clock: i32) -> Duration {
        match clock {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_REALTIME_ALARM | CLOCK_TAI => {
                Duration::from_secs(self.start_seconds)
            }
            ..0 | CLOCK_PROCESS_CPUTIME_ID | CLOCK_THREAD_CPUTIME_ID => Duration::ZERO,
            _ => UPTIME,
        }
    }

    /// The time since the run's start at which `clock` shows `time`.
    fn elapsed_at(&self, clock: i32, time: Duration) -> Duration {
        time.saturating_sub(self.origin(clock)).min(LONGEST_SLEEP)
    }

    pub(crate) fn tell_time(&mut self, call: &Call) -> Reply {
        let elapsed = self.read();
        let now = self.origin(CLOCK_REALTIME).saturating_add(elapsed);
        let timeval = |time: Duration| word_bytes(&[time.as_secs(), time.subsec_micros().into()]);
        match call.number {
            SYS_clock_gettime => {
                call.answer_with(1, &timespec_bytes(self.origin(call.int(0)).saturating_add(elapsed)), 0)
            }
            SYS_gettimeofday => {
                call.answer_with(1, &[0; size_of::<[c_int; 2]>()], 0);
                call.answer_with(0, &timeval(now), 0)
            }
            SYS_time => call.answer_with(0, &now.as_secs().to_le_bytes(), now.as_secs() as i64),
            SYS_times => {
                let ticks = |time: Duration| time.as_millis() as u64 / 10;
                call.answer_with(0, &word_bytes(&[ticks(elapsed), 0, 0, 0]), ticks(UPTIME + elapsed) as i64)
            }
            _ => {
                let mut usage = timeval(elapsed);
                usage.resize(size_of::<rusage>(), 0);
                call.answer_with(1, &usage, 0)
            }
        }
    }

    /// When a call that sleeps or waits times out, if it does.
    pub(crate) fn deadline(&mut self, call: &Call) -> Option<Duration> {
        let timespec = |index: usize| read_timespec(call.tid, call.arguments[index]);
        let (time, clock) = match call.number {
            SYS_pause | SYS_rt_sigsuspend | SYS_wait4 | SYS_waitid => return None,
            SYS_rt_sigtimedwait => (timespec(2)?, None),
            SYS_futex => (timespec(3)?, (call.int(1) & FUTEX_CMD_MASK != FUTEX_WAIT).then(|| futex_clock(call))),
            SYS_clock_nanosleep if call.int(1) & TIMER_ABSTIME != 0 => (timespec(2)?, Some(call.int(0))),
            _ => (time_limit(call)?, None),
        };
        Some(clock.map_or(self.elapsed + time.min(LONGEST_SLEEP), |clock| self.elapsed_at(clock, time)))
    }

    /// A sleep takes no real time, unless another task could use it or a timer could fire in it.
    pub(crate) fn sleep(&mut self, call: &mut Call, tree: &mut ProcessTree) -> Reply {
        let Some(time) = time_limit(call).filter(|time| !time.is_zero() || !awaits_events(call)) else {
            return Reply::Pass;
        };
        let is_absolute = call.number == SYS_clock_nanosleep && call.int(1) & TIMER_ABSTIME != 0;
        let now = self.read();
        let until = if is_absolute { self.elapsed_at(call.int(0), time) } else { now + time.min(LONGEST_SLEEP) };
        let length = until.saturating_sub(now);

        let is_undisturbed = self.alarms.is_empty() && !awaits_events(call);
        if is_undisturbed && tree.tasks.len() == 1 {
            self.advance_to(until);
            return Reply::Answer(0);
        }
        if is_undisturbed && length > TICK {
            tree.task(call.tid).asleep = Some(Sleep { until, really_until: Instant::now() + length });
            return Reply::Answer(0);
        }
        if is_absolute {
            call.passed[1] = 0;
            call.substitute(2, &timespec_bytes(length));
        }
        call.deadline = Some(until);
        Reply::Amend
    }

    /// The deadline of a condition variable or a lock is on the run's clock, and the kernel needs it on its own.
    pub(crate) fn wait_until(&mut self, call: &mut Call, tree: &ProcessTree) -> Reply {
        let is_timed_wait = call.passed[1] as i32 & FUTEX_CMD_MASK == FUTEX_WAIT_BITSET;
        let Some(deadline) = read_timespec(call.tid, call.arguments[3]).filter(|_| is_timed_wait) else {
            return Reply::Pass;
        };
        let length = self.time_until(futex_clock(call), deadline);
        let length = if tree.tasks.len() == 1 && self.alarms.is_empty() { Duration::ZERO } else { length };
        let really_now = ClockId::from_raw(futex_clock(call)).now().map_or(Duration::ZERO, Duration::from);
        call.substitute(3, &timespec_bytes(really_now + length));
        call.deadline = Some(self.elapsed_at(futex_clock(call), deadline));
        Reply::Amend
    }

    /// Moves the clock if the call has slept or waited for all its time.
    pub(crate) fn after_wait(&mut self, call: &Call, result: i64) {
        let timed_out = if call.number == SYS_futex { -i64::from(ETIMEDOUT) } else { 0 };
        if let Some(deadline) = call.deadline.filter(|_| result == timed_out) {
            self.advance_to(deadline);
        }
    }

    /// `rdtsc` and `rdtscp` are made to fault, and read the run's own clock. Says whether the fault was one of those.
    pub(crate) fn answer_time_stamp(&mut self, tid: Tid) -> io::Result<bool> {
        let mut registers = tid.registers()?;
        match tid.read(registers.rip, 3)[..] {
            [0x0f, 0x31, ..] => registers.rip += 2,
            [0x0f, 0x01, 0xf9] => (registers.rip, registers.rcx) = (registers.rip + 3, 0),
            _ => return Ok(false),
        }
        let cycles = self.read().as_nanos() as u64;
        (registers.rdx, registers.rax) = (cycles >> 32, cycles & u64::from(u32::MAX));
        tid.set_registers(&registers)?;
        Ok(true)
    }
}
