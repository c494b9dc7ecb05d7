//! Tests made by a generator that knows nothing of tests: a grammar or an outside command gives the bytes of one part.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use spandrel_context::Part;

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The arguments that vary, one on each line, as in a test's `args` file.
    Arguments,
    Part(Part),
}

/// What a generator gave for a slot.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Rewrite {
    pub slot: Slot,
    pub bytes: Vec<u8>,
}
