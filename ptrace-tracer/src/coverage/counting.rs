//! Which ways can be counted, and which of them are turns of a loop.

use iced_x86::{FlowControl, RflagsBits};
use spandrel_image::{Branch, CodeMap};

use super::{
    flow::Flow,
    text::{Text, ends},
};

/// What `dec` changes.
const COUNTING_FLAGS: u32 = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::PF;
const MAX_INSTRUCTIONS_SEARCHED: usize = 48;

/// A jump backwards counts when taken. A loop that is closed by a plain jump is counted by its first test.
pub(super) fn turning_ways(text: &Text, code: &CodeMap, flow: &Flow, branch: Branch) -> [bool; 2] {
    let function = code.function_index(branch.at);
    let goes_back = branch.taken <= branch.at && code.function_index(branch.taken) == function;
    let wanted = if flow.heads_a_loop(code, branch.at) { [true; 2] } else { [false, goes_back] };
    [0, 1].map(|way| wanted[way] && are_flags_dead(text, ends(branch)[way]))
}

/// Whether the code from `offset` on surely sets the flags before it reads them.
pub(super) fn are_flags_dead(text: &Text, mut offset: u32) -> bool {
    let mut kept = COUNTING_FLAGS;
    for _ in 0..MAX_INSTRUCTIONS_SEARCHED {
        if !text.contains(offset) {
            return false;
        }
        let instruction = text.decoder(offset..text.end()).decode();
        if instruction.rflags_read() & kept != 0 {
            return false;
        }
        kept &= !instruction.rflags_modified();
        offset = match instruction.flow_control() {
            _ if kept == 0 => return true,
            // The ABI keeps no flag across these.
            FlowControl::Call | FlowControl::IndirectCall | FlowControl::Return => return true,
            FlowControl::Next => instruction.next_ip() as u32,
            FlowControl::UnconditionalBranch => instruction.near_branch_target() as u32,
            _ => return false,
        };
    }
    false
}
