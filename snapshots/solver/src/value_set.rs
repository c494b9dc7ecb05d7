//! Sets of unsigned values, as intervals. They serve as byte sets and as the domains of wider variables alike.

use smallvec::{SmallVec, smallvec};
use spandrel_expr::{Bounds, mask};

const PRINTABLE: (u128, u128) = (b' ' as u128, b'~' as u128);

/// Sorted intervals with both ends included, which neither overlap nor touch.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ValueSet(SmallVec<[(u128, u128); 3]>);

impl Clone for ValueSet {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl ValueSet {
    /// Empty if `min` is above `max`.
    pub(crate) fn between(min: u128, max: u128) -> Self {
        if min <= max { Self(smallvec![(min, max)]) } else { Self::default() }
    }

    pub(crate) fn only(value: u128) -> Self {
        Self::between(value, value)
    }

    pub(crate) fn all(width: u32) -> Self {
        Self::between(0, mask(width))
    }

    pub(crate) fn within(bounds: Bounds) -> Self {
        Self::between(bounds.min, bounds.max)
    }

    /// From intervals in any order. Those that end before they start are left out.
    pub(crate) fn from_intervals(intervals: impl IntoIterator<Item = (u128, u128)>) -> Self {
        let mut intervals: SmallVec<[_; 3]> = intervals.into_iter().filter(|(min, max)| min <= max).collect();
        intervals.sort_unstable();
        intervals.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1.saturating_add(1);
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Self(intervals)
    }

    pub(crate) fn intervals(&self) -> impl Iterator<Item = (u128, u128)> + '_ {
        self.0.iter().copied()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = u128> + '_ {
        self.intervals().flat_map(|(min, max)| min..=max)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many values there are; the greatest number if that does not fit.
    pub(crate) fn count(&self) -> u128 {
        self.intervals().fold(0, |count: u128, (min, max)| count.saturating_add(max - min).saturating_add(1))
    }

    pub(crate) fn hull(&self) -> Option<Bounds> {
        Some(Bounds::between(self.0.first()?.0, self.0.last()?.1))
    }

    pub(crate) fn contains(&self, value: u128) -> bool {
        self.intervals().any(|(min, max)| min <= value && value <= max)
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        let (mut left, mut right, mut common) = (&self.0[..], &other.0[..], SmallVec::new());
        while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right) {
            let (min, max) = (a.0.max(b.0), a.1.min(b.1));
            if min <= max {
                common.push((min, max));
            }
            if a.1 < b.1 { left = left_rest } else { right = right_rest }
        }
        Self(common)
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        Self::from_intervals(self.intervals().chain(other.intervals()))
    }

    pub(crate) fn complement(&self, width: u32) -> Self {
        let (mut gaps, mut start) = (SmallVec::new(), Some(0));
        for (min, max) in self.intervals() {
            gaps.extend(start.filter(|&start| start < min).map(|start| (start, min - 1)));
            start = max.checked_add(1);
        }
        gaps.extend(start.filter(|&start| start <= mask(width)).map(|start| (start, mask(width))));
        Self(gaps)
    }

    /// Every sum of a member and a number from `offset` to `offset + spread`, modulo the width.
    pub(crate) fn shifted(&self, offset: u128, spread: u128, width: u32) -> Self {
        let top = mask(width);
        Self::from_intervals(self.intervals().flat_map(|(min, max)| {
            let start = min.wrapping_add(offset) & top;
            let end = start.wrapping_add((max - min).saturating_add(spread).min(top)) & top;
            if start <= end { [(start, end), (1, 0)] } else { [(0, end), (start, top)] }
        }))
    }

    /// Every member with all its bits flipped.
    pub(crate) fn flipped(&self, width: u32) -> Self {
        Self(self.0.iter().rev().map(|&(min, max)| (mask(width) - max, mask(width) - min)).collect())
    }

    pub(crate) fn negated(&self, width: u32) -> Self {
        self.flipped(width).shifted(1, 0, width)
    }

    /// The member to give a variable that held `hint`: the first in the order of [`remoteness`].
    pub(crate) fn closest(&self, hint: u128, width: u32) -> Option<u128> {
        let candidates = self.intervals().flat_map(|(min, max)| {
            [hint, hint.clamp(PRINTABLE.0, PRINTABLE.1), min, max].map(|value| value.clamp(min, max))
        });
        candidates.min_by_key(|&value| remoteness(value, hint, width))
    }

    /// All members, in the order of [`remoteness`].
    pub(crate) fn closest_first(&self, hint: u128, width: u32) -> Vec<u64> {
        let mut values: Vec<u64> = self.values().map(|value| value as u64).collect();
        values.sort_by_key(|&value| remoteness(value.into(), hint, width));
        values
    }
}

/// How far apart two values are, when the greatest is next to zero as -1 is.
pub(crate) fn distance(a: u128, b: u128, width: u32) -> u128 {
    (a.wrapping_sub(b) & mask(width)).min(b.wrapping_sub(a) & mask(width))
}

/// The hint comes first, then printable bytes, then the rest; each by distance.
fn remoteness(value: u128, hint: u128, width: u32) -> (bool, u128, u128) {
    let unprintable = width == 8 && value != hint && !(PRINTABLE.0..=PRINTABLE.1).contains(&value);
    (unprintable, distance(value, hint, width), value)
}
