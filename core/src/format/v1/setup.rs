//! The records that come from the user, the machine or the clock.

use alloc::{string::String, vec::Vec};

use super::alarms::{Known, OracleBuild};
use super::code::{Edge, Site, Tally};
use super::inputs::{SystemTest, TestFile, Variable, Vary};
use crate::format::live;
use crate::format::stored::{stored, superseded};

stored! {
    struct Created { program: Vec<u8>, args: Vec<Vec<u8>>, clock_seconds: u64 }
    struct ChangedFile { path: String, lines: Vec<u32>, cuts: Vec<u32> }
    struct Change { revision: String, root: String, files: Vec<ChangedFile> }
    enum MappingChoice { Auto, Match, Exact }
    struct OutsideCommand { script: Vec<u8>, directory: Vec<u8> }
    enum SystemGenerator { None, Mutator, Grammar(text: Vec<u8>), Command(command: OutsideCommand) }
    struct Shard { index: u32, count: u32 }
    struct Policy {
        seed: u64, vary: Vary, system: SystemGenerator, symbolic: bool, fuzz: bool, mapping: MappingChoice,
        shard: Shard,
    }
    struct Started {
        unix_seconds: u64, policy: Policy, workers: u32, timeout_ms: Option<u64>, time_limit_ms: Option<u64>,
        run_limit: Option<u64>, until_alarm: bool, max_disk: Option<u64>, on_alarm: Option<Vec<u8>>,
        oracle: Option<OracleBuild>, known: Known, sync: Option<Vec<u8>>,
    }
    struct FunctionInfo { start: u32, end: u32, blocks: u32, branches: u32, callable: bool }
    struct ModuleInfo {
        name: String, path: Vec<u8>, hash: [u8; 32], functions: Vec<FunctionInfo>, names: Vec<(u32, String)>,
    }
    enum Role { Chosen, Callee(calls: u8), Caller(calls: u8) }
    struct ChangedLine { file: String, line: u32, blocks: Vec<Site> }
    struct Focus { functions: Vec<(Site, Role)>, lines: Vec<ChangedLine> }
    struct Mapped { modules: Vec<ModuleInfo>, shortfalls: Tally, checks_heap: bool, focus: Focus }
    enum Arrival { Seed { name: String }, Import { shard: u32, edges: Vec<Edge> }, Afl { name: String } }
    struct Tokens { tokens: Vec<Vec<u8>> }
    struct Throttled { folder_bytes: u64 }
    struct Notified { alarm: u32 }
    struct Tick { elapsed_ms: u64 }
    enum StopReason { Time, Runs, Alarm, Signal, DiskLimit, NothingLeft, NoInputRead, Error }
    struct Stopped { reason: StopReason }
}

superseded! {
    struct Arrived { from: Arrival, test: SystemTest }
    struct Environment {
        variables: Vec<Variable>, support: Vec<TestFile>, cover: Vec<String>, skip: Vec<String>,
        allow_write: Vec<Vec<u8>>, unconfined: bool, focus: Vec<String>, change: Option<Change>, port: Option<u16>,
    } + {
        passed_on: Vec::new(), fail_on: Vec::new(), leaks: false, allow_read: Vec::new(), allow_list: Vec::new(),
        reads_are_unlisted: true, only_triages: false, reference: None, subject: live::Subject::Command, lifts_keep_http_lengths: true,
    }
}
