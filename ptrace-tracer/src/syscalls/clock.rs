//! Time, sleep and randomness.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    fs, io,
    mem::offset_of,
    os::unix::fs::{FileTypeExt, MetadataExt},
    time::{Duration, Instant},
};

use libc::*;
use nix::time::ClockId;

use super::{Call, Reply, refuse};
use crate::{
    carve,
    kernel::{Tid, set_word, ticker::TICK, word, word_bytes},
    supervise::{Sleep, Supervisor},
};

const UPTIME: Duration = Duration::from_secs(1000);
/// A longer sleep ends no sooner, and the clock cannot overflow.
const LONGEST_SLEEP: Duration = Duration::from_secs(1 << 32);
/// `getrandom` may return fewer bytes than it is asked for.
const RANDOM_BYTES_AT_ONCE: u64 = 1 << 20;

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

pub(super) fn is_random_device(tid: Tid, descriptor: i32) -> bool {
    let is_random =
        |file: fs::Metadata| file.file_type().is_char_device() && [makedev(1, 8), makedev(1, 9)].contains(&file.rdev());
    fs::metadata(tid.descriptor_path(descriptor)).is_ok_and(is_random)
}

fn futex_clock(call: &Call) -> i32 {
    if call.int(1) & FUTEX_CLOCK_REALTIME == 0 { CLOCK_MONOTONIC } else { CLOCK_REALTIME }
}

impl Supervisor<'_> {
    /// What a clock shows when the run starts.
    fn origin(&self, clock: i32) -> Duration {
        match clock {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_REALTIME_ALARM | CLOCK_TAI => {
                Duration::from_secs(self.host.clock_seconds)
            }
            ..0 | CLOCK_PROCESS_CPUTIME_ID | CLOCK_THREAD_CPUTIME_ID => Duration::ZERO,
            _ => UPTIME,
        }
    }

    /// The time since the run's start at which `clock` shows `time`.
    fn elapsed_at(&self, clock: i32, time: Duration) -> Duration {
        time.saturating_sub(self.origin(clock)).min(LONGEST_SLEEP)
    }

    pub(super) fn tell_time(&mut self, call: &Call) -> Reply {
        let elapsed = self.family.world.read_clock();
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
    pub(super) fn sleep(&mut self, call: &mut Call) -> Reply {
        let Some(time) = requested_sleep(call) else { return Reply::Pass };
        let is_absolute = call.number == SYS_clock_nanosleep && call.int(1) & TIMER_ABSTIME != 0;
        let now = self.family.world.read_clock();
        let until = if is_absolute { self.elapsed_at(call.int(0), time) } else { now + time.min(LONGEST_SLEEP) };
        let length = until.saturating_sub(now);

        let is_alone = self.family.tasks.len() == 1;
        if !self.family.world.has_timers && !is_alone && length > TICK {
            self.family.task(call.tid).asleep = Some(Sleep { until, really_until: Instant::now() + length });
            return Reply::Answer(0);
        }
        self.family.world.advance_to(until);
        if !self.family.world.has_timers && is_alone {
            return Reply::Answer(0);
        }
        if is_absolute {
            call.passed[1] = 0;
            call.substitute(2, &timespec_bytes(length));
        }
        Reply::Pass
    }

    /// The deadline of a condition variable is on the run's clock, and the kernel needs it on its own.
    pub(super) fn wait_until(&mut self, call: &mut Call) -> Reply {
        let is_timed_wait = call.int(1) & FUTEX_CMD_MASK == FUTEX_WAIT_BITSET;
        let Some(deadline) = read_timespec(call.tid, call.arguments[3]).filter(|_| is_timed_wait) else {
            return Reply::Pass;
        };
        let length = self.elapsed_at(futex_clock(call), deadline).saturating_sub(self.family.world.read_clock());
        let length = if self.family.tasks.len() == 1 { Duration::ZERO } else { length };
        let really_now = ClockId::from_raw(futex_clock(call)).now().map_or(Duration::ZERO, Duration::from);
        call.substitute(3, &timespec_bytes(really_now + length));
        Reply::Amend(|supervisor, call, result| {
            if let Some(deadline) =
                read_timespec(call.tid, call.arguments[3]).filter(|_| result == -i64::from(ETIMEDOUT))
            {
                let until = supervisor.elapsed_at(futex_clock(call), deadline);
                supervisor.family.world.advance_to(until);
            }
            Ok(result)
        })
    }

    pub(super) fn give_randomness(&mut self, call: &Call) -> Reply {
        let bytes = self.family.world.random_bytes(call.arguments[1].min(RANDOM_BYTES_AT_ONCE) as usize);
        if bytes.is_empty() || call.tid.write(call.arguments[0], &bytes) {
            Reply::Answer(bytes.len() as i64)
        } else {
            refuse(EFAULT)
        }
    }

    pub(super) fn replace_randomness(&mut self, call: &Call, result: i64) {
        let buffers = carve::read_buffers(call, result);
        if !buffers.is_empty() && is_random_device(call.tid, call.int(0)) {
            for (address, length) in buffers {
                call.tid.write(address, &self.family.world.random_bytes(length));
            }
        }
    }
}

/// Keeps the machine's size, and hides how busy it is.
pub(super) fn amend_system_info(_: &mut Supervisor, call: &Call, result: i64) -> io::Result<i64> {
    if let Some(real) = call.tid.read_exact(call.arguments[0], size_of::<sysinfo>()).filter(|_| result == 0) {
        let mut shown = vec![0; real.len()];
        let total = word(&real, offset_of!(sysinfo, totalram));
        set_word(&mut shown, offset_of!(sysinfo, uptime), UPTIME.as_secs());
        set_word(&mut shown, offset_of!(sysinfo, totalram), total);
        set_word(&mut shown, offset_of!(sysinfo, freeram), total / 2);
        set_word(&mut shown, offset_of!(sysinfo, mem_unit), 1);
        call.tid.write(call.arguments[0], &shown);
    }
    Ok(result)
}
