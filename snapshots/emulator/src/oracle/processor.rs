//! Running a case on the real processor, with its own stack pointer.

use iced_x86::{Code, Instruction, Register};

use super::{
    case::{Addresses, Case, absolute, assemble},
    world::{WINDOW, World, bytes_of},
};
use crate::native::Scratch;

/// Offsets in the data page: the stack pointer that is not in use, and whether the landing was reached.
const OTHER_STACK: usize = 0;
const LANDED: usize = 8;
const RSP: usize = 4;

pub(super) struct Processor {
    scratch: Scratch,
    pub(super) at: Addresses,
    entry: usize,
}

fn swap_stacks(data: u64) -> Instruction {
    Instruction::with2(Code::Xchg_rm64_r64, absolute(data + OTHER_STACK as u64), Register::RSP).unwrap()
}

impl Processor {
    pub(super) fn new() -> Self {
        let mut scratch = Scratch::new(spandrel_context::PAGE_SIZE).unwrap();
        let data = scratch.data().as_ptr() as u64;
        let landing = scratch.next_address();
        let mark = Instruction::with2(Code::Mov_rm8_imm8, absolute(data + LANDED as u64), 1).unwrap();
        scratch.add(&assemble(&[mark, swap_stacks(data)], landing).unwrap()).unwrap();
        let entry = scratch.next_entry();
        let code = data + (entry + assemble(&[swap_stacks(data)], data).unwrap().len()) as u64;
        Self { scratch, at: Addresses { data, code, landing }, entry }
    }

    /// At most once.
    pub(super) fn load(&mut self, case: &Case) {
        let swap_at = |address| assemble(&[swap_stacks(self.at.data)], address).unwrap();
        let (start, end) = (self.at.data + self.entry as u64, self.at.code + case.code.len() as u64);
        self.scratch.add(&[swap_at(start), case.code.clone(), swap_at(end)].concat()).unwrap();
    }

    /// The world afterwards, and whether a jump was taken. The case must not fault in `world`.
    pub(super) fn run(&mut self, world: &World) -> (World, bool) {
        let (mut state, data) = (world.state.clone(), self.scratch.data());
        data.fill(0);
        data[WINDOW].copy_from_slice(&bytes_of(&world.window));
        data[OTHER_STACK..][..8].copy_from_slice(&state.general[RSP].to_le_bytes());
        // SAFETY: the instruction exists here. Its operands and its stack lie in the data page, and both of its ways
        // out put our stack back and return. A fault ends the test process.
        unsafe { self.scratch.run(self.entry, &mut state) };
        let data = self.scratch.data();
        let words: Vec<u64> = data.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
        state.general[RSP] = words[OTHER_STACK / 8];
        (World { state, window: words[WINDOW.start / 8..WINDOW.end / 8].to_vec() }, data[LANDED] == 1)
    }

    /// The signal that kills a child process that runs the case, if any does.
    pub(super) fn signal(&mut self, world: &World) -> Option<i32> {
        let mut status = 0;
        // SAFETY: the child only computes and allocates, which glibc allows after a fork, and then exits.
        unsafe {
            let child = libc::fork();
            assert!(child >= 0);
            if child == 0 {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::signal(libc::SIGSEGV, libc::SIG_DFL);
                self.run(world);
                libc::_exit(0);
            }
            assert_eq!(libc::waitpid(child, &raw mut status, 0), child);
        }
        libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status))
    }
}
