//! A server's threads, as data.

use super::waits::{Awaited, Wait};
use crate::{
    linux::{Answer, Failure, UNSUPPORTED, number, require, syscall},
    list::List,
    memory::Memory,
    protocol::{self, Decline, HOOK, MAX_THREADS, NO_DEADLINE, Outsider, Registers, Server},
    reader::Reader,
    signals::{Signals, ThreadSignals},
    turn_rules::stack_of_last_look,
};

/// A thread's registers within a call, as the hook lays them out.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(crate) struct Frame {
    vectors: [u8; 256],
    pub arguments: [u64; 6],
    /// The call's number, and then its result.
    pub rax: u64,
    /// `rbx`, `rbp` and `r12` to `r15`.
    others: [u64; 6],
    padding: u64,
    rip: u64,
    rsp: u64,
}

impl Frame {
    /// It fails if the run ends there.
    pub(crate) fn set_result(&mut self, answer: Answer) -> Result<(), Failure> {
        self.rax = match answer {
            Err(Failure::Errno(errno)) => errno.wrapping_neg(),
            other => other?,
        };
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Thread {
    wait: Wait,
    /// Otherwise it has yet to come to the call that it waits in.
    is_entered: bool,
    id: u64,
    /// The base of `fs`, and where its id is cleared when it ends.
    pointer: u64,
    id_word: u64,
    signals: ThreadSignals,
    frame: Frame,
}

#[derive(Clone, Copy)]
pub(super) enum Waiter {
    Live(usize),
    /// It is as in the snapshot.
    Dormant(usize),
    /// Only a fresh process can wake it.
    Outsider,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Release {
    /// It leaves 0 for none, as the agent's state must start as zeros.
    Ready = 1,
    TimedOut,
}

pub(crate) struct Threads {
    snapshot: List<Thread, MAX_THREADS>,
    outsiders: List<Wait, MAX_THREADS>,
    pub(super) has_other_processes: bool,
    is_woken: [bool; MAX_THREADS],
    /// In the order of their first turns.
    live: List<Thread, MAX_THREADS>,
    /// These two count from 1, among the live ones.
    running: usize,
    reader: usize,
    /// The kernel has this one.
    pointer: u64,
    mark: u64,
    first_new_id: u64,
    last_look: u64,
    pub(super) is_taking_last_look: bool,
    spawned: u64,
    /// Why the running thread is let into its call.
    pub(super) release: Option<Release>,
    /// Calls that have looked for input without waiting, since the last wait.
    pub(super) looks: u32,
    /// Since we last spoke.
    pub(super) timeouts: u32,
    /// No wait is over, as the run has only just left a snapshot within its dialogue.
    pub(super) is_settled: bool,
}

fn given_deadline(word: u64) -> Option<u64> {
    (word != NO_DEADLINE).then_some(word)
}

impl Threads {
    pub(crate) const fn new() -> Self {
        Self {
            snapshot: List::new(),
            outsiders: List::new(),
            has_other_processes: false,
            is_woken: [false; _],
            live: List::new(),
            running: 0,
            reader: 0,
            pointer: 0,
            mark: 0,
            first_new_id: 0,
            last_look: 0,
            is_taking_last_look: false,
            spawned: 0,
            release: None,
            looks: 0,
            timeouts: 0,
            is_settled: false,
        }
    }

    pub(crate) fn set_up(&mut self, mark: u64, server: &Server, request: &mut Reader) -> Result<(), Failure> {
        (self.mark, self.first_new_id, self.last_look) = (mark, server.first_new_id, server.last_look);
        for _ in 0..request.word() {
            let thread: protocol::Thread = request.record();
            let Registers { rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r12, r13, r14, r15, rsp, rip, .. } =
                request.record();
            let (arguments, others, is_entered) =
                ([rdi, rsi, rdx, r10, r8, r9], [rbx, rbp, r12, r13, r14, r15], rip == HOOK);
            let rip = if is_entered { rcx } else { rip };
            let mut frame = Frame { vectors: [0; _], arguments, rax, others, padding: 0, rip, rsp };
            request.bytes().copy_into(&mut frame.vectors);
            let awaited = Awaited::of(rax, arguments).unwrap_or(Awaited::Nothing);
            self.snapshot.push(Thread {
                wait: Wait { awaited, deadline: given_deadline(thread.deadline) },
                is_entered,
                id: thread.id,
                pointer: thread.pointer,
                id_word: thread.id_word,
                signals: ThreadSignals { mask: thread.signal_mask, stack: request.words() },
                frame,
            })?;
        }
        self.has_other_processes = server.has_other_processes != 0;
        for _ in 0..request.word() {
            let Outsider { deadline, address, value } = request.record();
            let awaited =
                if address == 0 { Awaited::Nothing } else { Awaited::Change { address, value: value as u32 } };
            self.outsiders.push(Wait { awaited, deadline: given_deadline(deadline) })?;
        }
        Ok(())
    }

    pub(crate) fn are_a_servers(&self) -> bool {
        !self.snapshot.is_empty()
    }

    pub(crate) fn begin_run(&mut self, is_settled: bool) {
        self.live.clear();
        self.is_woken[..self.snapshot.len()].fill(false);
        (self.running, self.reader, self.spawned, self.release) = (0, 0, 0, None);
        (self.looks, self.timeouts, self.is_settled, self.is_taking_last_look) = (0, 0, is_settled, false);
        self.wake(0).ok().expect("none is live");
    }

    fn wake(&mut self, sleeper: usize) -> Result<usize, Failure> {
        self.is_woken[sleeper] = true;
        Ok(self.live.push(self.snapshot[sleeper])?)
    }

    pub(super) fn is_running(&self) -> bool {
        self.running > 0
    }

    /// That of the running one.
    pub(super) fn id(&self) -> u64 {
        self.live[self.running - 1].id
    }

    pub(super) fn waiters(&self) -> impl Iterator<Item = (Waiter, &Wait)> {
        let live = self.live.iter().enumerate().map(|(index, thread)| (Waiter::Live(index), &thread.wait));
        let dormant = self.snapshot.iter().enumerate().filter(|&(index, _)| !self.is_woken[index]);
        live.chain(dormant.map(|(index, thread)| (Waiter::Dormant(index), &thread.wait)))
            .chain(self.outsiders.iter().map(|wait| (Waiter::Outsider, wait)))
    }

    pub(super) fn note_reader(&mut self) {
        self.reader = self.running;
    }

    /// The one that has last read from the connection, unless it has ended.
    pub(super) fn reader(&self) -> Option<(Waiter, Wait)> {
        let index = self.reader.checked_sub(1)?;
        Some((Waiter::Live(index), self.live[index].wait)).filter(|(_, wait)| wait.awaited != Awaited::Never)
    }

    pub(super) fn hold(&mut self, wait: Wait, frame: &Frame, signals: &Signals) {
        let thread = &mut self.live[self.running - 1];
        (thread.wait, thread.is_entered, thread.frame, thread.signals) = (wait, true, *frame, signals.of_thread());
        (self.running, self.looks) = (0, 0);
    }

    /// Says whether the thread is within a call, which is then still to be made.
    pub(super) fn switch_to(
        &mut self,
        waiter: Waiter,
        why: Release,
        frame: &mut Frame,
        signals: &mut Signals,
    ) -> Result<bool, Failure> {
        const SET_FS: u64 = 0x1002;
        let index = match waiter {
            Waiter::Live(index) => index,
            Waiter::Dormant(sleeper) => self.wake(sleeper)?,
            Waiter::Outsider => return Err(Decline::Tasks.into()),
        };
        let thread = &self.live[index];
        if core::mem::replace(&mut self.pointer, thread.pointer) != thread.pointer {
            syscall(number::ARCH_PRCTL, [SET_FS, thread.pointer, 0, 0, 0, self.mark]).map_err(|_| UNSUPPORTED)?;
        }
        signals.switch_to(thread.signals);
        (*frame, self.running) = (thread.frame, index + 1);
        self.release = Some(why).filter(|_| thread.wait.awaited != Awaited::FirstTurn);
        Ok(thread.is_entered)
    }

    /// Ends the run, unless the thread that has waited last is to look at the heap first.
    pub(super) fn end_dialogue(&mut self, frame: &mut Frame) -> Result<(), Failure> {
        if self.last_look == 0 {
            return Err(Failure::Exited(0));
        }
        self.is_taking_last_look = true;
        (frame.rip, frame.rsp, self.running) = (self.last_look, stack_of_last_look(frame.rsp), 1);
        Ok(())
    }

    /// `clone`, as the C library calls it for a thread. That gets its first turn when its parent waits.
    pub(super) fn spawn(&mut self, parent: &Frame, memory: &mut Memory, signals: &Signals) -> Answer {
        /// It shares memory, folders, descriptors, handlers and semaphores, and has a pointer and an id word of its own.
        const OF_A_THREAD: u64 = 0x3d_0f00;
        /// Well below the tracer's cap.
        const MAX_SPAWNED: u64 = 16;
        let [flags, stack, parents_word, id_word, pointer, _] = parent.arguments;
        require(flags == OF_A_THREAD && stack != 0 && self.spawned < MAX_SPAWNED)?;
        let id = self.first_new_id + self.spawned;
        self.spawned += 1;
        self.live.push(Thread {
            wait: Wait { awaited: Awaited::FirstTurn, deadline: None },
            is_entered: false,
            id,
            pointer,
            id_word,
            signals: signals.of_thread().for_child(),
            frame: Frame { rax: 0, rsp: stack, ..*parent },
        })?;
        memory.put(parents_word, &[id as u32]).map(|_| id)
    }

    /// What the running thread waits for once it has ended.
    pub(super) fn exit(&mut self, memory: &mut Memory) -> Result<Wait, Failure> {
        require(self.running > 1)?;
        memory.put(self.live[self.running - 1].id_word, &[0u32])?;
        Ok(Wait { awaited: Awaited::Never, deadline: None })
    }
}
