//! Journals what one shard's workers finish, follows the other shards, and sees when the search is over.
//!
//! A task leaves the frontier in the same record that adds its children. So tasks in queues, in messages and in
//! dead workers are all still in it, and an empty frontier is the end.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use mio::{Events, Poll, Token};
use spandrel_core::partition::{Key, Shard};
use spandrel_core::paths::{Record, Search, Started, Stopped};
use spandrel_journal::Writer;

use super::journals::Journals;
use super::output::{Collector, Written};
use super::subject::Subject;
use super::team::Team;
use crate::folder::{Folder, resume_writing};
use crate::terminal::{self, ProgressLine};
use crate::workers::{Message, StopSignals};

const TICK: Duration = Duration::from_millis(20);
/// Time for which this process did not run, as on a suspended machine, says nothing about the workers.
const LONGEST_TICK: Duration = Duration::from_millis(200);
const SYNC_INTERVAL: Duration = Duration::from_millis(500);
/// Other machines see only what is synced, and wait for it.
const SHARED_SYNC_INTERVAL: Duration = Duration::from_millis(40);
/// For workers to report what they hold.
const STOP_GRACE: Duration = Duration::from_millis(700);
/// A loop without end may have paths without end. So once a path has spent a whole budget, and the search can no longer
/// be complete, it goes on only for this many tests or this long, unless it was given a time.
const TESTS_AFTER_EXHAUSTION: u64 = 5000;
const TIME_AFTER_EXHAUSTION: Duration = Duration::from_secs(20);
/// One thread merges the sorted tests, and cannot keep more than this many busy.
const MAX_WRITERS: u32 = 8;
const SIGNALS: Token = Token(usize::MAX - 1);

pub(super) struct Settings {
    pub(super) shard: Shard,
    pub(super) workers: u32,
    pub(super) time: Option<Duration>,
}

pub(super) struct Coordinator<'a> {
    subject: &'a Subject,
    shard: Shard,
    journals: Journals,
    writer: Writer,
    collector: Collector,
    /// Records of tasks whose parent's record is still on its way from another worker.
    waiting: BTreeMap<u64, Message>,
}

impl<'a> Coordinator<'a> {
    /// Searches until the end or a stop, and writes the tests.
    pub(super) fn run(folder: &'a Folder, subject: &'a Subject, settings: &Settings) -> Result<(Search, Written)> {
        let mut signals = StopSignals::catch()?;
        let mut coordinator = Self::open(folder, subject, settings)?;
        let outcome =
            if coordinator.search().is_finished() { Ok(()) } else { coordinator.supervise(settings, &mut signals) };
        coordinator.writer.sync()?;
        outcome?;
        let mut search = coordinator.search().clone();
        let written =
            coordinator.collector.write(folder, subject, &search, settings.workers.min(MAX_WRITERS) as usize)?;
        let stopped = Stopped { tasks: search.tasks(), summary: written.summary.clone() };
        let record = Record::Stopped(stopped.clone());
        coordinator.writer.append_bytes(record.kind(), &record.encode())?;
        coordinator.writer.sync()?;
        search.stop(stopped);
        Ok((search, written))
    }

    fn open(folder: &'a Folder, subject: &'a Subject, &Settings { shard, workers, .. }: &Settings) -> Result<Self> {
        let locked = Writer::lock(&folder.journal(shard.index))?;
        let mut journals = Journals::read(folder, Some(shard.index))?;
        let name = folder.root().display();
        let mut unix_milliseconds = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64);
        if let Some(last) = journals.latest().map(Search::started) {
            let has_results = journals.searches.values().any(|search| search.tasks() > 0);
            let function = &last.request.options.function;
            ensure!(
                *function == subject.request.options.function || !has_results,
                "{name} holds the paths of `{function}`; choose another output folder"
            );
            let is_running = |&other: &u32| other != shard.index && spandrel_journal::is_locked(&folder.journal(other));
            ensure!(
                last.shard.count == shard.count || !folder.shards()?.iter().any(is_running),
                "{} shards are at work in {name}; join them with the same N in --shard K/N, or stop them first",
                last.shard.count
            );
            if last.identity != subject.identity && has_results {
                terminal::note(
                    "the code or the options have changed, so the earlier tests in this folder are replaced",
                );
            }
            // The order of starts must not depend on the clocks of several machines.
            unix_milliseconds = unix_milliseconds.max(last.unix_milliseconds + 1);
        }
        let mut writer = resume_writing(locked, journals.take_over(shard.index)?)?;
        let started =
            Started { request: subject.request.clone(), identity: subject.identity, shard, workers, unix_milliseconds };
        let record = Record::Started(started.clone());
        writer.append_bytes(record.kind(), &record.encode())?;
        writer.sync()?;
        journals.searches.entry(subject.identity).or_insert_with(|| Search::new(&started)).start(&started);
        let collector = Collector::new(folder, shard.index, subject.identity)?;
        Ok(Self { subject, shard, journals, writer, collector, waiting: BTreeMap::new() })
    }

    fn search(&mut self) -> &mut Search {
        self.journals.searches.get_mut(&self.subject.identity).expect("it was started in `open`")
    }

    fn supervise(&mut self, settings: &Settings, signals: &mut StopSignals) -> Result<()> {
        let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
        signals.register(poll.registry(), SIGNALS)?;
        let mut team = Team::start(self.subject, self.shard, settings.workers, poll.registry().try_clone()?)?;
        team.deliver(self.search().frontier());
        let mut exhausted_since = None;
        let sync_interval = if self.shard.count > 1 { SHARED_SYNC_INTERVAL } else { SYNC_INTERVAL };
        let (start, mut progress) = (Instant::now(), ProgressLine::new());
        let (mut ticked, mut synced) = (start, start);
        while !self.search().is_finished()
            && !signals.arrived()
            && settings.time.is_none_or(|time| start.elapsed() < time)
        {
            if settings.time.is_none() && self.search().exhausted() > 0 {
                let tests = self.search().summary().paths;
                let (then, tests_then) = *exhausted_since.get_or_insert((Instant::now(), tests));
                if then.elapsed() > TIME_AFTER_EXHAUSTION || tests > tests_then + TESTS_AFTER_EXHAUSTION {
                    terminal::note("stopping, because a path has spent its whole budget; -V searches on regardless");
                    break;
                }
            }
            // An interrupted wait is as good as a short one.
            let _ = poll.poll(&mut events, Some(TICK));
            for event in events.iter().filter(|event| event.token() != SIGNALS) {
                self.hear(&mut team, event.token().0)?;
            }
            if ticked.elapsed() >= TICK {
                team.end_hung(ticked.elapsed().min(LONGEST_TICK));
                ticked = Instant::now();
                self.replace_dead(&mut team)?;
                self.follow_shards(&mut team)?;
                progress.update(|| self.progress(start.elapsed()));
            }
            if synced.elapsed() >= sync_interval {
                self.writer.sync()?;
                synced = Instant::now();
            }
        }
        team.request_stop();
        let stopping = Instant::now();
        while !team.has_ended() && stopping.elapsed() < STOP_GRACE {
            let _ = poll.poll(&mut events, Some(TICK));
            (0..team.size()).try_for_each(|index| self.hear(&mut team, index))?;
        }
        Ok(())
    }

    fn hear(&mut self, team: &mut Team, index: usize) -> Result<()> {
        while let Some(message) = team.receive(index)? {
            self.record(team, message)?;
        }
        Ok(())
    }

    /// Only a task of the frontier is journaled, so none is there twice, whatever the workers have repeated.
    fn record(&mut self, team: &mut Team, message: Message) -> Result<()> {
        let (mut ready, shard) = (vec![message], self.shard.index);
        while let Some(message) = ready.pop() {
            let record = Record::decode(message.kind, &message.payload)?;
            let task = match &record {
                Record::Finished(finished) => Some(finished.task),
                Record::SetAside(set_aside) => Some(set_aside.task),
                Record::Baseline(_) if self.search().baseline().is_none() => None,
                _ => continue,
            };
            if let Some(task) = task.filter(|task| !self.search().awaits(*task)) {
                self.waiting.insert(task, message);
                continue;
            }
            self.writer.append_bytes(message.kind, &message.payload)?;
            match record {
                Record::Started(_) | Record::Stopped(_) => {}
                Record::Baseline(baseline) => self.search().set_baseline(baseline),
                Record::SetAside(set_aside) => self.search().set_aside(&set_aside),
                Record::Finished(finished) => {
                    self.search().finish(shard, &finished);
                    team.deliver_oversized(&finished.spawned);
                    ready.extend(finished.spawned.iter().filter_map(|child| self.waiting.remove(&child.id)));
                    self.collector.add(shard, finished)?;
                }
            }
        }
        Ok(())
    }

    fn replace_dead(&mut self, team: &mut Team) -> Result<()> {
        while let Some(index) = team.dead() {
            // The dead worker may have taken tasks whose parents' records are still unread.
            (0..team.size()).try_for_each(|index| self.hear(team, index))?;
            if let Some(set_aside) = team.replace(index)? {
                let record = Record::SetAside(set_aside);
                self.record(team, Message { kind: record.kind(), payload: record.encode().into_vec() })?;
            }
            // It may also have held tasks for any other worker. They drop those that they already have.
            team.deliver(self.search().frontier());
        }
        Ok(())
    }

    fn follow_shards(&mut self, team: &mut Team) -> Result<()> {
        if self.shard.count == 1 {
            return Ok(());
        }
        let mut spawned = Vec::new();
        self.journals.follow(|identity, shard, mut finished| {
            if identity != self.subject.identity {
                return Ok(());
            }
            spawned.append(&mut finished.spawned);
            self.collector.add(shard, finished)
        })?;
        if self.journals.latest().is_some_and(|latest| latest.started().identity != self.subject.identity) {
            bail!("another shard has started with other code or options; give all the same command and compiler");
        }
        let search = self.search();
        team.deliver(spawned.iter().filter(|task| search.awaits(task.id)));
        Ok(())
    }

    fn progress(&mut self, elapsed: Duration) -> String {
        let (shard, search) = (self.shard, self.search());
        let (summary, open) = (search.summary(), search.frontier().len());
        let is_idle = !search.frontier().any(|task| shard.owns(Key(task.id)));
        let waiting = if is_idle { "; waiting for the other shards" } else { "" };
        format!(
            "{} s: {} paths, {} failures, {open} prefixes to go{waiting}",
            elapsed.as_secs(),
            summary.paths,
            summary.failures
        )
    }
}
