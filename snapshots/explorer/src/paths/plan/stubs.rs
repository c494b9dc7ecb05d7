//! What each call of a stubbed function answers: more inputs.

use std::ops::Range;

use spandrel_context::StubOption;
use spandrel_image::signature::{CallLayout, Passing, Prototype, Register, Type, TypeId, Types};

use super::leaves::{leaves, refuse_unsupported};
use super::names::Names;
use super::slots::Target;
use super::{Domain, MAX_INPUT_BYTES, PlanError, Slot, arena};

#[derive(Clone, Debug)]
pub struct StubSignature {
    pub prototype: Prototype,
    /// The positions of the parameters that the stub fills.
    pub outs: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct StubOut {
    pub name: String,
    pub position: usize,
    /// The integer argument register that holds the pointer.
    pub register: u8,
    pub ty: TypeId,
    pub bytes: Range<usize>,
}

/// One call of a stub is its result followed by all that it fills.
#[derive(Clone, Debug)]
pub struct Stub {
    pub name: String,
    pub prototype: Prototype,
    pub result: Option<Vec<Register>>,
    pub result_size: usize,
    pub outs: Vec<StubOut>,
    pub size: usize,
    pub(in crate::paths) slots: Vec<Slot>,
}

impl Stub {
    pub(super) fn new(
        types: &Types,
        names: &mut Names,
        option: &StubOption,
        signature: &StubSignature,
    ) -> Result<Self, PlanError> {
        let prototype = signature.prototype.clone();
        let layout = CallLayout::of(types, &prototype);
        let result_size = types.size(prototype.returns) as usize;
        let mut parts = vec![(option.name.clone(), prototype.returns, 0)];
        let (mut size, mut outs) = (result_size, Vec::new());
        for (name, &position) in option.outs.iter().zip(&signature.outs) {
            let full_name = format!("{}.{name}", option.name);
            let (ty, register) = match (types.get(prototype.parameters[position]), &layout.parameters[position]) {
                (&Type::Pointer(ty), Passing::Registers(registers))
                    if types.size(ty) > 0
                        && let [Register::Integer(register)] = registers[..] =>
                {
                    (ty, register)
                }
                _ => {
                    let problem =
                        "cannot be filled: it must be among the first six parameters and point to a complete type";
                    return Err(PlanError::misfit(&full_name, problem));
                }
            };
            let bytes = size..size.saturating_add(types.size(ty) as usize);
            parts.push((full_name, ty, size));
            size = bytes.end;
            outs.push(StubOut { name: name.clone(), position, register, ty, bytes });
        }
        if size > MAX_INPUT_BYTES {
            return Err(PlanError::TooLarge { limit: MAX_INPUT_BYTES, unit: "bytes" });
        }
        let mut slots = Vec::new();
        for (name, ty, start) in parts {
            refuse_unsupported(types, ty, &format!("`{name}`"))?;
            for mut leaf in leaves(types, ty, &name) {
                leaf.bit_offset += start * 8;
                if matches!(types.get(leaf.ty), Type::Pointer(_)) {
                    let targets = [0, arena::OPAQUE.start].map(|address| Target { address, needs: [None; 2] });
                    slots.push(Slot { bit_offset: leaf.bit_offset, bits: 64, domain: Domain::Pointer(targets.into()) });
                } else {
                    // The stub's own name stands for its result, not for what it fills.
                    let range = names.range_of(&leaf.name).filter(|range| range.name.len() >= name.len());
                    slots.extend(Slot::of_number(types, &leaf, range)?);
                }
            }
        }
        let (name, result) = (option.name.clone(), layout.result);
        Ok(Self { name, prototype, result, result_size, outs, size, slots })
    }
}
