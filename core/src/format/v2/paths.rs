//! The records of a path search.

use alloc::{string::String, vec::Vec};

use crate::format::live::paths as live;
use crate::format::stored::stored;
use crate::format::v1::paths::{PathTest, Request, Task};
use crate::format::v1::{Shard, Tally};

stored! {
    struct Started {
        request: Request, identity: [u8; 32], shard: Shard, workers: u32, unix_milliseconds: u64, assumed: Vec<String>,
    }
    struct Finished {
        task: u64, worker: u32, tests: Vec<PathTest>, spawned: Vec<Task>, open: Tally, exhausted: u32, queries: u64,
        hard_queries: Vec<String>, assumed: Vec<String>,
    }
}
