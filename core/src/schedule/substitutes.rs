//! Which substitutes are rare. One that opens a feature is often known only from tests of no other merit, which would
//! wait long for a batch.

use alloc::{collections::BTreeMap, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::anatomy::Anatomy;

/// Later ones count as common: so many are computed, and no constants of the program.
const MAX_KNOWN: usize = 1 << 13;
const MUTANTS_PER_SUBSTITUTE: u64 = 32;

/// How many anatomies have had each.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Substitutes(BTreeMap<Vec<u8>, u32>);

impl Substitutes {
    /// Whether one of its substitutes is new, or has just doubled its count: the first test may be a bad place for it.
    /// They do not count if a batch of so many mutants would miss most of them.
    pub(super) fn add(&mut self, anatomy: &Anatomy, mutants: u64) -> bool {
        let mut words = Vec::from_iter(anatomy.views.iter().flat_map(|view| &view.substitutes).map(|one| &one.bytes));
        if words.len() as u64 * MUTANTS_PER_SUBSTITUTE > mutants {
            return false;
        }
        words.sort_unstable();
        words.dedup();
        let mut has_rare = false;
        for word in words {
            if self.0.len() < MAX_KNOWN || self.0.contains_key(word) {
                let count = self.0.entry(word.clone()).or_default();
                *count = count.saturating_add(1);
                has_rare |= count.is_power_of_two();
            }
        }
        has_rare
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;
    use spandrel_context::{Part, Span, Substitute};

    use super::*;
    use crate::anatomy::{View, ViewOf};

    fn anatomy(words: &[&[u8]]) -> Anatomy {
        let substitutes =
            words.iter().map(|word| Substitute { place: Span::default(), bytes: word.to_vec() }).collect();
        let content = ViewOf::Part(Part::Stdin);
        Anatomy { views: vec![View { content, fields: vec![], nodes: vec![], hot_spots: vec![], substitutes }] }
    }

    #[test]
    fn a_word_is_rare_ever_less_often_and_a_flood_of_words_not_at_all() {
        let mut known = Substitutes::default();
        let rare = (1..=40).filter(|_| known.add(&anatomy(&[b"if", b"if"]), 64));
        assert!(rare.eq([1, 2, 4, 8, 16, 32]));
        assert_eq!([63, 64].map(|mutants| known.add(&anatomy(&[b"if", b"else"]), mutants)), [false, true]);
        let flood = (0..2 * MAX_KNOWN).filter(|number| known.add(&anatomy(&[&number.to_le_bytes()]), 64));
        assert_eq!(flood.count(), MAX_KNOWN - 2);
    }
}
