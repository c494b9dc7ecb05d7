//! The records of a path search.

use alloc::{string::String, vec::Vec};

use super::code::{FaultKind, Tally};
use super::setup::Shard;
use crate::format::live::paths as live;
use crate::format::stored::{stored, superseded};
use crate::paths::UNRECORDED_ASSUMPTIONS;

stored! {
    enum Shape { Array(length: u32), String(length: u32), Out(length: u32) }
    struct ValueRange { name: String, low: String, high: String }
    struct StubOption { name: String, outs: Vec<String> }
    struct Content { index: u32, bytes: Vec<u8> }
    struct Baseline { globals: Vec<Content> }
    struct SetAside { task: u64, reason: String }
    struct Summary { paths: u64, failures: u64, paths_per_worker: Vec<u64> }
    struct Stopped { tasks: u64, summary: Summary }
}

superseded! {
    struct PathOptions {
        function: String, shapes: Vec<(String, Shape)>, ranges: Vec<ValueRange>, globals: Vec<String>,
        depth: Option<u32>, assume: Option<String>, oracle: Option<String>, stubs: Vec<StubOption>,
        loop_bound: Option<u32>, max_steps: u64, max_forks: u32,
    }
    + { is_of_first_release: true, ..Default::default() }
    struct Request {
        directory: String, files: Vec<String>, compiler: Vec<String>, flags: Vec<String>,
        compile_commands: Option<String>, unconfined: bool, options: PathOptions,
    }
    + { emits_unity: false }
    struct Task { id: u64, depth: u32, forks: u32, route: u32, effort: u64, model: Vec<u64> }
    + { edge: 0 }
    enum PathEnding { Returned, Rejected, Exited { code: u8 }, Crashed { kind: FaultKind, offset: u32 } }
    struct PathTest {
        order: Vec<u8>, path_length: u32, input: Vec<u8>, stub_calls: Vec<Content>, ending: PathEnding,
        result: Vec<u8>, changes: Vec<Content>,
    }
    + { arguments: Vec::new(), marks: Vec::new() }
    struct Started { request: Request, identity: [u8; 32], shard: Shard, workers: u32, unix_milliseconds: u64 }
    + { assumed: Vec::new(), goals: Vec::new() }
    struct Finished {
        task: u64, worker: u32, tests: Vec<PathTest>, spawned: Vec<Task>, open: Tally, exhausted: u32, queries: u64,
        hard_queries: Vec<String>,
    }
    + { assumed: alloc::vec![UNRECORDED_ASSUMPTIONS.into()], progress: Default::default() }
}
