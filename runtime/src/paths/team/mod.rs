//! The workers of one shard: starting them, hearing them, and replacing those that die or hang.

mod peers;
mod vitals;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use mio::{Registry, Token};
use spandrel_context::Task;
use spandrel_core::partition::{Key, Shard};
use spandrel_core::paths::{Record, SetAside};

use super::subject::Subject;
use crate::terminal;
use crate::workers::{Channel, Message, WorkerProcess, clear_leftovers};
use peers::Inboxes;
use vitals::SharedVitals;
use worker::Assignment;

/// Kinds of messages. The others are records for the journal, under their own kinds.
const TASKS: u16 = 1;
const FATAL: u16 = 2;

/// Well above what one query or one run may take.
const SILENCE_WHILE_BUSY: Duration = Duration::from_secs(120);
/// For a worker that is not even given the processor.
const SILENCE_WHILE_STOPPED: Duration = Duration::from_secs(3);
/// A task that has ended this many workers is set aside.
const STRIKES: u32 = 3;
/// With no result in between, and no task to blame.
const MAX_DEATHS_PER_WORKER: u32 = 10;

struct Member {
    process: WorkerProcess,
    channel: Channel,
    vitals: SharedVitals,
    last_pulse: u64,
    silence: Duration,
}

/// Dropping it ends every worker.
pub(super) struct Team<'a> {
    subject: &'a Subject,
    shard: Shard,
    registry: Registry,
    inboxes: Inboxes,
    members: Vec<Member>,
    strikes: BTreeMap<u64, u32>,
    set_aside: BTreeSet<u64>,
    unexplained_deaths: u32,
}

impl<'a> Team<'a> {
    /// Each worker's channel is registered under its index.
    pub(super) fn start(subject: &'a Subject, shard: Shard, workers: u32, registry: Registry) -> Result<Self> {
        let inboxes = Inboxes::new(workers).context("cannot connect the workers; use a smaller -j")?;
        let (strikes, set_aside) = Default::default();
        let mut team =
            Self { subject, shard, registry, inboxes, members: Vec::new(), strikes, set_aside, unexplained_deaths: 0 };
        for index in 0..workers {
            let member = team.fork(index).context("cannot start a worker; use a smaller -j")?;
            team.members.push(member);
        }
        Ok(team)
    }

    fn fork(&self, index: u32) -> Result<Member> {
        let (channel, mut theirs) = Channel::pair()?;
        let vitals = SharedVitals::new()?;
        let Self { subject, shard, inboxes, set_aside, .. } = self;
        let assignment = Assignment { subject, shard: *shard, index, inboxes, vitals: vitals.get(), set_aside };
        let keep: Vec<_> = inboxes.write_ends().chain([inboxes.read_end(index), theirs.as_raw_fd()]).collect();
        let process = WorkerProcess::fork(&keep, || worker::main(&assignment, &mut theirs))?;
        channel.register(&self.registry, Token(index as usize))?;
        Ok(Member { process, channel, vitals, last_pulse: 0, silence: Duration::ZERO })
    }

    /// Gives those of `tasks` that this shard owns to their workers.
    pub(super) fn deliver<'t>(&mut self, tasks: impl IntoIterator<Item = &'t Task>) {
        let mut shares: BTreeMap<u32, Vec<Task>> = BTreeMap::new();
        for task in tasks.into_iter().filter(|task| self.shard.owns(Key(task.id))) {
            shares.entry(Key(task.id).owner(self.inboxes.workers())).or_default().push(task.clone());
        }
        for (index, share) in shares {
            let channel = &mut self.members[index as usize].channel;
            channel.send(TASKS, &crate::workers::encode(&share));
            channel.flush();
        }
    }

    /// Delivers what a worker has spawned and cannot send itself.
    pub(super) fn deliver_oversized(&mut self, spawned: &[Task]) {
        self.deliver(spawned.iter().filter(|task| !peers::fits_datagram(task)));
    }

    pub(super) fn size(&self) -> usize {
        self.members.len()
    }

    /// The worker's next record. An error of its own ends the search.
    pub(super) fn receive(&mut self, index: usize) -> Result<Option<Message>> {
        let channel = &mut self.members[index].channel;
        channel.flush();
        let Some(message) = channel.receive() else { return Ok(None) };
        if message.kind == FATAL {
            bail!("{}", String::from_utf8_lossy(&message.payload));
        }
        if Record::name_of(message.kind) == Some("finished") {
            self.unexplained_deaths = 0;
        }
        Ok(Some(message))
    }

    /// Kills the workers that have been silent for too long, which then count as dead. `time` has passed.
    pub(super) fn end_hung(&mut self, time: Duration) {
        for member in &mut self.members {
            let pulse = member.vitals.get().pulse.load(Relaxed);
            member.silence = if pulse == member.last_pulse { member.silence + time } else { Duration::ZERO };
            member.last_pulse = pulse;
            if member.silence > SILENCE_WHILE_BUSY
                || member.silence > SILENCE_WHILE_STOPPED && member.process.is_stopped()
            {
                member.process.end();
            }
        }
    }

    /// A worker of which everything has been received.
    pub(super) fn dead(&self) -> Option<usize> {
        self.members.iter().position(|member| member.channel.is_closed())
    }

    /// Gives the task that must not be tried again, if there now is one. The new worker has no tasks yet.
    pub(super) fn replace(&mut self, index: usize) -> Result<Option<SetAside>> {
        let member = &mut self.members[index];
        let how = member.process.end().to_owned();
        let how = if member.silence > SILENCE_WHILE_STOPPED {
            format!("silent for {} s", member.silence.as_secs())
        } else {
            how
        };
        terminal::note(format!("worker {index} is lost ({how}); another takes over its work"));
        let task = member.vitals.get().task.load(Relaxed);
        let strikes = self.strikes.entry(task).or_default();
        *strikes += 1;
        let is_to_blame = task != 0 && *strikes >= STRIKES && self.set_aside.insert(task);
        self.unexplained_deaths += u32::from(task == 0);
        if self.unexplained_deaths > MAX_DEATHS_PER_WORKER * self.inboxes.workers() {
            bail!("the workers keep dying ({how}); check the free memory, then go on with `spandrel resume`");
        }
        clear_leftovers(self.members.iter().map(|member| &member.process));
        self.members[index] = self.fork(index as u32)?;
        let reason = format!("a path prefix was set aside after it had ended {STRIKES} workers ({how})");
        Ok(is_to_blame.then_some(SetAside { task, reason }))
    }

    /// The workers report what they hold, and end.
    pub(super) fn request_stop(&self) {
        self.members.iter().for_each(|member| member.process.request_stop());
    }

    pub(super) fn has_ended(&self) -> bool {
        self.members.iter().all(|member| member.channel.is_closed())
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        self.members.clear();
        clear_leftovers([]);
    }
}
