//! Where a task goes, and by which way. Every worker and coordinator computes the same answer.

use spandrel_context::Task;

use crate::partition::{Key, Shard};

#[derive(Clone, Copy, Debug)]
pub struct Routing {
    pub shard: Shard,
    pub workers: u32,
}

impl Routing {
    /// The most that one worker sends to another at a time.
    pub const DATAGRAM_BYTES: usize = 32 << 10;

    /// `None` if another shard owns it, which will find it in this one's journal.
    pub fn owner(self, task: &Task) -> Option<u32> {
        let key = Key(task.id);
        self.shard.owns(key).then(|| key.owner(self.workers))
    }

    /// The most that a task takes in a message, where a number has up to ten bytes.
    pub fn message_bytes(task: &Task) -> usize {
        64 + 10 * task.model.len()
    }

    /// The coordinator delivers any other task itself.
    pub fn goes_by_peers(task: &Task) -> bool {
        Self::message_bytes(task) <= Self::DATAGRAM_BYTES
    }
}
