//! How much one run may use. Going past a cap ends it as `Ending::Capped`.

use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit};
use spandrel_context::CAPPED_ALLOCATIONS;

/// Resident memory of all its processes, and the size of any one allocation.
pub(crate) const MEMORY_BYTES: u64 = CAPPED_ALLOCATIONS.start;
/// Each of stdout, stderr and the files that it writes.
pub(crate) const FILE_BYTES: u64 = 32 << 20;
/// All files in its folders.
pub(crate) const FOLDER_BYTES: u64 = 256 << 20;
/// Calls that may create a file or folder.
pub(crate) const CREATIONS: u32 = 4096;
/// Processes and threads at one time.
pub(crate) const LIVE_TASKS: usize = 128;
/// Processes and threads in all. Dead ones may linger as zombies, which the first cap does not count.
pub(crate) const TOTAL_TASKS: usize = 2048;
pub(crate) const STACK_BYTES: u64 = 8 << 20;

/// The program's descriptors lie below this number.
pub(crate) fn descriptors() -> u32 {
    const WANTED: u64 = 1000;
    static LIMIT: LazyLock<u64> =
        LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(_, hard)| hard));
    WANTED.min(*LIMIT) as u32
}
