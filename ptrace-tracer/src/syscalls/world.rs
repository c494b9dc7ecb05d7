//! What a run is told in place of the things that would differ each time.

use std::time::Duration;

use spandrel_core::random::Random;

use crate::{kernel::Tid, streams::FileId};

/// Above the kernel's highest id, so an id that we fail to translate names no one.
pub(super) const FIRST_ID: i32 = 5_000_000;
/// Each reading moves the clock, so that a loop which waits for it ends.
const CLOCK_STEP: Duration = Duration::from_micros(100);
/// After those of stdin, stdout and stderr.
const FIRST_INODE: u64 = 4;

#[derive(Clone)]
pub(crate) struct World {
    /// Every task so far, in order of birth.
    tasks: Vec<Tid>,
    elapsed: Duration,
    random: Random,
    /// Fresh files, in the order that the run first looked at them.
    inodes: Vec<FileId>,
    /// Modification times that the run has set, in seconds and nanoseconds.
    pub(super) file_times: Vec<(FileId, [u64; 2])>,
    /// A real timer may interrupt a sleep, so sleeps must be real too.
    pub(crate) has_timers: bool,
}

impl World {
    pub(crate) fn new() -> Self {
        Self {
            tasks: Vec::new(),
            elapsed: Duration::ZERO,
            random: Random::new(0, 0),
            inodes: Vec::new(),
            file_times: Vec::new(),
            has_timers: false,
        }
    }

    /// The same world, with `root` as its first task.
    pub(crate) fn for_root(&self, root: Tid) -> Self {
        Self { tasks: [root].into_iter().chain(self.tasks.iter().skip(1).copied()).collect(), ..self.clone() }
    }

    pub(crate) fn add_task(&mut self, tid: Tid) -> i32 {
        self.tasks.push(tid);
        self.shown_id(tid)
    }

    pub(crate) fn tasks_born(&self) -> usize {
        self.tasks.len()
    }

    /// Anyone outside the run passes for its parent.
    pub(crate) fn shown_id(&self, tid: Tid) -> i32 {
        self.tasks.iter().rposition(|&task| task == tid).map_or(FIRST_ID - 1, |index| FIRST_ID + index as i32)
    }

    /// Also takes a real id of the run, which a program can learn from /proc.
    pub(super) fn real_id(&self, shown: i32) -> Option<Tid> {
        let by_index =
            usize::try_from(i64::from(shown) - i64::from(FIRST_ID)).ok().and_then(|index| self.tasks.get(index));
        by_index.or_else(|| self.tasks.iter().find(|task| task.0 == shown)).copied()
    }

    pub(crate) fn read_clock(&mut self) -> Duration {
        self.elapsed += CLOCK_STEP;
        self.elapsed
    }

    pub(crate) fn advance_to(&mut self, elapsed: Duration) {
        self.elapsed = self.elapsed.max(elapsed);
    }

    pub(crate) fn random_bytes(&mut self, length: usize) -> Vec<u8> {
        std::iter::repeat_with(|| self.random.bits().to_le_bytes()).flatten().take(length).collect()
    }

    pub(super) fn inode(&mut self, file: FileId) -> u64 {
        let index = self.inodes.iter().position(|&known| known == file).unwrap_or_else(|| {
            self.inodes.push(file);
            self.inodes.len() - 1
        });
        FIRST_INODE + index as u64
    }
}
