//! A thread's registers.

use serde::{Deserialize, Serialize};

/// General registers in the processor's own numbering.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[rustfmt::skip]
pub enum Gpr { Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15 }

impl Gpr {
    pub const ALL: [Gpr; 16] = {
        use Gpr::*;
        [Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15]
    };
    /// Where the System V ABI passes integers and pointers.
    pub const ARGUMENTS: [Gpr; 6] = [Gpr::Rdi, Gpr::Rsi, Gpr::Rdx, Gpr::Rcx, Gpr::R8, Gpr::R9];
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// Indexed by `Gpr`.
    pub general: [u64; 16],
    pub rip: u64,
    pub rflags: u64,
    pub fs_base: u64,
    /// ymm0 to ymm15, least significant byte first.
    pub vector: [[u8; 32]; 16],
    pub mxcsr: u32,
    /// The x87 stack is empty at a call, so its control word is all there is to keep.
    pub x87_control: u16,
}
