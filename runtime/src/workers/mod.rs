//! Forked worker processes, the channels between them, and the signals that stop them.

mod channel;
mod leftovers;
mod process;
mod signals;

pub(crate) use channel::{Channel, Message, decode, encode};
pub(crate) use leftovers::clear_leftovers;
pub(crate) use process::WorkerProcess;
pub(crate) use signals::{StopSignals, stop_is_pending};
