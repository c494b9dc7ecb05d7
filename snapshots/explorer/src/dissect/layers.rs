//! The ranges of a text that may be in a general encoding, and those of them that the program does decode.

use std::ops::Range;

use spandrel_context::Span;
use spandrel_core::anatomy::{Codec, Field, Node};
use spandrel_core::edit::common_prefix;

/// Each slows every write of the run that looks for them.
const MAX_CANDIDATES: usize = 24;
/// Random bytes have a zlib header in every 2 KB, and its stream soon fails.
const MAX_HEADERS: usize = 1024;
const MAX_RAW_STREAMS: usize = 64;
const MAX_WORDS: usize = 1 << 16;
/// Of a file name or comment in a gzip header.
const MAX_NAME_BYTES: usize = 1024;
const WRAPPED_LINES: std::ops::RangeInclusive<usize> = 32..=128;
const LEAST_PLAIN_BYTES: usize = 3;
/// The program may stop decoding early.
const TELLING_BYTES: usize = 12;

pub(super) struct Layer {
    pub(super) range: Span,
    pub(super) codec: Codec,
    pub(super) plain: Vec<u8>,
    /// How much of `plain` must turn up in memory.
    telling: usize,
}

/// The likeliest first.
pub(super) fn candidates(
    text: &[u8],
    fields: &[Field],
    nodes: &[Node],
    is_sought: impl Fn(Codec) -> bool,
) -> Vec<Layer> {
    let borders = fields.iter().flat_map(|field| [field.range.start, field.place.end]);
    let mut borders: Vec<usize> =
        borders.chain(nodes.iter().map(|node| node.range.start)).chain([0]).map(|at| at as usize).collect();
    borders.sort_unstable();
    borders.dedup();
    let wrapped = (0..text.len())
        .filter_map(|at| Some((at, stream_header(&text[at..])?)))
        .map(|(at, (length, codec))| (at + length, codec));
    let is_binary = str::from_utf8(text).is_err();
    let raw = borders.iter().filter(|_| is_binary).map(|&at| (at, Codec::Deflate));
    let streams =
        wrapped.take(MAX_HEADERS).chain(raw.take(MAX_RAW_STREAMS)).map(|(start, codec)| (start..text.len(), codec));
    let words =
        percent_words(text).chain(hex_words(text)).chain(base64_words(text)).filter(|(_, codec)| is_sought(*codec));
    let mut words: Vec<(Range<usize>, Codec)> = words.take(MAX_WORDS).collect();
    words.sort_by_key(|(range, _)| std::cmp::Reverse(range.len()));
    let layers = streams.filter(|(_, codec)| is_sought(*codec)).chain(words).filter_map(|(range, codec)| {
        let encoded = text.get(range.clone())?;
        let (plain, length) =
            codec.decode(encoded).filter(|(plain, _)| plain.len() >= LEAST_PLAIN_BYTES && plain != encoded)?;
        let literal = common_prefix(&plain, encoded);
        let telling = plain.len().min(TELLING_BYTES.max(literal + 1));
        Some(Layer { range: (range.start..range.start + length).into(), codec, plain, telling })
    });
    layers.take(MAX_CANDIDATES).collect()
}

/// `sight` says how much of each text the program writes to memory.
pub(super) fn confirmed(
    candidates: Vec<Layer>,
    sight: impl FnOnce(&mut dyn Iterator<Item = &[u8]>) -> Vec<usize>,
) -> Vec<Layer> {
    if candidates.is_empty() {
        return candidates;
    }
    let sightings = sight(&mut candidates.iter().map(|layer| &layer.plain[..layer.telling]));
    let mut layers: Vec<Layer> = Vec::new();
    for (layer, _) in candidates.into_iter().zip(sightings).filter(|(layer, seen)| *seen >= layer.telling) {
        if !layers.iter().any(|other| other.range.overlaps(layer.range)) {
            layers.push(layer);
        }
    }
    layers
}

/// The length of the zlib or gzip header that `bytes` start with.
fn stream_header(bytes: &[u8]) -> Option<(usize, Codec)> {
    const EXTRA: u8 = 4;
    const TEXTS: [u8; 2] = [8, 16];
    const HEADER_CRC: u8 = 2;
    match *bytes {
        [0x1f, 0x8b, 8, flags, ..] => {
            let mut length = 10;
            if flags & EXTRA != 0 {
                length += 2 + usize::from(u16::from_le_bytes(*bytes.get(length..)?.first_chunk()?));
            }
            for _ in TEXTS.iter().filter(|&text| flags & text != 0) {
                length += 1 + bytes.get(length..)?.iter().take(MAX_NAME_BYTES).position(|&byte| byte == 0)?;
            }
            Some((length + usize::from(flags & HEADER_CRC), Codec::Gzip))
        }
        [method, flags, ..]
            if method & 0x8f == 8 && flags & 0x20 == 0 && u16::from_be_bytes([method, flags]) % 31 == 0 =>
        {
            Some((2, Codec::Zlib))
        }
        _ => None,
    }
}

/// The longest runs of bytes that belong.
fn runs(text: &[u8], belongs: impl Fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.split(move |&byte| !belongs(byte)).map(move |run| {
        start += run.len() + 1;
        start - run.len() - 1..start - 1
    })
}

fn percent_words(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Codec)> {
    let words = runs(text, |byte| byte.is_ascii_graphic() && !b"&=?\";".contains(&byte));
    let words = words.filter(|word| text[word.clone()].contains(&b'%'));
    words.flat_map(|word| {
        [true, false].map(|plus_is_blank| {
            let mut literal = [0; 2];
            let signs = text[word.clone()].iter().filter(|&&byte| byte != b'%' && !(plus_is_blank && byte == b'+'));
            signs.for_each(|&byte| literal[usize::from(byte / 64)] |= 1 << (byte % 64));
            (word.clone(), Codec::Percent { plus_is_blank, literal })
        })
    })
}

fn hex_words(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Codec)> {
    runs(text, |byte| byte.is_ascii_hexdigit()).filter(|word| word.len() >= 2 * LEAST_PLAIN_BYTES).map(|word| {
        let is_upper = text[word.clone()].iter().any(u8::is_ascii_uppercase);
        (word.start + word.len() % 2..word.end, Codec::Hex { is_upper })
    })
}

fn base64_words(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Codec)> {
    let lines: Vec<Range<usize>> = runs(text, |byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte))
        .filter(|run| !run.is_empty())
        .collect();
    let mut rest = 0..lines.len();
    std::iter::from_fn(move || {
        let first = lines[rest.next()?].clone();
        let (mut last, mut has_returns) = (first.clone(), false);
        // Lines of one length go on into the next.
        while let Some(next) =
            lines.get(rest.start).filter(|next| last.len() == first.len() && next.len() <= first.len())
        {
            let gap = &text[last.end..next.start];
            if !(WRAPPED_LINES.contains(&first.len())
                && first.len().is_multiple_of(4)
                && matches!(gap, b"\n" | b"\r\n"))
            {
                break;
            }
            (last, has_returns, rest.start) = (next.clone(), gap.len() > 1, rest.start + 1);
        }
        let padding = text[last.end..].iter().take(2).take_while(|&&byte| byte == b'=').count();
        let is_url_safe = text[first.start..last.end].iter().any(|byte| b"-_".contains(byte));
        let (is_padded, line) =
            ((last.len() + padding).is_multiple_of(4), if last == first { 0 } else { first.len() as u8 });
        let end = last.end + if is_padded { padding } else { 0 };
        Some((first.start..end, Codec::Base64 { is_url_safe, is_padded, line, has_returns }))
    })
    .filter(|(range, _)| 3 * range.len() >= 4 * LEAST_PLAIN_BYTES)
}
