//! Running a few bytes of code on the real processor, with registers of our choosing.

use std::{arch::asm, io, mem::offset_of, ops::Range};

use memmap2::MmapMut;
use spandrel_context::PAGE_SIZE;

use crate::cpu::X87;

const RET: u8 = 0xc3;
/// The arithmetic flags and the direction. Others, such as the trap flag, would act on us.
const SAFE_FLAGS: u64 = 0xcd5;
/// With these set, no SSE exception traps.
const MXCSR_MASKS: u32 = 0x1f80;

#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct State {
    /// The stack pointer is neither loaded nor stored.
    pub(crate) general: [u64; 16],
    pub(crate) vector: [u64; 64],
    pub(crate) rflags: u64,
    pub(crate) mxcsr: u32,
    pub(crate) x87: X87,
}

/// A page of data, followed by code that can reach it relative to `rip`.
pub(crate) struct Scratch {
    memory: MmapMut,
    used: usize,
}

impl Scratch {
    pub(crate) fn new(code_bytes: usize) -> io::Result<Self> {
        Ok(Self { memory: MmapMut::map_anon(PAGE_SIZE + code_bytes)?, used: 0 })
    }

    pub(crate) fn data(&mut self) -> &mut [u8] {
        &mut self.memory[..PAGE_SIZE]
    }

    /// Where the next code will be, counted from the start of the data.
    pub(crate) fn next_entry(&self) -> usize {
        PAGE_SIZE + self.used
    }

    pub(crate) fn next_address(&self) -> u64 {
        self.memory.as_ptr() as u64 + self.next_entry() as u64
    }

    pub(crate) fn is_nearly_full(&self) -> bool {
        self.next_entry() + PAGE_SIZE > self.memory.len()
    }

    /// Adds `code` and a return, and gives their entry.
    pub(crate) fn add(&mut self, code: &[u8]) -> io::Result<usize> {
        let (entry, end) = (self.next_entry(), self.next_entry() + code.len() + 1);
        if end > self.memory.len() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.protect(entry..end, libc::PROT_READ | libc::PROT_WRITE)?;
        self.memory[entry..end - 1].copy_from_slice(code);
        self.memory[end - 1] = RET;
        let executable = self.protect(entry..end, libc::PROT_READ | libc::PROT_EXEC);
        // Earlier code may share the page, and must be able to run.
        assert!(executable.is_ok() || entry == PAGE_SIZE, "code cannot be made executable again: {executable:?}");
        executable?;
        self.used += end - entry;
        Ok(entry)
    }

    fn protect(&mut self, range: Range<usize>, protection: i32) -> io::Result<()> {
        let pages = &mut self.memory[range.start / PAGE_SIZE * PAGE_SIZE..range.end];
        // SAFETY: these are pages of our own mapping, and `add` makes them writable before it writes there.
        let result = unsafe { libc::mprotect(pages.as_mut_ptr().cast(), pages.len(), protection) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// # Safety
    /// `entry` must come from `add`. With these registers its code must not fault, jump, use the stack pointer or
    /// touch any memory but the data page.
    pub(crate) unsafe fn run(&mut self, entry: usize, state: &mut State) {
        state.x87.defuse();
        state.rflags &= SAFE_FLAGS;
        state.mxcsr = state.mxcsr & 0xffff | MXCSR_MASKS;
        macro_rules! each_vector {
            ($line:literal) => {
                concat!(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n", $line, "\n.endr")
            };
        }
        // SAFETY: the caller vouches for the code. Every register that it can change is declared clobbered or is put
        // back: rbx, rbp, the direction flag, and the control words. `fnsave` leaves the x87 stack empty.
        unsafe {
            asm!(
                // From the top, the stack then holds our control words, whether there is AVX, the code and `state`.
                "push rbx", "push rbp", "push rdi", "push rsi", "push rdx", "push rax",
                "stmxcsr [rsp]", "fnstcw [rsp + 4]",
                "frstor [rdi + {x87}]", "ldmxcsr [rdi + {mxcsr}]",
                each_vector!("movdqu xmm\\n, [rdi + {vector} + 32 * \\n]"),
                "test edx, edx", "jz 2f",
                each_vector!("vmovdqu ymm\\n, [rdi + {vector} + 32 * \\n]"),
                "2:",
                "push qword ptr [rdi + {rflags}]", "popfq",
                "mov rax, [rdi]", "mov rcx, [rdi + 8]", "mov rdx, [rdi + 16]", "mov rbx, [rdi + 24]",
                "mov rbp, [rdi + 40]", "mov rsi, [rdi + 48]",
                ".irp n, 8,9,10,11,12,13,14,15", "mov r\\n, [rdi + 8 * \\n]", ".endr",
                "mov rdi, [rdi + 56]",
                "call qword ptr [rsp + 16]",
                "push rdi", "mov rdi, [rsp + 32]", "pop qword ptr [rdi + 56]",
                "pushfq", "pop qword ptr [rdi + {rflags}]", "cld",
                "mov [rdi], rax", "mov [rdi + 8], rcx", "mov [rdi + 16], rdx", "mov [rdi + 24], rbx",
                "mov [rdi + 40], rbp", "mov [rdi + 48], rsi",
                ".irp n, 8,9,10,11,12,13,14,15", "mov [rdi + 8 * \\n], r\\n", ".endr",
                "cmp dword ptr [rsp + 8], 0", "jz 3f",
                each_vector!("vmovdqu [rdi + {vector} + 32 * \\n], ymm\\n"),
                "vzeroupper",
                "3:",
                each_vector!("movdqu [rdi + {vector} + 32 * \\n], xmm\\n"),
                "fnsave [rdi + {x87}]", "stmxcsr [rdi + {mxcsr}]",
                "ldmxcsr [rsp]", "fldcw [rsp + 4]",
                "add rsp, 32", "pop rbp", "pop rbx",
                vector = const offset_of!(State, vector),
                rflags = const offset_of!(State, rflags),
                mxcsr = const offset_of!(State, mxcsr),
                x87 = const offset_of!(State, x87),
                in("rdi") &raw mut *state,
                in("rsi") self.memory.as_mut_ptr().add(entry),
                in("edx") u32::from(is_x86_feature_detected!("avx")),
                out("r12") _, out("r13") _, out("r14") _, out("r15") _,
                clobber_abi("sysv64"),
            );
        }
        state.x87.defuse();
    }
}
