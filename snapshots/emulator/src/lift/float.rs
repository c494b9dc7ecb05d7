//! SSE and AVX arithmetic on floats, scalar and packed.

use super::{Lifter, vector::Quarters};
use crate::{
    ir::{Flags, FloatOp, Kind, Op, Slot},
    native,
};

#[derive(Clone, Copy)]
enum Arithmetic {
    Plain(FloatOp),
    Min,
    Max,
    Compare,
}

fn float_width(letter: &str) -> Option<u8> {
    match letter {
        "s" => Some(32),
        "d" => Some(64),
        _ => None,
    }
}

impl Lifter<'_> {
    pub(super) fn float(&mut self, name: &str) -> Option<()> {
        if !native::can_run(self.instruction) {
            return self.float_to_nearest(name);
        }
        let guard = self.keep(Kind::NativeIfRounding);
        let place = self.code.ops.len();
        self.push_op(guard);
        self.float_to_nearest(name)?;
        self.code.ops[place].detail = (self.code.ops.len() - place - 1) as u8;
        Some(())
    }

    fn float_to_nearest(&mut self, name: &str) -> Option<()> {
        let float = |operation, width| Op::new(Kind::Float(operation), width);
        match name {
            "cvtsi2ss" | "cvtsi2sd" => {
                let (width, detail) = (float_width(&name[7..])?, self.width(self.last_operand()));
                self.convert(Op { detail, ..float(FloatOp::FromInteger, width) }, width);
            }
            "cvtss2sd" => self.convert(float(FloatOp::Resize, 32), 64),
            "cvtsd2ss" => self.convert(float(FloatOp::Resize, 64), 32),
            "cvttss2si" | "cvttsd2si" | "cvtss2si" | "cvtsd2si" => {
                let (width, [a, ..]) = (float_width(&name[name.len() - 4..][..1])?, self.last_source());
                let operation = FloatOp::ToInteger { truncate: name.starts_with("cvtt") };
                self.assign(0, Op { a, detail: self.width(0), ..float(operation, width) });
            }
            "cvtdq2ps" => self.convert_lanes(Op { detail: 32, ..float(FloatOp::FromInteger, 32) }, 32, 32),
            "cvtdq2pd" => self.convert_lanes(Op { detail: 32, ..float(FloatOp::FromInteger, 64) }, 32, 64),
            "cvtps2pd" => self.convert_lanes(float(FloatOp::Resize, 32), 32, 64),
            "cvtpd2ps" => self.convert_lanes(float(FloatOp::Resize, 64), 64, 32),
            "cvttps2dq" | "cvttpd2dq" => {
                let (width, operation) = (float_width(&name[5..6])?, FloatOp::ToInteger { truncate: true });
                self.convert_lanes(Op { detail: 32, ..float(operation, width) }, width, 32);
            }
            "comiss" | "comisd" | "ucomiss" | "ucomisd" => {
                let (width, (first, second)) = (float_width(&name[name.len() - 1..])?, self.sources());
                self.set_flags(Flags::Float, width, first[0], second[0]);
            }
            _ => return self.float_arithmetic(name),
        }
        Some(())
    }

    /// Replaces the low `width` bits of the first source by `op` of the second.
    fn convert(&mut self, op: Op, width: u8) {
        let (first, [a, ..]) = self.sources();
        let value = self.value(Op { a, ..op });
        self.write_scalar(first, width, value);
    }

    /// From lanes of `from` bits to as many lanes of `to` bits.
    fn convert_lanes(&mut self, op: Op, from: u8, to: u8) {
        let source = self.last_source();
        let lanes = (self.size(1) as u8 / (from / 8)).min(self.size(0) as u8 / (to / 8));
        self.write_lanes(to, lanes, |lifter, lane| {
            let a = lifter.field(source[usize::from(lane * from / 64)], lane * from % 64, from);
            lifter.value(Op { a, ..op })
        });
    }

    fn write_scalar(&mut self, mut rest: Quarters, width: u8, value: Slot) {
        if width < 64 {
            self.insert(value, rest[0], 0, width, value);
        }
        rest[0] = value;
        self.write_vector(rest);
    }

    fn float_arithmetic(&mut self, name: &str) -> Option<()> {
        let (stem, suffix) = name.split_at(name.len() - 2);
        let width = float_width(&suffix[1..])?;
        let arithmetic = match stem {
            "add" => Arithmetic::Plain(FloatOp::Add),
            "sub" => Arithmetic::Plain(FloatOp::Sub),
            "mul" => Arithmetic::Plain(FloatOp::Mul),
            "div" => Arithmetic::Plain(FloatOp::Div),
            "sqrt" => Arithmetic::Plain(FloatOp::Sqrt),
            "min" => Arithmetic::Min,
            "max" => Arithmetic::Max,
            "cmp" => Arithmetic::Compare,
            _ => return None,
        };
        if suffix.starts_with('s') {
            let (first, second) = self.sources();
            let value = self.float_element(arithmetic, width, first[0], second[0]);
            self.write_scalar(first, width, value);
            return Some(());
        }
        self.combine(|lifter, first, second| {
            let quarter = lifter.float_element(arithmetic, width, first, second);
            if width == 32 {
                let [left, right] = [first, second].map(|source| lifter.field(source, 32, 32));
                let high = lifter.float_element(arithmetic, width, left, right);
                lifter.insert(quarter, quarter, 32, 32, high);
            }
            quarter
        });
        Some(())
    }

    fn float_element(&mut self, arithmetic: Arithmetic, width: u8, left: Slot, right: Slot) -> Slot {
        let mut apply = |operation, a, b: Slot| self.binary(Kind::Float(operation), width, a, b);
        match arithmetic {
            Arithmetic::Plain(FloatOp::Sqrt) => apply(FloatOp::Sqrt, right, Slot::ZERO),
            Arithmetic::Plain(operation) => apply(operation, left, right),
            // The second operand wins a tie, and wins if either is a NaN.
            Arithmetic::Min => {
                let less = apply(FloatOp::Less, left, right);
                self.select(width, less, left, right)
            }
            Arithmetic::Max => {
                let greater = apply(FloatOp::Less, right, left);
                self.select(width, greater, left, right)
            }
            Arithmetic::Compare => {
                use FloatOp::{Equal, Less, LessOrEqual, Unordered};
                // Bit 2 negates. Bit 3, which only AVX has, turns the answer round for a NaN.
                let predicate = self.instruction.immediate8();
                let operation = [Equal, Less, LessOrEqual, Unordered][usize::from(predicate % 4)];
                let mut holds = self.binary(Kind::Float(operation), width, left, right);
                if predicate & 8 != 0 && self.is_avx() {
                    let unordered = self.binary(Kind::Float(Unordered), width, left, right);
                    holds = self.binary(Kind::Xor, 8, holds, unordered);
                }
                let holds = self.binary(Kind::Xor, 8, holds, u64::from(predicate >> 2 & 1));
                self.value(Op { a: holds, detail: 1, ..Op::new(Kind::SignExtend, width) })
            }
        }
    }
}
