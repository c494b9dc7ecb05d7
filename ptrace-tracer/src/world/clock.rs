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
const CLOCK_STEP: Duration = Duration::from_micros(100);
pub(super) const UPTIME: Duration = Duration::from_secs(1000);
/// A longer sleep ends no sooner, and the clock cannot overflow.
const LONGEST_SLEEP: Duration = Duration::from_secs(1 << 32);

fn timespec_bytes(time: Duration) -> Vec<u8> {
    word_bytes(&[time.as_secs(), time.subsec_nanos().into()])
}

fn read_timespec(tid: Tid, address: u64) -> Option<Duration> {
    let bytes = tid.read_exact(address, 16)?;
    let (seconds, nanoseconds) = (word(&bytes, 0), word(&bytes, 8));
    (seconds as i64 >= 0 && nanoseconds < 1_000_000_000).then(|| Duration::new(seconds, nanoseconds as u32))
}

/// `poll` and `select` come here only without descriptors.
fn requested_sleep(call: &Call) -> Option<Duration> {
    let timespec = |index: usize| read_timespec(call.tid, call.arguments[index]);
    match call.number {
        SYS_nanosleep => timespec(0),
        SYS_clock_nanosleep => timespec(2),
        SYS_poll => call.int(2).try_into().ok().map(Duration::from_millis),
        SYS_select => timespec(4)
            .map(|time| Duration::from_secs(time.as_secs()) + Duration::from_micros(time.subsec_nanos().into())),
        _ => timespec(4),
    }
}

fn futex_clock(call: &Call) -> i32 {
    if call.int(1) & FUTEX_CLOCK_REALTIME == 0 { CLOCK_MONOTONIC } else { CLOCK_REALTIME }
}

#[derive(Clone, Default)]
pub(crate) struct Clock {
    /// The time at which the run starts, in seconds since 1970.
    pub start_seconds: u64,
    elapsed: Duration,
    /// A real timer may interrupt a sleep, so sleeps must be real too.
    pub has_timers: bool,
}

impl Clock {
    fn read(&mut self) -> Duration {
        self.elapsed += CLOCK_STEP;
        self.elapsed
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

    /// A sleep takes no real time, unless another task could use it.
    pub(crate) fn sleep(&mut self, call: &mut Call, tree: &mut ProcessTree) -> Reply {
        let Some(time) = requested_sleep(call) else { return Reply::Pass };
        let is_absolute = call.number == SYS_clock_nanosleep && call.int(1) & TIMER_ABSTIME != 0;
        let now = self.read();
        let until = if is_absolute { self.elapsed_at(call.int(0), time) } else { now + time.min(LONGEST_SLEEP) };
        let length = until.saturating_sub(now);

        let is_alone = tree.tasks.len() == 1;
        if !self.has_timers && !is_alone && length > TICK {
            tree.task(call.tid).asleep = Some(Sleep { until, really_until: Instant::now() + length });
            return Reply::Answer(0);
        }
        self.advance_to(until);
        if !self.has_timers && is_alone {
            return Reply::Answer(0);
        }
        if is_absolute {
            call.passed[1] = 0;
            call.substitute(2, &timespec_bytes(length));
        }
        Reply::Pass
    }

    /// The deadline of a condition variable is on the run's clock, and the kernel needs it on its own.
    pub(crate) fn wait_until(&mut self, call: &mut Call, tree: &mut ProcessTree) -> Reply {
        let is_timed_wait = call.int(1) & FUTEX_CMD_MASK == FUTEX_WAIT_BITSET;
        let Some(deadline) = read_timespec(call.tid, call.arguments[3]).filter(|_| is_timed_wait) else {
            return Reply::Pass;
        };
        let length = self.elapsed_at(futex_clock(call), deadline).saturating_sub(self.read());
        let length = if tree.tasks.len() == 1 { Duration::ZERO } else { length };
        let really_now = ClockId::from_raw(futex_clock(call)).now().map_or(Duration::ZERO, Duration::from);
        call.substitute(3, &timespec_bytes(really_now + length));
        Reply::Amend
    }

    pub(crate) fn after_wait(&mut self, call: &Call, result: i64) {
        if let Some(deadline) = read_timespec(call.tid, call.arguments[3]).filter(|_| result == -i64::from(ETIMEDOUT)) {
            self.advance_to(self.elapsed_at(futex_clock(call), deadline));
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
