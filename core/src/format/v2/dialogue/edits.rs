//! Keeps the breaks between messages in their places while the request's bytes change.

use alloc::vec::Vec;
use core::ops::Range;

use spandrel_context::{Assignment, Part, Piece};

use crate::format::v1::{lift, limits};
use crate::format::v2::edit::difference;
use crate::rewrite::Rewrite;
use crate::shrink::Cut;
use crate::system_test::SystemTest;

pub const MAX_MESSAGES: usize = 1024;

/// What is put in at a break ends the earlier message.
fn follow(breaks: &mut [u32], old: Range<usize>, length: usize) {
    for at in breaks {
        let place = *at as usize;
        *at = if place >= old.end { place - old.len() + length } else { place.min(old.start + length) } as u32;
    }
}

/// The breaks of `new`, which has come from `old` by edits that are not known.
pub fn realigned(old: &[u8], breaks: &[u32], new: &[u8]) -> Vec<u32> {
    let mut breaks = breaks.to_vec();
    if old.len() != new.len() && !breaks.is_empty() {
        let (range, bytes) = difference(old, new);
        follow(&mut breaks, range, bytes.len());
    }
    breaks
}

impl SystemTest {
    /// Where each message lies in the request. None is empty, whatever `breaks` holds.
    pub fn message_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let length = self.request.len();
        let ends = self.breaks.iter().take(MAX_MESSAGES - 1).map(move |&at| length.min(at as usize)).chain([length]);
        let ranges = ends.scan(0, |start: &mut usize, end| Some(core::mem::replace(start, end.max(*start))..end));
        ranges.filter(|range| !range.is_empty())
    }

    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        self.message_ranges().map(|range| &self.request[range])
    }

    /// Empty messages are left out, and those past `MAX_MESSAGES` join the last.
    pub fn set_messages(&mut self, messages: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        (self.request, self.breaks) = (Vec::new(), Vec::new());
        for message in messages.into_iter().filter(|message| !message.as_ref().is_empty()) {
            self.breaks.push(self.request.len() as u32);
            self.request.extend(message.as_ref());
        }
        self.breaks.retain(|&at| at > 0);
        self.breaks.truncate(MAX_MESSAGES - 1);
    }

    /// Equal dialogues must be equal tests.
    fn tidied(mut self) -> Self {
        self.breaks = self.message_ranges().skip(1).map(|range| range.start as u32).collect();
        self
    }

    /// For a test that was made from `parent` by code that knows nothing of messages.
    pub(crate) fn aligned_with(self, parent: &SystemTest) -> Self {
        Self { breaks: realigned(&parent.request, &parent.breaks, &self.request), ..self }.tidied()
    }
}

impl Cut {
    pub fn made_in(self, test: &SystemTest) -> SystemTest {
        let mut shorter = self.applied_to(test);
        if let Cut::Bytes(Piece { part: Part::Request, offset, .. }) = self {
            let (start, removed) = (offset as usize, test.request.len() - shorter.request.len());
            follow(&mut shorter.breaks, start..start + removed, 0);
        }
        shorter.tidied()
    }
}

impl Rewrite {
    pub fn made_in(&self, parent: &SystemTest) -> SystemTest {
        self.applied_to(parent).aligned_with(parent)
    }
}

/// The test with each assignment's piece replaced, and nothing else. Of two assignments that overlap, the first wins.
/// `None` if no test can hold the values.
pub(crate) fn lifted(test: &SystemTest, assignments: &[Assignment]) -> Option<SystemTest> {
    let (mut edits, others): (Vec<_>, Vec<_>) =
        assignments.iter().cloned().partition(|one| one.parameter.piece.part == Part::Request);
    let mut lifted = lift::apply(test, &others)?;
    edits.sort_by_key(|one| one.parameter.piece.offset);
    edits.dedup_by(|next, kept| {
        let Piece { offset, length, .. } = kept.parameter.piece;
        next.parameter.piece.offset < offset.saturating_add(length)
    });
    for Assignment { parameter, value } in edits.iter().rev() {
        let (start, bytes) = (parameter.piece.offset as usize, lift::spelling(value));
        let old = start..start + parameter.piece.length as usize;
        test.request.get(old.clone())?;
        follow(&mut lifted.breaks, old.clone(), bytes.len());
        lifted.request.splice(old, bytes);
    }
    (lifted.size() <= limits::TEST_BYTES).then(|| lifted.tidied())
}
