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

use crate::kernel::Tid;
use clock::Clock;
pub(crate) use file_status::FileStatus;
use ids::Ids;
use randomness::Randomness;
use shared_memory::SharedMemory;
use timers::Timers;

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
            randomness: Randomness::new(),
            file_status: FileStatus::default(),
        }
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
