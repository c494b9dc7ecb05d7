//! The anatomies that have been learned. A better one is added after the old, since batches are made again from that.

use alloc::{collections::BTreeMap, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::anatomy::{Anatomy, Codec, ViewOf};
use crate::events::TestIndex;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Anatomies {
    in_order: Vec<(TestIndex, Anatomy)>,
    /// Of the latest of each test.
    places: BTreeMap<TestIndex, usize>,
    /// One of each kind that their layers have.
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
                ViewOf::Layer { codec, .. } if !self.codecs.iter().any(|known| known.is_like(codec)) => {
                    self.codecs.push(codec)
                }
                _ => {}
            }
        }
        self.places.insert(test, self.in_order.len());
        self.in_order.push((test, anatomy.clone()));
    }
}
