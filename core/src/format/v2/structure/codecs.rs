//! The general encodings, both ways.

use alloc::{boxed::Box, vec, vec::Vec};
use data_encoding::{BASE64, BASE64_NOPAD, BASE64URL, BASE64URL_NOPAD, Encoding, HEXLOWER_PERMISSIVE, HEXUPPER};
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress, inflate_flags};
use percent_encoding::{percent_decode, percent_encode_byte};

use crate::anatomy::{Checksum, Codec};

/// A stream that inflates to more is no layer.
const MAX_INFLATED_BYTES: usize = 1 << 20;

impl Codec {
    /// The decoding of the start of `text`, and how long that start is. Only a deflate stream marks its own end.
    pub fn decode(self, text: &[u8]) -> Option<(Vec<u8>, usize)> {
        let decoded = match self {
            Self::Deflate | Self::Zlib | Self::Gzip => {
                let (plain, length) = inflate(text)?;
                return Some((plain, text.len().min(length + self.trailer(&[]).0.len())));
            }
            Self::Base64 { is_url_safe, is_padded, .. } => {
                let joined: Vec<u8> = text.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
                base64(is_url_safe, is_padded).decode(&joined).ok()?
            }
            Self::Hex { .. } => HEXLOWER_PERMISSIVE.decode(text).ok()?,
            Self::Percent { plus_is_blank, .. } => {
                let blanked: Vec<u8> =
                    text.iter().map(|&it| if plus_is_blank && it == b'+' { b' ' } else { it }).collect();
                percent_decode(&blanked).collect()
            }
        };
        Some((decoded, text.len()))
    }

    /// Also gives the checksum that the encoding holds, if it has one.
    pub fn encode(self, plain: &[u8]) -> (Vec<u8>, Option<u64>) {
        let text = match self {
            Self::Deflate | Self::Zlib | Self::Gzip => {
                let (trailer, checksum) = self.trailer(plain);
                return ([stored_blocks(plain), trailer].concat(), checksum);
            }
            Self::Base64 { is_url_safe, is_padded, line, has_returns } => {
                let text = base64(is_url_safe, is_padded).encode(plain).into_bytes();
                let lines: Vec<_> = text.chunks(if line == 0 { usize::MAX } else { line.into() }).collect();
                lines.join(if has_returns { &b"\r\n"[..] } else { b"\n" })
            }
            Self::Hex { is_upper } => if is_upper { HEXUPPER } else { HEXLOWER_PERMISSIVE }.encode(plain).into(),
            Self::Percent { literal, .. } => {
                let is_chosen =
                    |byte: u8| literal.get(usize::from(byte / 64)).is_some_and(|bits| bits >> (byte % 64) & 1 == 1);
                let is_left = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || is_chosen(byte);
                let spellings =
                    plain.chunks(1).map(|it| if is_left(it[0]) { it } else { percent_encode_byte(it[0]).as_bytes() });
                spellings.flatten().copied().collect()
            }
        };
        (text, None)
    }

    fn trailer(self, plain: &[u8]) -> (Vec<u8>, Option<u64>) {
        match self {
            Self::Zlib => {
                let sum = Checksum::ADLER_32.of(plain);
                ((sum as u32).to_be_bytes().into(), Some(sum))
            }
            Self::Gzip => {
                let crc = crc32fast::hash(plain);
                ([crc, plain.len() as u32].map(u32::to_le_bytes).concat(), Some(crc.into()))
            }
            _ => (Vec::new(), None),
        }
    }
}

fn base64(is_url_safe: bool, is_padded: bool) -> &'static Encoding {
    static ENCODINGS: [[Encoding; 2]; 2] = [[BASE64_NOPAD, BASE64], [BASE64URL_NOPAD, BASE64URL]];
    &ENCODINGS[usize::from(is_url_safe)][usize::from(is_padded)]
}

fn inflate(stream: &[u8]) -> Option<(Vec<u8>, usize)> {
    let (mut state, mut plain) = (Box::<DecompressorOxide>::default(), vec![0; 1024]);
    let (mut read, mut written) = (0, 0);
    loop {
        let whole = inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
        let (status, taken, made) = decompress(&mut state, stream.get(read..)?, &mut plain, written, whole);
        (read, written) = (read + taken, written + made);
        match status {
            TINFLStatus::Done => break,
            TINFLStatus::HasMoreOutput if plain.len() < MAX_INFLATED_BYTES => plain.resize(4 * plain.len(), 0),
            _ => return None,
        }
    }
    plain.truncate(written);
    Some((plain, read))
}

/// Deflate without compression. A compressor would cost more than the run, and its output may change with its version.
fn stored_blocks(plain: &[u8]) -> Vec<u8> {
    let (mut stream, mut rest) = (Vec::with_capacity(plain.len() + 16), plain);
    loop {
        let block;
        (block, rest) = rest.split_at(rest.len().min(u16::MAX.into()));
        stream.push(rest.is_empty().into());
        stream.extend([block.len() as u16, !(block.len() as u16)].map(u16::to_le_bytes).as_flattened());
        stream.extend(block);
        if rest.is_empty() {
            return stream;
        }
    }
}
