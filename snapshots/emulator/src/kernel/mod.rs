//! System calls. Memory, input and output have models; every other call gets the answer that the recorded run got.

mod descriptors;
mod emitted;
mod files;
mod inputs;
mod mappings;
mod messages;
mod names;
mod record;

use std::rc::Rc;

use spandrel_context::{Context, FaultKind, Gpr};

use crate::{AccessError, Machine, Stop, Unsupported, ir::Slot};
use descriptors::Descriptors;
use inputs::Inputs;

const SYSCALL_WORK: u64 = 64;
const ARGUMENTS: [Gpr; 6] = [Gpr::Rdi, Gpr::Rsi, Gpr::Rdx, Gpr::R10, Gpr::R8, Gpr::R9];
const ARCH_SET_FS: u64 = 0x1002;

pub(crate) struct Kernel {
    process: Rc<Process>,
    inputs: Inputs,
    pub(crate) output: Vec<u8>,
    emitted: Option<Vec<crate::Word>>,
}

/// Snapshots share it until a system call changes it.
#[derive(Clone)]
struct Process {
    descriptors: Descriptors,
    has_used_input: bool,
    program_break: u64,
    /// The first recorded call that has not been replayed or passed over.
    next_record: usize,
}

pub(crate) struct Mark {
    process: Rc<Process>,
    output: usize,
}

/// Why a call has no ordinary result.
enum Failure {
    Errno(i32),
    OffRecord,
    /// A real run would end here, at the cap on its memory.
    Capped,
}

impl From<AccessError> for Failure {
    fn from(_: AccessError) -> Self {
        Self::Errno(libc::EFAULT)
    }
}

type Outcome = Result<u64, Failure>;

impl Kernel {
    pub(crate) fn new(context: &Context) -> Self {
        let (descriptors, program_break) = (Descriptors::new(&context.files), context.program_break);
        let process = Process { descriptors, has_used_input: false, program_break, next_record: 0 };
        Self { process: Rc::new(process), inputs: Inputs::default(), output: Vec::new(), emitted: None }
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { process: self.process.clone(), output: self.output.len() }
    }

    pub(crate) fn undo(&mut self, mark: &Mark) {
        self.process.clone_from(&mark.process);
        self.output.truncate(mark.output);
    }

    fn process(&mut self) -> &mut Process {
        Rc::make_mut(&mut self.process)
    }
}

impl Machine<'_> {
    pub(crate) fn syscall(&mut self, at: u64) -> Result<(), Stop> {
        self.work += SYSCALL_WORK;
        let number = self.pin(self.cpu.get(Slot::RAX), "pinned system call") as i64;
        let outcome = match number {
            libc::SYS_exit | libc::SYS_exit_group => return Err(Stop::Exited { code: self.peek(0) as u8 }),
            libc::SYS_kill | libc::SYS_tkill | libc::SYS_tgkill
                if self.peek(if number == libc::SYS_tgkill { 2 } else { 1 }) as i32 == libc::SIGABRT =>
            {
                return Err(Stop::Fault { kind: FaultKind::Abort, at, address: 0 });
            }
            libc::SYS_arch_prctl if self.peek(0) == ARCH_SET_FS => {
                let base = self.take(1);
                self.cpu.set(Slot::FS_BASE, base.into());
                Ok(0)
            }
            _ => {
                let models = [Self::mapping_call, Self::file_call, Self::name_call];
                models.into_iter().find_map(|model| model(self, number)).unwrap_or_else(|| self.replay(number))
            }
        };
        let result = match outcome {
            // The length of a write decides nothing here, so it need not be pinned.
            Ok(length) if number == libc::SYS_write && length == self.peek(2) => self.cpu.get(Slot::RDX),
            Ok(result) => result.into(),
            Err(Failure::Errno(errno)) => (-i64::from(errno) as u64).into(),
            Err(Failure::OffRecord) => return Err(Stop::OffRecord { at, number: number as u32 }),
            Err(Failure::Capped) => return Err(Stop::Unsupported { at, what: Unsupported::TooMuch("memory") }),
        };
        self.cpu.set(Slot::RAX, result);
        // The instruction overwrites these, with its return address and with the flags.
        self.cpu.set(Slot::RCX, at.wrapping_add(2).into());
        self.cpu.set(Slot(Gpr::R11 as u8), (self.cpu.rflags() | crate::cpu::FIXED_FLAGS).into());
        Ok(())
    }

    /// An argument on which the rest of the run will not depend.
    fn peek(&self, argument: usize) -> u64 {
        self.cpu.bits[ARGUMENTS[argument] as usize]
    }

    /// An argument on which it will.
    fn take(&mut self, argument: usize) -> u64 {
        self.pin(self.cpu.get(Slot(ARGUMENTS[argument] as u8)), "pinned argument of a system call")
    }
}
