//! Turns a checked run's faults, and its allocator's reports, into heap errors.

use std::{fs, io};

use spandrel_core::{
    heap_error::{Allocation, HeapError, Misuse},
    outcome::{Ending, Frame},
};

use super::{
    instruction,
    protocol::{Block, Event, LIBRARY_NAME, Layout, State},
};
use crate::{
    binaries::Binaries,
    coverage::Placement,
    kernel::{Tid, procfs},
    syscall::{Call, Reply},
};

/// What is known of one address space's heap.
#[derive(Clone, Default)]
pub(crate) struct HeapView {
    state: Option<State>,
    /// Of the traced block.
    allocated: Vec<Frame>,
    freed: Vec<Frame>,
}

/// A stopped task, with its heap and what it takes to unwind its stack.
pub(crate) struct HeapTask<'a> {
    pub tid: Tid,
    pub view: &'a mut HeapView,
    pub placements: &'a [Placement],
    pub binaries: &'a mut Binaries,
}

impl HeapTask<'_> {
    fn block_at(&self, address: u64) -> Option<Block> {
        self.view.state?.block_at(self.tid, address)
    }

    fn program_frames(&mut self) -> Vec<Frame> {
        let mut frames = self.binaries.stack(self.tid, self.placements).map_or(Vec::new(), |stack| stack.frames);
        frames.drain(..frames.iter().rposition(|frame| frame.module == LIBRARY_NAME).map_or(0, |last| last + 1));
        frames
    }
}

#[derive(Default)]
pub(crate) struct HeapMonitor {
    /// `None` unless the run is checked.
    layout: Option<Layout>,
    /// With the block's number, or 0 if there is no block.
    pub error: Option<(HeapError, u64)>,
    /// Guarded and unguarded blocks.
    pub counts: [u32; 2],
}

/// What a checked run's SIGSEGV turns out to be.
pub(crate) enum Fault {
    HeapError,
    /// Our misaligned block caused it, and the instruction can now run.
    Repaired,
    NotOurs,
}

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

impl HeapMonitor {
    pub(crate) fn new(layout: Option<Layout>) -> Self {
        Self { layout, ..Self::default() }
    }

    pub(crate) fn apply_layout(&self, task: &HeapTask) {
        if let Some((state, layout)) = task.view.state.zip(self.layout) {
            state.apply(task.tid, layout);
        }
    }

    pub(crate) fn count_blocks(&mut self, task: &HeapTask) {
        if let Some(state) = task.view.state {
            self.counts = state.counts(task.tid).max(self.counts);
        }
    }

    fn report(&mut self, task: &mut HeapTask, misuse: Misuse, block: Option<Block>, address: u64) {
        self.count_blocks(task);
        let HeapView { allocated, freed, .. } = task.view.clone();
        let allocation = block.map(|block| Allocation {
            size: block.size,
            offset: address.wrapping_sub(block.address) as i64,
            allocated,
            freed,
        });
        let error = HeapError { misuse, frames: task.program_frames(), allocation };
        self.error.get_or_insert((error, block.map_or(0, |block| block.number)));
    }

    /// Says whether the access is a heap error.
    fn judge_access(&mut self, task: &mut HeapTask, address: u64, is_write: bool) -> bool {
        let block = task.block_at(address);
        let misuse = block.and_then(|block| misuse_of(block, address, is_write));
        misuse.map(|misuse| self.report(task, misuse, block, address)).is_some()
    }

    /// For a SIGSEGV from the processor, which gives no address if alignment is the cause.
    pub(crate) fn on_fault(&mut self, task: &mut HeapTask, address: Option<u64>) -> io::Result<Fault> {
        if self.layout.is_none() {
            return Ok(Fault::NotOurs);
        }
        let (tid, registers) = (task.tid, task.tid.registers()?);
        Ok(match address {
            Some(address) if self.judge_access(task, address, instruction::writes(tid, &registers, address)) => {
                Fault::HeapError
            }
            None if instruction::relax_alignment(tid, registers.rip)? => Fault::Repaired,
            _ => Fault::NotOurs,
        })
    }

    pub(crate) fn on_allocator_call(&mut self, task: &mut HeapTask, call: &Call) -> Reply {
        let (tid, address) = (call.tid, call.arguments[1]);
        match Event::decode(call.arguments[0]) {
            Some(Event::Hello) => {
                task.view.state = Some(State(address));
                self.apply_layout(task);
            }
            Some(Event::Allocated) => task.view.allocated = task.program_frames(),
            Some(Event::Freed) => task.view.freed = task.program_frames(),
            Some(Event::BadFree) if !is_from_c_library(tid, address) => {
                let block = task.block_at(address);
                let is_double = block.is_some_and(|block| block.address == address);
                self.report(task, if is_double { Misuse::DoubleFree } else { Misuse::InvalidFree }, block, address);
                return Reply::End(Ending::Signalled { signal: libc::SIGABRT as u8 });
            }
            Some(Event::BadFree) | None => {}
        }
        Reply::Answer(0)
    }

    /// For a `read` or `write` on a guarded block: at a guard, the kernel stops short and raises no signal.
    pub(crate) fn on_transfer(&self, task: &HeapTask, call: &Call) -> Reply {
        let [_, buffer, length, ..] = call.arguments;
        let stays_inside = |block: Block| {
            !block.is_freed && buffer >= block.address && buffer.saturating_add(length) <= block.address + block.size
        };
        if task.block_at(buffer).is_none_or(stays_inside) { Reply::Pass } else { Reply::Amend }
    }

    pub(crate) fn after_transfer(&mut self, task: &mut HeapTask, call: &Call, result: i64) {
        let fills_buffer = matches!(call.number, libc::SYS_read | libc::SYS_pread64);
        let is_short = (1..call.arguments[2] as i64).contains(&result);
        if result == -i64::from(libc::EFAULT) || is_short && (!fills_buffer || has_more_to_read(call, result as u64)) {
            self.judge_access(task, call.arguments[1] + result.max(0) as u64, fills_buffer);
        }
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
