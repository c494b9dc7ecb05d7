//! The code that the fork server and its copies run for us.

use crate::kernel::{PAGE, Registers, word_bytes};

pub(super) const BYTES: u64 = 8 * PAGE;

/// The server waits inside the call, so one resume makes one copy.
#[rustfmt::skip]
pub(super) const FORK_LOOP: &[u8] = &[
    0xb8, libc::SYS_clone as u8, 0, 0, 0,   // next: mov eax, SYS_clone
    0x0f, 0x05,                             //       syscall
    0x85, 0xc0, 0x79, 0xf5,                 //       test eax, eax; jns next
    0xcc, 0xeb, 0xf2,                       //       int3; jmp next
];

pub(super) const RESET_OFFSET: u64 = 16;
/// Makes the calls of the table that `rsp` points into, and goes on with the registers at its end.
#[rustfmt::skip]
pub(super) const RESET: &[u8] = &[
    0x58,                               // next: pop rax
    0x85, 0xc0, 0x78, 0x09,             //       test eax, eax; js done
    0x5f, 0x5e, 0x5a, 0x41, 0x5a,       //       pop rdi; pop rsi; pop rdx; pop r10
    0x0f, 0x05, 0xeb, 0xf2,             //       syscall; jmp next
    0x58, 0x59, 0x5a, 0x5b, 0x5d, 0x5e, 0x5f,       // done: pop rax, rcx, rdx, rbx, rbp, rsi, rdi
    0x41, 0x58, 0x41, 0x59, 0x41, 0x5a, 0x41, 0x5b, //       pop r8 to r11
    0x41, 0x5c, 0x41, 0x5d, 0x41, 0x5e, 0x41, 0x5f, //       pop r12 to r15
    0x9d, 0x5c,                         //       popfq; pop rsp
    0xff, 0x25, 0, 0, 0, 0,             //       jmp [the word after this]
];

/// A system call's number and first four arguments.
pub(super) type Step = [u64; 5];

pub(super) fn table(steps: &[Step], registers: &Registers) -> Vec<u8> {
    let Registers { rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, eflags, rsp, .. } =
        *registers;
    let end = [u64::MAX, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, eflags, rsp];
    word_bytes(&[steps.as_flattened(), &end].concat())
}
