//! Where one string of bytes differs from another.

use core::ops::Range;

pub fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

/// The least range of `old` whose replacement gives `new`, and that replacement.
pub fn difference<'n>(old: &[u8], new: &'n [u8]) -> (Range<usize>, &'n [u8]) {
    let front = common_prefix(old, new);
    let back = old[front..].iter().rev().zip(new[front..].iter().rev()).take_while(|(old, new)| old == new).count();
    (front..old.len() - back, &new[front..new.len() - back])
}
