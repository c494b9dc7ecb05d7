//! Stacks taken while a run goes on, to tell which loop it does not leave.

use spandrel_core::outcome::Stack;

use crate::kernel::Tid;

const MAX_SAMPLES: usize = 300;

/// They are spread evenly over the run, however long it lasts.
#[derive(Default)]
pub(crate) struct Samples {
    stacks: Vec<Stack>,
    chances: u32,
    /// How often every other one has been dropped to make room.
    thinnings: u32,
    /// The task that has been interrupted for one.
    awaited: Option<Tid>,
}

impl Samples {
    pub(crate) fn ask(&mut self, tid: Tid) {
        self.chances += 1;
        if self.chances.trailing_zeros() >= self.thinnings {
            // A task that is gone gives no sample.
            let _ = tid.interrupt();
            self.awaited = Some(tid);
        }
    }

    /// Says whether this pause of the task's is the one that was asked for.
    pub(crate) fn take_request(&mut self, tid: Tid) -> bool {
        self.awaited.take_if(|awaited| *awaited == tid).is_some()
    }

    pub(crate) fn add(&mut self, stack: Stack) {
        self.stacks.push(stack);
        if self.stacks.len() == MAX_SAMPLES {
            self.stacks = self.stacks.drain(..).step_by(2).collect();
            self.thinnings += 1;
        }
    }

    /// Those of the last two thirds of the run.
    pub(crate) fn later_part(mut self) -> Vec<Stack> {
        self.stacks.split_off(self.stacks.len().div_ceil(3))
    }
}
