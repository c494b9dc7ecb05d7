//! How close each instruction has come to the end of a buffer, and inputs that may take it past.

use super::mutate::digits_near;
use crate::FastMap;
use crate::mapping::parse_decimal;
use crate::unit::{Edits, MAX_GROWN_BYTES, Run, Unit};

/// How many of an input's edits are carried further.
const MAX_EDITS: usize = 2;
/// How many numbers of the unchanged input are raised, and how far into each stretch they are looked for.
const MAX_RAISED_NUMBERS: usize = 8;
const SEARCHED_BYTES: usize = 256;

/// The least margin of each instruction, in bytes.
pub(super) struct Margins(FastMap<u64, u64>);

impl Margins {
    pub(super) fn new(first: &Run) -> Self {
        Self(first.margins.iter().copied().collect())
    }

    /// The least of the margins that the run has narrowed. One that never changes is a field of a structure.
    pub(super) fn record(&mut self, run: &Run) -> Option<u64> {
        let narrowed = run.margins.iter().filter_map(|&(at, margin)| {
            let least = self.0.entry(at).or_insert(margin);
            (margin < *least).then(|| *least = margin).map(|()| margin)
        });
        narrowed.min()
    }
}

/// The unchanged input with one of its numbers raised by one. If that narrows a margin, `further` can close it.
pub(super) fn first_steps(unit: &Unit) -> Vec<Edits> {
    let (unchanged, mut inputs) = (Edits::default(), Vec::new());
    for (part, stretch) in unit.visible(&unchanged) {
        let content = unit.content(&unchanged, part);
        let is_digit = |at: usize| content.get(at).is_some_and(u8::is_ascii_digit);
        let starts = stretch.take(SEARCHED_BYTES).filter(|&at| is_digit(at) && !is_digit(at.wrapping_sub(1)));
        let raised = starts.filter_map(|start| {
            let digits = digits_near(&content, start);
            let number = parse_decimal(&content[digits.clone()])?.checked_add(1)?;
            Some(unchanged.with(part, digits, number.to_string().as_bytes()))
        });
        inputs.extend(raised.take(MAX_RAISED_NUMBERS - inputs.len()));
    }
    inputs
}

/// Inputs that have more of what the edits did: a number that is larger, or a stretch that is longer, by just too much.
pub(super) fn further(unit: &Unit, edits: &Edits, margin: u64) -> Vec<Edits> {
    let mut inputs = Vec::new();
    for edit in edits.all().iter().take(MAX_EDITS) {
        let (content, changed) = (unit.content(edits, edit.part), edits.moved(edit.part, edit.offset..edit.end()));
        let digits = digits_near(&content, changed.start);
        if let Some(number) = parse_decimal(&content[digits.clone()]).filter(|_| digits.start <= changed.end) {
            // The number may count bytes or larger elements.
            let mut steps = vec![margin + 1, margin / 4 + 1, margin / 8 + 1];
            steps.dedup();
            let spelt = steps.into_iter().map(|step| number.saturating_add(step).to_string());
            inputs.extend(spelt.map(|number| edits.with(edit.part, digits.clone(), number.as_bytes())));
        }
        if let Some(&byte) = content[changed.clone()].last().filter(|_| edit.growth() > 0)
            && content.len() as u64 + margin < MAX_GROWN_BYTES as u64
        {
            inputs.push(edits.with(edit.part, changed.end..changed.end, &vec![byte; margin as usize + 1]));
        }
    }
    inputs
}
