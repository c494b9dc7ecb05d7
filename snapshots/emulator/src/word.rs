//! The value of a register, or of up to eight bytes of memory.

use spandrel_expr::ExprId;

/// Concrete bits, with the expression that they are a value of if they depend on variables.
///
/// `Machine::expr` and `Machine::word` convert to and from expressions. The bits go stale when the model changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub bits: u64,
    /// A whole number of bytes wide, and zero-extended to the word, so that widening a value costs no node.
    pub(crate) expr: Option<ExprId>,
}

impl Word {
    pub const fn concrete(bits: u64) -> Self {
        Self { bits, expr: None }
    }

    pub fn is_symbolic(self) -> bool {
        self.expr.is_some()
    }
}

impl From<u64> for Word {
    fn from(bits: u64) -> Self {
        Self::concrete(bits)
    }
}

/// The lowest `width` bits, for a width of 1 to 64.
#[inline(always)]
pub(crate) fn mask(width: u8) -> u64 {
    u64::MAX >> (64u8.wrapping_sub(width) & 63)
}

#[inline(always)]
pub(crate) fn sign_extend(bits: u64, width: u8) -> i64 {
    let unused = 64u8.wrapping_sub(width) & 63;
    ((bits << unused) as i64) >> unused
}

/// The float that `bits` hold. Every single is exactly a double.
pub(crate) fn widen(bits: u64, width: u8) -> f64 {
    if width == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}
