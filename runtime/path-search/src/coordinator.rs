//! The event loop of one shard. It journals what its workers finish, and follows the other shards.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use spandrel_context::PathGoal;
use spandrel_core::partition::Shard;
use spandrel_core::paths::{
    Action, Dispatcher, Finished, Record, Report, Request, Routing, Search, Started, Stop, Stopped, Summary,
};
use spandrel_journal::{Shards, TornTail, Writer};
use spandrel_workers::{Message, News, Pool, StopSignals, encode};

use crate::inboxes::Inboxes;
use crate::journals::{Identity, Journals};
use crate::worker::{TASKS, Worker};

const TICK: Duration = Duration::from_millis(20);
const SYNC_INTERVAL: Duration = Duration::from_millis(500);
/// Other machines see only what is synced, and wait for it.
const SHARED_SYNC_INTERVAL: Duration = Duration::from_millis(40);
/// Well above what one query or one run may take.
const PATIENCE: Duration = Duration::from_secs(120);
/// For workers to report what they hold.
const STOP_GRACE: Duration = Duration::from_millis(700);

#[derive(Clone, Copy)]
pub struct Settings {
    pub shard: Shard,
    pub workers: u32,
    pub time: Option<Duration>,
}

pub enum Notice<'a> {
    /// A task is in this shard's journal or in another's.
    Finished {
        shard: u32,
        finished: Finished,
    },
    WorkerLost {
        worker: usize,
        cause: &'a str,
    },
    Progress {
        search: &'a Search,
        elapsed: Duration,
    },
}

pub struct Coordinator {
    settings: Settings,
    identity: Identity,
    journals: Journals,
    writer: Writer,
    /// What a crash had left unfinished, and is now cut off.
    pub torn_tail: Option<TornTail>,
    /// The folder holds tests of other code or options.
    pub replaces_tests: bool,
}

impl Coordinator {
    /// Becomes the shard's writer, and starts or resumes the search with this `identity`. `assumed` and `goals` are of
    /// the build.
    pub fn open(
        shards: &Shards,
        request: &Request,
        identity: Identity,
        assumed: &[String],
        goals: Vec<PathGoal>,
        settings: Settings,
    ) -> Result<Self> {
        let (Settings { shard, workers, .. }, name) = (settings, shards.root().display());
        let lock = Writer::lock(&shards.journal(shard.index))?;
        let mut journals = Journals::read(shards, Some(shard.index))?;
        let mut unix_milliseconds = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64);
        let mut replaces_tests = false;
        if let Some(last) = journals.latest().map(Search::started) {
            let has_results = journals.searches.values().any(|search| search.tasks() > 0);
            let function = &last.request.options.function;
            ensure!(
                *function == request.options.function || !has_results,
                "{name} holds the paths of `{function}`; choose another output folder"
            );
            let is_running = |&other: &u32| other != shard.index && spandrel_journal::is_locked(&shards.journal(other));
            ensure!(
                last.shard.count == shard.count || !shards.list()?.iter().any(is_running),
                "{} shards are at work in {name}; join them with the same N in --shard K/N, or stop them first",
                last.shard.count
            );
            replaces_tests = last.identity != identity && has_results;
            // The order of starts must not depend on the clocks of several machines.
            unix_milliseconds = unix_milliseconds.max(last.unix_milliseconds + 1);
        }
        let (writer, torn_tail) = lock.resume(journals.take_over(shard.index)?)?;
        let started = Started {
            request: request.clone(),
            identity,
            shard,
            workers,
            unix_milliseconds,
            assumed: assumed.into(),
            goals,
        };
        journals.searches.entry(identity).or_insert_with(|| Search::new(&started));
        let mut coordinator = Self { settings, identity, journals, writer, torn_tail, replaces_tests };
        coordinator.commit(&Record::Started(started))?;
        Ok(coordinator)
    }

    pub fn search(&self) -> &Search {
        &self.journals.searches[&self.identity]
    }

    fn search_mut(&mut self) -> &mut Search {
        self.journals.searches.get_mut(&self.identity).expect("it was started in `open`")
    }

    fn commit(&mut self, record: &Record) -> Result<()> {
        self.writer.append_bytes(record.kind(), &record.encode())?;
        let shard = self.settings.shard.index;
        self.search_mut().apply(shard, record);
        Ok(self.writer.sync()?)
    }

    /// Searches until the end, a limit or a signal, which gives `None`. Each worker's process runs `serve`.
    pub fn run(
        &mut self,
        signals: StopSignals,
        serve: &dyn Fn(Worker) -> Result<()>,
        notify: &mut dyn FnMut(Notice) -> Result<()>,
    ) -> Result<Option<Stop>> {
        if self.search().is_finished() {
            return Ok(Some(Stop::Finished));
        }
        let Settings { shard, workers, time } = self.settings;
        let routing = Routing { shard, workers };
        let outcome = EventLoop {
            coordinator: self,
            routing,
            dispatcher: Dispatcher::new(routing, time),
            inboxes: Inboxes::new(workers).context("cannot connect the workers; try a smaller -j")?,
            pool: Pool::new(workers as usize, signals)?,
            serve,
            notify,
        }
        .run();
        self.writer.sync()?;
        outcome
    }

    /// Journals that the tests have been written out.
    pub fn close(mut self, summary: Summary) -> Result<Search> {
        self.commit(&Record::Stopped(Stopped { tasks: self.search().tasks(), summary }))?;
        Ok(self.search().clone())
    }
}

struct EventLoop<'a> {
    coordinator: &'a mut Coordinator,
    routing: Routing,
    dispatcher: Dispatcher,
    inboxes: Inboxes,
    pool: Pool,
    serve: &'a dyn Fn(Worker) -> Result<()>,
    notify: &'a mut dyn FnMut(Notice) -> Result<()>,
}

impl EventLoop<'_> {
    fn run(mut self) -> Result<Option<Stop>> {
        (0..self.pool.size()).try_for_each(|worker| self.start(worker))?;
        let search = self.coordinator.search();
        self.act(self.dispatcher.deliver(search, search.frontier()))?;
        let sync_interval = if self.routing.shard.count > 1 { SHARED_SYNC_INTERVAL } else { SYNC_INTERVAL };
        let began = Instant::now();
        let (mut ticked, mut synced) = (began, began);
        let stop = loop {
            let stop = self.dispatcher.stop(self.coordinator.search(), began.elapsed());
            if stop.is_some() || self.pool.is_signalled() {
                break stop;
            }
            self.pool.wait(TICK)?;
            while let Some(news) = self.pool.receive()? {
                match news {
                    News::Message { message, .. } => self.take(message)?,
                    News::Lost { worker, cause, task } => self.replace(worker, &cause, task)?,
                }
            }
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                self.follow_shards()?;
                (self.notify)(Notice::Progress { search: self.coordinator.search(), elapsed: began.elapsed() })?;
            }
            if synced.elapsed() >= sync_interval {
                self.coordinator.writer.sync()?;
                synced = Instant::now();
            }
        };
        self.wind_up().map(|()| stop)
    }

    fn wind_up(&mut self) -> Result<()> {
        self.pool.request_stop();
        // The signal is blocked, so only a message wakes a worker that has nothing to do.
        self.act((0..self.routing.workers).map(|worker| Action::Deliver { worker, tasks: Vec::new() }).collect())?;
        let began = Instant::now();
        while !self.pool.is_empty() && began.elapsed() < STOP_GRACE {
            self.pool.wait(TICK)?;
            while let Some(news) = self.pool.receive()? {
                match news {
                    News::Message { message, .. } => self.take(message)?,
                    // Ending is what it was asked to do.
                    News::Lost { .. } => self.pool.note_progress(),
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, worker: usize) -> Result<()> {
        let (Self { routing, inboxes, dispatcher, serve, pool, .. }, index) = (self, worker as u32);
        let keep: Vec<_> = inboxes.write_ends().chain([inboxes.read_end(index)]).collect();
        pool.start(worker, &keep, |mut link| {
            if let Err(error) = serve(Worker::new(&mut link, index, *routing, inboxes, dispatcher.set_aside())) {
                link.report_fatal(&error);
            }
        })?;
        pool.watch(worker, Some(PATIENCE));
        Ok(())
    }

    fn take(&mut self, Message { kind, payload }: Message) -> Result<()> {
        let report = Report { record: Record::decode(kind, &payload)?, payload: Some(payload) };
        let actions = self.dispatcher.report(self.coordinator.search_mut(), report);
        self.act(actions)
    }

    fn replace(&mut self, worker: usize, cause: &str, task: Option<u64>) -> Result<()> {
        (self.notify)(Notice::WorkerLost { worker, cause })?;
        let actions = self.dispatcher.lost(self.coordinator.search_mut(), task, cause);
        self.start(worker)?;
        self.act(actions)
    }

    fn act(&mut self, actions: Vec<Action>) -> Result<()> {
        for action in actions {
            match action {
                Action::Deliver { worker, tasks } => {
                    self.pool.send(worker as usize, TASKS, &encode(&tasks));
                }
                Action::Journal(report) => {
                    let Report { record, payload } = *report;
                    let payload = payload.unwrap_or_else(|| record.encode().into_vec());
                    self.coordinator.writer.append_bytes(record.kind(), &payload)?;
                    self.pool.note_progress();
                    if let Record::Finished(finished) = record {
                        (self.notify)(Notice::Finished { shard: self.routing.shard.index, finished })?;
                    }
                }
            }
        }
        Ok(())
    }

    fn follow_shards(&mut self) -> Result<()> {
        if self.routing.shard.count == 1 {
            return Ok(());
        }
        let (Coordinator { journals, identity: own, .. }, mut spawned) = (&mut *self.coordinator, Vec::new());
        journals.follow(|identity, shard, mut finished| {
            if identity != *own {
                return Ok(());
            }
            spawned.append(&mut finished.spawned);
            (self.notify)(Notice::Finished { shard, finished })
        })?;
        if journals.latest().is_some_and(|latest| latest.started().identity != *own) {
            bail!("another shard has started with other code or options; give all the same command and compiler");
        }
        self.act(self.dispatcher.deliver(self.coordinator.search(), &spawned))
    }
}
