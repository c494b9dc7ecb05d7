//! The words that a program's own loops compare the text with, letter by letter. One loop serves all its keywords, so
//! its edges say nothing of those that no test holds yet.

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;
use spandrel_context::{Gpr, Span};

use super::substitutes::SUBSTITUTE_BYTES;
use crate::Machine;

/// An instruction with so many mismatches in a row that belong to no word compares something else.
const MAX_WORDLESS: u32 = 16;
const SEARCH_WORK: u64 = 48;

/// The text has something else at `position` than a letter that is no constant of the code.
#[derive(Clone, Copy)]
pub(super) struct Mismatch {
    pub(super) at: u64,
    pub(super) position: usize,
    pub(super) letter: u8,
}

#[derive(Default)]
pub(super) struct Keywords {
    /// Whether the flags come from two variables.
    pub(super) compares_variables: bool,
    /// By the instruction's address.
    wordless: HashMap<u64, u32, FxBuildHasher>,
}

impl Machine<'_> {
    /// The letter may have been loaded by code that is not followed, so its word is looked for where registers point.
    pub(super) fn track_mismatch(&mut self, Mismatch { at, position, letter }: Mismatch) -> Option<()> {
        let tracker = self.tracker.as_deref_mut()?;
        let wordless = Some(tracker.keywords.wordless.entry(at).or_default()).filter(|count| **count < MAX_WORDLESS)?;
        self.work += SEARCH_WORK;
        let (text, stride) = (&tracker.text, stride(&tracker.text, position));
        let mut byte_at = |address: u64| {
            let mut byte = [0];
            self.memory.read_concrete(address, &mut byte).ok().map(|_| byte[0])
        };
        let pointers = Gpr::ALL.into_iter().filter(|one| *one != Gpr::Rsp).map(|one| self.cpu.bits[one as usize]);
        // The loop may step its pointer before the comparison or after it.
        let mut starts = pointers.flat_map(|pointer| [0, -1, 1].map(|step| pointer.wrapping_add_signed(step)));
        let word = starts.find_map(|start| {
            byte_at(start)
                .filter(|first| first.eq_ignore_ascii_case(&letter) && tracker.memory.get(start).is_none())?;
            // A loop over an alphabet also meets the rest of a string, but has matched none of it.
            let matched = position.checked_sub(stride).map(|before| text[before]);
            if let Some(before) = byte_at(start.wrapping_sub(1)).filter(u8::is_ascii_graphic) {
                matched.filter(|matched| matched.eq_ignore_ascii_case(&before))?;
            }
            let bytes = (start..).map_while(&mut byte_at).take(SUBSTITUTE_BYTES.end() + 1);
            let word = Vec::from_iter(bytes.take_while(|byte| *byte != 0));
            (SUBSTITUTE_BYTES.contains(&word.len()) && word.iter().all(u8::is_ascii_graphic)).then_some(word)
        });
        *wordless = if word.is_some() { 0 } else { *wordless + 1 };
        let (place, bytes) = spelt_at(text, position, stride, &word?);
        tracker.substitutes.add_word(tracker.uses.edges_before, place, &bytes);
        Some(())
    }
}

/// From one letter to the next: 2 in UTF-16, in either order.
fn stride(text: &[u8], position: usize) -> usize {
    let is_zero = |distance: isize| position.checked_add_signed(distance).and_then(|at| text.get(at)) == Some(&0);
    if is_zero(1) && (is_zero(-1) || is_zero(3)) { 2 } else { 1 }
}

/// The rest of the text's own word, and what takes its place.
fn spelt_at(text: &[u8], position: usize, stride: usize, word: &[u8]) -> (Span, Vec<u8>) {
    let later = text[position..].iter().step_by(stride).skip(1).take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let later = if text[position].is_ascii_alphanumeric() { later } else { 0 };
    let mut bytes = vec![0; (word.len() - 1) * stride + 1];
    bytes.iter_mut().step_by(stride).zip(word).for_each(|(byte, letter)| *byte = *letter);
    ((position..position + later * stride + 1).into(), bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_takes_the_place_of_the_texts_own_in_its_encoding() {
        let encodings: [fn(&str) -> Vec<u8>; 3] = [
            |text| text.into(),
            |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for (encode, position) in encodings.into_iter().zip([1, 2, 3]) {
            for (old, new) in [("(a1c d)", "(word d)"), ("(a)", "(word)"), ("(+b)", "(wordb)")] {
                let mut text = encode(old);
                let (place, bytes) = spelt_at(&text, position, stride(&text, position), b"word");
                text.splice(place.range(), bytes);
                assert_eq!(text, encode(new));
            }
        }
    }
}
