//! Failures that sanitizers, the leak checker, `--fail-on` and a second program show.

use alloc::{string::String, vec::Vec};

use super::inputs::SystemTest;
use super::quick::{QuickRuns, Uneventful};
use super::setup::Subject;
use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::{Cut, Edge, Ending, Frame, Guard, OracleBuild, Origin, Stack, Variable};

stored! {
    enum FailOn { Stderr(pattern: String), Status(code: u8), MemoryCap }
    enum Checker { Heap(guard: Guard), Oracle, Leaks }
    enum Failure { Signal(signal: u8), Memory(checker: Checker), Hang, Sanitizer, Complaint, Difference(how: Difference) }
    enum Counterpart { Old, Inverse }
    enum Aspect { Success, Stdout, Files, Status, Stderr }
    enum Difference { In(aspect: Aspect), RoundTripChanges, OnlyOldAccepts, OnlyNewAccepts, InverseRefuses }
    struct Reference {
        counterpart: Counterpart, program: Vec<u8>, subject: Subject, args: Vec<Vec<u8>>, variables: Vec<Variable>,
        compared: Vec<Aspect>, ignored: Vec<String>,
    }
    struct AlarmReport {
        explanation: Vec<String>, stack: Vec<String>, allocated: Vec<String>, freed: Vec<String>, stderr: Vec<u8>,
        sanitizer: Option<(OracleBuild, Vec<u8>)>, program_hash: [u8; 32], library: Option<(Vec<u8>, [u8; 32])>,
        reference: Option<(Reference, [u8; 32])>, exhibits: Vec<(String, String)>,
    }
    struct Symptom { id: u32, site: u32, failure: Failure, name: String, culprit: Option<Frame>, stack: Stack }
    struct CheckRun { checker: Checker, ending: Ending, guarded: u32, unguarded: u32 }
    struct Checked {
        job: u64, uneventful: Uneventful, runs: Vec<CheckRun>, skipped: u32, quick: QuickRuns,
        caught: Option<(SystemTest, Symptom)>,
    }
    enum Way { Ordinary, Plain, Patient, Checked(checker: Checker), Canaries }
    struct Trial { cut: Option<Cut>, unshortened: bool, way: Way, limit_ms: u64, ending: Ending, same_failure: bool }
    struct Examined {
        job: u64, trials: Vec<Trial>, symptom: Option<Symptom>, new_edges: Vec<Edge>, shows_use_of_input: bool,
    }
    struct Triaged {
        job: u64, trials: Vec<Trial>, symptom: Option<Symptom>, functions: Vec<Vec<String>>, test: SystemTest,
        flaky: bool, report: AlarmReport, telling_names: u8, next: Option<Symptom>,
    }
    struct Suspect { test: SystemTest, symptom: Symptom, origin: Origin }
}
