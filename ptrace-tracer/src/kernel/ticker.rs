//! Interrupts this thread's `waitpid` at a steady rate, since that call has no time limit of its own.

use std::{io, time::Duration};

use nix::{
    sys::{
        signal::{SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction},
        timer::{Expiration, Timer, TimerSetTimeFlags},
    },
    time::ClockId,
    unistd::gettid,
};

pub(crate) const TICK: Duration = Duration::from_millis(5);
/// Ignored by default and otherwise unused here.
const TICK_SIGNAL: Signal = Signal::SIGURG;

pub(crate) struct Ticker(Timer);

extern "C" fn do_nothing(_: i32) {}

impl Ticker {
    pub(crate) fn new() -> io::Result<Self> {
        let action = SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler does nothing.
        unsafe { sigaction(TICK_SIGNAL, &action) }?;
        SigSet::from(TICK_SIGNAL).thread_unblock()?;
        let target = SigevNotify::SigevThreadId { signal: TICK_SIGNAL, thread_id: gettid().as_raw(), si_value: 0 };
        Ok(Self(Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(target))?))
    }

    pub(crate) fn start(&mut self) -> io::Result<()> {
        Ok(self.0.set(Expiration::Interval(TICK.into()), TimerSetTimeFlags::empty())?)
    }

    pub(crate) fn stop(&mut self) -> io::Result<()> {
        Ok(self.0.set(Expiration::OneShot(Duration::ZERO.into()), TimerSetTimeFlags::empty())?)
    }
}
