//! The program's timers. They really fire, but their deadlines are on the run's clock and name its threads' ids.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::time::Duration;

use libc::*;

use super::{
    clock::{Clock, TimerId, as_timeval, read_timespec, timespec_bytes},
    ids::Ids,
};
use crate::{
    kernel::{Tid, procfs, word},
    syscall::{Call, Reply},
};

/// Offsets in `struct sigevent`.
const NOTIFICATION: usize = 12;
const THREAD_ID: usize = 16;

/// The clocks of the timers that `timer_create` has made, by process and timer.
#[derive(Clone, Default)]
pub(crate) struct Timers(Vec<((Tid, i32), i32)>);

impl Timers {
    /// The C library has a thread of its own told of each timer that calls a function.
    pub(crate) fn create(&self, call: &mut Call, ids: &Ids) -> Reply {
        if let Some(mut event) = call.tid.read_exact(call.arguments[1], size_of::<sigevent>())
            && word(&event, NOTIFICATION) as i32 == SIGEV_THREAD_ID
            && let Some(thread) = ids.real_id(word(&event, THREAD_ID) as i32)
        {
            event[THREAD_ID..][..4].copy_from_slice(&thread.0.to_le_bytes());
            call.substitute(1, &event);
        }
        Reply::Amend
    }

    pub(crate) fn after_create(&mut self, call: &Call, process: Tid, result: i64) {
        let id = call.tid.read(call.arguments[2], 4).try_into().ok().filter(|_| result == 0).map(i32::from_le_bytes);
        self.0.extend(id.map(|id| ((process, id), call.int(0))));
    }

    /// For each call that sets or deletes a timer.
    pub(crate) fn set(&self, call: &mut Call, process: Tid, clock: &mut Clock) -> Reply {
        let (tid, id) = (call.tid, call.int(0));
        let setting = |address: u64| read_timespec(tid, address).zip(read_timespec(tid, address.wrapping_add(16)));
        let (timer, setting) = match call.number {
            SYS_alarm => {
                (TimerId::Interval(ITIMER_REAL), Some((Duration::ZERO, Duration::from_secs(u64::from(id as u32)))))
            }
            SYS_setitimer => {
                let setting = setting(call.arguments[1]).unwrap_or_default();
                (TimerId::Interval(id), Some((as_timeval(setting.0), as_timeval(setting.1))))
            }
            SYS_timer_delete => (TimerId::Posix(id), Some(Default::default())),
            SYS_timer_settime => (TimerId::Posix(id), setting(call.arguments[2])),
            _ => (TimerId::Descriptor(id), setting(call.arguments[2])),
        };
        let Some((period, mut delay)) = setting else { return Reply::Pass };
        let has_flags = matches!(call.number, SYS_timer_settime | SYS_timerfd_settime);
        if has_flags && call.int(1) & TIMER_ABSTIME != 0 && !delay.is_zero() {
            let own_clock = match timer {
                TimerId::Descriptor(_) => procfs::descriptor_field(tid, id, "clockid:"),
                _ => self.0.iter().rfind(|(known, _)| *known == (process, id)).map(|(_, clock)| *clock),
            };
            let Some(own_clock) = own_clock else { return Reply::Pass };
            delay = clock.time_until(own_clock, delay).max(Duration::from_nanos(1));
            call.passed[1] = 0;
            call.substitute(2, &[timespec_bytes(period), timespec_bytes(delay)].concat());
        }
        clock.set_timer((process, timer), delay, period);
        Reply::Pass
    }
}
