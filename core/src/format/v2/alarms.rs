//! Failures that sanitizers, the leak checker and `--fail-on` see.

use alloc::{string::String, vec::Vec};

use super::quick::{QuickRuns, Uneventful};
use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::{AlarmReport, Cut, Ending, Frame, Guard, Origin, Stack, SystemTest};

stored! {
    enum FailOn { Stderr(pattern: String), Status(code: u8), MemoryCap }
    enum Checker { Heap(guard: Guard), Oracle, Leaks }
    enum Failure { Signal(signal: u8), Memory(checker: Checker), Hang, Sanitizer, Complaint }
    struct Symptom { id: u32, site: u32, failure: Failure, name: String, culprit: Option<Frame>, stack: Stack }
    struct CheckRun { checker: Checker, ending: Ending, guarded: u32, unguarded: u32 }
    struct Checked {
        job: u64, uneventful: Uneventful, runs: Vec<CheckRun>, skipped: u32, quick: QuickRuns,
        caught: Option<(SystemTest, Symptom)>,
    }
    enum Way { Ordinary, Plain, Patient, Checked(checker: Checker), Canaries }
    struct Trial { cut: Option<Cut>, unshortened: bool, way: Way, limit_ms: u64, ending: Ending, same_failure: bool }
    struct Triaged {
        job: u64, trials: Vec<Trial>, symptom: Option<Symptom>, functions: Vec<Vec<String>>, test: SystemTest,
        flaky: bool, report: AlarmReport, telling_names: u8, next: Option<Symptom>,
    }
    struct Suspect { test: SystemTest, symptom: Symptom, origin: Origin }
}
