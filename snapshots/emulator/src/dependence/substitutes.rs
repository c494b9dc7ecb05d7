//! The constants that pieces of the text were compared with and did not equal. A search through a table takes the same
//! branch for each of its entries, so coverage shows no way to the others.

use hashbrown::{HashMap, HashSet};
use rustc_hash::FxBuildHasher;
use spandrel_context::{Span, Substitute};

use super::label::Number;

const MAX_SUBSTITUTES: usize = 1 << 12;
/// A counter that runs up to a number gives another with each turn.
const MAX_FOR_ONE_PLACE: u32 = 64;
/// Single bytes are soon found by chance.
pub(super) const SUBSTITUTE_BYTES: std::ops::RangeInclusive<usize> = 2..=32;

#[derive(Default)]
pub(super) struct Substitutes {
    /// Each with the number of distinct edges before it.
    pub(super) in_order: Vec<(u32, Substitute)>,
    seen: HashSet<Substitute, FxBuildHasher>,
    counts: HashMap<Span, u32, FxBuildHasher>,
}

impl Substitutes {
    pub(super) fn add_word(&mut self, edges_before: u32, place: Span, word: &[u8]) {
        let count = self.counts.entry(place).or_default();
        if *count < MAX_FOR_ONE_PLACE && self.seen.len() < MAX_SUBSTITUTES && SUBSTITUTE_BYTES.contains(&word.len()) {
            let substitute = Substitute { place, bytes: word.into() };
            if self.seen.insert(substitute.clone()) {
                *count += 1;
                self.in_order.push((edges_before, substitute));
            }
        }
    }

    /// Only binary numbers: the solver spells the others.
    pub(super) fn add_number(&mut self, edges_before: u32, Number { place, notation }: Number, value: u64) {
        if value > u8::MAX.into()
            && let Some(bytes) = notation.in_binary(value, place.len() as usize)
        {
            self.add_word(edges_before, place, &bytes);
        }
    }
}
