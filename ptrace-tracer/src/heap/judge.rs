//! Turns a checked run's faults, and its allocator's reports, into heap errors.

use std::{fs, io};

use spandrel_core::{
    heap_error::{Allocation, HeapError, Misuse},
    outcome::{Ending, Frame},
};

use super::{
    LIBRARY_NAME, instruction,
    protocol::{Block, Event, State},
};
use crate::{
    kernel::{Tid, procfs},
    supervise::{Next, Supervisor},
    syscalls::{Call, Reply},
};

/// What is known of one address space's heap.
#[derive(Clone, Default)]
pub(crate) struct HeapView {
    state: Option<State>,
    /// Of the traced block.
    allocated: Vec<Frame>,
    freed: Vec<Frame>,
}

#[derive(Default)]
pub(crate) struct HeapFindings {
    /// With the block's number, or 0 if there is no block.
    pub(super) error: Option<(HeapError, u64)>,
    pub(super) counts: [u32; 2],
}

const FAULT: Ending = Ending::Signalled { signal: libc::SIGSEGV as u8 };

fn misuse_of(block: Block, address: u64, is_write: bool) -> Option<Misuse> {
    let [read, write] = match address.checked_sub(block.address) {
        _ if block.is_freed => [Misuse::ReadFreed, Misuse::WriteFreed],
        None => [Misuse::ReadBefore, Misuse::WriteBefore],
        Some(offset) if offset >= block.size => [Misuse::ReadAfter, Misuse::WriteAfter],
        // The program has protected its own block.
        Some(_) => return None,
    };
    Some(if is_write { write } else { read })
}

impl Supervisor<'_> {
    pub(crate) fn apply_heap_layout(&mut self, tid: Tid) {
        if let Some((state, layout)) = self.family.space(tid).heap.state.zip(self.order.heap) {
            state.apply(tid, layout);
        }
    }

    pub(crate) fn count_blocks(&mut self, tid: Tid) {
        if let Some(state) = self.family.space(tid).heap.state {
            let counts = &mut self.findings.heap.counts;
            *counts = state.counts(tid).max(*counts);
        }
    }

    fn block_at(&mut self, tid: Tid, address: u64) -> Option<Block> {
        self.family.space(tid).heap.state?.block_at(tid, address)
    }

    fn program_frames(&mut self, tid: Tid) -> Vec<Frame> {
        let mut frames = self.stack(tid).map_or(Vec::new(), |stack| stack.frames);
        frames.drain(..frames.iter().rposition(|frame| frame.module == LIBRARY_NAME).map_or(0, |last| last + 1));
        frames
    }

    fn report(&mut self, tid: Tid, misuse: Misuse, block: Option<Block>, address: u64) {
        self.count_blocks(tid);
        let HeapView { allocated, freed, .. } = self.family.space(tid).heap.clone();
        let allocation = block.map(|block| Allocation {
            size: block.size,
            offset: address.wrapping_sub(block.address) as i64,
            allocated,
            freed,
        });
        let error = HeapError { misuse, frames: self.program_frames(tid), allocation };
        self.findings.heap.error.get_or_insert((error, block.map_or(0, |block| block.number)));
    }

    /// Says whether the access is a heap error.
    fn judge_access(&mut self, tid: Tid, address: u64, is_write: bool) -> bool {
        let block = self.block_at(tid, address);
        let misuse = block.and_then(|block| misuse_of(block, address, is_write));
        misuse.map(|misuse| self.report(tid, misuse, block, address)).is_some()
    }

    /// For a SIGSEGV from the processor, which gives no address if alignment is the cause. `None` if it is not ours.
    pub(crate) fn on_heap_fault(&mut self, tid: Tid, address: Option<u64>) -> io::Result<Option<Next>> {
        let registers = tid.registers()?;
        Ok(match address {
            Some(address) => self
                .judge_access(tid, address, instruction::writes(tid, &registers, address))
                .then_some(Next::End(FAULT)),
            None => instruction::relax_alignment(tid, registers.rip)?.then_some(Next::Go),
        })
    }

    pub(crate) fn on_allocator_call(&mut self, call: &Call) -> Reply {
        let (tid, address) = (call.tid, call.arguments[1]);
        match Event::decode(call.arguments[0]) {
            Some(Event::Hello) => {
                self.family.space(tid).heap.state = Some(State(address));
                self.apply_heap_layout(tid);
            }
            Some(Event::Allocated) => self.family.space(tid).heap.allocated = self.program_frames(tid),
            Some(Event::Freed) => self.family.space(tid).heap.freed = self.program_frames(tid),
            Some(Event::BadFree) if !is_from_c_library(tid, address) => {
                let block = self.block_at(tid, address);
                let is_double = block.is_some_and(|block| block.address == address);
                self.report(tid, if is_double { Misuse::DoubleFree } else { Misuse::InvalidFree }, block, address);
                return Reply::End(Ending::Signalled { signal: libc::SIGABRT as u8 });
            }
            Some(Event::BadFree) | None => {}
        }
        Reply::Answer(0)
    }

    /// For a `read` or `write` on a guarded block: at a guard, the kernel stops short and raises no signal.
    pub(crate) fn on_heap_transfer(&mut self, call: &Call) -> Reply {
        let [_, buffer, length, ..] = call.arguments;
        let stays_inside = |block: Block| {
            !block.is_freed && buffer >= block.address && buffer.saturating_add(length) <= block.address + block.size
        };
        if self.block_at(call.tid, buffer).is_none_or(stays_inside) {
            return Reply::Pass;
        }
        Reply::Amend(|supervisor, call, result| {
            let fills_buffer = matches!(call.number, libc::SYS_read | libc::SYS_pread64);
            let is_short = (1..call.arguments[2] as i64).contains(&result);
            if result == -i64::from(libc::EFAULT)
                || is_short && (!fills_buffer || has_more_to_read(call, result as u64))
            {
                supervisor.judge_access(call.tid, call.arguments[1] + result.max(0) as u64, fills_buffer);
            }
            Ok(result)
        })
    }
}

fn has_more_to_read(call: &Call, count: u64) -> bool {
    let position = match call.number {
        libc::SYS_pread64 => Some(call.arguments[3] + count),
        _ => procfs::file_position(call.tid, call.int(0)),
    };
    position
        .zip(fs::metadata(call.tid.descriptor_path(call.int(0))).ok())
        .is_some_and(|(position, file)| position < file.len())
}

/// A library can bypass our allocator, as under `RTLD_DEEPBIND`. Only the C library's own uses this mapping.
fn is_from_c_library(tid: Tid, address: u64) -> bool {
    let mappings = procfs::mappings(tid).unwrap_or_default();
    mappings.iter().any(|mapping| mapping.range.contains(&address) && mapping.path.as_os_str() == "[heap]")
}
