//! Stacks taken while a run goes on, to tell which loop it does not leave.

use spandrel_core::outcome::Stack;

use crate::kernel::Tid;

const MAX_SAMPLES: usize = 200;

#[derive(Default)]
pub(crate) struct Samples {
    pub stacks: Vec<Stack>,
    /// The task that has been interrupted for one.
    awaited: Option<Tid>,
}

impl Samples {
    pub(crate) fn ask(&mut self, tid: Tid) {
        if self.stacks.len() < MAX_SAMPLES {
            // A task that is gone gives no sample.
            let _ = tid.interrupt();
            self.awaited = Some(tid);
        }
    }

    /// Says whether this pause of the task's is the one that was asked for.
    pub(crate) fn take_request(&mut self, tid: Tid) -> bool {
        self.awaited.take_if(|awaited| *awaited == tid).is_some()
    }
}
