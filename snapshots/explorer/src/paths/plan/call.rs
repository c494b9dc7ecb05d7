//! How a function is called: where each argument goes, and where the result comes back.

use spandrel_image::signature::{CallLayout, Function, Passing, Register, Type, TypeId, Types};

use super::arena;

/// Up to eight bytes on their way from a cell to where a callee expects them.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub from: u64,
    pub size: u8,
    pub signed: bool,
    pub to: Destination,
}

#[derive(Clone, Copy, Debug)]
pub enum Destination {
    Register(Register),
    Memory(u64),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Function,
    pub arguments: Vec<Argument>,
    /// Before the call instruction.
    pub stack_pointer: u64,
    /// `None` if the callee is given the result's cell to write to.
    pub result: Option<Vec<Register>>,
    pub result_size: usize,
}

impl Call {
    /// `cells` has the address and the type of each argument.
    pub(super) fn new(types: &Types, function: &Function, cells: &[(u64, TypeId)]) -> Self {
        let layout = CallLayout::of(types, &function.prototype);
        let stack_pointer = (arena::STACK.end - 64 - layout.stack_size) & !63;
        let mut arguments = Vec::new();
        for (passing, &(cell, ty)) in layout.parameters.iter().zip(cells) {
            let size = types.size(ty);
            let signed = matches!(types.get(ty), Type::Integer { signed: true, .. } | Type::Enum { signed: true, .. });
            arguments.extend((0..size.div_ceil(8)).map(|word| Argument {
                from: cell + word * 8,
                size: (size - word * 8).min(8) as u8,
                signed: signed && size < 4,
                to: match passing {
                    Passing::Registers(registers) => Destination::Register(registers[word as usize]),
                    Passing::Stack(offset) => Destination::Memory(stack_pointer + offset + word * 8),
                },
            }));
        }
        let result_size = types.size(function.prototype.returns) as usize;
        Self { function: function.clone(), arguments, stack_pointer, result: layout.result, result_size }
    }
}
