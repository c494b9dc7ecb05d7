//! What workers report.

use alloc::{boxed::Box, string::String, vec::Vec};

use super::alarms::{CheckRun, Difference, Symptom};
use super::anatomy::Anatomy;
use super::goals::{Attempt, Candidate};
use super::inputs::SystemTest;
use super::quick::{QuickRuns, Uneventful};
use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::{
    BitSet, Edge, Ending, Expected, LoadedModule, OpenFile, Parameter, Part, Region, Registers, Rerun, Rewrite,
    Routine, Syscall, Tally, Trimming, Verdict, Work,
};

stored! {
    struct Denied { job: u64, operations: Vec<String>, alarm: Option<u32> }
    struct Find { test: SystemTest, new_edges: Vec<Edge>, symptom: Option<Symptom>, expected: Option<Expected> }
    struct WrittenFile { path: String, state: String, lines: Vec<String> }
    struct Written { files: Vec<WrittenFile>, names_program: bool }
    struct Effort { start_up_steps: u64, later_steps: u64, needs_fork: bool }
    struct Surveyed {
        job: u64, endings: Vec<Ending>, micros: Option<u64>, symptom: Option<Symptom>, known_edges: BitSet,
        new_edges: Vec<Edge>, read: Vec<Part>, output_bytes: u64, spawned: u32, wrote_to_stderr: bool,
        stderr: Vec<u8>, denied: Vec<String>, expected: Option<Expected>, written: Option<Written>, effort: Effort,
        is_compared: bool, difference: Option<Difference>, tokens: Vec<Vec<u8>>,
    }
    struct Carved {
        job: u64, registers: Box<Registers>, regions: Vec<Region>, pages: Vec<(u64, [u8; 16])>, program_break: u64,
        modules: Vec<LoadedModule>, routines: Vec<Routine>, strings: Vec<(Part, u64)>, files: Vec<OpenFile>,
        syscalls: Vec<Syscall>, long_writes: Vec<((u32, u32), [u8; 16])>, parameters: Vec<Parameter>,
    }
    struct Explored {
        job: u64, runs: Vec<Rerun>, carved: bool, parameters: u32, unit_runs: u64, queries: u64, work: Work,
        micros: u64, cut_short: bool, candidates: Vec<Candidate>, resisted: Vec<Attempt>, tokens: Vec<Vec<u8>>,
        anatomies: Vec<(u32, Anatomy)>, passed: Vec<(Edge, bool)>, dropped: Tally,
    }
    enum LiftOutcome {
        Ran { verdict: Verdict, ending: Ending, checks: Vec<CheckRun>, find: Option<Box<Find>> }, Overtaken, Unliftable,
    }
    struct Lifted { job: u64, outcome: LiftOutcome }
    struct Mutated {
        job: u64, uneventful: Uneventful, endings: Vec<Ending>, rewrites: Vec<Rewrite>, trimmings: Vec<Trimming>,
        skipped: u32, find: Option<Box<Find>>, quick: QuickRuns,
    }
}
