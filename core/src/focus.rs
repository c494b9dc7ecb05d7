//! The code that the user wants tested, and the code around it.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};
use spandrel_context::Site;

/// What `git diff` said when the campaign was given `--changed-since`.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub revision: String,
    /// The top of the working tree.
    pub root: String,
    pub files: Vec<ChangedFile>,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct ChangedFile {
    /// From the top of the working tree.
    pub path: String,
    /// The lines that are new or different. Sorted.
    pub lines: Vec<u32>,
    /// The lines after which others were removed.
    pub cuts: Vec<u32>,
}

/// How a function is related to the chosen ones. Each number counts calls, from 1.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Chosen,
    Callee(u8),
    /// It is the way to a chosen function.
    Caller(u8),
}

impl Role {
    /// How many times the effort of an unrelated function it gets.
    pub(crate) fn weight(self) -> u64 {
        match self {
            Role::Chosen => 256,
            Role::Callee(calls) => (64 >> calls.min(3)) as u64,
            Role::Caller(calls) => (64 >> calls.min(5)) as u64,
        }
    }
}

/// A changed line that has code.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct ChangedLine {
    pub file: String,
    pub line: u32,
    /// It is reached once any of these is.
    pub blocks: Vec<Site>,
}

/// `--focus` and `--changed-since`, in the terms of one build. Empty if neither was given.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Focus {
    /// Sorted by where they start.
    pub functions: Vec<(Site, Role)>,
    pub lines: Vec<ChangedLine>,
}

impl Focus {
    pub fn chosen(&self) -> impl Iterator<Item = Site> {
        self.functions.iter().filter(|(_, role)| *role == Role::Chosen).map(|(site, _)| *site)
    }

    pub(crate) fn role(&self, function: Site) -> Option<Role> {
        self.functions.binary_search_by_key(&function, |(site, _)| *site).ok().map(|index| self.functions[index].1)
    }

    /// What to multiply a function's claim to be carved by.
    pub(crate) fn weight(&self, function: Site) -> u64 {
        self.role(function).map_or(1, Role::weight)
    }
}
