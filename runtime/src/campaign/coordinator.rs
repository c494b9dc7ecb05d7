//! The event loop of one stretch: it gives jobs to idle workers, and has what they report journaled and passed on.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use mio::{Events, Poll, Token};
use spandrel_core::events::{Event, Lost, Notified, StopReason, Stopped, Throttled, Tick};
use spandrel_core::schedule;
use spandrel_core::state::{Campaign, Effect};

use super::Store;
use super::console::Console;
use super::hook::Hooks;
use super::importer::Importer;
use super::limits::{self, Limits, WIND_UP};
use super::pool::Pool;
use super::recorder::Recorder;
use crate::folder::alarm_name;
use crate::jobs::message;
use crate::workers::{Message, StopSignals};

const SIGNALS: Token = Token(usize::MAX);
const CHORE_INTERVAL: Duration = Duration::from_millis(100);
const TICK_INTERVAL: Duration = Duration::from_secs(1);
const HOOK_PATIENCE: Duration = Duration::from_secs(10);
/// When this many workers in a row are lost with no result between, the fault is not any one job's.
const MAX_LOSSES_IN_A_ROW: u32 = 64;

pub(super) struct Coordinator {
    recorder: Recorder,
    pool: Pool,
    poll: Poll,
    limits: Limits,
    importer: Importer,
    hooks: Hooks,
    console: Console,
    losses_in_a_row: u32,
    elapsed_before_ms: u64,
    ticked: Instant,
    runs_at_tick: u64,
}

impl Coordinator {
    pub(super) fn new(store: Store, signals: StopSignals, began: Instant) -> Result<Self> {
        let poll = Poll::new()?;
        signals.register(poll.registry(), SIGNALS)?;
        let campaign = store.campaign();
        Ok(Self {
            pool: Pool::start(campaign, store.scheduler(), poll.registry())?,
            poll,
            limits: Limits::new(signals, began),
            importer: Importer::open(campaign)?,
            hooks: Hooks::default(),
            console: Console::new(campaign),
            losses_in_a_row: 0,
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
        let mut events = Events::with_capacity(self.pool.size() + 1);
        let mut chores_due = Instant::now();
        loop {
            if chores_due <= Instant::now() {
                chores_due = Instant::now() + CHORE_INTERVAL;
                self.chores()?;
            }
            if let Some(reason) = self.limits.reached(self.recorder.campaign(), self.importer.alarms_of_peers()) {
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
            self.pool.flush();
            let wait = if is_busy || !self.limits.is_stopping() { CHORE_INTERVAL } else { Duration::ZERO };
            match self.poll.poll(&mut events, Some(wait)) {
                Err(error) if error.kind() != std::io::ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
            for token in events.iter().map(|event| event.token()).filter(|token| *token != SIGNALS) {
                self.attend(token.0)?;
            }
        }
    }

    fn stop(&mut self, reason: StopReason) {
        if self.limits.stop(reason) {
            self.pool.request_stop();
        }
    }

    /// Gives every idle worker a job, if there is one. Returns whether any worker has one.
    fn dispatch(&mut self) -> Result<bool> {
        let (mut phase, mut is_busy) = (self.limits.phase(), false);
        for index in 0..self.pool.size() {
            if self.pool.job(index, self.recorder.campaign()).is_none() {
                match phase.and_then(|phase| self.recorder.scheduler().next(self.recorder.campaign(), phase)) {
                    None => phase = None,
                    Some(issued) => {
                        self.record_for(&issued.clone().into(), Some(index))?;
                        if let Some(job) = self.recorder.campaign().job(issued.id) {
                            self.pool.note_assignment(index, &issued, job);
                        }
                    }
                }
            }
            let campaign = self.recorder.campaign();
            let job = self.pool.job(index, campaign).and_then(|id| campaign.job(id));
            is_busy |= job.is_some();
            if job.is_some_and(schedule::is_crash_triage) {
                self.limits.wait_for_triage(campaign);
            }
        }
        Ok(is_busy)
    }

    /// Takes what a worker has sent, and replaces it if it is lost.
    fn attend(&mut self, index: usize) -> Result<()> {
        let mut last_words = None;
        while let Some(Message { kind, payload }) = self.pool.receive(index) {
            match kind {
                message::ALIVE => {}
                message::WOUND_UP if self.limits.is_stopping() || self.limits.is_signalled() => {
                    self.pool.release(index, &payload);
                }
                message::WOUND_UP => last_words = Some("someone else asked it to stop".into()),
                message::CANNOT_START => bail!("{}", String::from_utf8_lossy(&payload)),
                message::FAILED => last_words = Some(String::from_utf8_lossy(&payload).into_owned()),
                _ => self.take_result(Event::decode(kind, &payload)?)?,
            }
        }
        let job = self.pool.job(index, self.recorder.campaign());
        let Some(cause) = last_words.or_else(|| self.pool.cause_of_loss(index)) else { return Ok(()) };
        self.losses_in_a_row += 1;
        if self.losses_in_a_row > MAX_LOSSES_IN_A_ROW {
            bail!("every worker is lost ({cause}); see `spandrel doctor`");
        }
        self.console.lost(&cause);
        if let Some(job) = job {
            self.record(Lost { job, cause })?;
        }
        self.pool.replace(index, self.recorder.campaign(), self.recorder.scheduler(), self.poll.registry())
    }

    fn take_result(&mut self, mut event: Event) -> Result<()> {
        self.losses_in_a_row = 0;
        if let Event::Pages(pages) = &mut event {
            self.recorder.drop_stored_pages(pages);
        }
        self.console.result(&event, self.recorder.campaign());
        self.record(event)
    }

    fn record(&mut self, event: impl Into<Event>) -> Result<()> {
        self.record_for(&event.into(), None)
    }

    /// Journals an event, unless the folder has no room for it: then the stretch ends, and a resume does the job again.
    fn record_for(&mut self, event: &Event, assignee: Option<usize>) -> Result<()> {
        let payload = event.encode();
        let Some(effects) = self.recorder.record(event, &payload)? else {
            self.stop(StopReason::DiskLimit);
            return Ok(());
        };
        if !event.is_evidence() {
            self.pool.broadcast(event.kind(), &payload, assignee);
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
        // A silent worker raises no event.
        (0..self.pool.size()).try_for_each(|index| self.attend(index))?;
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
