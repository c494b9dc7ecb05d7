//! What a search for all paths of a function is asked, and what it finds. None of it holds an address that could
//! differ between two processes.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::FaultKind;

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
    /// The pointer parameters that it fills.
    pub outs: Vec<String>,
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
}

/// All paths that begin with one prefix. The model takes that prefix, so its branches need not be listed.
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
}

impl PathEnding {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Rejected | Self::Crashed { .. })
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
}
