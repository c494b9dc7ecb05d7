//! The link between a system input and a context.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

use crate::Gpr;

/// One byte string of a system test. Indices count from 0 in the test's own lists, so `Arg(0)` is `argv[1]`.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Arg(u32),
    Stdin,
    File(u32),
    /// The value of a variable, after the `=`.
    Env(u32),
    Request,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Piece {
    pub part: Part,
    pub offset: u32,
    pub length: u32,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    Register(Gpr),
    Memory(u64),
    /// The piece itself, followed by the emulator from where the program first gets it.
    Input,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Encoding {
    /// The location holds the piece's bytes.
    Bytes,
    /// The location holds, in this many little-endian bytes, the number that the piece spells.
    Decimal { size: u8 },
    /// The location holds the piece's bytes, last first: a big-endian field.
    Reversed,
}

/// A value in a context that comes from a piece of the input.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Parameter {
    pub location: Location,
    pub piece: Piece,
    pub encoding: Encoding,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// They replace the piece, whatever their length. One past the last argument, they add an argument.
    Bytes(Vec<u8>),
    Signed(i64),
    Unsigned(u64),
    /// The argument is left out, and so are all that follow it.
    Absent,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Assignment {
    pub parameter: Parameter,
    pub value: Value,
}
