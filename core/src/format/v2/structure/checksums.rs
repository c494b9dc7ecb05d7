//! The families of checksums that a repair can work out.

use alloc::borrow::Cow;
use spandrel_context::Span;

use crate::anatomy::Checksum;

const CRC_32: Checksum =
    Checksum::Crc { bits: 32, polynomial: 0xedb8_8320, is_reflected: true, initial: ONES_32, final_xor: ONES_32 };
const ONES_32: u64 = u32::MAX as u64;

fn ones(bits: u8) -> u64 {
    u64::MAX >> (64 - bits.clamp(1, 64))
}

/// What a checksum at `place` is worked out from. Within its own range, it counts as zeros.
pub fn summed(text: &[u8], range: Span, place: Span) -> Cow<'_, [u8]> {
    let mut bytes = Cow::from(&text[range.range()]);
    if range.contains(place) {
        bytes.to_mut()[(place.start - range.start) as usize..][..place.len() as usize].fill(0);
    }
    bytes
}

impl Checksum {
    pub const XOR: Self = Self::Crc { bits: 8, polynomial: 1, is_reflected: false, initial: 0, final_xor: 0 };
    pub const ADLER_32: Self = Self::Fletcher { half_bits: 16, modulus: 65_521, initial: 1 };

    pub fn of(self, data: &[u8]) -> u64 {
        let bytes = data.iter().map(|&byte| u64::from(byte));
        match self {
            CRC_32 => crc32fast::hash(data).into(),
            Self::Crc { bits, polynomial, is_reflected, initial, final_xor } => {
                let top = bits.clamp(8, 64) - 1;
                let shift = |crc: u64, _| match is_reflected {
                    true => crc >> 1 ^ (polynomial * (crc & 1)),
                    false => crc << 1 ^ (polynomial * (crc >> top & 1)),
                };
                let place = if is_reflected { 0 } else { top - 7 };
                (bytes.fold(initial, |crc, byte| (0..8).fold(crc ^ byte << place, shift)) ^ final_xor) & ones(bits)
            }
            Self::Polynomial { bits, multiplier, scale, initial } => {
                let add = |sum: u64, byte: u64| sum.wrapping_mul(multiplier).wrapping_add(byte.wrapping_mul(scale));
                bytes.fold(initial, add) & ones(bits)
            }
            Self::Fletcher { half_bits, modulus, initial } => {
                let modulus = u64::from(modulus.max(1));
                let add = |(low, high): (u64, u64), byte| (low + byte, high + low + byte);
                let (low, high) = data.chunks(4096).fold((initial.into(), 0), |sums, chunk| {
                    let (low, high) = chunk.iter().map(|&byte| u64::from(byte)).fold(sums, add);
                    (low % modulus, high % modulus)
                });
                high << half_bits.min(32) | low
            }
            Self::Fnv1a { bits } => {
                let (basis, prime) =
                    if bits == 64 { (0xcbf2_9ce4_8422_2325, 0x100_0000_01b3) } else { (0x811c_9dc5, 0x100_0193) };
                bytes.fold(basis, |hash: u64, byte| (hash ^ byte).wrapping_mul(prime)) & ones(bits)
            }
            Self::Internet => {
                let sum: u64 = bytes.zip([8, 0].into_iter().cycle()).map(|(byte, place)| byte << place).sum();
                !(0..4).fold(sum, |sum, _| (sum & 0xffff) + (sum >> 16)) & 0xffff
            }
        }
    }
}
