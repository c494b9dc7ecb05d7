//! The event loop of one stretch. It owns the journal, gives jobs to idle workers and records what they report.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use mio::{Events, Poll, Token};
use spandrel_core::events::{
    Event, Expected, LiftOutcome, Lifted, Lost, Mutated, Notified, PageHash, StopReason, Stopped, TestIndex, Throttled,
    Tick,
};
use spandrel_core::schedule::{self, Phase};
use spandrel_core::state::Effect;

use super::disk::{DiskBudget, folder_bytes};
use super::hook::Hooks;
use super::peers::Peers;
use super::pool::Pool;
use super::remarks::Remarks;
use super::{Store, inbox, outputs};
use crate::jobs::message;
use crate::outside::afl::Exchange;
use crate::workers::{Message, StopSignals};

const SIGNALS: Token = Token(usize::MAX);
const CHORE_INTERVAL: Duration = Duration::from_millis(100);
/// With the time that a sync takes, nothing stays unsynced for a second.
const SYNC_INTERVAL: Duration = Duration::from_millis(600);
const TICK_INTERVAL: Duration = Duration::from_secs(1);
/// How long workers get to report what they have done, once a stop is asked for.
const WIND_UP: Duration = Duration::from_millis(400);
/// How long crashes that were seen may still take to become alarms, once a limit is reached.
const LAST_TRIAGE: Duration = Duration::from_secs(10);
const HOOK_PATIENCE: Duration = Duration::from_secs(10);
/// When this many workers in a row are lost with no result between, the fault is not any one job's.
const MAX_LOSSES_IN_A_ROW: u32 = 64;

pub(super) struct Coordinator {
    store: Store,
    pool: Pool,
    poll: Poll,
    signals: StopSignals,
    disk: DiskBudget,
    peers: Peers,
    afl: Option<Exchange>,
    hooks: Hooks,
    remarks: Remarks,
    pages_stored: HashSet<PageHash>,
    /// Folders are written only for what is synced, or a power loss could leave one that the journal lacks.
    unwritten: BTreeSet<TestIndex>,
    stopping: Option<(StopReason, Instant)>,
    losses_in_a_row: u32,
    began: Instant,
    elapsed_before_ms: u64,
    synced: Instant,
    ticked: (Instant, u64),
}

impl Coordinator {
    pub(super) fn new(store: Store, signals: StopSignals, began: Instant) -> Result<Self> {
        let poll = Poll::new()?;
        signals.register(poll.registry(), SIGNALS)?;
        let campaign = store.campaign();
        Ok(Self {
            pool: Pool::start(campaign, poll.registry())?,
            poll,
            signals,
            disk: DiskBudget::new(&store),
            peers: Peers::default(),
            afl: Exchange::open(campaign)?,
            hooks: Hooks::default(),
            remarks: Remarks::new(campaign),
            pages_stored: HashSet::default(),
            unwritten: BTreeSet::new(),
            stopping: None,
            losses_in_a_row: 0,
            began,
            elapsed_before_ms: campaign.elapsed_ms(),
            synced: Instant::now(),
            ticked: (Instant::now(), campaign.progress().counts().runs),
            store,
        })
    }

    pub(super) fn run(mut self) -> Result<StopReason> {
        let outcome = self.work();
        let reason = *outcome.as_ref().unwrap_or(&StopReason::Error);
        let closed = self.tick().and_then(|()| self.record(Stopped { reason })).and_then(|()| self.settle());
        if let Some(afl) = &mut self.afl {
            afl.give(self.store.campaign());
        }
        let Self { pool, mut hooks, store, .. } = self;
        drop((pool, store));
        hooks.wait(if reason == StopReason::Signal { WIND_UP } else { HOOK_PATIENCE });
        outcome.and_then(|reason| closed.map(|()| reason))
    }

    fn work(&mut self) -> Result<StopReason> {
        let mut events = Events::with_capacity(self.pool.size() + 1);
        let mut chores_due = Instant::now();
        loop {
            if chores_due <= Instant::now() {
                chores_due = Instant::now() + CHORE_INTERVAL;
                self.chores()?;
            }
            self.check_limits();
            let busy = self.dispatch()?;
            match self.stopping {
                Some((reason, deadline)) if !busy || deadline <= Instant::now() => return Ok(reason),
                None if !busy => self.idle(),
                _ => {}
            }
            self.pool.flush();
            let wait = if busy || self.stopping.is_none() { CHORE_INTERVAL } else { Duration::ZERO };
            match self.poll.poll(&mut events, Some(wait)) {
                Err(error) if error.kind() != std::io::ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
            for token in events.iter().map(|event| event.token()).filter(|token| *token != SIGNALS) {
                self.attend(token.0)?;
            }
        }
    }

    fn check_limits(&mut self) {
        let campaign = self.store.campaign();
        let (stretch, progress) = (campaign.stretch(), campaign.progress());
        let is_new = |alarm| !campaign.is_known(alarm);
        let has_alarm = progress.alarms().iter().any(is_new);
        let reason = if self.signals.arrived() {
            StopReason::Signal
        } else if stretch.until_alarm && (has_alarm || self.peers.alarms.iter().any(is_new)) {
            StopReason::Alarm
        } else if stretch.time_limit_ms.is_some_and(|limit| self.began.elapsed() >= Duration::from_millis(limit)) {
            StopReason::Time
        } else {
            return;
        };
        self.stop(reason);
    }

    /// No worker has anything to do.
    fn idle(&mut self) {
        let campaign = self.store.campaign();
        let stretch = campaign.stretch();
        let has_goal = stretch.run_limit.is_some() || stretch.until_alarm;
        if stretch.own_run_limit().is_some_and(|limit| campaign.progress().counts().runs >= limit) {
            self.stop(StopReason::Runs);
        } else if schedule::is_futile(campaign) {
            self.stop(StopReason::NoInputRead);
        } else if campaign.is_throttled() {
            self.stop(StopReason::DiskLimit);
        } else if has_goal && stretch.time_limit_ms.is_none() {
            self.stop(StopReason::NothingLeft);
        } else {
            self.remarks.idle();
        }
    }

    fn stop(&mut self, reason: StopReason) {
        let is_urgent = matches!(reason, StopReason::Signal | StopReason::DiskLimit);
        match self.stopping {
            Some((StopReason::Signal | StopReason::DiskLimit, _)) => {}
            Some(_) if !is_urgent => {}
            _ => {
                self.pool.request_stop();
                self.stopping = Some((reason, Instant::now() + WIND_UP));
            }
        }
    }

    /// Gives every idle worker a job, if there is one. Returns whether any worker has one.
    fn dispatch(&mut self) -> Result<bool> {
        let mut phase = match self.stopping {
            None => Some(Phase::Searching),
            Some((StopReason::Signal | StopReason::DiskLimit, _)) => None,
            Some(_) => Some(Phase::Closing),
        };
        let (mut busy, mut confirming) = (false, false);
        for index in 0..self.pool.size() {
            if self.pool.job(index, self.store.campaign()).is_none() {
                match phase.and_then(|phase| schedule::next(self.store.campaign(), phase)) {
                    None => phase = None,
                    Some(issued) => {
                        self.record_for(&issued.clone().into(), Some(index))?;
                        if let Some(job) = self.store.campaign().job(issued.id) {
                            self.pool.note_assignment(index, &issued, job);
                        }
                    }
                }
            }
            let job = self.pool.job(index, self.store.campaign()).and_then(|id| self.store.campaign().job(id));
            busy |= job.is_some();
            confirming |= job.is_some_and(schedule::is_crash_triage);
        }
        if let Some((StopReason::Time, deadline)) = &mut self.stopping
            && confirming
        {
            let limit = Duration::from_millis(self.store.campaign().stretch().time_limit_ms.unwrap_or(0));
            *deadline = (Instant::now() + WIND_UP).min(self.began + limit + LAST_TRIAGE);
        }
        Ok(busy)
    }

    /// Takes what a worker has sent, and replaces it if it is lost.
    fn attend(&mut self, index: usize) -> Result<()> {
        let mut last_words = None;
        while let Some(Message { kind, payload }) = self.pool.receive(index) {
            match kind {
                message::ALIVE => {}
                message::WOUND_UP if self.stopping.is_some() || self.signals.arrived() => {
                    self.pool.release(index, &payload);
                }
                message::WOUND_UP => last_words = Some("someone else asked it to stop".into()),
                message::CANNOT_START => bail!("{}", String::from_utf8_lossy(&payload)),
                message::FAILED => last_words = Some(String::from_utf8_lossy(&payload).into_owned()),
                _ => self.take_result(Event::decode(kind, &payload)?)?,
            }
        }
        let job = self.pool.job(index, self.store.campaign());
        let Some(cause) = last_words.or_else(|| self.pool.cause_of_loss(index)) else { return Ok(()) };
        self.losses_in_a_row += 1;
        if self.losses_in_a_row > MAX_LOSSES_IN_A_ROW {
            bail!("every worker is lost ({cause}); see `spandrel doctor`");
        }
        self.remarks.lost(&cause);
        if let Some(job) = job {
            self.record(Lost { job, cause })?;
        }
        self.pool.replace(index, self.store.campaign(), self.poll.registry())
    }

    fn take_result(&mut self, mut event: Event) -> Result<()> {
        self.losses_in_a_row = 0;
        if let Event::Pages(record) = &mut event {
            record.pages.retain(|(hash, _)| self.pages_stored.insert(*hash));
        }
        self.remarks.result(&event, self.store.campaign());
        self.record(event)
    }

    fn record(&mut self, event: impl Into<Event>) -> Result<()> {
        self.record_for(&event.into(), None)
    }

    /// Journals an event, unless the folder has no room for it: then the stretch ends, and a resume does the job again.
    fn record_for(&mut self, event: &Event, assignee: Option<usize>) -> Result<()> {
        let payload = event.encode();
        let folder_bytes = self.folder_bytes_for(event);
        if !matches!(event, Event::Tick(_) | Event::Stopped(_) | Event::Notified(_)) {
            if payload.len() as u64 + folder_bytes > self.disk.room(&self.store) {
                self.stop(StopReason::DiskLimit);
                self.disk.close();
            }
            if self.disk.is_closed() {
                return Ok(());
            }
        }
        let effects = self.store.record_encoded(event, &payload)?;
        if !event.is_evidence() {
            self.pool.broadcast(event.kind(), &payload, assignee);
        }
        for effect in effects {
            self.disk.promise(folder_bytes);
            match effect {
                Effect::TestKept(test) | Effect::ExpectationChanged(test) => drop(self.unwritten.insert(test)),
                Effect::AlarmRaised(id) => {
                    self.store.sync()?;
                    let path = outputs::write_alarm(self.store.folder(), self.store.campaign(), id)?;
                    self.remarks.alarm(self.store.campaign(), id, &path);
                    self.tell_owner()?;
                }
                Effect::JobSetAside(job) => self.remarks.set_aside(job),
            }
        }
        Ok(())
    }

    /// What the folder that this event may give rise to would take.
    fn folder_bytes_for(&self, event: &Event) -> u64 {
        let campaign = self.store.campaign();
        let stdout_bytes = |expected: &Option<Expected>| expected.as_ref().map_or(0, |one| one.stdout.len() as u64);
        let (test, is_alarm, stdout) = match event {
            _ if campaign.stretch().max_disk.is_none() => return 0,
            Event::Arrived(arrived) => (&arrived.test, false, 0),
            Event::Surveyed(surveyed) => return stdout_bytes(&surveyed.expected),
            Event::Mutated(Mutated { find: Some(find), .. })
            | Event::Lifted(Lifted { outcome: LiftOutcome::Ran { find: Some(find), .. }, .. }) => {
                (&find.test, false, stdout_bytes(&find.expected))
            }
            Event::Triaged(triaged) => (&triaged.test, true, 0),
            _ => return 0,
        };
        folder_bytes(&outputs::completed(campaign, test, is_alarm), is_alarm) + stdout
    }

    fn tell_owner(&mut self) -> Result<()> {
        while let Some(alarm) = self.store.campaign().untold_alarm() {
            if let Some(command) = &self.store.campaign().stretch().on_alarm {
                self.hooks.start(command, &self.store.folder().root().join(outputs::alarm_name(alarm)));
            }
            self.record(Notified { alarm })?;
        }
        Ok(())
    }

    fn chores(&mut self) -> Result<()> {
        (0..self.pool.size()).try_for_each(|index| self.attend(index))?;
        self.tell_owner()?;
        self.hooks.reap();
        if self.stopping.is_none() {
            self.take_arrivals()?;
        }
        if !self.store.campaign().is_throttled() && self.disk.is_nearly_spent(&self.store) {
            self.remarks.throttled();
            self.record(Throttled { folder_bytes: self.disk.used(&self.store) })?;
        }
        if self.ticked.0.elapsed() >= TICK_INTERVAL && self.ticked.1 != self.store.campaign().progress().counts().runs {
            self.tick()?;
        }
        self.store.flush()?;
        if self.synced.elapsed() >= SYNC_INTERVAL {
            self.settle()?;
        }
        self.remarks.progress(self.store.campaign(), self.began.elapsed());
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.ticked = (Instant::now(), self.store.campaign().progress().counts().runs);
        self.record(Tick { elapsed_ms: self.elapsed_before_ms + self.began.elapsed().as_millis() as u64 })
    }

    /// Syncs the journal, and then writes what follows from it.
    fn settle(&mut self) -> Result<()> {
        self.synced = Instant::now();
        self.store.sync()?;
        for test in std::mem::take(&mut self.unwritten) {
            outputs::write_test(self.store.folder(), self.store.campaign(), test)?;
        }
        let checkpointed = self.store.checkpoint_if_due(self.disk.room(&self.store))?;
        if !self.disk.is_closed() && (checkpointed || self.disk.is_stale()) {
            self.disk = DiskBudget::new(&self.store);
        }
        Ok(())
    }

    /// Seeds from `add`, and tests from other shards and AFL++.
    fn take_arrivals(&mut self) -> Result<()> {
        let (letter, mut offers) = inbox::peek(self.store.folder()).unzip();
        if self.store.campaign().stretch().policy.shard.count > 1 {
            offers.get_or_insert_default().extend(self.peers.read(self.store.folder(), self.store.campaign()));
        }
        if let Some(afl) = &mut self.afl {
            offers.get_or_insert_default().extend(afl.trade(self.store.campaign()));
        }
        for offer in offers.into_iter().flatten() {
            if self.store.campaign().progress().would_admit(&offer) {
                self.record(offer)?;
            }
        }
        if let Some(letter) = letter.filter(|_| !self.disk.is_closed()) {
            self.settle()?;
            // Another shard may have taken the same letter.
            let _ = std::fs::remove_file(letter);
        }
        Ok(())
    }
}
