//! A test's anatomy, as the log shows it.

use serde_json::{Value, json};
use spandrel_context::{Notation, Span};
use spandrel_core::anatomy::{Anatomy, Checksum, Codec, Field, Relation, ViewOf};
use spandrel_core::events::TestIndex;
use spandrel_core::state::Campaign;

use crate::names::part_name;

pub(super) fn anatomy_fields(campaign: &Campaign, test: TestIndex, anatomy: &Anatomy) -> Value {
    let parts = campaign.progress().donors().get(test.0 as usize);
    let views = anatomy.views.iter().map(|view| {
        let content = match view.content {
            ViewOf::Part(part) => parts.map(|parts| part_name(parts, part)),
            ViewOf::Layer { outer, range, codec } => Some(format!("{} at {} of view {outer}", codec_name(codec), place(range))),
        };
        json!({
            "content": content,
            "fields": Value::from_iter(view.fields.iter().map(field_name)),
            "nodes": view.nodes.len(),
            "hot_spots": Value::from_iter(view.hot_spots.iter().copied().map(place)),
            "substitutes": Value::from_iter(view.substitutes.iter().map(|one| format!("{}: {}", place(one.place), one.bytes.escape_ascii()))),
        })
    });
    json!({ "test": test.0, "views": Value::from_iter(views) })
}

fn place(span: Span) -> String {
    format!("{}..{}", span.start, span.end)
}

fn field_name(field: &Field) -> String {
    let notation = match field.notation {
        Notation::LittleEndian if field.place.len() == 1 => "byte",
        Notation::LittleEndian => "little-endian",
        Notation::BigEndian => "big-endian",
        Notation::Decimal => "decimal",
        Notation::Hexadecimal => "hexadecimal",
        Notation::Octal => "octal",
        Notation::Leb128 => "LEB128",
    };
    let relation = match field.relation {
        Relation::Length { unit: 1 } => "length".into(),
        Relation::Length { unit } => format!("length in units of {unit}"),
        Relation::Offset => "offset".into(),
        Relation::Count { .. } => "count".into(),
        Relation::Checksum(checksum) => checksum_name(checksum),
        Relation::DecodedLength => "length of the decoding".into(),
        Relation::DecodedChecksum(checksum) => checksum_name(checksum) + " of the decoding",
    };
    format!("{}: {notation} {relation} of {}", place(field.place), place(field.range))
}

fn checksum_name(checksum: Checksum) -> String {
    match checksum {
        Checksum::XOR => "exclusive or".into(),
        Checksum::Crc { bits, .. } => format!("CRC-{bits}"),
        Checksum::Polynomial { multiplier: 1, .. } => "sum".into(),
        Checksum::Polynomial { multiplier, .. } => format!("sum with multiplier {multiplier}"),
        Checksum::ADLER_32 => "Adler-32".into(),
        Checksum::Fletcher { .. } => "Fletcher".into(),
        Checksum::Fnv1a { .. } => "FNV-1a".into(),
        Checksum::Internet => "internet checksum".into(),
    }
}

fn codec_name(codec: Codec) -> &'static str {
    match codec {
        Codec::Deflate => "deflate",
        Codec::Zlib => "zlib",
        Codec::Gzip => "gzip",
        Codec::Base64 { .. } => "base64",
        Codec::Hex { .. } => "hex",
        Codec::Percent { .. } => "percent-encoding",
    }
}
