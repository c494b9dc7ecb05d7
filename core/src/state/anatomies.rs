//! The anatomies that have been learned. A test keeps its first, since batches are made again from that.

use alloc::{collections::BTreeMap, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::anatomy::{Anatomy, Codec, ViewOf};
use crate::events::TestIndex;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Anatomies {
    in_order: Vec<(TestIndex, Anatomy)>,
    places: BTreeMap<TestIndex, usize>,
    /// Those of their layers, each once.
    codecs: Vec<Codec>,
}

impl Anatomies {
    pub fn all(&self) -> &[(TestIndex, Anatomy)] {
        &self.in_order
    }

    pub fn of(&self, test: TestIndex) -> Option<&Anatomy> {
        self.places.get(&test).map(|&place| &self.in_order[place].1)
    }

    pub fn codecs(&self) -> &[Codec] {
        &self.codecs
    }

    pub(super) fn add(&mut self, test: TestIndex, anatomy: &Anatomy) {
        for view in &anatomy.views {
            match view.content {
                ViewOf::Layer { codec, .. } if !self.codecs.contains(&codec) => self.codecs.push(codec),
                _ => {}
            }
        }
        self.places.entry(test).or_insert_with(|| {
            self.in_order.push((test, anatomy.clone()));
            self.in_order.len() - 1
        });
    }
}
