//! A worker's end of its pool.

use std::rc::Rc;

use crate::channel::Channel;
use crate::error::describe;
use crate::heartbeat::Heartbeat;

/// The kinds of message that the pool reads itself.
pub(crate) const FAILED: u16 = u16::MAX;
pub(crate) const FATAL: u16 = u16::MAX - 1;

pub struct Link {
    pub channel: Channel,
    pub heartbeat: Rc<Heartbeat>,
}

impl Link {
    /// This worker cannot go on, but another may.
    pub fn report_failure(&mut self, error: &anyhow::Error) {
        self.report(FAILED, error);
    }

    /// Another worker would fare no better, so the search ends with this error.
    pub fn report_fatal(&mut self, error: &anyhow::Error) {
        self.report(FATAL, error);
    }

    fn report(&mut self, kind: u16, error: &anyhow::Error) {
        self.channel.send(kind, describe(error).as_bytes());
        // If that fails, the closed channel tells of the loss.
        let _ = self.channel.flush_blocking();
    }
}
