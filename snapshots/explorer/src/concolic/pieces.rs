//! Keywords that a compiler compares in pieces of a few bytes, and that are longer than the input's word.

use spandrel_context::Part;
use spandrel_core::edit::difference;
use spandrel_emulator::Comparison;

use super::lengths::{MAX_GUESSES, MAX_STRETCHES};
use crate::unit::{Edits, Unit};

/// Where `edits` write letters on over the end of a word of `before`, the same with the word lengthened instead.
/// What follows the word may be needed as it is.
pub(super) fn with_longer_word(unit: &Unit, before: &Edits, edits: &Edits) -> Option<Edits> {
    let part = edits.all().iter().find(|edit| !before.all().contains(edit))?.part;
    let (old, new) = (unit.content(before, part), unit.content(edits, part));
    let (range, written) = Some(difference(&old, &new)).filter(|(range, written)| range.len() == written.len())?;
    let letters = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let (end, written) = (range.start + letters(&old[range.clone()]), &written[..letters(written)]);
    let overruns = end < range.start + written.len() && old[..end].last().is_some_and(u8::is_ascii_alphabetic);
    overruns.then(|| before.with(part, range.start..end, written))
}

/// The same for a copy of the word that ends within the piece, so that its comparison has no variable. A later piece
/// goes on from `last`, the byte that was decided on last.
pub(super) fn to_spell(unit: &Unit, edits: &Edits, comparison: &Comparison, last: Option<(Part, usize)>) -> Vec<Edits> {
    let string = |bits: u64| {
        Vec::from_iter(bits.to_le_bytes().into_iter().take(comparison.size.into()).take_while(|&it| it != 0))
    };
    let mut guesses = Vec::new();
    for (have, want) in [(comparison.left, comparison.right), (comparison.right, comparison.left)] {
        let (had, piece) = (string(have), string(want));
        // A single letter is a piece only with its NUL. In a wider comparison it is a small number.
        let is_piece = piece.len() > 1 || comparison.size == 2;
        if !is_piece || had.len() >= piece.len() || !piece.iter().all(u8::is_ascii_graphic) {
            continue;
        }
        let ends_word = |&(part, at): &(Part, usize)| {
            let content = unit.content(edits, part);
            content.get(at).is_some_and(u8::is_ascii_alphabetic) && content[..=at].ends_with(&had)
        };
        if let Some((part, at)) = last.filter(ends_word) {
            guesses.push(edits.with(part, at + 1 - had.len()..at + 1, &piece));
        } else if had.len() > 1 && had.iter().all(u8::is_ascii_graphic) {
            for (part, _) in unit.visible(edits).into_iter().take(MAX_STRETCHES) {
                let content = unit.content(edits, part);
                let places = memchr::memmem::find_iter(&content, &had).take(2);
                guesses.extend(places.map(|at| edits.with(part, at..at + had.len(), &piece)));
            }
        }
    }
    guesses.truncate(MAX_GUESSES);
    guesses
}
