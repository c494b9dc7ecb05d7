//! How the program has read a test: its fields, the nodes that calls and loops consumed, and what it decoded.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use spandrel_context::{Notation, Part, Span, Substitute};

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Anatomy {
    /// A layer comes after the view that holds it.
    pub views: Vec<View>,
}

/// A byte string that the program parses.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub content: ViewOf,
    pub fields: Vec<Field>,
    pub nodes: Vec<Node>,
    /// What the run went by just before its least tried edges, the best first.
    pub hot_spots: Vec<Span>,
    /// In the same order.
    pub substitutes: Vec<Substitute>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewOf {
    Part(Part),
    /// The decoding of a range of an earlier view.
    Layer {
        outer: u32,
        range: Span,
        codec: Codec,
    },
}

/// The bytes at `place` follow from those in `range`.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub place: Span,
    pub notation: Notation,
    pub relation: Relation,
    pub range: Span,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It grows by one for each `unit` bytes.
    Length {
        unit: u32,
    },
    /// It is the distance from the range's start to what lies at its end.
    Offset,
    /// It grows by one for each node of this kind.
    Count {
        kind: u32,
    },
    Checksum(Checksum),
    /// These two are of the decoding of the layer that has the same range.
    DecodedLength,
    DecodedChecksum(Checksum),
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    /// The polynomial is in the order in which the bits are shifted.
    Crc {
        bits: u8,
        polynomial: u64,
        is_reflected: bool,
        initial: u64,
        final_xor: u64,
    },
    /// Each byte makes it `sum * multiplier + byte * scale`.
    Polynomial {
        bits: u8,
        multiplier: u64,
        scale: u64,
        initial: u64,
    },
    /// Two running sums, as in Adler-32 too.
    Fletcher {
        half_bits: u8,
        modulus: u32,
        initial: u32,
    },
    Fnv1a {
        bits: u8,
    },
    /// That of RFC 1071.
    Internet,
}

/// What one call or one turn of a loop has consumed. Its kind stands for the function or the loop.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub kind: u32,
    pub range: Span,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Deflate,
    /// These two start after the header, and end with the trailer.
    Zlib,
    Gzip,
    /// A `line` of 0 has no end.
    Base64 {
        is_url_safe: bool,
        is_padded: bool,
        line: u8,
        has_returns: bool,
    },
    Hex {
        is_upper: bool,
    },
    /// A bit for each ASCII character that is left as it is, beside letters, digits and `-._~`.
    Percent {
        plus_is_blank: bool,
        literal: [u64; 2],
    },
}

impl View {
    pub fn is_bare(&self) -> bool {
        self.fields.is_empty() && self.nodes.is_empty() && self.hot_spots.is_empty() && self.substitutes.is_empty()
    }
}

impl Codec {
    /// Whether they differ only in their details.
    pub fn is_like(self, other: Self) -> bool {
        core::mem::discriminant(&self) == core::mem::discriminant(&other)
    }
}

impl Anatomy {
    pub const MAX_VIEWS: usize = 8;

    /// The part that a view lies in.
    pub fn part_of(&self, mut view: usize) -> Option<Part> {
        loop {
            match self.views.get(view)?.content {
                ViewOf::Part(part) => return Some(part),
                ViewOf::Layer { outer, .. } => view = Some(outer as usize).filter(|&outer| outer < view)?,
            }
        }
    }

    pub fn layers(&self) -> impl Iterator<Item = usize> {
        (0..self.views.len()).filter(|&view| matches!(self.views[view].content, ViewOf::Layer { .. }))
    }
}
