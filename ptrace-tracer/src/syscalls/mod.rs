//! The system calls that stop for us: each is let through, answered in the kernel's place, or amended afterwards.

mod clock;
mod file_status;
mod files;
mod identity;
mod metadata;
mod pause;
mod policy;
mod sockets;
mod world;

use std::io;

use spandrel_core::outcome::{Ending, Limit};

use crate::{
    kernel::{Loan, Registers, Tid, arguments, set_arguments},
    supervise::{Next, Supervisor},
};
pub(crate) use files::path_argument;
pub(crate) use pause::{Hidden, Pause, Prefix};
pub(crate) use world::World;

/// Results that only tell the kernel to make the call again. See `ERESTARTSYS` in the kernel's errno.h.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

/// A system call in progress.
pub(crate) struct Call {
    pub tid: Tid,
    pub number: i64,
    /// As the program gave them.
    pub arguments: [u64; 6],
    /// As the kernel gets them.
    passed: [u64; 6],
    stack_top: u64,
    loans: Vec<Loan>,
    amendment: Option<Amendment>,
    names_random_device: bool,
}

type Amendment = fn(&mut Supervisor, &Call, i64) -> io::Result<i64>;

pub(crate) enum Reply {
    Pass,
    /// Skip the call, and return this.
    Answer(i64),
    /// Make the call, and then let this function change what it gave.
    Amend(Amendment),
    End(Ending),
}

fn refuse(errno: i32) -> Reply {
    Reply::Answer((-errno).into())
}

impl Call {
    fn new(tid: Tid, registers: &Registers) -> Self {
        let arguments = arguments(registers);
        let number = registers.orig_rax as i64;
        Self {
            tid,
            number,
            arguments,
            passed: arguments,
            stack_top: registers.rsp,
            loans: Vec::new(),
            amendment: None,
            names_random_device: false,
        }
    }

    /// An argument of C type `int`.
    pub(crate) fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    /// Passes a pointer to `bytes` in place of an argument.
    fn substitute(&mut self, index: usize, bytes: &[u8]) {
        if let Some(loan) = self.tid.lend(self.stack_top, bytes) {
            (self.passed[index], self.stack_top) = (loan.address, loan.address);
            self.loans.push(loan);
        }
    }

    /// Fills the buffer that an argument points to, unless that is null, and returns `result`.
    fn answer_with(&self, index: usize, bytes: &[u8], result: i64) -> Reply {
        let is_stored = self.arguments[index] == 0 || self.tid.write(self.arguments[index], bytes);
        if is_stored { Reply::Answer(result) } else { refuse(libc::EFAULT) }
    }
}

impl Supervisor<'_> {
    pub(crate) fn on_filtered(&mut self, tid: Tid) -> io::Result<Next> {
        let mut registers = tid.registers()?;
        let mut call = Call::new(tid, &registers);
        match self.judge(&mut call) {
            Reply::End(ending) => return Ok(Next::End(ending)),
            Reply::Answer(result) => {
                (registers.orig_rax, registers.rax) = (u64::MAX, result as u64);
                tid.set_registers(&registers)?;
                call.passed = call.arguments;
            }
            Reply::Amend(amendment) => call.amendment = Some(amendment),
            Reply::Pass => {}
        }
        if call.passed != call.arguments {
            set_arguments(&mut registers, call.passed);
            tid.set_registers(&registers)?;
        }
        let must_see_end = call.amendment.is_some()
            || call.passed != call.arguments
            || !call.loans.is_empty()
            || self.sees_every_syscall();
        let task = self.family.task(tid);
        task.call = must_see_end.then_some(call);
        Ok(if task.asleep.is_some() { Next::Stay } else { Next::Go })
    }

    pub(crate) fn on_syscall(&mut self, tid: Tid) -> io::Result<Next> {
        if let Some(feed) = &mut self.feed {
            feed.top_up();
        }
        if self.sees_every_syscall() {
            self.budget.excuse_syscall_stop();
        }
        let mut registers = tid.registers()?;
        let Some(mut call) = self.family.task(tid).call.take() else {
            if tid.is_entering_syscall()? {
                if self.has_started_up(registers.orig_rax as i64) {
                    return Ok(Next::AtEntry);
                }
                let call = Call::new(tid, &registers);
                if let Some(pause) = self.order.pause
                    && self.pause_before(pause, &call)?
                {
                    return Ok(Next::AtEntry);
                }
                self.family.task(tid).call = Some(call);
            }
            return Ok(Next::Go);
        };
        self.family.task(tid).is_spawning = false;
        call.loans.drain(..).for_each(|loan| loan.end(tid));
        let original = registers.rax as i64;
        let mut result = original;
        if !RESTARTS.contains(&result) {
            if let Some(amendment) = call.amendment {
                result = amendment(self, &call, result)?;
            }
            if self.reads_randomness {
                self.replace_randomness(&call, result);
            }
            if self.order.observe {
                self.note_refusal(&call, result);
            }
            if self.order.seeks_panic {
                self.look_for_panic(&call);
            }
            self.findings.prefix.note_result(&call, result);
            self.observe(&call, result);
        }
        if result != original || call.passed != call.arguments {
            registers.rax = result as u64;
            set_arguments(&mut registers, call.arguments);
            tid.set_registers(&registers)?;
        }
        Ok(Next::Go)
    }

    fn exit_group(&mut self, call: &Call) -> Reply {
        self.observe(call, 0);
        self.count_blocks(call.tid);
        if self.family.tasks.len() > 1 || call.tid != self.family.root {
            return Reply::Pass;
        }
        // The program may have blocked the signal that tells of a full file.
        if self.host.streams.is_output_full() {
            return Reply::End(Ending::Capped(Limit::Output));
        }
        self.findings.changes.can_be_undone =
            self.snapshot.is_some() && call.tid.has_pending_signal().is_ok_and(|has| !has);
        Reply::End(Ending::Exited { code: call.arguments[0] as u8 })
    }

    /// Refuses a call for confinement's sake, and notes it for the user.
    fn deny(&mut self, what: impl Into<String>, errno: i32) -> Reply {
        const MAX_DENIALS_NOTED: usize = 32;
        let (what, denied) = (what.into(), &mut self.findings.denied);
        if denied.len() < MAX_DENIALS_NOTED && !denied.contains(&what) {
            denied.push(what);
        }
        refuse(errno)
    }
}
