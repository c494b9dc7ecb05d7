//! Which variable stands for which piece of the input. All runs share them, so equal conditions are equal nodes.

use std::ops::Range;

use spandrel_context::Part;
use spandrel_emulator::summaries::Spelling;
use spandrel_emulator::{Machine, Word};
use spandrel_expr::VarId;

use crate::FastMap;

/// A variable whose value is spelt out in the input.
#[derive(Clone, Debug)]
pub(crate) struct Number {
    pub(crate) variable: VarId,
    pub(crate) part: Part,
    pub(crate) range: Range<usize>,
    pub(crate) spelling: Spelling,
}

impl Number {
    pub(crate) fn spell(&self, value: u64) -> Vec<u8> {
        let (base, signed) = match self.spelling {
            Spelling::Integer { base, signed } => (base, signed),
            Spelling::Float { is_single: true } => return format!("{:?}", f32::from_bits(value as u32)).into_bytes(),
            Spelling::Float { is_single: false } => return format!("{:?}", f64::from_bits(value)).into_bytes(),
        };
        let negative = signed && (value as i64) < 0;
        let mut rest = if negative { value.wrapping_neg() } else { value };
        let mut text = Vec::new();
        while rest != 0 || text.is_empty() {
            text.push(b"0123456789abcdefghijklmnopqrstuvwxyz"[(rest % u64::from(base)) as usize]);
            rest /= u64::from(base);
        }
        text.extend(negative.then_some(b'-'));
        text.reverse();
        text
    }
}

#[derive(Default)]
pub(crate) struct Variables {
    bytes: FastMap<(Part, usize), VarId>,
    origins: FastMap<VarId, (Part, usize)>,
    numbers: FastMap<(Part, usize), VarId>,
}

impl Variables {
    /// The variable for a byte of the edited input, set to `value`.
    pub(super) fn byte(&mut self, machine: &mut Machine, part: Part, offset: usize, value: u8) -> Word {
        let variable = *self.bytes.entry((part, offset)).or_insert_with(|| {
            let variable = machine.exprs_mut().new_var(8);
            self.origins.insert(variable, (part, offset));
            variable
        });
        set(machine, variable, value.into())
    }

    pub(super) fn number(&mut self, machine: &mut Machine, part: Part, offset: usize, value: u64) -> (VarId, Word) {
        let variable = *self.numbers.entry((part, offset)).or_insert_with(|| machine.exprs_mut().new_var(64));
        (variable, set(machine, variable, value))
    }

    /// The byte that `variable` stands for. One past the end of an argument is its NUL.
    pub(crate) fn origin(&self, variable: VarId) -> Option<(Part, usize)> {
        self.origins.get(&variable).copied()
    }
}

fn set(machine: &mut Machine, variable: VarId, value: u64) -> Word {
    machine.model_mut().set(variable, value);
    let expr = machine.exprs().var(variable);
    machine.word(expr)
}
