//! Scalar floats on concrete bits, rounding to nearest.

use crate::{
    ir::{FloatOp, Op},
    word::{mask, sign_extend, widen},
};

pub(super) fn apply(operation: FloatOp, op: &Op, a: u64, b: u64) -> u64 {
    let width = op.width;
    let (left, right) = (widen(a, width), widen(b, width));
    let result = match operation {
        FloatOp::Add => left + right,
        FloatOp::Sub => left - right,
        FloatOp::Mul => left * right,
        FloatOp::Div => left / right,
        FloatOp::Sqrt => left.sqrt(),
        FloatOp::Equal => return (left == right).into(),
        FloatOp::Less => return (left < right).into(),
        FloatOp::LessOrEqual => return (left <= right).into(),
        FloatOp::Unordered => return (left.is_nan() || right.is_nan()).into(),
        FloatOp::FromInteger if width == 32 => return (sign_extend(a, op.detail) as f32).to_bits().into(),
        FloatOp::FromInteger => return (sign_extend(a, op.detail) as f64).to_bits(),
        FloatOp::ToInteger { truncate } => {
            let (least, whole) = (1u64 << (op.detail - 1), if truncate { left } else { left.round_ties_even() });
            return if whole.abs() < least as f64 { whole as i64 as u64 & mask(op.detail) } else { least };
        }
        FloatOp::Resize if width == 32 => return left.to_bits(),
        FloatOp::Resize => return (left as f32).to_bits().into(),
    };
    if result.is_nan() {
        // Rust leaves a NaN's bits open. The processor quiets the first NaN operand, or gives the negative quiet NaN.
        let quiet_bit = if width == 32 { 22 } else { 51 };
        let operand = [(left, a), (right, b)].into_iter().find(|(value, _)| value.is_nan());
        return operand.map_or(u64::MAX << quiet_bit, |(_, bits)| bits | 1 << quiet_bit) & mask(width);
    }
    // A double has more than twice a single's precision, so rounding twice gives the same as rounding once.
    if width == 32 { (result as f32).to_bits().into() } else { result.to_bits() }
}
