//! The work that the scheduler names and a worker does.

use alloc::{boxed::Box, string::String, vec::Vec};
use serde::{Deserialize, Serialize};
use spandrel_context::{Candidate, Part, Site};

use crate::alarm::Symptom;
use crate::origin::{Origin, TestIndex};
use crate::partition::Shard;
use crate::system_test::{SystemTest, Vary};

/// Counts a shard's jobs. A job that is issued again keeps its number.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(pub u64);

/// A place among a shard's `Mix` records.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct MixIndex(pub u32);

/// All that is needed to make a batch of mutants again, given the corpus and the stretch's system generator.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Mutation {
    /// `None` is mutator 1.
    pub mix: Option<MixIndex>,
    pub parent: TestIndex,
    /// How many tests and tokens there were to draw on.
    pub donors: u32,
    pub tokens: u32,
    /// How many anatomies there were, of which one is the parent's. With 0 the edits follow none.
    pub anatomies: u32,
    pub vary: Vary,
    /// Content that the parent's run never read.
    pub unread: Vec<Part>,
    /// No edit takes a part past this many bytes.
    pub longest: u32,
    pub seed: u64,
    /// The mutants still to run are `next..end`. A run that shortens a find takes the place of one.
    pub next: u32,
    pub end: u32,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    /// Carve one call of a function, counted from 0, and look for pieces of the input in it.
    Match { function: Site, call: u32 },
    /// Carve the entry point, and follow every input byte from there.
    Exact,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    pub test: TestIndex,
    pub mapping: Mapping,
    pub symbolic: bool,
    pub fuzz: bool,
    /// From 0. Each step multiplies the budget.
    pub effort: u8,
    /// Of the branches of a unit that is too large for one job.
    pub share: Shard,
    pub seed: u64,
}

impl Unit {
    /// It only learns the anatomy of its test, and of some others with the same context.
    pub fn only_dissects(&self) -> bool {
        !self.symbolic && !self.fuzz
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Lift {
    pub unit: Unit,
    /// Those still to run, in order.
    pub candidates: Vec<Candidate>,
}

/// A run that went wrong in a way not seen before.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Suspect {
    pub test: SystemTest,
    pub symptom: Symptom,
    pub origin: Origin,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub enum Job {
    /// Measure a kept test's whole coverage.
    Survey(TestIndex),
    Mutate(Mutation),
    /// Carve, map and explore. If that gives candidates, the job goes on as a `Lift`.
    Explore(Unit),
    Lift(Lift),
    /// Look for errors that raise no signal.
    Check(super::Check),
    /// Confirm and shorten a failure.
    Triage(Box<Suspect>),
}

/// A job goes to a worker, which knows exactly what the records before this one say.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Issued {
    pub id: JobId,
    /// `None` takes up what is left of an earlier job.
    pub job: Option<Job>,
    /// How many edges were covered when it began.
    pub coverage: u32,
    /// The most system runs that it may make.
    pub runs: u32,
    pub timeout_ms: u64,
}

/// The job's worker died or hung.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Lost {
    pub job: JobId,
    pub cause: String,
}
