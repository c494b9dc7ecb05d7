//! Where a long content is cut. Tests share equal chunks, so this decides when the corpus is full, and with that which
//! finds get a number.

use super::random::mix;

const MIN_CHUNK_BYTES: usize = 1 << 10;
const MAX_CHUNK_BYTES: usize = 32 << 10;
/// A chunk ends where so many bits of a rolling hash are zero: after 4 KiB more on average.
const BOUNDARY_BITS: u32 = 12;

/// It depends on the last 64 bytes alone, so the chunks after an insertion are the same as before.
pub(crate) fn first_chunk_length(bytes: &[u8]) -> usize {
    let mut hash = 0u64;
    let ends_chunk = |(index, &byte): (usize, &u8)| {
        hash = (hash << 1).wrapping_add(mix(u64::from(byte) + 1));
        index >= MIN_CHUNK_BYTES && hash.leading_zeros() >= BOUNDARY_BITS
    };
    let longest = bytes.len().min(MAX_CHUNK_BYTES);
    bytes[..longest].iter().enumerate().position(ends_chunk).unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    #[test]
    fn the_cuts_stay_where_they_were_released() {
        let bytes: Vec<u8> = (0..40_000).map(|at| mix(at) as u8).collect();
        assert_eq!([0, 10_000, 20_000].map(|start| first_chunk_length(&bytes[start..])), [6251, 1935, 6524]);
        assert_eq!(first_chunk_length(&alloc::vec![0; 40_000]), 32768);
    }
}
