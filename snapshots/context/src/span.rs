//! Stretches of the input, and the numbers that they spell.

use alloc::vec::Vec;
use core::ops::Range;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn len(self) -> u32 {
        self.end.saturating_sub(self.start)
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// The least span that holds the bytes of both.
    pub fn hull(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self { start: self.start.min(other.start), end: self.end.max(other.end) },
        }
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }
}

/// What the program compared the bytes at `place` with.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Substitute {
    pub place: Span,
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Notation {
    LittleEndian,
    BigEndian,
    Decimal,
    Hexadecimal,
    Octal,
    /// Seven bits to a byte, the lowest first. The top bit says that another byte follows.
    Leb128,
}

impl Notation {
    pub const ALL: [Self; 6] =
        [Self::LittleEndian, Self::BigEndian, Self::Decimal, Self::Hexadecimal, Self::Octal, Self::Leb128];

    /// `None` if it is binary.
    pub fn radix(self) -> Option<u32> {
        match self {
            Self::LittleEndian | Self::BigEndian | Self::Leb128 => None,
            Self::Decimal => Some(10),
            Self::Hexadecimal => Some(16),
            Self::Octal => Some(8),
        }
    }

    /// `None` if it is text, or if `value` does not fit into so many bytes.
    pub fn in_binary(self, value: u64, width: usize) -> Option<Vec<u8>> {
        let mut bytes = value.to_le_bytes().get(..width).filter(|_| self.radix().is_none())?.to_vec();
        if self == Self::BigEndian {
            bytes.reverse();
        } else if self == Self::Leb128 {
            bytes = (0..width).map(|at| (value >> (7 * at)) as u8 & 0x7f | u8::from(at + 1 < width) << 7).collect();
        }
        (self.read(&bytes) == Some(value)).then_some(bytes)
    }

    pub fn read(self, bytes: &[u8]) -> Option<u64> {
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        match self.radix() {
            _ if bytes.is_empty() => None,
            Some(radix) => bytes.iter().try_fold(0u64, |value, &byte| {
                value.checked_mul(radix.into())?.checked_add(char::from(byte).to_digit(radix)?.into())
            }),
            None if bytes.len() > size_of::<u64>() => None,
            None if self == Self::BigEndian => Some(bytes.iter().fold(0, append)),
            None if self == Self::Leb128 => (bytes.iter().position(u8::is_ascii) == Some(bytes.len() - 1))
                .then(|| bytes.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f))),
            None => Some(bytes.iter().rev().fold(0, append)),
        }
    }
}
