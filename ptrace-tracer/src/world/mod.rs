//! What a run is told in place of the things that would differ each time.

pub(crate) mod clock;
mod file_status;
pub(crate) mod ids;
pub(crate) mod machine;
pub(crate) mod paths;
mod randomness;

use crate::kernel::Tid;
use clock::Clock;
pub(crate) use file_status::FileStatus;
use ids::Ids;
use randomness::Randomness;

#[derive(Clone)]
pub(crate) struct World {
    pub clock: Clock,
    pub ids: Ids,
    pub randomness: Randomness,
    pub file_status: FileStatus,
}

impl World {
    pub(crate) fn new(root: Tid) -> Self {
        Self {
            clock: Clock::default(),
            ids: Ids::new(root),
            randomness: Randomness::new(),
            file_status: FileStatus::default(),
        }
    }

    /// The same world, with `root` as its first task.
    pub(crate) fn for_copy(&self, root: Tid) -> Self {
        let mut world = self.clone();
        world.ids.replace_root(root);
        world.randomness.has_open_device = false;
        world
    }
}
