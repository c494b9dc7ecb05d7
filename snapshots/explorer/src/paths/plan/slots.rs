//! A free scalar of the input, and the solver's variable for it.

use spandrel_context::ValueRange;
use spandrel_expr::{ExprId, Exprs, Op, VarId, mask, signed};
use spandrel_image::signature::{Type, Types};

use super::PlanError;
use super::leaves::Leaf;

#[derive(Clone, Debug)]
pub(in crate::paths) enum Domain {
    Between(i128, i128),
    /// The same, in a string or an array of `char`.
    Character(i128, i128),
    /// C lets an enum hold values that it does not name, such as flags joined by `|`.
    Enum {
        low: i128,
        high: i128,
        named: Vec<i128>,
    },
    Float(Option<(f64, f64)>),
    /// The variable chooses among these addresses, of which the second is the usual one.
    Pointer(Vec<Target>),
}

/// The slot with this index has this value.
#[derive(Clone, Copy, Debug)]
pub(in crate::paths) struct Chosen {
    pub(super) slot: usize,
    pub(super) value: u8,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::paths) struct Target {
    pub(super) address: u64,
    /// It can be chosen only then, because only then does the object, or the pointer itself, exist.
    pub(super) needs: [Option<Chosen>; 2],
}

impl Target {
    pub(super) fn at(address: u64) -> Self {
        Self { address, needs: [None; 2] }
    }
}

/// At most 64 bits.
#[derive(Clone, Debug)]
pub(in crate::paths) struct Slot {
    pub(in crate::paths) bit_offset: usize,
    pub(in crate::paths) bits: u32,
    pub(super) domain: Domain,
    /// A guessed range. It is left only for a goal that no value within it meets.
    pub(super) usual: Option<(i128, i128)>,
}

impl Slot {
    /// The slots of a number: two for one of 128 bits.
    pub(super) fn of_number(types: &Types, leaf: &Leaf, range: Option<&ValueRange>) -> Result<Vec<Self>, PlanError> {
        let Leaf { bit_offset, bits, .. } = *leaf;
        let ty = types.get(leaf.ty);
        if bits > 64 {
            if let Some(range) = range {
                return Err(PlanError::misfit(&range.name, "has 128 bits, too many for --range; use --assume"));
            }
            let half = |at, bits| Self {
                bit_offset: bit_offset + at,
                bits,
                domain: Domain::Between(0, mask(bits) as i128),
                usual: None,
            };
            return Ok(vec![half(0, 64), half(64, bits - 64)]);
        }
        let (least, greatest) = match ty {
            Type::Bool => (0, 1),
            Type::Integer { signed: true, .. } | Type::Enum { signed: true, .. } => {
                (-1 << (bits - 1), (1 << (bits - 1)) - 1)
            }
            _ => (0, (1 << bits) - 1),
        };
        let ends = || range.map_or(Ok((least, greatest)), |range| integer_range(range, ty, least, greatest));
        let domain = match ty {
            Type::Float { .. } => Domain::Float(range.map(|range| float_range(range, bits)).transpose()?),
            Type::Enum { values, .. } => {
                let (low, high) = ends()?;
                let named = values.iter().map(|(_, value)| *value).filter(|value| (low..=high).contains(value));
                Domain::Enum { low, high, named: named.collect() }
            }
            Type::Integer { name, .. } if name == "char" => ends().map(|(low, high)| Domain::Character(low, high))?,
            _ => ends().map(|(low, high)| Domain::Between(low, high))?,
        };
        Ok(vec![Self { bit_offset, bits, domain, usual: None }])
    }

    /// The same, with a range that is only usual.
    pub(super) fn of_usual_number(types: &Types, leaf: &Leaf, range: &ValueRange) -> Result<Vec<Self>, PlanError> {
        let (whole, ranged) = (Self::of_number(types, leaf, None)?, Self::of_number(types, leaf, Some(range))?);
        Ok(whole.into_iter().zip(ranged).map(|(whole, ranged)| Self { usual: Some(ranged.ends()), ..whole }).collect())
    }

    pub(super) fn of_pointer(bit_offset: usize, targets: Vec<Target>) -> Self {
        Self { bit_offset, bits: 64, domain: Domain::Pointer(targets), usual: None }
    }

    fn ends(&self) -> (i128, i128) {
        match &self.domain {
            Domain::Between(low, high) | Domain::Character(low, high) | Domain::Enum { low, high, .. } => (*low, *high),
            Domain::Float(_) => (0, mask(self.bits) as i128),
            Domain::Pointer(targets) => (0, targets.len() as i128 - 1),
        }
    }

    /// Whether it may be any byte.
    pub(in crate::paths) fn is_free_byte(&self) -> bool {
        matches!(self.domain, Domain::Between(low, high) | Domain::Character(low, high) if high - low == 255)
            && self.bits == 8
            && self.usual.is_none()
    }

    /// No wider than its values need, so that the solver sees a small domain at once.
    pub(in crate::paths) fn variable_width(&self) -> u32 {
        let (low, high) = self.ends();
        let magnitude = high.max(0) | (!low).max(0);
        (128 - magnitude.leading_zeros() + u32::from(low < 0)).max(1)
    }

    /// What the variable with this number holds until a path needs something else. Values are small, distinct and not
    /// zero as far as the domain allows, so that a test notices a byte that is lost or misplaced.
    pub(in crate::paths) fn first_value(&self, number: u32) -> u64 {
        let within = |wanted: i128, low: i128, high: i128| {
            let (low, high) = self.usual.unwrap_or((low, high));
            // Zero is left out from the end of the range that lies nearest to it.
            let (low, high) = if high > 0 { (low.max(1), high) } else { (low, (-1).clamp(low, high)) };
            low + (wanted - low).rem_euclid(high - low + 1)
        };
        let value = match &self.domain {
            Domain::Character(low, high) => within(i128::from(b'a') + i128::from((number + 25) % 26), *low, *high),
            Domain::Enum { named, .. } if !named.is_empty() => named[number as usize % named.len()],
            Domain::Between(low, high) | Domain::Enum { low, high, .. } => within(i128::from(number) + 2, *low, *high),
            Domain::Float(range) => {
                let (low, high) = range.unwrap_or((f64::MIN, f64::MAX));
                float_bits((f64::from(number) + 1.5).clamp(low, high), self.bits).into()
            }
            Domain::Pointer(targets) => (targets.len() > 1 && targets[1].needs[0].is_none()).into(),
        };
        (value as u128 & mask(self.variable_width())) as u64
    }

    /// The slot's bits when its variable has `value`.
    pub(in crate::paths) fn bits_for(&self, value: u64) -> u64 {
        match &self.domain {
            Domain::Pointer(targets) => targets.get(value as usize).map_or(0, |target| target.address),
            _ if self.ends().0 < 0 => signed(value.into(), self.variable_width()) as u64,
            _ => value,
        }
    }

    pub(in crate::paths) fn put(&self, bits: u64, bytes: &mut [u8]) {
        if self.bits == 8 && self.bit_offset.is_multiple_of(8) {
            bytes[self.bit_offset / 8] |= bits as u8;
            return;
        }
        let shifted = (u128::from(bits) & mask(self.bits)) << (self.bit_offset % 8);
        let length = (self.bit_offset % 8 + self.bits as usize).div_ceil(8);
        for (byte, new) in bytes[self.bit_offset / 8..][..length].iter_mut().zip(shifted.to_le_bytes()) {
            *byte |= new;
        }
    }

    pub(in crate::paths) fn expression(&self, exprs: &mut Exprs, variable: ExprId) -> ExprId {
        match &self.domain {
            Domain::Pointer(targets) => {
                let first = exprs.constant(targets[0].address.into(), 64);
                (0..).zip(targets).skip(1).fold(first, |otherwise, (value, target)| {
                    let chosen = exprs.binary_const(Op::Eq, variable, value);
                    let address = exprs.constant(target.address.into(), 64);
                    exprs.ite(chosen, address, otherwise)
                })
            }
            _ if self.ends().0 < 0 => exprs.sext(variable, self.bits),
            _ => exprs.zext(variable, self.bits),
        }
    }

    /// For an enum, the condition that `variable` has a value with a name.
    pub(in crate::paths) fn is_named(&self, exprs: &mut Exprs, variable: VarId) -> Option<ExprId> {
        let Domain::Enum { named, .. } = &self.domain else { return None };
        let variable = exprs.var(variable);
        let each: Vec<_> = named.iter().map(|&value| exprs.binary_const(Op::Eq, variable, value as u128)).collect();
        Some(exprs.any(&each))
    }

    /// The condition that `variable` is within its guessed range, if it has one.
    pub(in crate::paths) fn is_usual(&self, exprs: &mut Exprs, variable: VarId) -> Option<ExprId> {
        let (variable, (low, high)) = (exprs.var(variable), self.usual?);
        let offset = exprs.binary_const(Op::Sub, variable, low as u128);
        let span = exprs.constant((high - low) as u128, self.variable_width());
        Some(exprs.ule(offset, span))
    }

    /// `variables` has one entry for each slot up to this one.
    pub(in crate::paths) fn constraints(&self, exprs: &mut Exprs, variables: &[ExprId]) -> Vec<ExprId> {
        let variable = variables[variables.len() - 1];
        let (low, high) = self.ends();
        let at_most = if low < 0 { Exprs::sle } else { Exprs::ule };
        let [low, high] = [low, high].map(|end| exprs.constant(end as u128, self.variable_width()));
        let mut constraints = vec![at_most(exprs, low, variable), at_most(exprs, variable, high)];
        match &self.domain {
            Domain::Between(..) | Domain::Character(..) | Domain::Enum { .. } | Domain::Float(None) => {}
            Domain::Float(Some((low, high))) => {
                let [low, high] = [low, high].map(|end| exprs.constant(float_bits(*end, self.bits).into(), self.bits));
                let outside = [exprs.flt(variable, low), exprs.flt(high, variable), exprs.funordered(variable, low)];
                constraints.extend(outside.map(|condition| exprs.not(condition)));
            }
            Domain::Pointer(targets) => {
                for (value, target) in (0..).zip(targets) {
                    for needed in target.needs.iter().flatten() {
                        let chosen = exprs.binary_const(Op::Eq, variable, value);
                        let unchosen = exprs.not(chosen);
                        let exists = exprs.binary_const(Op::Eq, variables[needed.slot], needed.value.into());
                        constraints.push(exprs.or(unchosen, exists));
                    }
                }
            }
        }
        constraints
    }
}

fn float_bits(value: f64, bits: u32) -> u64 {
    if bits == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

fn float_range(range: &ValueRange, bits: u32) -> Result<(f64, f64), PlanError> {
    match (range.low.parse::<f64>(), range.high.parse::<f64>()) {
        (Ok(low), Ok(high)) if low <= high && bits == 32 => Ok(((low as f32).into(), (high as f32).into())),
        (Ok(low), Ok(high)) if low <= high => Ok((low, high)),
        _ => Err(PlanError::misfit(&range.name, "needs a --range of two numbers, the lower one first")),
    }
}

fn integer_range(range: &ValueRange, ty: &Type, least: i128, greatest: i128) -> Result<(i128, i128), PlanError> {
    let parse = |text: &str| {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        match (ty, digits.as_bytes()) {
            (Type::Enum { values, .. }, [first, ..]) if !first.is_ascii_digit() => {
                values.iter().find(|(name, _)| name == text).map(|(_, value)| *value)
            }
            (_, [b'\'', character, b'\'']) => Some(sign * i128::from(*character)),
            (_, [b'0', b'x' | b'X', ..]) => {
                u64::from_str_radix(&digits[2..], 16).ok().map(|value| sign * i128::from(value))
            }
            _ => text.parse().ok(),
        }
    };
    match (parse(&range.low), parse(&range.high)) {
        (Some(low), Some(high)) if least <= low && low <= high && high <= greatest => Ok((low, high)),
        _ => Err(PlanError::misfit(
            &range.name,
            format!(
                "cannot have the --range {}..{}; give two integers from {least} to {greatest}, the lower one first",
                range.low, range.high
            ),
        )),
    }
}
