//! Edits at a hot spot: a few bytes on which something new in a test's run has turned.

use alloc::vec::Vec;
use spandrel_context::{Span, Substitute};

use super::draft::Draft;
use crate::format::v1::mutator::{Mutator, Sources, character, is_text};
use crate::format::v1::random::Random;
use crate::system_test::SystemTest;

/// `None` means that the edit found nothing to work on.
pub(in crate::format) type Edit = fn(&mut Aimer) -> Option<()>;

pub(in crate::format) struct Aimer<'a> {
    pub(super) draft: &'a mut Draft,
    /// The best first.
    pub(super) spots: &'a [Span],
    pub(super) substitutes: &'a [Substitute],
    /// The most bytes that the draft may grow to.
    pub(super) limit: usize,
    pub(super) mutator: &'a Mutator,
    pub(super) parent: &'a SystemTest,
    pub(super) sources: &'a Sources<'a>,
    pub(super) random: &'a mut Random,
}

impl Aimer<'_> {
    /// It is not empty, and lies within the draft.
    fn spot(&mut self) -> Option<Span> {
        let spot = *pick_early(self.spots, self.random)?;
        self.draft.bytes.get(spot.range()).is_some_and(|bytes| !bytes.is_empty()).then_some(spot)
    }
}

fn pick_early<'a, T>(items: &'a [T], random: &mut Random) -> Option<&'a T> {
    let reach = 1 + random.below(items.len());
    items.get(random.below(reach))
}

/// Some code is reached only with two, as a record's name and its type.
pub(in crate::format) fn substitute(aimer: &mut Aimer) -> Option<()> {
    let mut outcome = None;
    for _ in 0..[1, 1, 2][aimer.random.below(3)] {
        let (Substitute { place, bytes }, length) =
            (pick_early(aimer.substitutes, aimer.random)?, aimer.draft.bytes.len());
        if aimer.draft.bytes.get(place.range()).is_some() && length - place.len() as usize + bytes.len() <= aimer.limit
        {
            aimer.draft.replace(*place, bytes, Some(*place));
            outcome = Some(());
        }
        // The later places have moved.
        if aimer.draft.bytes.len() != length {
            break;
        }
    }
    outcome
}

/// In binary data mostly to a small number, as the codes of kinds and modes are. Some branches go by several spots.
pub(in crate::format) fn set_bytes(aimer: &mut Aimer) -> Option<()> {
    let is_text = is_text(&aimer.draft.bytes);
    for _ in 0..[1, 1, 1, 1, 2, 3][aimer.random.below(6)] {
        let (spot, random) = (aimer.spot()?.range(), &mut *aimer.random);
        let at = [spot.start, spot.end - 1, spot.start + random.below(spot.len())][random.below(3)];
        let byte = &mut aimer.draft.bytes[at];
        *byte = match random.below(8) {
            0..5 if is_text => character(random),
            0..3 => random.below(17) as u8,
            3 => byte.wrapping_add(1),
            4 => byte.wrapping_sub(1),
            5 => *byte ^ (1 << random.below(8)),
            _ => random.bits() as u8,
        };
    }
    Some(())
}

/// A lexer has read further than its parser, so the place may lie before the spot.
pub(in crate::format) fn put_text(aimer: &mut Aimer) -> Option<()> {
    let spot = aimer.spot().filter(|_| is_text(&aimer.draft.bytes))?;
    let (length, random) = (aimer.draft.bytes.len(), &mut *aimer.random);
    let text: Vec<u8> = match random.one_in(3) {
        true => aimer.mutator.atom((aimer.parent, aimer.sources), random),
        false => (0..[1, 1, 2, 3][random.below(4)]).map(|_| character(random)).collect(),
    };
    let back = [0, 0, 1, 2, random.below(12)][random.below(5)];
    let start = if random.one_in(3) { spot.end as usize } else { (spot.start as usize).saturating_sub(back) };
    let end = if random.one_in(3) { length.min(start + text.len()) } else { start };
    (length + text.len() <= aimer.limit).then(|| aimer.draft.replace((start..end).into(), &text, None))
}

/// The ordinary edits, in a window that lies mostly after the spot: what is read next depends on it.
pub(in crate::format) fn edit_around(aimer: &mut Aimer) -> Option<()> {
    let (spot, random) = (aimer.spot()?.range(), &mut *aimer.random);
    let (centre, reach) = ([spot.start, spot.end][random.below(2)], 2 << random.below(6));
    let start = centre.saturating_sub(random.below(reach / 2 + 1));
    let window = Span::from(start..aimer.draft.bytes.len().min(centre + random.below(reach + 1)));
    let (is_text, room) = (is_text(&aimer.draft.bytes), aimer.limit.saturating_sub(aimer.draft.bytes.len()));
    aimer.draft.edit(window, |bytes, replaced| {
        aimer.mutator.edit_window(bytes, room, is_text, (aimer.parent, aimer.sources), random, replaced);
    });
    Some(())
}
