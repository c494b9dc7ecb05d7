//! What the user's machine code tells about its frames and calls.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};
use spandrel_context::Gpr;
use spandrel_emulator::Machine;
use spandrel_image::Image;
use spandrel_image::signature::{FrameBase, Function, Type, TypeId, Types};

use crate::paths::{Outside, Plan, arena};

/// The most unused bytes behind an array that are watched.
const MAX_REDZONE_BYTES: i64 = 32;
/// In a function with a frame pointer, that points to the saved one, which is just below the return address.
const FRAME_POINTER: i64 = -8;
const RETURN_ADDRESS_END: i64 = 8;
const CALL_BYTES: std::ops::RangeInclusive<u64> = 2..=7;

pub(super) fn instructions(image: &Image, code: Range<u64>) -> Vec<Instruction> {
    image.instructions(code.start, code.end.saturating_sub(code.start) as usize).collect()
}

pub(super) fn follows_call(image: &Image, offset: u64) -> bool {
    let is_call = |it: &Instruction| matches!(it.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
    CALL_BYTES.into_iter().any(
        |length| matches!(&instructions(image, offset.saturating_sub(length)..offset)[..], [only] if is_call(only)),
    )
}

/// Whether the instruction at `offset` fetches the target of a `switch`.
pub(super) fn reads_jump_table(image: &Image, offset: u64) -> bool {
    const LONGEST_DISPATCH_BYTES: usize = 32;
    let mut flows = image.instructions(offset, LONGEST_DISPATCH_BYTES).map(|instruction| instruction.flow_control());
    flows.find(|&flow| flow != FlowControl::Next) == Some(FlowControl::IndirectBranch)
}

fn users_instructions(plan: &Plan, image: &Image) -> impl Iterator<Item = Instruction> {
    let ranges = plan.declarations.functions.iter().flat_map(|function| &function.code);
    ranges.flat_map(|code| image.instructions(code.start, code.end.saturating_sub(code.start) as usize))
}

/// How an instruction makes room for `alloca` or an array of variable length.
#[derive(Clone, Copy)]
pub(super) enum StackGrowth {
    By(Gpr),
    To(Gpr),
}

impl StackGrowth {
    pub(super) fn find(plan: &Plan, image: &Image) -> impl Iterator<Item = (u64, Self)> {
        use Gpr::*;
        const REGISTERS: [Gpr; 16] = [Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15];
        let code = users_instructions(plan, image);
        code.filter(|it| it.op0_register() == Register::RSP && it.op1_register().is_gpr64()).filter_map(|it| {
            let register = REGISTERS[it.op1_register().number()];
            match it.mnemonic() {
                Mnemonic::Sub => Some((it.ip(), Self::By(register))),
                Mnemonic::Mov => Some((it.ip(), Self::To(register))),
                _ => None,
            }
        })
    }

    /// Just before the instruction.
    pub(super) fn declare(self, machine: &mut Machine) {
        let old = machine.stack_pointer();
        let new = match self {
            Self::By(register) => old.wrapping_sub(machine.register(register).bits),
            Self::To(register) => machine.register(register).bits,
        };
        if arena::STACK.contains(&old) {
            machine.mark_unwritten(new.max(arena::STACK.start)..old);
        }
    }
}

/// The instructions that ask the processor for something that is no input.
pub(super) fn outside_reads(plan: &Plan, image: &Image) -> impl Iterator<Item = (u64, Outside)> {
    users_instructions(plan, image).filter_map(|instruction| {
        let source = match instruction.mnemonic() {
            Mnemonic::Rdtsc | Mnemonic::Rdtscp => Outside::Clock,
            Mnemonic::Rdrand | Mnemonic::Rdseed => Outside::Randomness,
            Mnemonic::Cpuid | Mnemonic::Xgetbv => Outside::Processor,
            _ => return None,
        };
        Some((instruction.ip(), source))
    })
}

/// A function's variables, from the stack pointer at its first instruction.
pub(super) struct Frame {
    pub(super) entry: u64,
    /// The bytes that are the code's to initialise.
    values: Vec<Range<i64>>,
    /// Arrays and structs.
    objects: Vec<Range<i64>>,
    /// Bytes behind them that no pointer may reach.
    redzones: Vec<Range<i64>>,
}

pub(super) fn frames(plan: &Plan, image: &Image) -> Vec<Frame> {
    plan.declarations.functions.iter().filter_map(|function| Frame::of(function, plan.types(), image)).collect()
}

impl Frame {
    fn of(function: &Function, types: &Types, image: &Image) -> Option<Self> {
        let base = if function.frame_base? == FrameBase::Rbp { FRAME_POINTER } else { RETURN_ADDRESS_END };
        let place = |local: &spandrel_image::signature::Local| {
            let start = base.checked_add(local.offset)?;
            let is_aggregate = matches!(types.get(local.ty), Type::Array { .. } | Type::Record { .. });
            Some((start..start.checked_add_unsigned(types.size(local.ty))?, is_aggregate))
        };
        let mut locals: Vec<(Range<i64>, bool)> = function.locals.iter().filter_map(place).collect();
        locals.sort_by_key(|(bytes, _)| bytes.start);
        // Variables of different scopes may share their bytes.
        locals.dedup_by(|(next, next_is_aggregate), (bytes, is_aggregate)| {
            let overlaps = next.start < bytes.end;
            if overlaps {
                (bytes.end, *is_aggregate) = (bytes.end.max(next.end), *is_aggregate || *next_is_aggregate);
            }
            overlaps
        });
        let objects: Vec<Range<i64>> = locals.iter().filter(|local| local.1).map(|local| local.0.clone()).collect();
        let mut values = Vec::new();
        for local in function.locals.iter().filter(|local| !local.is_parameter) {
            add_value_bytes(types, local.ty, base.saturating_add(local.offset), &mut values);
        }
        if objects.is_empty() {
            return (!values.is_empty()).then_some(Self {
                entry: function.start,
                values,
                objects,
                redzones: Vec::new(),
            });
        }
        let pointed_to = frame_addresses(&instructions(image, function.start..function.end));
        let redzone = |object: &Range<i64>| {
            let next = locals.iter().map(|local| local.0.start).find(|&start| start >= object.end);
            let gap = object.end..next.unwrap_or(i64::MAX).min(RETURN_ADDRESS_END).min(object.end + MAX_REDZONE_BYTES);
            // The compiler keeps values of its own there, such as a compound literal, if it takes their address.
            pointed_to.as_ref()?.iter().all(|address| !gap.contains(address)).then_some(gap)
        };
        Some(Self { entry: function.start, values, redzones: objects.iter().filter_map(redzone).collect(), objects })
    }

    pub(super) fn declare(&self, machine: &mut Machine) {
        let stack_pointer = machine.stack_pointer();
        let actual = |bytes: &Range<i64>| {
            stack_pointer.wrapping_add_signed(bytes.start)..stack_pointer.wrapping_add_signed(bytes.end)
        };
        self.values.iter().for_each(|value| machine.mark_unwritten(actual(value)));
        self.objects.iter().for_each(|object| machine.declare_local(actual(object)));
        self.redzones.iter().for_each(|redzone| machine.declare_redzone(actual(redzone), true));
    }
}

/// Leaves out padding, which a copy reads, and bit fields, which are read to be written.
fn add_value_bytes(types: &Types, ty: TypeId, start: i64, found: &mut Vec<Range<i64>>) {
    let size = types.size(ty).min(arena::STACK.end - arena::STACK.start) as i64;
    match types.get(ty) {
        _ if size == 0 => {}
        Type::Array { element, .. } if matches!(types.get(*element), Type::Array { .. } | Type::Record { .. }) => {
            for offset in (0..size).step_by(types.size(*element) as usize) {
                add_value_bytes(types, *element, start.saturating_add(offset), found);
            }
        }
        Type::Record { .. } => {
            for member in types.value_members(ty).iter().filter(|member| member.bits.is_none()) {
                add_value_bytes(types, member.ty, start.saturating_add_unsigned(member.bit_offset / 8), found);
            }
        }
        _ => match found.last_mut() {
            Some(last) if last.end == start => last.end = start.saturating_add(size),
            _ => found.push(start..start.saturating_add(size)),
        },
    }
}

/// The places in its frame that a function makes pointers to, if it reaches all of that through `rbp`.
fn frame_addresses(code: &[Instruction]) -> Option<Vec<i64>> {
    let is_move = |it: &Instruction, from| it.mnemonic() == Mnemonic::Mov && it.op1_register() == from;
    code.iter().take(3).find(|it| is_move(it, Register::RSP) && it.op0_register() == Register::RBP)?;
    if code.iter().any(|it| it.memory_base() == Register::RSP && it.mnemonic() != Mnemonic::Lea) {
        return None;
    }
    let makes_pointer = |it: &&Instruction| it.mnemonic() == Mnemonic::Lea || it.memory_index() != Register::None;
    let pointers = code.iter().filter(|it| it.memory_base() == Register::RBP).filter(makes_pointer);
    Some(pointers.map(|it| FRAME_POINTER + it.memory_displacement64() as i64).collect())
}
