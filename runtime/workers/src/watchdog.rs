//! When a silent worker counts as hung.

use std::time::Duration;

/// A fresh worker first starts the program and maps its code.
const START_GRACE: Duration = Duration::from_secs(20);
/// For a worker that is not even given the processor.
const PATIENCE_WHILE_STOPPED: Duration = Duration::from_secs(3);
/// Time for which the coordinator did not run, as on a suspended machine, says nothing about the workers.
const LONGEST_STEP: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Watchdog {
    /// `None` while the worker has nothing to do.
    patience: Option<Duration>,
    beats: u64,
    silence: Duration,
}

impl Watchdog {
    pub(crate) fn arm(&mut self, patience: Option<Duration>) {
        (self.patience, self.silence) = (patience, Duration::ZERO);
    }

    /// How long the worker has been silent, once that is too long. `step` has passed since the last call.
    pub(crate) fn check(&mut self, beats: u64, step: Duration, is_stopped: impl FnOnce() -> bool) -> Option<Duration> {
        let patience = self.patience? + if beats == 0 { START_GRACE } else { Duration::ZERO };
        let has_beaten = std::mem::replace(&mut self.beats, beats) != beats;
        self.silence = if has_beaten { Duration::ZERO } else { self.silence + step.min(LONGEST_STEP) };
        (self.silence > patience || self.silence > PATIENCE_WHILE_STOPPED && is_stopped()).then_some(self.silence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(100);

    /// After how many of 1000 steps the worker counts as hung.
    fn steps(patience: Option<u64>, step: Duration, beats: impl Fn(u64) -> u64, is_stopped: bool) -> Option<u64> {
        let mut watchdog = Watchdog::default();
        watchdog.arm(patience.map(Duration::from_secs));
        (0..1000).find(|number| watchdog.check(beats(*number), step, || is_stopped).is_some())
    }

    #[test]
    fn only_a_busy_worker_without_a_beat_is_hung() {
        assert_eq!(steps(Some(10), STEP, |_| 1, false), Some(101));
        assert_eq!(steps(Some(10), STEP, |number| 1 + number / 100, false), None);
        assert_eq!(steps(None, STEP, |_| 1, true), None);
    }

    #[test]
    fn a_starting_worker_gets_longer_and_a_stopped_one_less() {
        assert_eq!(steps(Some(10), STEP, |_| 0, false), Some(300));
        assert_eq!(steps(Some(10), STEP, |_| 1, true), Some(31));
    }

    #[test]
    fn an_hour_of_suspension_is_no_silence() {
        assert_eq!(steps(Some(10), Duration::from_secs(3600), |_| 1, false), Some(41));
    }
}
