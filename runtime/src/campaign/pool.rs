//! The coordinator's side of its workers.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::{Registry, Token};
use spandrel_core::events::{Issued, Job, JobId};
use spandrel_core::schedule::Scheduler;
use spandrel_core::state::Campaign;

use crate::jobs::{self, message};
use crate::program::{checked_limit, hang_limit, recording_limit};
use crate::workers::{Channel, Message, WorkerProcess, clear_leftovers};

/// Added to what a job's runs may take, before a silent worker counts as hung.
const SILENCE_MARGIN: Duration = Duration::from_secs(8);
/// A run that hangs uses all its processor time, for which the tracer waits up to this many times as long.
const STARVED_SLOWDOWN: u32 = 16;
/// Budgets bound an exploration, but z3 does not count all its work.
const EXPLORE_SILENCE: Duration = Duration::from_secs(20);
/// A fresh worker first starts the program and maps its code.
const START_SILENCE: Duration = Duration::from_secs(20);

struct Member {
    process: WorkerProcess,
    channel: Channel,
    job: Option<JobId>,
    heard: Option<Instant>,
    forked: Instant,
    patience: Duration,
}

/// Dropping it ends every worker.
pub(crate) struct Pool {
    members: Vec<Member>,
}

impl Pool {
    pub(crate) fn start(campaign: &Campaign, scheduler: &Scheduler, registry: &Registry) -> Result<Self> {
        let members =
            (0..campaign.stretch().workers as usize).map(|index| Member::fork(index, campaign, scheduler, registry));
        Ok(Self { members: members.collect::<Result<_>>()? })
    }

    pub(crate) fn size(&self) -> usize {
        self.members.len()
    }

    /// Passes a journaled event on, so that every worker's state stays the coordinator's.
    pub(crate) fn broadcast(&mut self, kind: u16, payload: &[u8], assignee: Option<usize>) {
        for (index, member) in self.members.iter_mut().enumerate() {
            member.channel.send(kind, payload);
            if assignee == Some(index) {
                member.channel.send(message::ASSIGN, &[]);
            }
        }
    }

    pub(crate) fn note_assignment(&mut self, index: usize, issued: &Issued, job: &Job) {
        let timeout = Duration::from_millis(issued.timeout_ms);
        let member = &mut self.members[index];
        member.job = Some(issued.id);
        member.heard = member.heard.map(|_| Instant::now());
        member.patience = SILENCE_MARGIN
            + match job {
                Job::Mutate(_) => recording_limit(timeout) * 2,
                Job::Lift(_) | Job::Check(_) => recording_limit(checked_limit(timeout)) * 4,
                Job::Survey(_) => recording_limit(timeout) * STARVED_SLOWDOWN,
                Job::Explore(_) => recording_limit(timeout) * 4 + EXPLORE_SILENCE,
                Job::Triage(_) => hang_limit(timeout) * STARVED_SLOWDOWN,
            };
    }

    /// The job that a worker holds. It is let go as soon as the state says so.
    pub(crate) fn job(&mut self, index: usize, campaign: &Campaign) -> Option<JobId> {
        let job = &mut self.members[index].job;
        *job = job.filter(|job| campaign.is_assigned(*job));
        *job
    }

    /// Frees a worker that has wound up the job with this number, unless it has been given another since.
    pub(crate) fn release(&mut self, index: usize, number: &[u8]) {
        self.members[index].job.take_if(|job| job.0.to_le_bytes() == number);
    }

    pub(crate) fn receive(&mut self, index: usize) -> Option<Message> {
        let member = &mut self.members[index];
        member.channel.receive().inspect(|_| member.heard = Some(Instant::now()))
    }

    pub(crate) fn flush(&mut self) {
        self.members.iter_mut().for_each(|member| member.channel.flush());
    }

    /// Ends the worker if it has died or hung, and says which.
    pub(crate) fn cause_of_loss(&mut self, index: usize) -> Option<String> {
        let member = &mut self.members[index];
        if member.channel.is_closed() {
            return Some(member.process.end().to_owned());
        }
        let silence = member.heard.unwrap_or(member.forked + START_SILENCE).elapsed();
        (member.job.is_some() && silence > member.patience).then(|| {
            member.process.end();
            format!("silent for {} s", silence.as_secs())
        })
    }

    pub(crate) fn replace(
        &mut self,
        index: usize,
        campaign: &Campaign,
        scheduler: &Scheduler,
        registry: &Registry,
    ) -> Result<()> {
        self.members[index].process.end();
        clear_leftovers(self.members.iter().map(|member| &member.process));
        self.members[index] = Member::fork(index, campaign, scheduler, registry)?;
        Ok(())
    }

    pub(crate) fn request_stop(&self) {
        self.members.iter().for_each(|member| member.process.request_stop());
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.members.clear();
        clear_leftovers([]);
    }
}

impl Member {
    fn fork(index: usize, campaign: &Campaign, scheduler: &Scheduler, registry: &Registry) -> Result<Self> {
        let fork = || {
            let (channel, theirs) = Channel::pair()?;
            let process = WorkerProcess::fork(&[theirs.as_raw_fd()], || {
                jobs::serve(campaign.clone(), scheduler.clone(), theirs)
            })?;
            channel.register(registry, Token(index))?;
            std::io::Result::Ok((channel, process))
        };
        let (channel, process) = fork().context("cannot start a worker; try a smaller -j")?;
        Ok(Self { process, channel, job: None, heard: None, forked: Instant::now(), patience: Duration::ZERO })
    }
}
