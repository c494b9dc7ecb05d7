//! The event loop of one stretch: it gives jobs to idle workers, and has what they report journaled and passed on.

use std::time::{Duration, Instant};

use anyhow::Result;
use spandrel_core::events::{Event, JobId, Lost, Notified, StopReason, Stopped, Throttled, Tick};
use spandrel_core::schedule::Phase;
use spandrel_core::state::{Campaign, Effect};
use spandrel_workers::{Message, News, Pool, StopSignals};

use super::Store;
use super::assignments::Assignments;
use super::console::Console;
use super::hook::Hooks;
use super::importer::Importer;
use super::limits::{self, Limits, WIND_UP};
use super::recorder::Recorder;
use crate::folder::alarm_name;
use crate::jobs::{self, message};

const CHORE_INTERVAL: Duration = Duration::from_millis(100);
const TICK_INTERVAL: Duration = Duration::from_secs(1);
const HOOK_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Coordinator {
    recorder: Recorder,
    pool: Pool,
    assignments: Assignments,
    limits: Limits,
    importer: Importer,
    hooks: Hooks,
    console: Console,
    elapsed_before_ms: u64,
    ticked: Instant,
    runs_at_tick: u64,
}

impl Coordinator {
    pub(super) fn new(store: Store, signals: StopSignals, began: Instant) -> Result<Self> {
        let campaign = store.campaign();
        let pool = Pool::new(campaign.stretch().workers as usize, signals)?;
        Ok(Self {
            assignments: Assignments::new(&pool),
            pool,
            limits: Limits::new(began),
            importer: Importer::open(campaign)?,
            hooks: Hooks::default(),
            console: Console::new(campaign),
            elapsed_before_ms: campaign.elapsed_ms(),
            ticked: Instant::now(),
            runs_at_tick: campaign.progress().counts().runs,
            recorder: Recorder::new(store),
        })
    }

    /// Returns why the stretch ended, and the state that it left.
    pub(super) fn run(mut self) -> Result<(StopReason, Campaign)> {
        let outcome = self.work();
        let reason = *outcome.as_ref().unwrap_or(&StopReason::Error);
        let closed = self.tick().and_then(|()| self.record(Stopped { reason })).and_then(|()| self.recorder.settle());
        let Self { pool, mut hooks, recorder, importer, .. } = self;
        importer.close(recorder.campaign());
        drop(pool);
        let campaign = recorder.into_campaign();
        hooks.wait(if reason == StopReason::Signal { WIND_UP } else { HOOK_PATIENCE });
        outcome.and(closed).map(|()| (reason, campaign))
    }

    fn work(&mut self) -> Result<StopReason> {
        (0..self.pool.size()).try_for_each(|worker| self.start_worker(worker))?;
        let mut chores_due = Instant::now();
        loop {
            if chores_due <= Instant::now() {
                chores_due = Instant::now() + CHORE_INTERVAL;
                self.chores()?;
            }
            if self.pool.is_signalled() {
                self.stop(StopReason::Signal);
            } else if let Some(reason) = self.limits.reached(self.recorder.campaign(), self.importer.alarms_of_peers())
            {
                self.stop(reason);
            }
            let is_busy = self.dispatch()?;
            if let Some(reason) = self.limits.end(is_busy) {
                return Ok(reason);
            }
            if !is_busy {
                match limits::reason_when_idle(self.recorder.campaign()) {
                    Some(reason) => self.stop(reason),
                    None => self.console.idle(),
                }
            }
            self.pool.wait(if is_busy || !self.limits.is_stopping() { CHORE_INTERVAL } else { Duration::ZERO })?;
            while let Some(news) = self.pool.receive()? {
                match news {
                    News::Message { worker, message } => self.take(worker, message)?,
                    News::Lost { worker, cause, .. } => self.replace(worker, cause)?,
                }
            }
        }
    }

    fn start_worker(&mut self, worker: usize) -> Result<()> {
        let (campaign, scheduler) = (self.recorder.campaign(), self.recorder.scheduler());
        self.pool.start(worker, &[], |link| jobs::serve(campaign.clone(), scheduler.clone(), link))
    }

    fn job_of(&mut self, worker: usize) -> Option<JobId> {
        self.assignments.job(&mut self.pool, worker, self.recorder.campaign())
    }

    fn stop(&mut self, reason: StopReason) {
        if self.limits.stop(reason) {
            self.pool.request_stop();
            if self.limits.phase() == Some(Phase::Judging) {
                self.console.judging(self.recorder.campaign());
            }
        }
    }

    /// Gives every idle worker a job, if there is one. Returns whether any worker has one.
    fn dispatch(&mut self) -> Result<bool> {
        let (mut phase, mut is_busy) = (self.limits.phase(), false);
        for index in 0..self.pool.size() {
            if let Some(phase) = phase.filter(|_| self.limits.is_overdue()) {
                self.free_for_triage(index, phase)?;
            }
            if self.job_of(index).is_none() {
                match phase.and_then(|phase| self.recorder.scheduler().next(self.recorder.campaign(), phase)) {
                    None => phase = None,
                    Some(issued) => {
                        self.record(issued.clone())?;
                        let campaign = self.recorder.campaign();
                        if let Some(job) = campaign.job(issued.id).filter(|_| campaign.is_assigned(issued.id)) {
                            self.assignments.assign(&mut self.pool, index, &issued, job);
                        }
                    }
                }
            }
            let (job, campaign) = (self.job_of(index), self.recorder.campaign());
            let job = job.and_then(|id| campaign.job(id));
            is_busy |= job.is_some();
            job.into_iter().for_each(|job| self.limits.wait_for(job, campaign));
        }
        Ok(is_busy)
    }

    /// A job that is slow to wind up must not keep a failure from being judged.
    fn free_for_triage(&mut self, worker: usize, phase: Phase) -> Result<()> {
        let (job, campaign) = (self.job_of(worker), self.recorder.campaign());
        let is_in_the_way = job.and_then(|id| campaign.job(id)).is_some_and(|job| !phase.waits_for(job));
        if is_in_the_way && self.recorder.scheduler().next(campaign, phase).is_some() {
            self.assignments.release_if(&mut self.pool, worker, |_| true);
            self.pool.end(worker);
            self.start_worker(worker)?;
        }
        Ok(())
    }

    fn take(&mut self, worker: usize, Message { kind, payload }: Message) -> Result<()> {
        match kind {
            // It may have been given another job since.
            message::WOUND_UP if self.limits.is_stopping() || self.pool.is_signalled() => {
                self.assignments.release_if(&mut self.pool, worker, |job| payload == job.0.to_le_bytes());
            }
            message::WOUND_UP => self.pool.dismiss(worker, "someone else asked it to stop".into()),
            // They all run the old file. The new ones stop the campaign if the build is another.
            message::FILE_REPLACED => {
                let cause = format!("{} was replaced on disk", String::from_utf8_lossy(&payload));
                (0..self.pool.size()).for_each(|worker| self.pool.dismiss(worker, cause.clone()));
            }
            _ => self.take_result(Event::decode(kind, &payload)?)?,
        }
        Ok(())
    }

    fn replace(&mut self, worker: usize, cause: String) -> Result<()> {
        self.console.lost(&cause);
        if let Some(job) = self.job_of(worker) {
            self.record(Lost { job, cause })?;
        }
        self.assignments.release_if(&mut self.pool, worker, |_| true);
        self.start_worker(worker)
    }

    fn take_result(&mut self, mut event: Event) -> Result<()> {
        self.pool.note_progress();
        if let Event::Pages(pages) = &mut event {
            self.recorder.drop_stored_pages(pages);
        }
        self.console.result(&event, self.recorder.campaign());
        self.record(event)
    }

    /// Journals an event, unless the folder has no room for it: then the stretch ends, and a resume does the job again.
    fn record(&mut self, event: impl Into<Event>) -> Result<()> {
        let event = &event.into();
        let payload = event.encode();
        let Some(effects) = self.recorder.record(event, &payload)? else {
            self.stop(StopReason::DiskLimit);
            return Ok(());
        };
        if !event.is_evidence() {
            // So every worker's state stays the coordinator's.
            (0..self.pool.size()).for_each(|worker| self.pool.send(worker, event.kind(), &payload));
        }
        for effect in effects {
            match effect {
                Effect::TestKept(_) | Effect::ExpectationChanged(_) => {}
                Effect::AlarmRaised(id) => {
                    let path = self.recorder.write_alarm(id)?;
                    self.console.alarm(self.recorder.campaign(), id, &path);
                    self.tell_owner()?;
                }
                Effect::JobSetAside(job) => self.console.set_aside(job),
            }
        }
        Ok(())
    }

    fn tell_owner(&mut self) -> Result<()> {
        while let Some(alarm) = self.recorder.campaign().untold_alarm() {
            if let Some(command) = &self.recorder.campaign().stretch().on_alarm {
                self.hooks.start(command, &self.recorder.folder().root().join(alarm_name(alarm)));
            }
            self.record(Notified { alarm })?;
        }
        Ok(())
    }

    fn chores(&mut self) -> Result<()> {
        self.tell_owner()?;
        self.hooks.reap();
        if !self.limits.is_stopping() {
            self.import()?;
        }
        if !self.recorder.campaign().is_throttled()
            && let Some(folder_bytes) = self.recorder.size_near_limit()
        {
            self.console.throttled();
            self.record(Throttled { folder_bytes })?;
        }
        // The journal of an idle campaign does not grow.
        if self.ticked.elapsed() >= TICK_INTERVAL && self.runs_at_tick != self.runs() {
            self.tick()?;
        }
        self.recorder.publish()?;
        self.console.progress(self.recorder.campaign(), self.limits.elapsed());
        Ok(())
    }

    fn runs(&self) -> u64 {
        self.recorder.campaign().progress().counts().runs
    }

    fn tick(&mut self) -> Result<()> {
        (self.ticked, self.runs_at_tick) = (Instant::now(), self.runs());
        self.record(Tick { elapsed_ms: self.elapsed_before_ms + self.limits.elapsed().as_millis() as u64 })
    }

    fn import(&mut self) -> Result<()> {
        let (offers, delivery) = self.importer.gather(self.recorder.folder(), self.recorder.campaign());
        for offer in offers {
            if self.recorder.campaign().progress().would_admit(&offer) {
                self.record(offer)?;
            }
        }
        if let Some(delivery) = delivery.filter(|_| !self.recorder.is_full()) {
            self.recorder.settle()?;
            // Another shard may have taken the same delivery.
            let _ = std::fs::remove_file(delivery);
        }
        Ok(())
    }
}
