//! A process with the agent in it. Whatever it writes is checked before it is used.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    os::{fd::AsFd, unix::fs::FileExt},
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use spandrel_agent::protocol::{
    Batch, Decline, OUTCOMES, OUTPUT, OVERDUE, OVERDUE_SIGNAL, Outcome, PROGRESS, REPLY, REQUEST, Record, Reply,
};
use spandrel_core::{events::ForkReason, system_test::SystemTest};

use super::{
    request::{QuickRun, Request},
    server::HeldServer,
    sites::{Hooks, Sites},
    snapshot::{self, Channel},
    written,
};
use crate::{
    coverage::Traps,
    files::changes::Left,
    kernel::{Tid, procfs, word},
    recording::panic,
    target::Target,
    tracee::Tracee,
};

/// The processor time that the agent gets to set itself up, or to give a run up.
const GRACE: Duration = Duration::from_millis(500);
/// However starved it is, a run is given up after its limit and this.
const WALL_GRACE: Duration = Duration::from_secs(4);
const WATCH_INTERVAL_MS: u8 = 1;

pub(crate) enum QuickEnd {
    /// The streams are empty unless they were to be kept.
    Exited {
        code: u8,
        stdout: Vec<u8>,
        stderr: Vec<u8>,
        written: BTreeMap<Vec<u8>, Left>,
    },
    Declined(ForkReason),
}

pub(crate) struct QuickProcess {
    tracee: Tracee,
    channel: Channel,
    hooks: Hooks,
    next_serial: u64,
}

fn damaged() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

fn reason(decline: Decline, detail: u64) -> ForkReason {
    use libc::{SYS_clone, SYS_execve, SYS_fork, SYS_kill, SYS_tgkill, SYS_tkill, SYS_vfork};
    let is_call = |numbers: &[i64]| numbers.contains(&(detail as i64));
    match decline {
        Decline::Trap => ForkReason::NewCoverage,
        Decline::Fault => ForkReason::Failure,
        Decline::Overdue => ForkReason::Slow,
        Decline::Tasks => ForkReason::Tasks,
        Decline::NoRoom => ForkReason::NoRoom,
        Decline::Call if is_call(&[SYS_clone, SYS_fork, SYS_vfork, SYS_execve]) => ForkReason::Tasks,
        Decline::Call if is_call(&[SYS_kill, SYS_tkill, SYS_tgkill, crate::heap::TRACER_CALL]) => ForkReason::Failure,
        Decline::Call => ForkReason::Call(detail.min(MAX_CALL_NUMBER) as u16),
    }
}

/// No call has a higher one, and a program that makes numbers up must not fill `status` with them.
const MAX_CALL_NUMBER: u64 = 511;

impl QuickProcess {
    /// `tracee` is a stopped copy of a fork point, or of that process of a server.
    pub(crate) fn start(target: &Target, mut tracee: Tracee, server: Option<&HeldServer>) -> io::Result<Self> {
        let server = server.map(|server| server.describe(target, &mut tracee)).transpose()?;
        let hooks = Hooks::new(tracee.root())?;
        let channel = snapshot::start_agent(target, tracee.root(), &tracee.world, server)?;
        let mut process = Self { tracee, channel, hooks, next_serial: 1 };
        process.wait(GRACE).map(|()| process)
    }

    pub(crate) fn id(&self) -> Tid {
        self.tracee.root()
    }

    /// Ends early after a run that has taken `limit`. After an error the process is of no more use. It also gives
    /// what so many messages have taken in all the runs.
    pub(super) fn run(
        &mut self,
        target: &mut Target,
        sites: &mut Sites,
        runs: &[QuickRun],
        limit: Duration,
        timed_messages: usize,
    ) -> io::Result<(Vec<QuickEnd>, Duration)> {
        let batch = Batch {
            first_serial: self.next_serial,
            runs: runs.len() as u64,
            clock_seconds: target.clock_seconds,
            is_snapshot_changed: self.update_code(target, sites)?.into(),
            timed_messages: timed_messages as u64,
        };
        self.next_serial += batch.runs;
        self.channel.shared.write_all_at(&Request::of_batch(&batch, runs, target)?.0, REQUEST.start)?;
        self.channel.wake.write_all(&[0])?;
        self.wait(limit)?;

        let bytes = self.read(REPLY, OUTCOMES - REPLY + batch.runs * Outcome::BYTES)?;
        let mut words = (0..bytes.len()).step_by(8).map(|offset| word(&bytes, offset));
        let mut next = || words.next().unwrap_or(0);
        let reply = Reply::read(&mut next);
        if !(1..=batch.runs).contains(&reply.runs) || reply.output_bytes > OUTPUT.end - OUTPUT.start {
            return Err(damaged());
        } else if reply.trapped_site != 0 {
            sites.add(reply.trapped_site, reply.trapped_call);
        }
        let kept = self.read(OUTPUT.start, reply.output_bytes)?;
        let (mut output, serials) = (&kept[..], batch.first_serial..batch.first_serial + reply.runs);
        let end = |(serial, run): (u64, &QuickRun)| {
            self.end_of(Outcome::read(&mut next), serial, run.test, &mut output, sites)
        };
        Ok((serials.zip(runs).map(end).collect::<io::Result<_>>()?, Duration::from_nanos(reply.prefix_time)))
    }

    /// `output` begins with what was kept of the run, and is moved past that.
    fn end_of(
        &mut self,
        outcome: Outcome,
        serial: u64,
        test: &SystemTest,
        output: &mut &[u8],
        sites: &mut Sites,
    ) -> io::Result<QuickEnd> {
        if outcome.seal != outcome.seal_for(serial) {
            return Err(damaged());
        } else if let Some(decline) = Decline::decode(outcome.decline) {
            if decline == Decline::Trap && sites.note_trap(outcome.detail) {
                self.hooks.mark_stale();
            }
            return Ok(QuickEnd::Declined(reason(decline, outcome.detail)));
        }
        let mut stream = |length: u64| output.split_off(..length as usize).ok_or_else(damaged);
        let (code, stdout, stderr) =
            (outcome.detail as u8, stream(outcome.stdout_bytes)?.to_vec(), stream(outcome.stderr_bytes)?.to_vec());
        let written = written::decode(stream(outcome.listing_bytes)?, test).ok_or_else(damaged)?;
        Ok(match code {
            panic::STATUS => QuickEnd::Declined(ForkReason::Failure),
            _ => QuickEnd::Exited { code, stdout, stderr, written },
        })
    }

    fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.channel.shared.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// Lifts the traps on what has been learnt, and hooks new sites. Says whether it wrote anything.
    fn update_code(&mut self, target: &mut Target, sites: &Sites) -> io::Result<bool> {
        let (tid, coverage) = (self.id(), &mut target.binaries.coverage);
        let placements = &mut self.tracee.space().placements;
        if coverage.is_armed(placements, Traps::Unlearnt) && !self.hooks.lag_behind(sites) {
            return Ok(false);
        }
        // Some kernels let only a tracer write to code.
        tid.seize().and_then(|()| tid.interrupt()).and_then(|()| tid.wait())?;
        let memory = tid.memory()?;
        self.hooks.remove(&memory)?;
        coverage.rearm(tid, placements, Traps::Unlearnt)?;
        self.hooks.add(&memory, sites);
        tid.detach().map(|()| true)
    }

    /// Until the agent hands the turn back.
    fn wait(&mut self, limit: Duration) -> io::Result<()> {
        let mut watched: Option<(u64, Duration, Instant)> = None;
        loop {
            if poll(&mut [PollFd::new(self.channel.done.as_fd(), PollFlags::POLLIN)], WATCH_INTERVAL_MS) == Ok(1) {
                return self.channel.done.read_exact(&mut [0]);
            }
            let serial = word(&self.read(PROGRESS, 8)?, 0);
            let used = procfs::processor_time(self.id()).ok_or_else(damaged)?;
            match watched {
                // Otherwise a program that keeps writing there would never be overdue.
                Some((earlier, ..)) if !(earlier..self.next_serial).contains(&serial) => return Err(damaged()),
                Some((same, used_before, since)) if same == serial => {
                    let spent = used.saturating_sub(used_before);
                    if spent > limit + GRACE || since.elapsed() > limit + WALL_GRACE {
                        return Err(io::ErrorKind::TimedOut.into());
                    } else if spent >= limit && self.id().is_ours() {
                        self.channel.shared.write_all_at(&serial.to_le_bytes(), OVERDUE)?;
                        self.id().signal(OVERDUE_SIGNAL);
                    }
                }
                _ => watched = Some((serial, used, Instant::now())),
            }
        }
    }
}
