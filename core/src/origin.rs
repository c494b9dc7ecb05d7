//! Which kept test is meant, and where a test came from.

use serde::{Deserialize, Serialize};

/// A place in a shard's corpus.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TestIndex(pub u32);

/// `run` counts the shard's system runs from 1.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Seed(TestIndex),
    Import { shard: u32, test: TestIndex },
    Afl(TestIndex),
    Mutant { parent: TestIndex, run: u64 },
    Lift { parent: TestIndex, run: u64 },
}

impl Origin {
    /// The kept test that it was made of.
    pub fn parent(self) -> Option<TestIndex> {
        match self {
            Self::Mutant { parent, .. } | Self::Lift { parent, .. } => Some(parent),
            Self::Seed(_) | Self::Import { .. } | Self::Afl(_) => None,
        }
    }
}
