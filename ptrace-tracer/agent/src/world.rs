//! The clock and the random bytes, which go on from the snapshot as the tracer's would.

use crate::{
    linux::{Answer, EINVAL, Failure, NO_ROOM, load_words, require},
    memory::Memory,
    protocol::{Facts, RANDOM_BYTES},
    reader::Reader,
};

pub(crate) const SECOND: u64 = 1_000_000_000;
const SYSTEM_INFO_BYTES: usize = 112;
/// Well below what the tracer takes for idling.
const MAX_SLEEPS: u32 = 100;

pub(crate) struct World {
    pub facts: Facts,
    pub start_seconds: u64,
    pub system_info: [u8; SYSTEM_INFO_BYTES],
    random: [u8; RANDOM_BYTES],
    random_used: usize,
    pub elapsed: u64,
    /// Then only the tracer knows the process's user and group.
    pub has_changed_ids: bool,
    sleeps: u32,
    /// No quick run lasts until it would ring.
    alarm_seconds: u64,
}

impl World {
    pub(crate) const fn new() -> Self {
        Self {
            facts: Facts::ZERO,
            start_seconds: 0,
            system_info: [0; _],
            random: [0; _],
            random_used: 0,
            elapsed: 0,
            has_changed_ids: false,
            sleeps: 0,
            alarm_seconds: 0,
        }
    }

    pub(crate) fn set_up(&mut self, facts: Facts, request: &mut Reader) {
        self.facts = facts;
        request.bytes().copy_into(&mut self.system_info);
        request.bytes().copy_into(&mut self.random);
    }

    pub(crate) fn begin_run(&mut self) {
        (self.elapsed, self.random_used, self.sleeps, self.alarm_seconds) = (self.facts.elapsed, 0, 0, 0);
    }

    /// The nanoseconds since the run's start. Each reading moves the clock.
    pub(crate) fn read_clock(&mut self) -> u64 {
        self.elapsed += self.facts.clock_step;
        self.elapsed
    }

    /// What a clock shows when the run starts.
    pub(crate) fn origin(&self, clock: i32) -> u64 {
        match clock {
            // The date, the processor's time, and the time since the machine's start.
            0 | 5 | 8 | 11 => self.start_seconds.saturating_mul(SECOND),
            ..0 | 2 | 3 => 0,
            _ => self.facts.uptime,
        }
    }

    /// Seconds and nanoseconds.
    pub(crate) fn time(&mut self, clock: i32) -> [u64; 2] {
        let nanoseconds = self.origin(clock).saturating_add(self.read_clock());
        [nanoseconds / SECOND, nanoseconds % SECOND]
    }

    /// Seconds and microseconds.
    pub(crate) fn coarse_time(&mut self, clock: i32) -> [u64; 2] {
        let [seconds, nanoseconds] = self.time(clock);
        [seconds, nanoseconds / 1000]
    }

    pub(crate) fn sleep(&mut self, duration: u64) -> Answer {
        let [seconds, nanoseconds] = load_words(duration);
        self.sleeps += 1;
        require(self.alarm_seconds == 0 && self.sleeps < MAX_SLEEPS && seconds < 1 << 20)?;
        if nanoseconds >= SECOND {
            return Err(Failure::Errno(EINVAL));
        }
        self.elapsed = self.read_clock() + seconds * SECOND + nanoseconds;
        Ok(0)
    }

    pub(crate) fn set_alarm(&mut self, seconds: u64) -> u64 {
        core::mem::replace(&mut self.alarm_seconds, seconds)
    }

    pub(crate) fn fill_with_random(&mut self, memory: &mut Memory, address: u64, length: u64) -> Answer {
        let bytes = self.random[self.random_used..].get(..length as usize).ok_or(NO_ROOM)?;
        self.random_used += bytes.len().next_multiple_of(8);
        require(address != 0)?;
        memory.put(address, bytes).map(|_| length)
    }
}
