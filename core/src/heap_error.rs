//! A misuse of the heap that a checked run has caught.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

use crate::outcome::Frame;

/// The end of each block that a checked run puts against a guard page. Either catches the misuses of `free`.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    After,
    Before,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misuse {
    ReadAfter,
    WriteAfter,
    ReadBefore,
    WriteBefore,
    ReadFreed,
    WriteFreed,
    DoubleFree,
    InvalidFree,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub size: u64,
    /// Of the bad address, from the block's first byte.
    pub offset: i64,
    /// Stacks, innermost first. `freed` is empty for a live block.
    pub allocated: Vec<Frame>,
    pub freed: Vec<Frame>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct HeapError {
    pub misuse: Misuse,
    /// Where it happened, innermost first.
    pub frames: Vec<Frame>,
    /// `None` if what was freed lies in no block.
    pub allocation: Option<Allocation>,
}
