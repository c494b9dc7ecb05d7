//! Looking for errors that raise no signal, and turning a failure into an alarm.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};
use spandrel_context::Edge;

use super::{JobId, Mutation, QuickRuns, TestIndex, Uneventful};
use crate::alarm::{Checker, Reference, Symptom};
use crate::outcome::Ending;
use crate::shrink::Cut;
use crate::system_test::SystemTest;

/// A build of the program with a sanitizer.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct OracleBuild {
    /// Absolute.
    pub program: Vec<u8>,
    pub hash: [u8; 32],
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// A kept test, under each of the checkers that are left.
    Kept { test: TestIndex, left: Vec<Checker> },
    /// Mutants of an earlier batch, under the heap checker.
    Sample(Mutation),
    /// The same, with canaries around their blocks. Only those that harm one or meet a fence get guard pages.
    Canaries(Mutation),
}

impl Check {
    pub fn runs_left(&self) -> u32 {
        match self {
            Check::Kept { left, .. } => left.len() as u32,
            Check::Sample(mutation) | Check::Canaries(mutation) => mutation.end.saturating_sub(mutation.next),
        }
    }
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct CheckRun {
    pub checker: Checker,
    pub ending: Ending,
    /// The blocks that got a guard page, and those that went without.
    pub guarded: u32,
    pub unguarded: u32,
}

/// The next runs of a check. Only the last of them can have caught something new.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checked {
    pub job: JobId,
    /// Those that left their canaries alone.
    pub uneventful: Uneventful,
    /// The runs after those.
    pub runs: Vec<CheckRun>,
    /// The check ends this many mutants earlier than planned.
    pub skipped: u32,
    pub quick: QuickRuns,
    /// Stored whole, since the fold must not depend on the mutator.
    pub caught: Option<(SystemTest, Symptom)>,
}

/// How a system run is made.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Ordinary,
    /// With no breakpoints and nothing added to the environment.
    Plain,
    /// Plain, with its output thrown away and its stack sampled.
    Patient,
    Checked(Checker),
    /// With canaries around its blocks.
    Canaries,
}

/// One run of a triage, on the shortest failing test so far, less `cut`.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub cut: Option<Cut>,
    /// On the test as it was found instead.
    pub unshortened: bool,
    pub way: Way,
    pub limit_ms: u64,
    pub ending: Ending,
    pub same_failure: bool,
}

/// The survey of a crash file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Examined {
    pub job: JobId,
    pub trials: Vec<Trial>,
    /// For a crash it may be the memory error behind it.
    pub symptom: Option<Symptom>,
    pub new_edges: Vec<Edge>,
    pub shows_use_of_input: bool,
}

/// An alarm in words. It may hold times and machine paths, and so stays out of the digest.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct AlarmReport {
    /// What happened, a sentence each.
    pub explanation: Vec<String>,
    /// A line for each call, innermost first, with the source lines that were known then.
    pub stack: Vec<String>,
    /// Where the block was allocated, and freed.
    pub allocated: Vec<String>,
    pub freed: Vec<String>,
    /// The end of it.
    pub stderr: Vec<u8>,
    /// The oracle build, if it objects to the test, and the start of what it says.
    pub sanitizer: Option<(OracleBuild, Vec<u8>)>,
    pub program_hash: [u8; 32],
    /// The library that the failure lies in, if it is one: its path and hash.
    pub library: Option<(Vec<u8>, [u8; 32])>,
    /// For a difference: the second program as it then was, and its hash.
    pub reference: Option<(Reference, [u8; 32])>,
    /// Further evidence, each piece with its title.
    pub exhibits: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Triaged {
    pub job: JobId,
    pub trials: Vec<Trial>,
    /// `None` clears the suspect: it was only slow. For a crash it may be the memory error behind it.
    pub symptom: Option<Symptom>,
    /// As in `Alarm`.
    pub functions: Vec<Vec<String>>,
    pub test: SystemTest,
    pub flaky: bool,
    pub report: AlarmReport,
    /// As in `Alarm`.
    pub telling_names: u8,
    /// Another failure of the suspect's test, which this one stood in front of. For a cleared suspect, one of `test`.
    pub next: Option<Symptom>,
}
