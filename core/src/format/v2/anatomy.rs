//! What has been learned of a test's structure.

use alloc::vec::Vec;

use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::Part;

stored! {
    struct Span { start: u32, end: u32 }
    enum Notation { LittleEndian, BigEndian, Decimal, Hexadecimal, Octal, Leb128 }
    enum Checksum {
        Crc { bits: u8, polynomial: u64, is_reflected: bool, initial: u64, final_xor: u64 },
        Polynomial { bits: u8, multiplier: u64, scale: u64, initial: u64 },
        Fletcher { half_bits: u8, modulus: u32, initial: u32 }, Fnv1a { bits: u8 }, Internet,
    }
    enum Relation {
        Length { unit: u32 }, Offset, Count { kind: u32 }, Checksum(checksum: Checksum), DecodedLength,
        DecodedChecksum(checksum: Checksum),
    }
    struct Field { place: Span, notation: Notation, relation: Relation, range: Span }
    struct Node { kind: u32, range: Span }
    enum Codec {
        Deflate, Zlib, Gzip, Base64 { is_url_safe: bool, is_padded: bool, line: u8, has_returns: bool },
        Hex { is_upper: bool }, Percent { plus_is_blank: bool, literal: [u64; 2] },
    }
    enum ViewOf { Part(part: Part), Layer { outer: u32, range: Span, codec: Codec } }
    struct Substitute { place: Span, bytes: Vec<u8> }
    struct View {
        content: ViewOf, fields: Vec<Field>, nodes: Vec<Node>, hot_spots: Vec<Span>, substitutes: Vec<Substitute>,
    }
    struct Anatomy { views: Vec<View> }
}
