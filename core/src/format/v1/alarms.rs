//! How runs end, and the failures among them.

use alloc::{string::String, vec::Vec};

use super::inputs::{Cut, SystemTest};
use crate::format::live;
use crate::format::stored::{stored, superseded};

stored! {
    enum Limit { Memory, Output, FileSize, Processes }
    enum Ending { Exited { code: u8 }, Signalled { signal: u8 }, TimedOut, Capped(limit: Limit) }
    struct Frame { module: String, offset: u64, function: Option<String> }
    struct Stack { frames: Vec<Frame>, fault_address: Option<u64> }
    enum Guard { After, Before }
    struct Rule { what: String, functions: Vec<String> }
    struct Known { rules: Vec<Rule> }
    struct OracleBuild { program: Vec<u8>, hash: [u8; 32] }
}

superseded! {
    struct AlarmReport {
        explanation: Vec<String>, stack: Vec<String>, allocated: Vec<String>, freed: Vec<String>, stderr: Vec<u8>,
        sanitizer: Option<(OracleBuild, Vec<u8>)>, program_hash: [u8; 32], library: Option<(Vec<u8>, [u8; 32])>,
    } + { reference: None, exhibits: Vec::new() }
    enum Checker { Heap(guard: Guard), Oracle }
    enum Failure { Signal(signal: u8), Memory(checker: Checker), Hang }
    struct Symptom { id: u32, site: u32, failure: Failure, name: String, culprit: Option<Frame>, stack: Stack }
    struct CheckRun { checker: Checker, ending: Ending, guarded: u32, unguarded: u32 }
    struct Checked { job: u64, runs: Vec<CheckRun>, caught: Option<(SystemTest, Symptom)> }
        + { uneventful: Default::default(), skipped: 0, quick: Default::default() }
    enum Way { Ordinary, Plain, Patient, Checked(checker: Checker) }
    struct Trial { cut: Option<Cut>, unshortened: bool, way: Way, limit_ms: u64, ending: Ending, same_failure: bool }
    struct Triaged {
        job: u64, trials: Vec<Trial>, symptom: Option<Symptom>, functions: Vec<Vec<String>>, test: SystemTest,
        flaky: bool, report: AlarmReport,
    } + { telling_names: 0, next: None }
}
