//! The operations that only compute, on concrete bits.

use super::float;
use crate::{
    ir::{Kind, LaneOp, Op, Rare},
    word::{mask, sign_extend},
};

/// `kind` is `op.kind`. A caller that knows it passes a constant, and the dispatch here folds away.
#[inline(always)]
pub(crate) fn apply(kind: Kind, op: &Op, a: u64, b: u64, c: u64) -> u64 {
    let second = b.wrapping_add(op.imm);
    let low = mask(op.width);
    low & match kind {
        Kind::Move => second,
        Kind::Add => a.wrapping_add(second),
        Kind::Sub => a.wrapping_sub(second),
        Kind::And => a & second,
        Kind::Or => a | second,
        Kind::Xor => a ^ second,
        Kind::Mul => a.wrapping_mul(second),
        Kind::Shl => a << (second & 63),
        Kind::Shr => (a & low) >> (second & 63),
        Kind::Sar => (sign_extend(a, op.width) >> (second & 63)) as u64,
        Kind::Address => address(op, a, b),
        Kind::SignExtend => sign_extend(a, op.detail) as u64,
        Kind::Field => a >> (op.detail & 63),
        Kind::Select => std::hint::select_unpredictable(c != 0, a, b),
        Kind::Insert => return a & !(low << (op.detail & 63)) | (second & low) << (op.detail & 63),
        Kind::Rare(operation) => rare(operation, op, a & low, b, c & low),
        Kind::Lanes(operation) => lanes(operation, op, a, second),
        Kind::Float(operation) => return float::apply(operation, op, a, b),
        _ => unreachable!("{kind:?} does more than compute"),
    }
}

#[inline(always)]
pub(crate) fn address(op: &Op, base: u64, index: u64) -> u64 {
    base.wrapping_add(index << (op.detail & 63)).wrapping_add(op.imm)
}

#[inline(never)]
fn rare(operation: Rare, op: &Op, a: u64, b: u64, c: u64) -> u64 {
    let width = op.width;
    let second = b.wrapping_add(op.imm) & mask(width);
    match operation {
        Rare::RotateLeft => a << (second & 63) | a >> (u64::from(width).wrapping_sub(second) & 63),
        Rare::MulHigh => ((u128::from(a) * u128::from(second)) >> width) as u64,
        Rare::SignedMulHigh => {
            ((i128::from(sign_extend(a, width)) * i128::from(sign_extend(second, width))) >> width) as u64
        }
        Rare::Equal => (a == second).into(),
        Rare::Below => (a < second).into(),
        Rare::Quotient => divide(op, a, second, c).map_or(0, |(quotient, _)| quotient),
        Rare::Remainder => divide(op, a, second, c).map_or(0, |(_, remainder)| remainder),
        Rare::Divisible => divide(op, a, second, c).is_some().into(),
        Rare::TrailingZeros => a.trailing_zeros().min(width.into()).into(),
        Rare::LeadingZeros => (a.leading_zeros() + u32::from(width) - 64).into(),
        Rare::Ones => a.count_ones().into(),
        Rare::Permute => permute(a, b, op.imm),
        Rare::Shuffle => permute(a, b, c),
        // The product gathers the eight top bits in its highest byte.
        Rare::SignBits if op.detail == 8 => (a & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081) >> 56,
        Rare::SignBits => (0..64 / op.detail).map(|lane| (a >> (lane * op.detail + op.detail - 1) & 1) << lane).sum(),
    }
}

fn divide(op: &Op, low: u64, high: u64, divisor: u64) -> Option<(u64, u64)> {
    let width = op.width;
    if op.detail == 0 {
        let (dividend, divisor) = (u128::from(high) << width | u128::from(low), u128::from(divisor));
        return (u128::from(high) < divisor).then(|| ((dividend / divisor) as u64, (dividend % divisor) as u64));
    }
    let dividend = i128::from(sign_extend(high, width)) << width | i128::from(low);
    let divisor = i128::from(sign_extend(divisor, width));
    let quotient = dividend.checked_div(divisor)?;
    let fits = i128::from(sign_extend(quotient as u64, width)) == quotient;
    fits.then(|| (quotient as u64, (dividend - quotient * divisor) as u64))
}

fn permute(low: u64, high: u64, names: u64) -> u64 {
    let table = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
    u64::from_le_bytes(names.to_le_bytes().map(|name| if name < 0x80 { table[usize::from(name % 16)] } else { 0 }))
}

#[inline(never)]
fn lanes(operation: LaneOp, op: &Op, a: u64, b: u64) -> u64 {
    // The C library's string functions spend their time in these two.
    let bytes = |each: fn(u8, u8) -> u8| {
        let (left, right) = (a.to_le_bytes(), b.to_le_bytes());
        u64::from_le_bytes(std::array::from_fn(|index| each(left[index], right[index])))
    };
    match (operation, op.detail) {
        (LaneOp::Equal, 8) => bytes(|left, right| if left == right { u8::MAX } else { 0 }),
        (LaneOp::Min, 8) => bytes(u8::min),
        (_, width) => (0..64 / width).fold(0, |all, index| {
            let (place, low) = (index * width, mask(width));
            all | (lane(operation, width, a >> place & low, b >> place & low) & low) << place
        }),
    }
}

fn lane(operation: LaneOp, width: u8, left: u64, right: u64) -> u64 {
    let (signed_left, signed_right) = (sign_extend(left, width), sign_extend(right, width));
    let all_if = |holds: bool| u64::from(holds).wrapping_neg();
    match operation {
        LaneOp::Add => left.wrapping_add(right),
        LaneOp::Sub => left.wrapping_sub(right),
        LaneOp::Mul => left.wrapping_mul(right),
        LaneOp::MulHigh => left.wrapping_mul(right) >> width,
        LaneOp::SignedMulHigh => (signed_left.wrapping_mul(signed_right) >> width) as u64,
        LaneOp::Equal => all_if(left == right),
        LaneOp::Greater => all_if(signed_left > signed_right),
        LaneOp::Min => left.min(right),
        LaneOp::Max => left.max(right),
        LaneOp::SignedMin => signed_left.min(signed_right) as u64,
        LaneOp::SignedMax => signed_left.max(signed_right) as u64,
        LaneOp::SaturatingAdd => left.saturating_add(right).min(mask(width)),
        LaneOp::SaturatingSub => left.saturating_sub(right),
        LaneOp::ClampSigned => {
            let most = mask(width / 2 - 1) as i64;
            signed_left.clamp(!most, most) as u64
        }
        LaneOp::ClampUnsigned => signed_left.clamp(0, mask(width / 2) as i64) as u64,
        LaneOp::Shl | LaneOp::Shr if right >= width.into() => 0,
        LaneOp::Shl => left << right,
        LaneOp::Shr => left >> right,
        LaneOp::Sar => (signed_left >> right.min(63)) as u64,
    }
}
