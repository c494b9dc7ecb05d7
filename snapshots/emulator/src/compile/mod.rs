//! Hot blocks become machine code, because an interpreter spends its time on mispredicted dispatch.
//!
//! That code only computes on concrete slots. For memory and for the way to the next block it calls the same functions
//! as the interpreter, and where those decline it hands the operation back. So it changes the speed and nothing else.

mod assembler;
mod calls;
mod operations;

use std::{arch::asm, ops::Range};

use crate::{Machine, ir::Op, native::Scratch};
use assembler::{Assembler, SLOTS_BIAS};

/// Compiling a block takes about as long as interpreting it so many times.
const HOT_ENTRIES: u32 = 100;
/// Making code executable takes two system calls, so hot blocks wait for each other, until one has been entered as
/// often again.
const BLOCKS_PER_BATCH: usize = 32;
/// When these are used up, further blocks stay interpreted.
const CODE_BYTES: usize = 32 << 20;

pub(crate) struct Compiler {
    pub(crate) hot_entries: u32,
    pages: Option<Scratch>,
    /// The `Enter` of each block of the next batch.
    waiting: Vec<u32>,
    /// The address of a return.
    exit: u64,
    /// The work at which the present run ends.
    limit: u64,
}

impl Compiler {
    pub(crate) fn new() -> Self {
        Self { hot_entries: HOT_ENTRIES, pages: None, waiting: Vec::new(), exit: 0, limit: 0 }
    }

    /// No `Heat` may outlive this.
    pub(crate) fn forget(&mut self) {
        self.pages = None;
        self.waiting.clear();
    }

    /// The address of each waiting block's code. `None` if the system gives no room.
    fn compile(&mut self, ops: &[Op], watched: &Range<u64>) -> Option<Vec<u64>> {
        if self.pages.is_none() {
            let mut pages = Scratch::new(CODE_BYTES).ok()?;
            self.exit = pages.next_address();
            pages.add(&[]).ok()?;
            self.pages = Some(pages);
        }
        let pages = self.pages.as_mut()?;
        let mut assembler = Assembler::new(pages.next_address(), self.exit);
        let assemble = |&enter: &u32| {
            let start = assembler.next_address();
            assembler.block(&ops[enter as usize + 1..], enter + 1, watched);
            start
        };
        let starts = self.waiting.iter().map(assemble).collect();
        pages.add(&assembler.finish()).ok().map(|_| starts)
    }
}

impl Machine<'_> {
    /// Enters a hot block, none of whose slots is symbolic. Gives the first operation that is left to the interpreter.
    pub(crate) fn run_hot_block(&mut self, enter: u32, limit: u64) -> u32 {
        let op = &{ self.code.ops[enter as usize] };
        self.enter(op);
        let heat = &mut self.code.heat[op.block()];
        if heat.code == 0 {
            if !std::mem::replace(&mut heat.is_waiting, true) {
                self.compiler.waiting.push(enter);
            }
            let has_waited = heat.entries > self.compiler.hot_entries.saturating_mul(2);
            if has_waited || self.compiler.waiting.len() == BLOCKS_PER_BATCH {
                self.compile_batch();
            }
        }
        match self.code.heat[op.block()].code {
            0 => enter + 1,
            code => self.call_compiled(code, limit),
        }
    }

    #[cold]
    fn compile_batch(&mut self) {
        let starts = self.compiler.compile(&self.code.ops, &self.log.watched_addresses);
        for (index, enter) in self.compiler.waiting.drain(..).enumerate() {
            let heat = &mut self.code.heat[self.code.ops[enter as usize].block()];
            heat.is_waiting = false;
            match &starts {
                Some(starts) => heat.code = starts[index],
                None => heat.entries = 0,
            }
        }
    }

    fn call_compiled(&mut self, code: u64, limit: u64) -> u32 {
        self.compiler.limit = limit;
        let slots = (&raw mut *self.cpu).cast::<u8>().wrapping_add(SLOTS_BIAS);
        let next: u32;
        // SAFETY: `code` is a block from `Assembler`, in pages that live as long as its `Heat`. It touches only the
        // `Cpu` and, through `calls`, the machine, which we borrow mutably; none of those calls moves either. It keeps
        // to the registers named here. After the push and the call the stack is aligned for the calls that it makes.
        unsafe {
            asm!(
                "push rbx", "mov rbx, rsi", "call rax", "pop rbx",
                in("rax") code,
                in("rsi") slots,
                in("r14") &raw mut *self,
                out("r15") next,
                clobber_abi("sysv64"),
            );
        }
        next
    }
}
