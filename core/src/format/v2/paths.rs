//! The records of a path search.

use alloc::{format, string::String, vec::Vec};

use crate::format::live::paths as live;
use crate::format::stored::stored;
use crate::format::v1::paths::{Content, Shape, StubOption, ValueRange};
use crate::format::v1::{FaultKind, Shard, Tally};

stored! {
    enum PointerOption { Nullable, Opaque, Null, Bound(function: String) }
    enum Criterion { Paths, Branches, Mcdc }
    enum Flaw { Overflow, Shift, Division, Uninitialised, Overrun, Leak }
    enum Source { Volatiles, Allocations, Statics, Calls }
    struct PathOptions {
        function: String, shapes: Vec<(String, Shape)>, ranges: Vec<ValueRange>, globals: Vec<String>,
        depth: Option<u32>, assume: Option<String>, oracle: Option<String>, stubs: Vec<StubOption>,
        loop_bound: Option<u32>, max_steps: u64, max_forks: u32, criterion: Criterion, skips_callees: bool,
        pointers: Vec<(String, PointerOption)>, ignored: Vec<Flaw>, fixed: Vec<Source>, guesses: Vec<String>,
        doubtful: Vec<String>, is_of_first_release: bool,
    }
    struct Request {
        directory: String, files: Vec<String>, compiler: Vec<String>, flags: Vec<String>,
        compile_commands: Option<String>, unconfined: bool, options: PathOptions, emits_unity: bool,
    }
    enum PathGoalKind { Entry, Branch, Condition, Fault }
    struct PathGoal { kind: PathGoalKind, file: String, line: u32, what: String }
    struct Started {
        request: Request, identity: [u8; 32], shard: Shard, workers: u32, unix_milliseconds: u64, assumed: Vec<String>,
        goals: Vec<PathGoal>,
    }
    struct Task { id: u64, depth: u32, forks: u32, route: u32, effort: u64, model: Vec<u64>, edge: u32 }
    enum PathEnding {
        Returned, Rejected, Exited { code: u8 }, Crashed { kind: FaultKind, offset: u32 },
        Flawed { flaw: Flaw, offset: u32 }, Halted { offset: u32 },
    }
    struct PathTest {
        order: Vec<u8>, path_length: u32, input: Vec<u8>, stub_calls: Vec<Content>, ending: PathEnding,
        result: Vec<u8>, changes: Vec<Content>, arguments: Vec<Content>, marks: Vec<u32>,
    }
    struct GoalProgress { met: Vec<u32>, infeasible: Vec<u32>, obstacles: Tally }
    struct Finished {
        task: u64, worker: u32, tests: Vec<PathTest>, spawned: Vec<Task>, open: Tally, exhausted: u32, queries: u64,
        hard_queries: Vec<String>, assumed: Vec<String>, progress: GoalProgress,
    }
}

/// What a search's `identity` hashes of its options. Stored searches are found by it, so it must stay the same.
pub fn options_text(options: &live::PathOptions) -> String {
    if !options.is_of_first_release {
        return format!("{options:?}");
    }
    let live::PathOptions { function, shapes, ranges, globals, depth, assume, oracle, stubs, .. } = options;
    format!(
        "0.1.0 PathOptions {{ function: {function:?}, shapes: {shapes:?}, ranges: {ranges:?}, globals: {globals:?}, \
         depth: {depth:?}, assume: {assume:?}, oracle: {oracle:?}, stubs: {stubs:?}, loop_bound: {:?}, \
         max_steps: {}, max_forks: {} }}",
        options.loop_bound, options.max_steps, options.max_forks
    )
}
