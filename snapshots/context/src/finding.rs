//! What the unit level reports. None of it is believed until a system run agrees.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::{Assignment, Edge, Site};

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FaultKind {
    /// A call of `abort`, a failed assertion or a trap instruction.
    Abort,
    Division,
    /// An access outside all mappings, or against their protection.
    Access,
    /// An access outside its allocation, which may raise no signal.
    Bounds,
    Jump,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Goal {
    Edge(Edge),
    Fault {
        kind: FaultKind,
        site: Site,
    },
    /// The program that starts here gives another answer than the old one.
    Difference(Site),
}

impl Goal {
    pub fn site(self) -> Site {
        match self {
            Goal::Edge(edge) => edge.source(),
            Goal::Fault { site, .. } | Goal::Difference(site) => site,
        }
    }
}

/// A way of trying for a goal.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attempt {
    pub goal: Goal,
    /// By solving the goal's own condition, and not by changing something that may lead to it.
    pub is_direct: bool,
}

/// The layer of the solver that gave the answer, cheapest first.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layer {
    Simplifier,
    Cache,
    ByteSets,
    Inversion,
    Backtracking,
    Z3,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Answer {
    Satisfiable,
    Infeasible,
    Unknown,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub goal: Goal,
    pub layer: Layer,
    pub answer: Answer,
    /// The whole query in SMT-LIB, if it reached z3 or led to a candidate.
    pub text: Option<String>,
    /// The values found, by the names that `text` declares.
    pub model: Vec<(String, u64)>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finder {
    /// An index into the same exploration's queries.
    Query(u32),
    /// The solving generator changed a length, which no query stands for.
    Guess,
    Fuzzer,
}

/// Parameter values with which a unit reaches a goal.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub goal: Goal,
    pub assignments: Vec<Assignment>,
    pub finder: Finder,
}

/// Counts of things given up, by reason, so that nothing is dropped in silence.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Sorted by reason.
    counts: Vec<(String, u64)>,
}

impl Tally {
    pub fn add(&mut self, reason: &str, count: u64) {
        match self.counts.binary_search_by(|(known, _)| known.as_str().cmp(reason)) {
            Ok(index) => self.counts[index].1 = self.counts[index].1.saturating_add(count),
            Err(index) if count > 0 => self.counts.insert(index, (reason.into(), count)),
            Err(_) => {}
        }
    }

    pub fn merge(&mut self, other: &Tally) {
        for (reason, count) in other.iter() {
            self.add(reason, count);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.counts.iter().map(|(reason, count)| (reason.as_str(), *count))
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }
}
