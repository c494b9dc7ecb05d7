//! The records of a path search. `format` says how each is stored.

use alloc::{string::String, vec::Vec};
use spandrel_context::{Content, GoalProgress, PathGoal, PathOptions, PathTest, Tally, Task};

use crate::partition::Shard;

/// What every task of version 0.1.0 has assumed.
pub(crate) const UNRECORDED_ASSUMPTIONS: &str =
    "nothing matters that version 0.1.0 held fixed without recording it; a search into a new folder lists that";

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "records are folded one at a time")]
pub enum Record {
    Started(Started),
    Baseline(Baseline),
    Finished(Finished),
    SetAside(SetAside),
    Stopped(Stopped),
}

/// All that is needed to build the function again and search it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// What relative paths are relative to.
    pub directory: String,
    pub files: Vec<String>,
    /// The command, with any words of its own.
    pub compiler: Vec<String>,
    pub flags: Vec<String>,
    pub compile_commands: Option<String>,
    pub unconfined: bool,
    pub options: PathOptions,
    pub emits_unity: bool,
}

/// The records that follow in this shard's journal belong to the search with this `identity`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Started {
    pub request: Request,
    /// A hash of the compiled code and the options.
    pub identity: [u8; 32],
    pub shard: Shard,
    pub workers: u32,
    pub unix_milliseconds: u64,
    /// What the build takes for granted. It may change while the compiled code, and so the identity, stays the same.
    pub assumed: Vec<String>,
    /// Empty in a search for all paths.
    pub goals: Vec<PathGoal>,
}

/// What the watched globals hold before any call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    pub globals: Vec<Content>,
}

/// A task, its tests and the tasks that it leaves for later. The tests have been run on the real CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Finished {
    pub task: u64,
    pub worker: u32,
    pub tests: Vec<PathTest>,
    pub spawned: Vec<Task>,
    /// Why some paths of the task were neither tested nor proved infeasible.
    pub open: Tally,
    /// How many of them spent a whole budget.
    pub exhausted: u32,
    /// What its paths relied on besides their inputs. A worker reports each only once.
    pub assumed: Vec<String>,
    pub queries: u64,
    /// In SMT-LIB, each query that reached z3.
    pub hard_queries: Vec<String>,
    pub progress: GoalProgress,
}

/// A task that ended too many workers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetAside {
    pub task: u64,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub paths: u64,
    pub failures: u64,
    pub paths_per_worker: Vec<u64>,
}

/// The tests were written out. Only then are tests of one path merged, so only this count is exact.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stopped {
    /// How many tasks had finished, over all shards.
    pub tasks: u64,
    pub summary: Summary,
}
