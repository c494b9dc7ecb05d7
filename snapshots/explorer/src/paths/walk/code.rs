//! What the user's machine code tells about its frames and calls.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};
use spandrel_emulator::Machine;
use spandrel_image::Image;
use spandrel_image::signature::{FrameBase, Function, Type, Types};

use crate::paths::Plan;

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

/// A function's arrays and structs, from the stack pointer at its first instruction.
pub(super) struct Frame {
    pub(super) entry: u64,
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
        if objects.is_empty() {
            return None;
        }
        let pointed_to = frame_addresses(&instructions(image, function.start..function.end));
        let redzone = |object: &Range<i64>| {
            let next = locals.iter().map(|local| local.0.start).find(|&start| start >= object.end);
            let gap = object.end..next.unwrap_or(i64::MAX).min(RETURN_ADDRESS_END).min(object.end + MAX_REDZONE_BYTES);
            // The compiler keeps values of its own there, such as a compound literal, if it takes their address.
            pointed_to.as_ref()?.iter().all(|address| !gap.contains(address)).then_some(gap)
        };
        Some(Self { entry: function.start, redzones: objects.iter().filter_map(redzone).collect(), objects })
    }

    pub(super) fn declare(&self, machine: &mut Machine) {
        let stack_pointer = machine.stack_pointer();
        let actual = |bytes: &Range<i64>| {
            stack_pointer.wrapping_add_signed(bytes.start)..stack_pointer.wrapping_add_signed(bytes.end)
        };
        self.objects.iter().for_each(|object| machine.declare_local(actual(object)));
        self.redzones.iter().for_each(|redzone| machine.declare_redzone(actual(redzone), true));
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
