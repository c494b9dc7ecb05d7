//! Takes back what a find has added to the input and does not need. A kept test is a parent, and a long one is slow.
//! Unit runs decide, since they are far cheaper than system runs.

use spandrel_context::Edge;

use crate::unit::{Edits, Mode, Unit};

/// An edit that adds no more than this is left alone, as a short part of a mutant is.
const SHORT_BYTES: isize = 64;
const MAX_TRIALS: u32 = 8;

pub(crate) fn is_long(edits: &Edits) -> bool {
    edits.all().iter().any(|edit| edit.growth() > SHORT_BYTES)
}

/// The shortest form found with which the unit still takes all of `news`.
pub(crate) fn shorten(unit: &mut Unit, mut edits: Edits, news: &[Edge], run_limit: u64) -> Edits {
    let mut failures = 0;
    for _ in 0..MAX_TRIALS {
        let longest = edits.all().iter().max_by_key(|edit| edit.growth());
        let Some(edit) = longest.filter(|edit| edit.growth() > SHORT_BYTES) else { break };
        // From the middle, since most growth is one run of repeats.
        let cut = (edit.growth() - SHORT_BYTES / 2) as usize >> failures;
        let start = edits.moved(edit.part, edit.offset..edit.end()).start + (edit.bytes.len() - cut) / 2;
        let shorter = edits.with(edit.part, start..start + cut, &[]);
        let run = unit.run(&shorter, Mode::Checking, run_limit, &mut |_, _| {});
        let takes = |wanted: &Edge| run.edges.iter().any(|(edge, _)| edge == wanted);
        if run.fault.is_none() && news.iter().all(takes) {
            edits = shorter;
        } else {
            failures += 1;
        }
    }
    edits
}
