//! Which rule a checksum follows. The mutator can repair it only by a rule, since a replay runs no emulator.
//!
//! A few common rules are tried as they are. The parameters of any other CRC, or of a sum with a multiplier, show in
//! what the program works out when one bit of the last bytes is flipped.

use spandrel_context::Span;
use spandrel_core::anatomy::Checksum;
use spandrel_core::structure::summed;
use spandrel_emulator::Equality;

use crate::FastMap;

/// Each costs four runs: three to find a rule, and one that only tests it.
const MAX_PROBED_SITES: usize = 6;
const LEAST_BYTES: u32 = 2;
pub(super) const COMMON: [Checksum; 6] = [
    Checksum::Crc {
        bits: 32,
        polynomial: 0xedb8_8320,
        is_reflected: true,
        initial: 0xffff_ffff,
        final_xor: 0xffff_ffff,
    },
    Checksum::ADLER_32,
    Checksum::Fletcher { half_bits: 8, modulus: 255, initial: 0 },
    Checksum::Fnv1a { bits: 32 },
    Checksum::Fnv1a { bits: 64 },
    Checksum::Internet,
];

pub(super) struct Sample {
    pub(super) data: Vec<u8>,
    pub(super) sum: u64,
}

impl Sample {
    pub(super) fn of(text: &[u8], check: &Equality, sum: u64) -> Option<Self> {
        text.get(check.range.range())?;
        Some(Self { data: summed(text, check.range, check.number.place).into_owned(), sum })
    }

    fn tail(&self, length: usize) -> Self {
        Self { data: self.data[self.data.len() - length..].to_vec(), sum: self.sum }
    }
}

/// By the comparison's address.
#[derive(Default)]
pub(super) struct Checksums(FastMap<u64, Option<Checksum>>);

impl Checksums {
    /// The rule, and the range that it covers. `probe` flips bits of the byte at a position.
    ///
    /// A length at the start of the check's range may only have steered the work: a compiler takes a counter that has
    /// run down for a zero. `body` is where the range goes on after such a length.
    pub(super) fn rule(
        &mut self,
        check: &Equality,
        body: u32,
        text: &[u8],
        mut probe: impl FnMut(u32, u8) -> Option<Sample>,
    ) -> Option<(Checksum, Span)> {
        let range =
            Some(check.range).filter(|range| range.len() >= LEAST_BYTES && is_clear(range, check.number.place))?;
        let body = if body + LEAST_BYTES <= range.end { body } else { range.start };
        let ranges = || [range].into_iter().chain((body != range.start).then_some(Span { start: body, ..range }));
        let first = Sample::of(text, check, check.wanted)?;
        let known = self.0.get(&check.at).copied();
        let common = COMMON.into_iter().filter(|_| check.wanted > u8::MAX.into());
        let mut rules =
            known.flatten().into_iter().chain(common).flat_map(|rule| ranges().map(move |range| (rule, range)));
        let found = rules.find(|(rule, range)| rule.of(&summed(text, *range, check.number.place)) == first.sum);
        if found.is_some() || known.is_some() || self.0.len() >= MAX_PROBED_SITES {
            return found;
        }
        let found = (|| {
            let last = range.end - 1;
            let samples = [first, probe(last, 0x01)?, probe(last, 0x80)?, probe(last - 1, 0x01)?, probe(body, 0x05)?];
            let own_bits = check.number.notation.radix().map_or(8, u32::ilog2) * check.number.place.len();
            let fitting = ranges().filter_map(|range| {
                let samples = samples.each_ref().map(|sample| sample.tail(range.len() as usize));
                let widths = [own_bits.clamp(8, 64) as u8, 8, 16, 32, 64].into_iter();
                let mut rules = widths.flat_map(|bits| guesses(&samples, bits));
                Some((rules.find(|rule| samples.iter().all(|sample| rule.of(&sample.data) == sample.sum))?, range))
            });
            fitting.min_by_key(|(rule, _)| oddness(*rule))
        })();
        self.0.insert(check.at, found.map(|(rule, _)| rule));
        found
    }
}

/// Whether the field is outside the range, or else leaves its ends to be probed.
fn is_clear(range: &Span, place: Span) -> bool {
    !range.overlaps(place) || range.start < place.start && place.end + LEAST_BYTES <= range.end
}

/// A sum fits with the length and without it, since its initial value makes up for that. Real ones are near to zero.
fn oddness(rule: Checksum) -> u64 {
    let Checksum::Polynomial { bits, initial, .. } = rule else { return 0 };
    initial.min((u64::MAX >> (64 - bits)) - initial)
}

/// Whether it is a checksum although no rule fits.
pub(super) fn is_plausible(check: &Equality) -> bool {
    let is_telling = check.number.place.len() >= 4 || check.holds && check.wanted > 0;
    is_telling && check.range.len() > check.number.place.len().max(3)
}

fn guesses([first, low, high, earlier, _]: &[Sample; 5], bits: u8) -> Vec<Checksum> {
    let ones = u64::MAX >> (64 - bits);
    let mut guesses = Vec::new();
    for (polynomial, is_reflected) in [(first.sum ^ high.sum, true), (first.sum ^ low.sum, false)] {
        for (initial, final_xor) in [(0, 0), (ones, 0), (ones, ones), (0, ones)] {
            guesses.push(Checksum::Crc { bits, polynomial, is_reflected, initial, final_xor });
        }
    }
    // What one more in the byte that is this far from the end adds to the sum.
    let weight = |sample: &Sample, back: usize| {
        let step = sample.sum.wrapping_sub(first.sum);
        (if sample.data[sample.data.len() - back] & 1 == 1 { step } else { step.wrapping_neg() }) & ones
    };
    let scale = weight(low, 1);
    let multiplier = weight(earlier, 2).wrapping_mul(inverse(scale)) & ones;
    let rest = first.sum.wrapping_sub(Checksum::Polynomial { bits, multiplier, scale, initial: 0 }.of(&first.data));
    let initial = rest.wrapping_mul(inverse(multiplier).wrapping_pow(first.data.len() as u32)) & ones;
    guesses.insert(0, Checksum::Polynomial { bits, multiplier, scale, initial });
    guesses
}

/// Modulo 2^64, if `odd` is odd. Each of Newton's steps doubles the bits that are right.
fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}
