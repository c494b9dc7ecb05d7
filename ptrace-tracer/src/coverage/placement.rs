//! Writes a module's traps and trampolines into a process.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, rc::Rc};

use spandrel_context::ModuleId;

use super::{
    arm::Armed,
    covered::{Covered, Traps},
};
use crate::kernel::{PAGE, Tid, page_start, procfs};

/// Near enough for a near jump, and far enough to leave the program's own mappings where they would be.
const BELOW_MODULE: u64 = 1 << 30;
/// For a program at a low address. Its heap grows upwards, but not this far.
const ABOVE_MODULE: u64 = 3 << 29;

/// A covered module in one process.
#[derive(Clone)]
pub(crate) struct Placement {
    pub module: ModuleId,
    pub bias: u64,
    pub(super) armed: Rc<Armed>,
}

impl Placement {
    /// The counters and flags.
    pub(super) fn data(&self) -> Range<u64> {
        self.trampoline_area().start + u64::from(self.armed.plan.counter_offset(0))..self.trampoline_area().end
    }

    pub(crate) fn trampoline_area(&self) -> Range<u64> {
        let start = self.bias.wrapping_add_signed(self.armed.distance);
        start..start + self.armed.trampolines.len() as u64
    }
}

/// Maps `length` bytes for code of ours within a near jump of `near`.
pub(crate) fn map_code_near(tid: Tid, near: u64, length: u64) -> io::Result<u64> {
    let length = length.max(1).next_multiple_of(PAGE);
    let mut start = page_start(if near > 2 * BELOW_MODULE { near - BELOW_MODULE } else { near + ABOVE_MODULE });
    let mappings = procfs::mappings(tid)?;
    for mapping in mappings.iter().rev() {
        if procfs::overlap(&mapping.range, &(start..start + length)) {
            start = mapping.range.start.saturating_sub(length);
        }
    }
    if start.abs_diff(near) > ABOVE_MODULE {
        // Newer sanitizers reserve terabytes just below the libraries, which leaves the room above those.
        let gaps = mappings.windows(2).map(|pair| pair[0].range.end..pair[1].range.start);
        let fitting = gaps.filter(|gap| gap.start.abs_diff(near) <= ABOVE_MODULE && gap.end - gap.start >= length);
        let below_stack = fitting.filter(|gap| gap.end <= 1 << 47).max_by_key(|gap| gap.end - gap.start);
        start = below_stack.ok_or(io::ErrorKind::AddrInUse)?.start;
    }
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    tid.inject(libc::SYS_mmap, &[start, length, (libc::PROT_READ | libc::PROT_EXEC) as u64, flags as u64, u64::MAX])
}

/// Pages that stay as they are stay shared.
fn write_changes(memory: &File, address: u64, old: &[u8], new: &[u8]) -> io::Result<()> {
    let pages = old.chunks(PAGE as usize).zip(new.chunks(PAGE as usize));
    for (address, (old, new)) in (address..).step_by(PAGE as usize).zip(pages) {
        if old != new {
            memory.write_all_at(new, address)?;
        }
    }
    Ok(())
}

/// Changes what the counters started from, and keeps the turns that they have counted since.
fn move_counters(memory: &File, address: u64, old: &[u8], new: &[u8]) -> io::Result<()> {
    if old == new {
        return Ok(());
    }
    let mut now = vec![0; old.len()];
    memory.read_exact_at(&mut now, address)?;
    let values = |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect::<Vec<_>>();
    let changes = values(new).into_iter().zip(values(old)).map(|(new, old)| new.wrapping_sub(old));
    let moved = values(&now).into_iter().zip(changes).map(|(now, change)| now.wrapping_add(change));
    memory.write_all_at(&moved.flat_map(u32::to_le_bytes).collect::<Vec<_>>(), address)
}

impl Placement {
    /// `None` if the module's code in memory is not that of its file.
    pub(super) fn new(
        covered: &mut Covered,
        tid: Tid,
        module: ModuleId,
        bias: u64,
        traps: Traps,
    ) -> io::Result<Option<Placement>> {
        let address = bias.wrapping_add(covered.text().start.into());
        if tid.read(address, covered.text().bytes.len()) != covered.text().bytes {
            return Ok(None);
        }
        let plan = covered.plan(traps);
        let (counters, end) = (u64::from(plan.counter_offset(0)), u64::from(plan.area_bytes()));
        let trampolines = map_code_near(tid, address, end)?;
        tid.inject(
            libc::SYS_mprotect,
            &[trampolines + counters, end - counters, (libc::PROT_READ | libc::PROT_WRITE) as u64],
        )?;
        let armed = covered.armed(module, traps, trampolines.wrapping_sub(bias) as i64);
        let memory = tid.memory()?;
        memory.write_all_at(&armed.trampolines, trampolines)?;
        write_changes(&memory, address, covered.text().bytes, &armed.code)?;
        Ok(Some(Placement { module, bias, armed }))
    }

    /// Says whether anything had to change. The process must not have lifted any trap.
    pub(super) fn rearm(&mut self, covered: &mut Covered, tid: Tid, traps: Traps) -> io::Result<bool> {
        if self.armed.plan.flag_plan.is_some() {
            return Ok(false);
        }
        let armed = covered.armed(self.module, traps, self.armed.distance);
        if Rc::ptr_eq(&armed, &self.armed) {
            return Ok(false);
        }
        let memory = tid.memory()?;
        let address = self.bias.wrapping_add(covered.text().start.into());
        write_changes(&memory, address, &self.armed.code, &armed.code)?;
        let data = (self.data().start - self.trampoline_area().start) as usize;
        let ((old_code, old_counters), (new_code, new_counters)) =
            (self.armed.trampolines.split_at(data), armed.trampolines.split_at(data));
        write_changes(&memory, self.trampoline_area().start, old_code, new_code)?;
        move_counters(&memory, self.data().start, old_counters, new_counters)?;
        self.armed = armed;
        Ok(true)
    }
}
