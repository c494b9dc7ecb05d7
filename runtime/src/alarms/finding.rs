//! What an oracle has found in a run.

use spandrel_core::alarm::{Checker, Failure, Symptom};
use spandrel_core::outcome::Frame;

pub(super) const UNDEFINED_BEHAVIOUR: &str = "undefined behaviour";
pub(super) const UNINITIALISED_USE: &str = "use-of-uninitialized-value";

pub(crate) struct Finding {
    pub symptom: Symptom,
    /// What happened, a sentence each.
    pub explanation: Vec<String>,
    pub allocated: Vec<Frame>,
    pub freed: Vec<Frame>,
    /// The part of stderr that tells of it, if not the end.
    pub words: Option<Vec<u8>>,
}

impl Finding {
    pub(super) fn new(symptom: Symptom, explanation: Vec<String>) -> Self {
        Self { symptom, explanation, allocated: Vec::new(), freed: Vec::new(), words: None }
    }
}

/// Whether it leaves the program's memory as it was, so that a later failure of the run is another bug.
pub(crate) fn is_harmless(symptom: &Symptom) -> bool {
    matches!(symptom.failure, Failure::Complaint | Failure::Memory(Checker::Leaks))
        || [UNDEFINED_BEHAVIOUR, UNINITIALISED_USE].contains(&symptom.name.as_str())
}
