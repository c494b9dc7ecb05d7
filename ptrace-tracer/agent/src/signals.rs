//! How the program believes that it takes signals. Any that really comes ends the run, so the kernel is never told.

use crate::{
    linux::{Answer, EINVAL, Failure, address_of_mut, load, load_words, number, require, syscall},
    memory::Memory,
};

const SIGNALS: usize = 64;
const UNBLOCKABLE: u64 = 1 << (9 - 1) | 1 << (19 - 1);
pub(crate) const SET_MASK: u64 = 2;
const DISABLED: u32 = 2;
const NO_STACK: Stack = [0, DISABLED as u64, 0];

/// The kernel's `struct sigaction`, and its `stack_t`.
pub(crate) type Action = [u64; 4];
pub(crate) type Stack = [u64; 3];

/// What each thread has for itself.
#[derive(Clone, Copy)]
pub(crate) struct ThreadSignals {
    pub mask: u64,
    pub stack: Stack,
}

impl ThreadSignals {
    pub(crate) fn for_child(self) -> Self {
        Self { stack: NO_STACK, ..self }
    }
}

#[derive(Clone, Copy)]
struct Settings {
    actions: [Action; SIGNALS],
    mask: u64,
    stack: Stack,
}

pub(crate) struct Signals {
    snapshot: Settings,
    now: Settings,
    is_changed: bool,
}

impl Signals {
    pub(crate) const fn new() -> Self {
        let none = Settings { actions: [[0; _]; _], mask: 0, stack: [0; _] };
        Self { snapshot: none, now: none, is_changed: false }
    }

    /// Must come before the agent sets its own.
    pub(crate) fn set_up(&mut self) -> Result<(), Failure> {
        let Settings { actions, mask, stack } = &mut self.snapshot;
        for (signal, action) in (1..).zip(actions) {
            syscall(number::RT_SIGACTION, [signal, 0, address_of_mut(action), 8])?;
        }
        syscall(number::RT_SIGPROCMASK, [SET_MASK, 0, address_of_mut(mask), 8])?;
        syscall(number::SIGALTSTACK, [0, address_of_mut(stack)])?;
        self.is_changed = true;
        Ok(())
    }

    pub(crate) fn begin_run(&mut self) {
        if core::mem::take(&mut self.is_changed) {
            self.now = self.snapshot;
        }
    }

    pub(crate) fn of_thread(&self) -> ThreadSignals {
        ThreadSignals { mask: self.now.mask, stack: self.now.stack }
    }

    pub(crate) fn switch_to(&mut self, thread: ThreadSignals) {
        (self.now.mask, self.now.stack) = (thread.mask, thread.stack);
    }

    pub(crate) fn set_action(&mut self, memory: &mut Memory, signal: i32, new: u64, old: u64) -> Answer {
        let index = (signal as usize).wrapping_sub(1);
        if index >= SIGNALS || new != 0 && UNBLOCKABLE >> index & 1 == 1 {
            return Err(Failure::Errno(EINVAL));
        }
        let before = self.now.actions[index];
        if new != 0 {
            (self.now.actions[index], self.is_changed) = (load_words(new), true);
            self.now.actions[index][3] &= !UNBLOCKABLE;
        }
        memory.put(old, &before)
    }

    pub(crate) fn set_mask(&mut self, memory: &mut Memory, how: i32, new: u64, old: u64) -> Answer {
        let before = self.now.mask;
        if new != 0 {
            let mask = *[before | load(new), before & !load(new), load(new)]
                .get(how as usize)
                .ok_or(Failure::Errno(EINVAL))?;
            (self.now.mask, self.is_changed) = (mask & !UNBLOCKABLE, true);
        }
        memory.put(old, &[before])
    }

    pub(crate) fn set_stack(&mut self, memory: &mut Memory, new: u64, old: u64) -> Answer {
        const SMALLEST: u64 = 2048;
        let before = self.now.stack;
        if new != 0 {
            let [address, flags, size] = load_words(new);
            let is_disabled = flags as u32 == DISABLED;
            require(is_disabled || flags as u32 == 0 && size >= SMALLEST)?;
            self.now.stack = if is_disabled { NO_STACK } else { [address, 0, size] };
            self.is_changed = true;
        }
        memory.put(old, &before)
    }
}
