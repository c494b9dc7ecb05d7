//! All that one run has shown.

use spandrel_core::outcome::{Ending, Stack};

use crate::{
    coverage::EdgeCollector,
    heap::HeapMonitor,
    network::Exchange,
    pause::Prefix,
    recording::{Recording, panic},
};

pub(crate) struct Trace {
    /// `None` if the run was parked.
    pub ending: Option<Ending>,
    pub stack: Option<Stack>,
    /// The processes and threads that it started.
    pub spawned: u32,
    pub denied: Vec<String>,
    pub coverage: EdgeCollector,
    pub recording: Recording,
    pub heap: HeapMonitor,
    pub exchange: Exchange,
    /// Calls and turns of loops, which only `Traps::Flags` counts.
    pub steps: u64,
    pub prefix: Prefix,
}

impl Trace {
    /// For a run that was not to be parked.
    pub(crate) fn end(&self) -> Ending {
        self.ending.expect("only a start-up stops at the entry point")
    }

    /// `stack` is that of the first panic, if there was one.
    pub(crate) fn take_panic(&mut self, stack: Option<Stack>) {
        if self.ending == Some(panic::ENDING) && stack.is_some() {
            (self.ending, self.stack) = (Some(Ending::Signalled { signal: libc::SIGABRT as u8 }), stack);
        }
    }
}
