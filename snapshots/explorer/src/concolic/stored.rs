//! Texts that a program keeps with a length and without a NUL, as a database keeps its keys.
//!
//! They are compared over the shorter of two lengths, which no variable stands for. So the input is tried as the
//! stored text at each length that fits what was compared, and a run decides.

use spandrel_expr::VarId;

use crate::unit::{Edits, Unit};

/// The most stored texts that are tried for one run.
pub(super) const MAX_TEXTS: usize = 4;

#[derive(PartialEq, Eq)]
pub(super) struct Stored {
    pub(super) first: VarId,
    pub(super) compared: usize,
    /// It may run on into what is stored after it.
    pub(super) text: Vec<u8>,
}

impl Stored {
    /// Inputs in which the value that was compared is the text, each with the text as it has it.
    pub(super) fn guesses(&self, unit: &Unit, edits: &Edits) -> Vec<(Edits, Vec<u8>)> {
        let origin = unit.variables.origin(self.first).filter(|_| !unit.exact);
        let values = unit.visible(edits).into_iter().filter(|(part, range)| origin == Some((*part, range.start)));
        let Some((part, range)) = values.min_by_key(|(_, range)| range.len()) else { return Vec::new() };
        let longest = if self.compared < range.len() { self.compared } else { self.text.len() };
        let texts =
            (self.compared..=longest).filter(|&length| length != range.len()).map(|length| &self.text[..length]);
        texts.map(|text| (edits.with(part, range.clone(), text), text.to_vec())).collect()
    }
}
