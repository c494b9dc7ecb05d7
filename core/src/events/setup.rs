//! Events that come from the user, the machine or the clock.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};
use spandrel_context::Edge;

use super::OracleBuild;
use crate::alarm::{AlarmId, FailOn, Known, Reference};
use crate::focus::Change;
use crate::partition::Shard;
use crate::port::Port;
use crate::subject::Subject;
use crate::system_test::{SystemTest, TestFile, Variable, Vary};

/// What the campaign is. The first record of its journal.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Created {
    /// Absolute, with its symbolic links unresolved.
    pub program: Vec<u8>,
    pub args: Vec<Vec<u8>>,
    /// Seconds since 1970. Every run's clock starts here.
    pub clock_seconds: u64,
}

/// What every run is given besides its test.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment {
    pub subject: Subject,
    pub variables: Vec<Variable>,
    /// The names of those whose value the user did not type.
    pub passed_on: Vec<Vec<u8>>,
    pub support: Vec<TestFile>,
    pub cover: Vec<String>,
    pub skip: Vec<String>,
    pub allow_write: Vec<Vec<u8>>,
    /// What was given to `--allow-read`, and the private files that the seeds read.
    pub allow_read: Vec<Vec<u8>>,
    /// The private folders that the seeds list.
    pub allow_list: Vec<Vec<u8>>,
    /// It dates from when anything could be read, so what its seeds read is yet to be found.
    pub reads_are_unlisted: bool,
    pub unconfined: bool,
    /// Globs for the names of the functions that get most of the effort.
    pub focus: Vec<String>,
    pub change: Option<Change>,
    /// The program is a server that listens on this port.
    pub port: Option<Port>,
    /// It dates from when a lift corrected `Content-Length` by itself. Now its assignments do.
    pub lifts_keep_http_lengths: bool,
    pub fail_on: Vec<FailOn>,
    /// Blocks that nothing points to at exit are failures.
    pub leaks: bool,
    /// The seeds are crash files. Each is judged, and nothing is searched for.
    pub only_triages: bool,
    pub reference: Option<Reference>,
}

impl Environment {
    /// By `--focus` or `--changed-since`.
    pub fn chooses_code(&self) -> bool {
        !self.focus.is_empty() || self.change.is_some()
    }
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MappingChoice {
    #[default]
    Auto,
    Match,
    Exact,
}

/// A shell command that reads one part of a test and prints a mutant of it.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct OutsideCommand {
    pub script: Vec<u8>,
    /// Where it was typed, so that it means the same after a resume from elsewhere.
    pub directory: Vec<u8>,
}

/// What makes whole inputs.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub enum SystemGenerator {
    None,
    #[default]
    Mutator,
    /// The grammar's text.
    Grammar(Vec<u8>),
    Command(OutsideCommand),
}

/// The options that decide what is tried.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub seed: u64,
    pub vary: Vary,
    pub system: SystemGenerator,
    pub symbolic: bool,
    pub fuzz: bool,
    pub mapping: MappingChoice,
    pub shard: Shard,
}

impl Policy {
    /// Match mapping and exact mapping.
    pub fn has_both_tiers(&self) -> bool {
        self.mapping == MappingChoice::Auto
    }
}

/// A stretch begins. Jobs that were under way are free to be issued again.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Started {
    pub unix_seconds: u64,
    pub policy: Policy,
    pub workers: u32,
    pub timeout_ms: Option<u64>,
    pub time_limit_ms: Option<u64>,
    pub run_limit: Option<u64>,
    pub until_alarm: bool,
    pub max_disk: Option<u64>,
    pub on_alarm: Option<Vec<u8>>,
    pub oracle: Option<OracleBuild>,
    pub known: Known,
    /// The output folder of an AFL++ to trade tests with.
    pub sync: Option<Vec<u8>>,
}

impl Started {
    /// This shard's part of `run_limit`, which counts the whole campaign.
    pub fn own_run_limit(&self) -> Option<u64> {
        let Shard { index, count } = self.policy.shard;
        self.run_limit.map(|limit| limit.saturating_sub(index.into()).div_ceil(count.max(1).into()))
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub enum Arrival {
    Seed {
        name: String,
    },
    /// Another shard found it, and saw it take these edges.
    Import {
        shard: u32,
        edges: Vec<Edge>,
    },
    /// AFL++ found it, and keeps it under this name.
    Afl {
        name: String,
    },
}

/// A test from outside joins the corpus.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Arrived {
    pub from: Arrival,
    pub test: SystemTest,
}

/// Words for the mutator, from a dictionary.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Tokens {
    pub tokens: Vec<Vec<u8>>,
}

/// What the mutator does in the batches that follow.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Mix {
    /// Each operator's number and weight.
    pub operators: Vec<(u16, u16)>,
    /// Lists of words, each for one use.
    pub words: Vec<Vec<Vec<u8>>>,
}

/// The folder is near its size limit, so carving stops for the rest of this stretch.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttled {
    pub folder_bytes: u64,
}

/// The `--on-alarm` command has been started for this alarm.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notified {
    pub alarm: AlarmId,
}

/// Dates the records before it.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tick {
    /// Running time over all stretches.
    pub elapsed_ms: u64,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Time,
    Runs,
    Alarm,
    Signal,
    DiskLimit,
    NothingLeft,
    NoInputRead,
    Error,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped {
    pub reason: StopReason,
}
