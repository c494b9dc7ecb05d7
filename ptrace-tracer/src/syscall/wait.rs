//! What a server's task waits for, while we hold it before a call that would block.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// Each with the events that `poll` is to look for.
    Descriptors(Vec<(i32, i16)>),
    /// A word in memory that no longer has this value.
    Change {
        address: u64,
        value: u32,
    },
    Child,
    /// It is a new thread, whose parent has not waited since.
    FirstTurn,
    /// Only its deadline, or a signal.
    Nothing,
}

#[derive(Clone, Debug)]
pub(crate) struct Wait {
    pub awaited: Awaited,
    /// On the run's own clock.
    pub deadline: Option<Duration>,
    /// The call takes signals that the task blocks.
    pub unblocks_signals: bool,
    /// The task is still within the call. Otherwise that is its next instruction.
    pub is_entered: bool,
}

/// Why a task is let into the call that it was held before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Release {
    Ready,
    TimedOut,
    Signalled,
}

impl Wait {
    pub(crate) const FOR_FIRST_TURN: Self =
        Self { awaited: Awaited::FirstTurn, deadline: None, unblocks_signals: false, is_entered: false };

    pub(crate) fn descriptors(&self) -> &[(i32, i16)] {
        if let Awaited::Descriptors(descriptors) = &self.awaited { descriptors } else { &[] }
    }
}
