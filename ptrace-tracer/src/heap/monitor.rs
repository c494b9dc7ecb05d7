//! Turns a checked run's faults, and its allocator's reports, into heap errors.

use std::{fs, io};

use spandrel_core::{
    heap_error::{Allocation, Guard, HeapError, Misuse},
    outcome::{Ending, Frame},
};

use super::{
    instruction,
    leaks::{self, Roots},
    protocol::{Block, Event, FENCED, LIBRARY_NAME, Layout, State},
};
use crate::{
    binaries::Binaries,
    coverage::Placement,
    kernel::{PAGE, Tid, page_start, procfs},
    syscall::{Call, Reply},
};

const MAX_OPENED_PAGES: u32 = 4096;

/// What is known of one address space's heap.
#[derive(Clone, Default)]
pub(crate) struct HeapView {
    state: Option<State>,
    /// Of the traced block.
    allocated: Vec<Frame>,
    freed: Vec<Frame>,
    /// The stacks of the allocations that a search for leaks has asked for.
    by_serial: Vec<(u64, Vec<Frame>)>,
}

impl HeapView {
    pub(crate) fn apply(&self, tid: Tid, layout: Layout) {
        self.state.iter().for_each(|state| state.apply(tid, layout));
    }

    /// The code that checks a server's blocks as a command's are at its exit, and then calls `exit_group`.
    pub(crate) fn last_look(&self, tid: Tid) -> Option<u64> {
        self.state?.last_look(tid)
    }

    /// For a server that waits for its first client.
    pub(crate) fn end_start_up(&self, tid: Tid) {
        self.state.iter().for_each(|state| state.end_start_up(tid));
    }
}

/// A stopped task, with its heap and what it takes to unwind its stack.
pub(crate) struct HeapTask<'a> {
    pub tid: Tid,
    /// `None` unless the run is checked.
    pub check: Option<HeapCheck<'a>>,
    pub view: &'a mut HeapView,
    pub placements: &'a [Placement],
    pub binaries: &'a mut Binaries,
}

impl HeapTask<'_> {
    fn block_at(&self, address: u64) -> Option<Block> {
        self.view.state?.block_at(self.tid, address)
    }

    /// Returns the next serial number to be told of, or 0.
    fn trace_allocation(&mut self, serial: u64) -> u64 {
        let Some(HeapCheck { sought: Sought::Leaks(serials), .. }) = self.check else { return 0 };
        if serials.contains(&serial) {
            let frames = self.program_frames();
            self.view.by_serial.push((serial, frames));
        }
        serials.iter().copied().find(|&next| next > serial).unwrap_or(0)
    }

    fn program_frames(&mut self) -> Vec<Frame> {
        let mut frames = self.binaries.stack(self.tid, self.placements).map_or(Vec::new(), |stack| stack.frames);
        frames.drain(..frames.iter().rposition(|frame| frame.module == LIBRARY_NAME).map_or(0, |last| last + 1));
        frames
    }
}

/// What a checked run is to stop at. It goes on past any other error.
#[derive(Clone, Copy)]
pub(crate) enum Sought<'a> {
    /// The first error that `passes` does not let by and that is in none of these blocks.
    First {
        passes: &'a dyn Fn(&HeapError) -> bool,
        blocks: &'a [u64],
    },
    Only {
        misuse: Misuse,
        block: u64,
    },
    /// No error, but the blocks that are lost at exit, and the stacks of those with these serial numbers, in order.
    Leaks(&'a [u64]),
    /// Any sign of a bad write or free, and nothing about it.
    Damage,
}

#[derive(Clone, Copy)]
pub(crate) struct HeapCheck<'a> {
    pub layout: Layout,
    pub sought: Sought<'a>,
}

impl Sought<'_> {
    pub(crate) const ANY: Sought<'static> = Sought::First { passes: &|_| false, blocks: &[] };
}

pub(crate) struct Caught {
    pub error: HeapError,
    /// The block's number, or 0 if there is no block.
    pub block: u64,
    /// It was noticed afterwards, so its stack is not that of the write.
    pub is_in_padding: bool,
}

pub(crate) struct Lost {
    pub serial: u64,
    /// Equal for blocks of one size from one place.
    pub place: u64,
    pub size: u64,
    /// Empty unless it was asked for.
    pub allocated: Vec<Frame>,
}

#[derive(Default)]
pub(crate) struct HeapMonitor {
    pub caught: Option<Caught>,
    pub lost: Vec<Lost>,
    /// The side on which a guard would catch what has been done to a canary or a fence.
    pub damaged: Option<Guard>,
    /// A process was too large to be searched for leaks.
    pub has_given_up: bool,
    /// An instruction has faulted on a block that lacks `malloc`'s alignment.
    pub has_misaligned: bool,
    /// Guarded and unguarded blocks.
    pub counts: [u32; 2],
    /// The faults that were let by, each as `rip`, `rsp` and the word there, which is cheaper than its stack.
    passed: Vec<[u64; 3]>,
    opened_pages: u32,
}

/// What a checked run's SIGSEGV turns out to be.
pub(crate) enum Fault {
    HeapError,
    /// The instruction can now run: our misaligned block caused the fault, or it is an error that is let by.
    Repaired,
    /// An error that is let by has gone too far for the rest of the run to mean anything.
    Runaway,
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
    pub(crate) fn apply_layout(&self, task: &HeapTask) {
        task.check.iter().for_each(|check| task.view.apply(task.tid, check.layout));
    }

    pub(crate) fn count_blocks(&mut self, task: &HeapTask) {
        if let Some(state) = task.view.state {
            self.counts = state.counts(task.tid).max(self.counts);
        }
    }

    /// The task's process is about to exit.
    pub(crate) fn find_leaks(&mut self, task: &HeapTask, roots: &Roots) {
        let blocks = task.view.state.and_then(|state| leaks::lost_blocks(task.tid, state, roots));
        self.has_given_up |= blocks.is_none();
        self.lost.extend(blocks.into_iter().flatten().map(|Block { serial, place, size, .. }| {
            let traced = task.view.by_serial.iter().find(|(traced, _)| *traced == serial);
            Lost { serial, place, size, allocated: traced.map_or(Vec::new(), |(_, frames)| frames.clone()) }
        }));
    }

    /// Says whether the run has caught what it seeks.
    fn report(
        &mut self,
        task: &mut HeapTask,
        misuse: Misuse,
        block: Option<Block>,
        address: u64,
        is_in_padding: bool,
    ) -> bool {
        let number = block.map_or(0, |block| block.number);
        let passes = match task.check.map(|check| check.sought) {
            Some(Sought::First { passes, blocks }) if !blocks.contains(&number) => Some(passes),
            Some(Sought::Damage) => {
                self.damaged = Some(Guard::After);
                return true;
            }
            Some(Sought::Only { misuse: sought, block }) if (sought, block) == (misuse, number) => None,
            _ => return false,
        };
        let allocation = block.map(|block| Allocation {
            size: block.size,
            offset: address.wrapping_sub(block.address) as i64,
            allocated: task.view.allocated.clone(),
            freed: task.view.freed.clone(),
        });
        let error = HeapError { misuse, frames: task.program_frames(), allocation };
        if !is_in_padding && passes.is_some_and(|passes| passes(&error)) {
            return false;
        }
        self.count_blocks(task);
        self.caught.get_or_insert(Caught { error, block: number, is_in_padding });
        true
    }

    /// For a SIGSEGV from the processor, which gives no address if alignment is the cause.
    pub(crate) fn on_fault(&mut self, task: &mut HeapTask, address: Option<u64>) -> io::Result<Fault> {
        let Some(check) = task.check else { return Ok(Fault::NotOurs) };
        let (tid, registers) = (task.tid, task.tid.registers()?);
        let Some(address) = address else {
            let is_repaired = instruction::relax_alignment(tid, registers.rip)?;
            self.has_misaligned |= is_repaired;
            return Ok(if is_repaired { Fault::Repaired } else { Fault::NotOurs });
        };
        if FENCED.contains(&address) {
            self.damaged = Some(Guard::After);
        }
        let Some(block) = task.block_at(address) else { return Ok(Fault::NotOurs) };
        let is_write = instruction::writes(tid, &registers, address);
        let Some(misuse) = misuse_of(block, address, is_write) else { return Ok(Fault::NotOurs) };
        let place = [registers.rip, registers.rsp, tid.read_word(registers.rsp).unwrap_or(0)];
        if !self.passed.contains(&place) {
            if self.report(task, misuse, Some(block), address, false) {
                return Ok(Fault::HeapError);
            }
            self.passed.extend(matches!(check.sought, Sought::First { blocks: [], .. }).then_some(place));
        }
        self.opened_pages += 1;
        let is_near = (block.address - PAGE..block.address + block.size + PAGE).contains(&address);
        if !is_near || self.opened_pages > MAX_OPENED_PAGES {
            return Ok(Fault::Runaway);
        }
        // After a stray read, a write is still caught.
        let access = libc::PROT_READ | if is_write { libc::PROT_WRITE } else { 0 };
        tid.inject(libc::SYS_mprotect, &[page_start(address), PAGE, access as u64])?;
        Ok(Fault::Repaired)
    }

    pub(crate) fn on_allocator_call(&mut self, task: &mut HeapTask, call: &Call) -> Reply {
        let (tid, address) = (call.tid, call.arguments[1]);
        let mut has_caught = false;
        match Event::decode(call.arguments[0]) {
            Some(Event::Hello) => {
                task.view.state = Some(State(address));
                self.apply_layout(task);
            }
            Some(Event::Allocated) => task.view.allocated = task.program_frames(),
            Some(Event::Freed) => task.view.freed = task.program_frames(),
            Some(Event::NthAllocated) => return Reply::Answer(task.trace_allocation(address) as i64),
            Some(Event::PaddingWritten) => {
                has_caught = self.report(task, Misuse::WriteAfter, task.block_at(address), address, true);
            }
            Some(Event::DamagedAfter) => (self.damaged, has_caught) = (Some(Guard::After), true),
            Some(Event::DamagedBefore) => (self.damaged, has_caught) = (Some(Guard::Before), true),
            Some(Event::BadFree) if !is_from_c_library(tid, address) => {
                let block = task.block_at(address);
                let is_double = block.is_some_and(|block| block.address == address);
                let misuse = if is_double { Misuse::DoubleFree } else { Misuse::InvalidFree };
                has_caught = self.report(task, misuse, block, address, false);
            }
            Some(Event::BadFree) | None => {}
        }
        if has_caught { Reply::End(Ending::Signalled { signal: libc::SIGABRT as u8 }) } else { Reply::Answer(0) }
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
            let address = call.arguments[1] + result.max(0) as u64;
            let block = task.block_at(address);
            if let Some(misuse) = block.and_then(|block| misuse_of(block, address, fills_buffer)) {
                self.report(task, misuse, block, address, false);
            }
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
