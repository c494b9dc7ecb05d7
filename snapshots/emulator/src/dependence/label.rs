//! What a value depends on.

use spandrel_context::{Notation, Span};

/// The digits of the largest number in octal.
const MAX_NUMBER_BYTES: u32 = 22;

/// Bytes of the text that the program has read as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Number {
    pub place: Span,
    pub notation: Notation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Label {
    pub(super) span: Span,
    /// The last number in the text of those that were added up to the value: its end, width and notation.
    number_end: u32,
    number_width: u8,
    notation: Notation,
    /// That number has been multiplied.
    pub(super) is_scaled: bool,
    /// About how many bytes were mixed into it. It is 0 for a floating-point result, which is no checksum.
    weight: u8,
}

impl Label {
    pub(super) const NONE: Self = Self {
        span: Span { start: 0, end: 0 },
        number_end: 0,
        number_width: 0,
        notation: Notation::LittleEndian,
        is_scaled: false,
        weight: 0,
    };

    pub(super) fn of_byte(at: u32) -> Self {
        Self { span: Span { start: at, end: at + 1 }, number_end: at + 1, number_width: 1, weight: 1, ..Self::NONE }
    }

    #[inline]
    pub(super) fn is_none(self) -> bool {
        self.span.end == 0
    }

    pub(super) fn number(self) -> Option<Number> {
        let place = Span { start: self.number_end - u32::from(self.number_width), end: self.number_end };
        (self.number_width > 0).then_some(Number { place, notation: self.notation })
    }

    /// Whether most bytes of its span count, as in a checksum and not in a sum of lengths.
    pub(super) fn is_dense(self) -> bool {
        self.span.len() > 1 && 3 * self.span.len().min(u8::MAX.into()) <= 4 * u32::from(self.weight)
    }

    /// Of a sum.
    #[inline]
    pub(super) fn plus(self, other: Self) -> Self {
        if self.is_none() || other.is_none() {
            return if self.is_none() { other } else { self };
        }
        let weight = if self.span == other.span {
            self.weight.max(other.weight)
        } else {
            self.weight.saturating_add(other.weight)
        };
        let later =
            if (other.number_end, other.number_width) > (self.number_end, self.number_width) { other } else { self };
        Self { span: self.span.hull(other.span), weight, ..later }
    }

    /// Of a value that no longer grows with the number.
    #[inline]
    pub(super) fn scrambled(self) -> Self {
        Self { span: self.span, weight: self.weight, ..Self::NONE }
    }

    /// Of a verdict on many bytes, which is no checksum.
    pub(super) fn unmixed(self) -> Self {
        Self { span: self.span, weight: self.weight.min(1), ..Self::NONE }
    }

    pub(super) fn of_float(self) -> Self {
        Self { span: self.span, ..Self::NONE }
    }

    #[inline]
    pub(super) fn is_of_float(self) -> bool {
        !self.is_none() && self.weight == 0
    }

    pub(super) fn scaled(self) -> Self {
        Self { is_scaled: !self.is_none(), ..self }
    }

    /// The number, if `value` is just what the span spells.
    pub(super) fn spelt(self, value: u64, text: &[u8]) -> Option<Number> {
        let bytes = text.get(self.span.range()).filter(|_| (1..=MAX_NUMBER_BYTES).contains(&self.span.len()))?;
        let notation = Notation::ALL.into_iter().find(|notation| notation.read(bytes) == Some(value))?;
        Some(Number { place: self.span, notation })
    }

    /// Numbers are put together in too many ways to follow, so they are known by their value.
    #[inline]
    pub(super) fn for_value(self, value: u64, text: &[u8]) -> Self {
        match self.spelt(value, text) {
            Some(Number { place, notation }) => {
                Self { number_end: place.end, number_width: place.len() as u8, notation, is_scaled: false, ..self }
            }
            None => self,
        }
    }
}
