//! What a search for all paths of a function is asked, and what it finds. None of it holds an address that could
//! differ between two processes.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::{FaultKind, Tally};

/// What a named pointer points to.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Array(u32),
    /// This many free characters, and then a NUL.
    String(u32),
    Out(u32),
}

/// Both ends are included. They stay text until the type of `name` is known.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct ValueRange {
    pub name: String,
    pub low: String,
    pub high: String,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct StubOption {
    pub name: String,
    /// The pointer parameters that it fills, each perhaps with a count in brackets.
    pub outs: Vec<String>,
}

/// What a pointer is, besides its shape.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub enum PointerOption {
    /// It has a shape, and may be NULL too.
    Nullable,
    /// Nothing is behind it.
    Opaque,
    Null,
    /// It points to the function with this name, or into the array of the pointer with this name.
    Bound(String),
}

/// What the tests are to cover.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Criterion {
    #[default]
    Paths,
    Branches,
    Mcdc,
}

/// A fault that the processor lets pass.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flaw {
    Overflow,
    Shift,
    /// One by zero that the compiler has folded away.
    Division,
    Uninitialised,
    /// Of a string literal, or of a member by the C library.
    Overrun,
    Leak,
}

impl Flaw {
    pub const ALL: [Self; 6] =
        [Self::Overrun, Self::Leak, Self::Overflow, Self::Shift, Self::Division, Self::Uninitialised];
}

/// A part of the environment that is an input unless it is held fixed.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Volatiles,
    Allocations,
    Statics,
    /// Undefined functions, the clock, `getenv` and `rand`.
    Calls,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct PathOptions {
    pub function: String,
    pub shapes: Vec<(String, Shape)>,
    pub ranges: Vec<ValueRange>,
    pub globals: Vec<String>,
    pub depth: Option<u32>,
    pub assume: Option<String>,
    pub oracle: Option<String>,
    pub stubs: Vec<StubOption>,
    pub loop_bound: Option<u32>,
    /// The most instructions on one path.
    pub max_steps: u64,
    /// The most places on one path where the inputs could have chosen another way.
    pub max_forks: u32,
    pub criterion: Criterion,
    /// Only the function's own code has goals, and that of callees which cannot be tested alone.
    pub skips_callees: bool,
    pub pointers: Vec<(String, PointerOption)>,
    pub ignored: Vec<Flaw>,
    pub fixed: Vec<Source>,
    /// Those of these options that were inferred, as they would be typed.
    pub guesses: Vec<String>,
    /// The pointers whose size or NULL is only a guess, so that a failure through one need be no bug.
    pub doubtful: Vec<String>,
    /// Version 0.1.0 began the search, which goes on with the build, the inputs and the checks of that version.
    pub is_of_first_release: bool,
}

impl PathOptions {
    pub fn checks(&self, flaw: Flaw) -> bool {
        !self.is_of_first_release && !self.ignored.contains(&flaw)
    }

    pub fn varies(&self, source: Source) -> bool {
        !self.is_of_first_release && !self.fixed.contains(&source)
    }

    pub fn has_goals(&self) -> bool {
        self.criterion != Criterion::Paths
    }
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathGoalKind {
    /// The call of a function that has no other goal.
    Entry,
    Branch,
    /// That a condition alone changes the outcome of its decision.
    Condition,
    Fault,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct PathGoal {
    pub kind: PathGoalKind,
    pub file: String,
    pub line: u32,
    pub what: String,
}

/// What one round of a search has settled. Goals are named by their places in its list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GoalProgress {
    pub met: Vec<u32>,
    pub infeasible: Vec<u32>,
    /// Why paths were given up. That matters only while a goal is open.
    pub obstacles: Tally,
}

/// All paths that begin with one prefix. The model takes that prefix, so its branches need not be listed.
///
/// A search for goals has one task at a time instead: a round, whose number is its `depth`.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// A hash of the prefix.
    pub id: u64,
    /// The number of decisions in the prefix. The task that searches everything has none.
    pub depth: u32,
    /// How many of them had another feasible outcome.
    pub forks: u32,
    /// A hash of where the decisions were made.
    pub route: u32,
    /// The solver's work on the way, as far as it counts against the path's budget.
    pub effort: u64,
    pub model: Vec<u64>,
    /// A hash of the last decision's place and outcome.
    pub edge: u32,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathEnding {
    Returned,
    /// It returned, and the oracle did not accept that.
    Rejected,
    Exited {
        code: u8,
    },
    /// `offset` is the last instruction reached in the user's code.
    Crashed {
        kind: FaultKind,
        offset: u32,
    },
    Flawed {
        flaw: Flaw,
        offset: u32,
    },
    /// It stopped on purpose: it called a function that never returns, or an assertion refused what was only guessed.
    Halted {
        offset: u32,
    },
}

impl PathEnding {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Rejected | Self::Crashed { .. } | Self::Flawed { .. })
    }

    /// Whether it ends as a call should, so that its test can assert all that it has done.
    pub fn is_normal(self) -> bool {
        matches!(self, Self::Returned | Self::Exited { .. })
    }

    /// Where in the user's code it failed or halted.
    pub fn offset(self) -> Option<u32> {
        match self {
            Self::Crashed { offset, .. } | Self::Flawed { offset, .. } | Self::Halted { offset } => Some(offset),
            _ => None,
        }
    }

    /// Whether the real program may do anything from there on.
    pub fn is_undefined(self) -> bool {
        matches!(self, Self::Crashed { kind: FaultKind::Bounds, .. } | Self::Flawed { .. })
    }

    pub fn has_result(self) -> bool {
        matches!(self, Self::Returned | Self::Rejected)
    }
}

/// The bytes of the object or the stub with this index in the search's plan.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Content {
    pub index: u32,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct PathTest {
    /// Sorts tests depth first. Tests of one path differ only after its first `path_length` bytes.
    #[serde(with = "serde_bytes")]
    pub order: Vec<u8>,
    pub path_length: u32,
    /// All input objects, one after the other.
    #[serde(with = "serde_bytes")]
    pub input: Vec<u8>,
    pub stub_calls: Vec<Content>,
    pub ending: PathEnding,
    #[serde(with = "serde_bytes")]
    pub result: Vec<u8>,
    /// The objects that the call changed, in order.
    pub changes: Vec<Content>,
    /// What each of the stub calls was given.
    pub arguments: Vec<Content>,
    /// In a search for goals, what it does towards them, sorted.
    pub marks: Vec<u32>,
}
