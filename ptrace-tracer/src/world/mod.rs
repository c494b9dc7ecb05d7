//! What a run is told in place of the things that would differ each time.

pub(crate) mod clock;
pub(crate) mod file_status;
pub(crate) mod ids;
pub(crate) mod locks;
pub(crate) mod machine;
pub(crate) mod paths;
mod randomness;
mod shared_memory;
mod timers;

use std::time::Duration;

use crate::kernel::Tid;
use clock::Clock;
pub(crate) use file_status::FileStatus;
use ids::Ids;
use randomness::Randomness;
use shared_memory::SharedMemory;
use timers::Timers;

/// It changes each digit of a time that a program measures.
const EXTRA_STEP_PER_WORLD: Duration = Duration::from_nanos(123_456_789);

#[derive(Clone)]
pub(crate) struct World {
    pub clock: Clock,
    pub timers: Timers,
    pub ids: Ids,
    pub randomness: Randomness,
    pub file_status: FileStatus,
    pub shared_memory: SharedMemory,
}

impl World {
    pub(crate) fn new(root: Tid) -> Self {
        Self {
            clock: Clock::default(),
            timers: Timers::default(),
            shared_memory: SharedMemory::default(),
            ids: Ids::new(root),
            randomness: Randomness::new(0),
            file_status: FileStatus::default(),
        }
    }

    /// Makes a new one the world with this number, whose random bytes and whose clock's pace are its own.
    pub(crate) fn vary(&mut self, number: u32) {
        self.randomness = Randomness::new(number.into());
        self.clock.extra_step = EXTRA_STEP_PER_WORLD * number;
    }

    /// The same world, with `root` as its first task.
    pub(crate) fn for_copy(&self, root: Tid) -> Self {
        let mut world = self.clone();
        world.ids.replace_root(root);
        world.clock.forget_timers();
        world.randomness.has_open_device = false;
        world
    }
}
