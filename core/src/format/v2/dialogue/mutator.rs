//! Mutants of a dialogue: edits of the sequence, and the ordinary edits within one message.

use alloc::vec::Vec;

use spandrel_context::Span;

use super::lengths::stated_lengths;
use crate::format::v1::mutator::{MAX_GROWN_CONTENT_BYTES, Mutator, Sources, is_text};
use crate::format::v1::{limits, random::Random};
use crate::format::v2::structure::Draft;
use crate::system_test::{SystemTest, Vary};

const MAX_ATTEMPTS: usize = 16;
/// No edit takes a dialogue past this. One that is longer already can change but not grow.
const MAX_GROWN_MESSAGES: usize = 48;

/// `None` means that the edit found nothing to work on.
pub(in crate::format) type Edit = fn(&mut Speaker) -> Option<()>;

pub(in crate::format) struct Speaker<'a> {
    /// Those after the batch's shared prefix.
    messages: Vec<Vec<u8>>,
    mutator: &'a Mutator,
    parent: &'a SystemTest,
    sources: &'a Sources<'a>,
    random: &'a mut Random,
}

/// What the mutants of one batch share.
pub struct DialogueMutator {
    edits: Vec<(usize, Edit)>,
    /// How many messages they all begin with, so that their runs can start after those.
    prefix: usize,
}

impl DialogueMutator {
    pub(in crate::format) fn with_edits(edits: Vec<(usize, Edit)>, parent: &SystemTest, random: &mut Random) -> Self {
        Self { edits, prefix: random.below(parent.messages().count()) }
    }

    pub fn mutate(&self, mutator: &Mutator, parent: &SystemTest, sources: &Sources, random: &mut Random) -> SystemTest {
        let vary = Vary { request: false, ..sources.vary };
        if vary != Vary::default() && random.one_in(2) {
            return mutator.mutate(parent, &Sources { vary, ..*sources }, random);
        }
        let (mut test, count) = (parent.clone(), parent.messages().count());
        for _ in 0..MAX_ATTEMPTS {
            let messages = parent.messages().skip(self.prefix).map(Vec::from).collect();
            let mut speaker = Speaker { messages, mutator, parent, sources, random };
            for _ in 0..[1, 1, 1, 2, 2, 4][speaker.random.below(6)] {
                speaker.random.weighted(&self.edits).and_then(|edit| edit(&mut speaker));
            }
            speaker.messages.truncate(count.max(MAX_GROWN_MESSAGES) - self.prefix);
            test.set_messages(parent.messages().take(self.prefix).chain(speaker.messages.iter().map(Vec::as_slice)));
            let longest = parent.request.len().max(MAX_GROWN_CONTENT_BYTES.min(sources.longest as usize));
            if test != *parent && test.request.len() <= longest && test.size() <= limits::TEST_BYTES {
                return test;
            }
        }
        parent.clone()
    }
}

impl<'a> Speaker<'a> {
    /// The first is favoured: each batch has another first, and the later ones get their turns that way.
    fn index(&mut self) -> Option<usize> {
        let index = if self.random.one_in(2) { 0 } else { self.random.below(self.messages.len()) };
        (index < self.messages.len()).then_some(index)
    }

    fn gap(&mut self) -> usize {
        self.random.below(self.messages.len() + 1)
    }

    /// Another test's dialogue, from one of its messages on.
    fn borrowed(&mut self) -> impl Iterator<Item = Vec<u8>> + use<'a> {
        let donor: &'a SystemTest = self.random.pick(self.sources.donors).unwrap_or(self.parent);
        donor.messages().skip(self.random.below(donor.messages().count())).map(Vec::from)
    }
}

/// Mostly the message's stated lengths follow, and the edit stays within what one of them governs.
pub(in crate::format) fn edit(speaker: &mut Speaker) -> Option<()> {
    if speaker.messages.is_empty() {
        speaker.messages.push(Vec::new());
    }
    let index = speaker.index()?;
    let Speaker { messages, mutator, parent, sources, random } = speaker;
    let (message, whole) = (&mut messages[index], |bytes: &[u8]| Span::from(0..bytes.len()));
    let room = MAX_GROWN_CONTENT_BYTES.min(sources.longest as usize).saturating_sub(parent.request.len());
    let fields = stated_lengths(message, whole(message));
    let governed = random.pick(&fields).map(|field| field.range).filter(|_| !random.one_in(3));
    // A message that has lost its line end is mostly waited on, and not parsed.
    let line = message.strip_suffix(b"\n").map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let window = governed.unwrap_or_else(|| whole(line.filter(|_| !random.one_in(4)).unwrap_or(message)));
    let mut bytes = message[window.range()].to_vec();
    mutator.edit_window(&mut bytes, room, is_text(&message[window.range()]), (parent, sources), random, &mut |_, _| {});
    let mut draft = Draft::new(core::mem::take(message), &fields, &[]);
    draft.replace(window, &bytes, Some(window));
    draft.repair();
    *message = draft.bytes().to_vec();
    Some(())
}

pub(in crate::format) fn insert_borrowed(speaker: &mut Speaker) -> Option<()> {
    let (gap, message) = (speaker.gap(), speaker.borrowed().next()?);
    speaker.messages.insert(gap, message);
    Some(())
}

pub(in crate::format) fn replace_with_borrowed(speaker: &mut Speaker) -> Option<()> {
    let (index, message) = (speaker.index()?, speaker.borrowed().next()?);
    speaker.messages[index] = message;
    Some(())
}

pub(in crate::format) fn delete(speaker: &mut Speaker) -> Option<()> {
    speaker.index().map(|index| drop(speaker.messages.remove(index)))
}

pub(in crate::format) fn repeat(speaker: &mut Speaker) -> Option<()> {
    let (index, gap) = (speaker.index()?, speaker.gap());
    speaker.messages.insert(gap, speaker.messages[index].clone());
    Some(())
}

pub(in crate::format) fn swap(speaker: &mut Speaker) -> Option<()> {
    let (one, other) = (speaker.index()?, speaker.random.below(speaker.messages.len()));
    speaker.messages.swap(one, other);
    Some(())
}

/// Goes on as another dialogue does.
pub(in crate::format) fn splice(speaker: &mut Speaker) -> Option<()> {
    let (gap, rest) = (speaker.gap(), speaker.borrowed());
    speaker.messages.splice(gap.., rest);
    Some(())
}

/// As when a message arrives in two pieces.
pub(in crate::format) fn split(speaker: &mut Speaker) -> Option<()> {
    let index = speaker.index()?;
    let at = speaker.random.below(speaker.messages[index].len());
    let rest = speaker.messages[index].split_off(at);
    speaker.messages.insert(index + 1, rest);
    Some(())
}

/// As when a client does not wait for the reply.
pub(in crate::format) fn join(speaker: &mut Speaker) -> Option<()> {
    let index = speaker.index().filter(|index| index + 1 < speaker.messages.len())?;
    let next = speaker.messages.remove(index + 1);
    speaker.messages[index].extend(next);
    Some(())
}
