//! What the program's answers are held to, and the ways in which they can be wrong.

use alloc::{format, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use super::{AlarmId, Failure, Symptom};
use crate::outcome::{Frame, Stack};
use crate::partition::Key;
use crate::subject::Subject;
use crate::system_test::Variable;

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counterpart {
    /// `--against`: it gets the same test, and should answer alike.
    Old,
    /// `--round-trip`: it gets the program's output, and should give the input back.
    Inverse,
}

impl Counterpart {
    pub fn option(self) -> &'static str {
        match self {
            Self::Old => "--against",
            Self::Inverse => "--round-trip",
        }
    }
}

/// A second program, and how its answers are compared with the program's.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub counterpart: Counterpart,
    /// Absolute, with its symbolic links unresolved.
    pub program: Vec<u8>,
    pub subject: Subject,
    /// They come before a test's own.
    pub args: Vec<Vec<u8>>,
    /// They take the place of the campaign's.
    pub variables: Vec<Variable>,
    pub compared: Vec<Aspect>,
    /// Regular expressions for lines that are not compared.
    pub ignored: Vec<String>,
}

impl Reference {
    /// Otherwise what two runs print is compared also if both fail.
    pub fn lets_refusals_agree(&self) -> bool {
        let compares = |aspect| self.compared.contains(&aspect);
        self.counterpart == Counterpart::Inverse
            || compares(Aspect::Success) && !compares(Aspect::Status) && !compares(Aspect::Stderr)
    }
}

/// A part of a run's answer.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    /// Whether it exits with 0.
    Success,
    Stdout,
    Files,
    Status,
    Stderr,
}

impl Aspect {
    pub const ALL: [Self; 5] = [Self::Success, Self::Stdout, Self::Files, Self::Status, Self::Stderr];
    pub const USUAL: [Self; 3] = [Self::Success, Self::Stdout, Self::Files];

    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Stdout => "stdout",
            Self::Files => "files",
            Self::Status => "status",
            Self::Stderr => "stderr",
        }
    }
}

/// Wrong answers come first, since a refusal is at least seen.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    In(Aspect),
    RoundTripChanges,
    OnlyOldAccepts,
    OnlyNewAccepts,
    InverseRefuses,
}

impl Difference {
    /// How each summary begins.
    pub(super) const OPENINGS: [&str; 4] = ["different ", "only old ", "only new ", "round trip "];

    pub fn is_refusal(self) -> bool {
        self >= Self::OnlyOldAccepts
    }

    pub fn name(self) -> String {
        match self {
            Self::In(aspect) => ["different ", aspect.name()].concat(),
            Self::RoundTripChanges => "round trip changes it".into(),
            Self::OnlyOldAccepts => "only old accepts".into(),
            Self::OnlyNewAccepts => "only new accepts".into(),
            Self::InverseRefuses => "round trip fails".into(),
        }
    }

    /// With the words in which one side refuses the test.
    pub fn summary(self, reason: &[String]) -> String {
        if reason.is_empty() { self.name() } else { format!("{} ({})", self.name(), reason.join(" ")) }
    }

    /// Its name as one word.
    pub fn tag(self) -> String {
        self.name().replace(' ', "-")
    }

    fn id(self, mark: Key) -> AlarmId {
        AlarmId::of(Key::EMPTY.then_bytes(self.name().as_bytes()).then(mark.0))
    }

    /// A difference whose cause is not known yet. Its `site` stands for all that look like it, and its `id` for those
    /// of them that descend from one test.
    pub fn suspected(self, looks: Key, ancestor: u32) -> Symptom {
        Symptom { site: self.id(looks), ..self.caused(looks.then(ancestor.into()), self.name(), None) }
    }

    pub fn caused(self, cause: Key, name: String, culprit: Option<Frame>) -> Symptom {
        let (id, frames) = (self.id(cause), culprit.iter().cloned().collect());
        let stack = Stack { frames, fault_address: None };
        Symptom { id, site: id, failure: Failure::Difference(self), name, culprit, stack }
    }
}
