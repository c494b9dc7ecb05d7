//! A server's quick runs. Its threads take turns on the process's one, in the order that the tracer would give them.

mod calls;
mod threads;
mod waits;

use crate::{
    calls::Process,
    files::Kind,
    linux::{EAGAIN, ETIMEDOUT, Failure, MSG_DONTWAIT, MSG_PEEK},
    protocol::Decline,
    turn_rules::{LOOKS_OF_A_WAIT, NAPS, ReadersWait},
};
pub(crate) use calls::handler;
pub(crate) use threads::{Frame, Threads};
use threads::{Release, Waiter};
use waits::{Awaited, Wait};

const CLONE: u64 = 56;
const EXIT: u64 = 60;
const GETTID: u64 = 186;
const EXIT_GROUP: u64 = 231;

pub(crate) fn serves(number: u64, arguments: [u64; 6]) -> bool {
    [CLONE, EXIT].contains(&number) || Awaited::of(number, arguments).is_some() || handler(number, arguments).is_some()
}

pub(crate) struct Turns<'a> {
    pub process: &'a mut Process,
    pub threads: &'a mut Threads,
}

impl Turns<'_> {
    /// Makes the call in `frame`, and leaves there the thread that goes on, which may be another.
    pub(crate) fn serve(&mut self, frame: &mut Frame) -> Result<(), Failure> {
        loop {
            if self.threads.is_running() && self.call_or_hold(frame)? {
                return Ok(());
            }
            let Some((waiter, why)) = self.next_turn()? else { return self.threads.end_dialogue(frame) };
            if !self.threads.switch_to(waiter, why, frame, &mut self.process.signals)? {
                return Ok(());
            }
        }
    }

    /// Says whether the thread goes on.
    fn call_or_hold(&mut self, frame: &mut Frame) -> Result<bool, Failure> {
        let (number, arguments, release) = (frame.rax, frame.arguments, self.threads.release.take());
        let awaited = Awaited::of(number, arguments);
        let wait = match awaited {
            _ if number == EXIT => Some(self.threads.exit(&mut self.process.memory)?),
            _ if number == EXIT_GROUP && self.threads.has_other_processes && !self.threads.is_taking_last_look => {
                return Err(Decline::Tasks.into());
            }
            _ if release.is_some() => None,
            Some(awaited @ Awaited::Input(descriptor)) if waits::takes_input(number) => {
                self.wait_for_input(descriptor, frame).map(|deadline| Wait { awaited, deadline })
            }
            Some(awaited) => {
                let deadline = waits::deadline(&self.process.world, number, arguments)?;
                let only_looks = deadline.is_some_and(|deadline| deadline <= self.process.world.elapsed);
                (!only_looks || self.has_looked_enough()).then_some(Wait { awaited, deadline })
            }
            None => None,
        };
        if let Some(wait) = wait {
            self.threads.hold(wait, frame, &self.process.signals);
            return Ok(false);
        }
        if waits::is_read(number) && self.process.files.kind(arguments[0]) == Some(Kind::Connection) {
            self.process.files.dialogue.standing.note_read(waits::read_flags(number, arguments) & MSG_PEEK != 0);
            self.threads.note_reader();
        }
        let answer = match awaited {
            Some(Awaited::Change { .. }) => {
                Err(Failure::Errno(if release == Some(Release::Ready) { EAGAIN } else { ETIMEDOUT }))
            }
            Some(Awaited::Nothing) => waits::time_out(number),
            _ if number == GETTID => Ok(self.threads.id()),
            _ if number == CLONE => self.threads.spawn(frame, &mut self.process.memory, &self.process.signals),
            _ => self.process.answer(handler(number, arguments), arguments),
        };
        frame.set_result(answer).map(|()| true)
    }

    fn has_looked_enough(&mut self) -> bool {
        self.threads.looks += 1;
        self.threads.looks >= LOOKS_OF_A_WAIT
    }

    /// The deadline of the wait that a read or an `accept` is, if it is one.
    fn wait_for_input(&mut self, descriptor: u64, frame: &Frame) -> Option<Option<u64>> {
        let kind = self.process.files.kind(descriptor).filter(|kind| !kind.is_file())?;
        if kind == Kind::Connection && self.process.files.dialogue.standing.has_input() {
            return None;
        }
        let may_block =
            waits::read_flags(frame.rax, frame.arguments) & MSG_DONTWAIT == 0 && self.process.files.blocks(descriptor);
        (may_block || self.has_looked_enough()).then_some((!may_block).then_some(self.process.world.elapsed))
    }

    /// All threads wait. `None` if the dialogue is over.
    fn next_turn(&mut self) -> Result<Option<(Waiter, Release)>, Failure> {
        loop {
            if !core::mem::take(&mut self.threads.is_settled)
                && let Some(waiter) = self.first_ready()?
            {
                return Ok(Some((waiter, Release::Ready)));
            }
            if self.threads.has_other_processes && self.process.files.dialogue.is_open_to_others() {
                return Err(Decline::Tasks.into());
            }
            self.process.files.take_replies();
            let reader = self.threads.reader();
            if let Some((waiter, Wait { awaited: Awaited::Nothing, deadline: Some(deadline) })) = reader
                && self.threads.timeouts < NAPS
            {
                return Ok(Some(self.end_wait(waiter, deadline)));
            } else if self.process.files.dialogue.standing.is_our_turn() && self.process.files.speak()? {
                self.threads.timeouts = 0;
                match reader {
                    Some((waiter, Wait { awaited: Awaited::Input(descriptor), .. }))
                        if self.process.files.kind(descriptor) == Some(Kind::Connection) =>
                    {
                        return Ok(Some((waiter, Release::Ready)));
                    }
                    _ => continue,
                }
            }
            let standing = self.process.files.dialogue.standing;
            let is_deaf = || !self.threads.waiters().any(|(_, wait)| wait.awaited.is_input());
            let is_stuck = reader.is_some_and(|(_, wait)| standing.is_stuck(readers_wait(wait), is_deaf));
            let timed = self.threads.waiters().filter_map(|(waiter, wait)| Some((waiter, wait.deadline?)));
            return match timed.min_by_key(|&(_, deadline)| deadline) {
                Some((waiter, deadline)) if self.threads.timeouts < standing.patience(is_stuck) => {
                    Ok(Some(self.end_wait(waiter, deadline)))
                }
                _ if is_stuck => Err(Decline::Fault.into()),
                _ => Ok(None),
            };
        }
    }

    /// The tracer looks at words in memory before it looks at descriptors.
    fn first_ready(&self) -> Result<Option<Waiter>, Failure> {
        if let Some((waiter, _)) = self.threads.waiters().find(|(_, wait)| wait.awaited.is_over_in_memory()) {
            return Ok(Some(waiter));
        }
        for (waiter, wait) in self.threads.waiters() {
            if wait.awaited.has_events(&self.process.files)? {
                return Ok(Some(waiter));
            }
        }
        Ok(None)
    }

    fn end_wait(&mut self, waiter: Waiter, deadline: u64) -> (Waiter, Release) {
        self.threads.timeouts += 1;
        self.process.world.elapsed = self.process.world.elapsed.max(deadline);
        (waiter, Release::TimedOut)
    }
}

fn readers_wait(wait: Wait) -> ReadersWait {
    match wait.deadline {
        _ if wait.awaited.is_input() => ReadersWait::Input,
        None => ReadersWait::Endless,
        Some(_) => ReadersWait::Other,
    }
}
