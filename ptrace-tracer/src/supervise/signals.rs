//! Signals on their way to the program.

use std::io;

use libc::{SIGABRT, SIGBUS, SIGCHLD, SIGCONT, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGURG, SIGWINCH, SIGXFSZ};
use spandrel_core::outcome::{Ending, Limit, Stack};

use super::{Next, Supervisor};
use crate::{
    backtrace,
    kernel::{Tid, procfs, word},
};

pub(super) const CRASHES: [i32; 7] = [SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS];
const HARMLESS: [i32; 4] = [SIGCHLD, SIGCONT, SIGURG, SIGWINCH];

/// Offsets in `siginfo_t`. The sender's id and the faulting address share a place.
const CODE: usize = 8;
const SENDER_OR_ADDRESS: usize = 16;

impl Supervisor<'_> {
    pub(super) fn on_signal(&mut self, tid: Tid, signal: i32) -> io::Result<Next> {
        let mut info = tid.signal_info()?;
        let code = word(&info, CODE) as i32;
        if code == libc::SI_KERNEL {
            let handled = match signal {
                SIGTRAP => self.on_trap(tid)?,
                SIGSEGV => self.answer_time_stamp(tid)?,
                _ => None,
            };
            if let Some(next) = handled {
                return Ok(next);
            }
        }
        if signal == SIGSEGV
            && let Some(next) = self.pause_at_fault(tid, word(&info, SENDER_OR_ADDRESS))?
        {
            return Ok(next);
        }
        if signal == SIGSEGV
            && code > 0
            && self.order.heap.is_some()
            && let Some(next) =
                self.on_heap_fault(tid, (code != libc::SI_KERNEL).then(|| word(&info, SENDER_OR_ADDRESS)))?
        {
            return Ok(next);
        }
        self.snapshot = None;
        if signal == SIGXFSZ {
            let limit = if self.host.streams.is_output_full() { Limit::Output } else { Limit::FileSize };
            self.findings.stack = Some(self.stack(tid)?);
            return Ok(Next::End(Ending::Capped(limit)));
        }

        let was_sent = matches!(code, libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE);
        if was_sent || signal == SIGCHLD {
            let sender = Tid(word(&info, SENDER_OR_ADDRESS) as i32);
            info[SENDER_OR_ADDRESS..][..4].copy_from_slice(&self.family.world.shown_id(sender).to_le_bytes());
            tid.set_signal_info(&info)?;
        }
        let is_crash = CRASHES.contains(&signal);
        if is_crash && !was_sent {
            self.leave_trampoline(tid)?;
        }
        if is_crash || !HARMLESS.contains(&signal) && !procfs::catches_signal(tid, signal) {
            // A handler that reports a crash and raises it again must not hide where it happened.
            let is_repeat =
                was_sent && self.family.process(tid).signalled.as_ref().is_some_and(|(last, _)| *last == signal);
            if !is_repeat {
                let is_access = matches!(signal, SIGSEGV | SIGBUS) && !was_sent && code != libc::SI_KERNEL;
                let fault_address = is_access.then(|| word(&info, SENDER_OR_ADDRESS));
                self.family.process(tid).signalled = Some((signal, Stack { fault_address, ..self.stack(tid)? }));
            }
        }
        Ok(Next::Deliver(signal))
    }

    /// A handler may look the faulting instruction up, as Go's and the C++ unwinder do.
    fn leave_trampoline(&mut self, tid: Tid) -> io::Result<()> {
        let mut registers = tid.registers()?;
        let placements = &self.family.space(tid).placements;
        let original = self.host.coverage.original_address(placements, registers.rip);
        if original != registers.rip {
            self.host.coverage.uncover(tid, placements, original)?;
            registers.rip = original;
            tid.set_registers(&registers)?;
        }
        Ok(())
    }

    pub(crate) fn stack(&mut self, tid: Tid) -> io::Result<Stack> {
        let mut registers = tid.registers()?;
        registers.rip = self.host.coverage.original_address(&self.family.space(tid).placements, registers.rip);
        Ok(Stack { frames: backtrace::frames(tid, &registers, &mut self.host.images)?, fault_address: None })
    }

    /// `rdtsc` and `rdtscp` are made to fault, and read the run's own clock.
    fn answer_time_stamp(&mut self, tid: Tid) -> io::Result<Option<Next>> {
        let mut registers = tid.registers()?;
        match tid.read(registers.rip, 3)[..] {
            [0x0f, 0x31, ..] => registers.rip += 2,
            [0x0f, 0x01, 0xf9] => (registers.rip, registers.rcx) = (registers.rip + 3, 0),
            _ => return Ok(None),
        }
        let cycles = self.family.world.read_clock().as_nanos() as u64;
        (registers.rdx, registers.rax) = (cycles >> 32, cycles & u64::from(u32::MAX));
        tid.set_registers(&registers)?;
        Ok(Some(Next::Go))
    }
}
