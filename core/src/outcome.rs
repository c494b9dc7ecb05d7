//! How a system run ended.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// A cap that Spandrel sets. Hitting one is not the program's fault.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Memory,
    Output,
    FileSize,
    Processes,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited {
        code: u8,
    },
    /// The program or one of its children died of this signal.
    Signalled {
        signal: u8,
    },
    TimedOut,
    Capped(Limit),
}

/// A code address on the stack. The module goes by file name, so that it means the same on every shard.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub module: String,
    /// The ELF virtual address of the instruction: for a caller, one that lies within its call.
    pub offset: u64,
    /// Demangled, where a symbol names it.
    pub function: Option<String>,
}

/// Where a run was when it died or was stopped.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// The address that could not be accessed.
    pub fault_address: Option<u64>,
}
