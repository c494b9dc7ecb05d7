//! SSE and AVX arithmetic on floats, scalar and packed.

use super::{Lifter, vector::Quarters};
use crate::ir::{Flags, FloatOp, Kind, Op, Slot};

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
        let float = |operation, width| Op::new(Kind::Float(operation), width);
        match name {
            "cvtsi2ss" | "cvtsi2sd" => {
                let (width, detail) = (float_width(&name[7..])?, self.width(self.last_operand()));
                self.convert(Op { detail, ..float(FloatOp::FromInteger, width) }, width);
            }
            "cvtss2sd" => self.convert(float(FloatOp::Resize, 32), 64),
            "cvtsd2ss" => self.convert(float(FloatOp::Resize, 64), 32),
            "cvttss2si" | "cvttsd2si" => {
                let (width, [a, ..]) = (float_width(&name[5..6])?, self.last_source());
                self.assign(0, Op { a, detail: self.width(0), ..float(FloatOp::ToInteger, width) });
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
            "cmp" if self.vector_immediate()? < 8 => Arithmetic::Compare,
            _ => return None,
        };
        let (first, second) = self.sources();
        if suffix.starts_with('s') {
            let value = self.float_element(arithmetic, width, first[0], second[0]);
            self.write_scalar(first, width, value);
            return Some(());
        }
        let result = self.build(|lifter, index| {
            let quarter = lifter.temporary();
            let spare = lifter.temporaries.clone();
            let value = lifter.float_element(arithmetic, width, first[index], second[index]);
            lifter.copy(quarter, width, value);
            if width == 32 {
                let [left, right] = [first, second].map(|source| lifter.field(source[index], 32, 32));
                let value = lifter.float_element(arithmetic, width, left, right);
                lifter.insert(quarter, quarter, 32, 32, value);
            }
            lifter.temporaries = spare;
            quarter
        });
        self.write_vector(result);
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
                let predicate = self.instruction.immediate8();
                let operation = [FloatOp::Equal, FloatOp::Less, FloatOp::LessOrEqual, FloatOp::Unordered];
                let holds = self.binary(Kind::Float(operation[usize::from(predicate % 4)]), width, left, right);
                let holds = self.binary(Kind::Xor, 8, holds, u64::from(predicate / 4));
                self.value(Op { a: holds, detail: 1, ..Op::new(Kind::SignExtend, width) })
            }
        }
    }
}
