//! Where the System V ABI puts arguments and results (its section 3.2.3).

use super::{Prototype, Type, TypeId, Types};

const INTEGER_ARGUMENTS: u8 = 6;
const VECTOR_ARGUMENTS: u8 = 8;

/// The n-th register of its kind: among those for arguments, or among those for results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Integer(u8),
    Vector(u8),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Passing {
    /// One for each eight bytes.
    Registers(Vec<Register>),
    /// This far above the stack pointer before the call.
    Stack(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallLayout {
    pub parameters: Vec<Passing>,
    /// `None` if the result is written to where the first integer register points.
    pub result: Option<Vec<Register>>,
    pub stack_size: u64,
}

#[derive(Default)]
struct Used {
    integers: u8,
    vectors: u8,
}

impl Used {
    /// A value goes into registers whole or not at all.
    fn take(&mut self, is_integer: &[bool]) -> Option<Vec<Register>> {
        let integers = is_integer.iter().filter(|&&is_integer| is_integer).count() as u8;
        let vectors = is_integer.len() as u8 - integers;
        if self.integers + integers > INTEGER_ARGUMENTS || self.vectors + vectors > VECTOR_ARGUMENTS {
            return None;
        }
        let next = |&is_integer: &bool| {
            if is_integer {
                self.integers += 1;
                Register::Integer(self.integers - 1)
            } else {
                self.vectors += 1;
                Register::Vector(self.vectors - 1)
            }
        };
        Some(is_integer.iter().map(next).collect())
    }
}

impl CallLayout {
    pub fn of(types: &Types, prototype: &Prototype) -> Self {
        let result = classify(types, prototype.returns).and_then(|classes| Used::default().take(&classes));
        let mut used = Used { integers: result.is_none().into(), vectors: 0 };
        let mut stack_size = 0u64;
        let place = |&ty: &TypeId| match classify(types, ty).and_then(|classes| used.take(&classes)) {
            Some(registers) => Passing::Registers(registers),
            None => {
                let offset = stack_size.next_multiple_of(types.alignment(ty).max(8));
                stack_size = offset + types.size(ty).min(u32::MAX.into()).next_multiple_of(8);
                Passing::Stack(offset)
            }
        };
        let parameters = prototype.parameters.iter().map(place).collect();
        Self { parameters, result, stack_size }
    }
}

/// For each eight bytes, whether they go into an integer register. `None` for a value that goes into memory.
fn classify(types: &Types, ty: TypeId) -> Option<Vec<bool>> {
    let size = types.size(ty);
    if size > 16 {
        return None;
    }
    let mut is_integer = vec![false; size.div_ceil(8) as usize];
    mark_integers(types, ty, 0, &mut is_integer)?;
    Some(is_integer)
}

fn mark_integers(types: &Types, ty: TypeId, offset: u64, is_integer: &mut [bool]) -> Option<()> {
    let size = types.size(ty);
    match types.get(ty) {
        _ if size == 0 => {}
        Type::Array { element, .. } => {
            for at in (0..size).step_by(types.size(*element) as usize) {
                mark_integers(types, *element, offset + at, is_integer)?;
            }
        }
        Type::Record { members, .. } => {
            for member in members {
                let at = offset + member.bit_offset / 8;
                match member.bits {
                    Some(_) => *is_integer.get_mut(at as usize / 8)? = true,
                    None => mark_integers(types, member.ty, at, is_integer)?,
                }
            }
        }
        // A member of a packed struct.
        _ if !offset.is_multiple_of(types.alignment(ty)) => return None,
        Type::Float { .. } => {}
        _ => is_integer.get_mut(offset as usize / 8..(offset + size).div_ceil(8) as usize)?.fill(true),
    }
    Some(())
}
