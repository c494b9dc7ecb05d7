//! How much code that no run has entered lies behind a block.

use iced_x86::FlowControl;
use spandrel_core::events::ModuleInfo;

use super::code::Code;

/// Counting stops here, since a large program has thousands of open branches.
pub(super) const MOST_COUNTED: u32 = 2000;

/// The blocks of one module that no run has entered, and where each leads by jumps and direct calls.
pub(super) struct Unentered {
    starts: Vec<u32>,
    successors: Vec<Vec<usize>>,
    /// The last count that each block was part of.
    counted_in: Vec<u32>,
    counts: u32,
}

impl Unentered {
    pub(super) fn of(code: &Code, module: &ModuleInfo) -> Self {
        let starts: Vec<u32> = code.blocks().iter().copied().filter(|&block| !code.is_entered(block)).collect();
        let mut successors = vec![Vec::new(); starts.len()];
        let index_of = |offset: u64| starts.binary_search(&offset.try_into().ok()?).ok();
        for function in &module.functions {
            let own = starts.partition_point(|&start| start < function.start)
                ..starts.partition_point(|&start| start < function.end);
            let steps = if own.is_empty() { Vec::new() } else { code.steps(function) };
            for instruction in steps.iter().filter(|step| !step.is_covered).map(|step| step.instruction) {
                let Some(block) = starts.partition_point(|&start| u64::from(start) <= instruction.ip()).checked_sub(1)
                else {
                    continue;
                };
                let next = &mut successors[block];
                next.extend(index_of(instruction.near_branch_target()));
                match instruction.flow_control() {
                    // A jump table may lead to any of them.
                    FlowControl::IndirectBranch if !instruction.is_ip_rel_memory_operand() => next.extend(own.clone()),
                    FlowControl::Next
                    | FlowControl::Call
                    | FlowControl::IndirectCall
                    | FlowControl::ConditionalBranch => {
                        next.extend(index_of(instruction.next_ip()).filter(|after| own.contains(after)));
                    }
                    _ => {}
                }
            }
        }
        Self { counted_in: vec![0; starts.len()], starts, successors, counts: 0 }
    }

    /// With the block itself; 0 if that has been entered.
    pub(super) fn behind(&mut self, block: u32) -> u32 {
        self.counts += 1;
        let (mut waiting, mut count) = (Vec::from_iter(self.starts.binary_search(&block)), 0);
        while let Some(index) = waiting.pop().filter(|_| count < MOST_COUNTED) {
            if std::mem::replace(&mut self.counted_in[index], self.counts) != self.counts {
                count += 1;
                waiting.extend(&self.successors[index]);
            }
        }
        count
    }
}
