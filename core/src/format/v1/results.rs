//! What workers report.

use alloc::{boxed::Box, string::String, vec::Vec};

use super::alarms::{CheckRun, Ending, Symptom};
use super::code::{
    Assignment, Edge, Goal, LoadedModule, OpenFile, Parameter, Region, Registers, Routine, Syscall, Tally,
};
use super::inputs::{Cut, Part, Rewrite, SystemTest};
use super::jobs::Candidate;
use crate::format::live;
use crate::format::stored::{IntoLive, declare, stored, superseded};

stored! {
    enum Stability { Stable, ByClock, StdoutVaries, EndingVaries }
    struct Expected {
        ending: Ending, stability: Stability, stdout: Vec<u8>, hash: Option<[u8; 32]>, names_program: bool,
    }
    struct BitSet { words: Vec<u64> }
    struct Trimming { cut: Cut, ending: Ending, kept: bool }
    struct Pages { pages: Vec<([u8; 16], Vec<u8>)> }
    enum Layer { Simplifier, Cache, ByteSets, Inversion, Backtracking, Z3 }
    enum Answer { Satisfiable, Infeasible, Unknown }
    struct Rerun { assignments: Vec<Assignment>, ending: Ending }
    struct Work { symbolic: u64, fuzz: u64 }
    enum Verdict { Confirmed, FunctionNotReached, GoalMissed, ValueUnchanged, ValueTransformed, OtherGoal }
}

superseded! {
    struct Query { goal: Goal, layer: Layer, answer: Answer, text: Option<String>, model: Vec<(String, u64)> }
    struct Queried { job: u64, queries: Vec<Query> }
    struct Attempt { goal: Goal, is_direct: bool }
    struct Explored {
        job: u64, runs: Vec<Rerun>, carved: bool, parameters: u32, unit_runs: u64, queries: u64, work: Work,
        micros: u64, cut_short: bool, candidates: Vec<Candidate>, resisted: Vec<Attempt>, tokens: Vec<Vec<u8>>,
        dropped: Tally,
    } + { anatomies: Vec::new(), passed: Vec::new() }
    struct Carved {
        job: u64, registers: Box<Registers>, regions: Vec<Region>, pages: Vec<(u64, [u8; 16])>, program_break: u64,
        modules: Vec<LoadedModule>, routines: Vec<Routine>, strings: Vec<(Part, u64)>, files: Vec<OpenFile>,
        syscalls: Vec<Syscall>, parameters: Vec<Parameter>,
    } + { long_writes: Vec::new() }
    struct Find { test: SystemTest, new_edges: Vec<Edge>, symptom: Option<Symptom>, expected: Option<Expected> }
    struct Surveyed {
        job: u64, endings: Vec<Ending>, micros: Option<u64>, symptom: Option<Symptom>, known_edges: BitSet,
        new_edges: Vec<Edge>, read: Vec<Part>, output_bytes: u64, spawned: u32, wrote_to_stderr: bool,
        stderr: Vec<u8>, denied: Vec<String>, expected: Option<Expected>,
    } + { written: None, effort: Default::default(), is_compared: false, difference: None, tokens: Vec::new() }
    enum LiftOutcome {
        Ran { verdict: Verdict, ending: Ending, checks: Vec<CheckRun>, find: Option<Box<Find>> }, Overtaken, Unliftable,
    }
    struct Lifted { job: u64, outcome: LiftOutcome }
}

declare!(
    struct Mutated {
        job: u64,
        endings: Vec<Ending>,
        rewrites: Vec<Rewrite>,
        trimmings: Vec<Trimming>,
        find: Option<Box<Find>>,
    }
);

impl IntoLive<live::Mutated> for Mutated {
    fn into_live(self) -> live::Mutated {
        /// The record does not say so, but each run that was cut off made its batch this much shorter.
        const SKIPPED_PER_CUT_OFF: u32 = 32;
        let cut_offs = self.endings.iter().filter(|ending| matches!(ending, Ending::TimedOut | Ending::Capped(_)));
        live::Mutated {
            job: self.job.into_live(),
            skipped: SKIPPED_PER_CUT_OFF.saturating_mul(cut_offs.count() as u32),
            endings: self.endings.into_live(),
            rewrites: self.rewrites.into_live(),
            trimmings: self.trimmings.into_live(),
            find: self.find.into_live(),
            ..live::Mutated::default()
        }
    }
}
