//! A coordinator's end of its workers: starting them, hearing them, noticing their loss, and stopping them.

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use mio::{Events, Poll, Token};

use crate::channel::{Channel, Message};
use crate::heartbeat::Heartbeat;
use crate::leftovers::clear_leftovers;
use crate::link::{FAILED, FATAL, Link};
use crate::process::WorkerProcess;
use crate::signals::StopSignals;
use crate::watchdog::Watchdog;

const SIGNALS: Token = Token(usize::MAX);
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// With this many losses and no progress between them, the fault is not any one task's.
const MAX_LOSSES_IN_A_ROW: usize = 64;
const MAX_LOSSES_PER_WORKER: usize = 4;

pub enum News {
    Message {
        worker: usize,
        message: Message,
    },
    /// All that any worker had sent by then has been given out. The place stays empty until `start` fills it.
    Lost {
        worker: usize,
        cause: String,
        /// See `Heartbeat::set_task`.
        task: Option<u64>,
    },
}

struct Worker {
    process: WorkerProcess,
    channel: Channel,
    heartbeat: Rc<Heartbeat>,
    watchdog: Watchdog,
    cause_of_loss: Option<String>,
}

/// Dropping it ends every worker.
pub struct Pool {
    workers: Vec<Option<Worker>>,
    signals: StopSignals,
    poll: Poll,
    events: Events,
    /// The workers whose channels may hold a message.
    ready: Vec<usize>,
    /// Those to report as lost, once nothing is ready.
    lost: Vec<usize>,
    watched: Instant,
    losses_in_a_row: usize,
}

impl Pool {
    /// With `size` empty places.
    pub fn new(size: usize, signals: StopSignals) -> io::Result<Self> {
        let poll = Poll::new()?;
        signals.register(poll.registry(), SIGNALS)?;
        Ok(Self {
            workers: (0..size).map(|_| None).collect(),
            signals,
            poll,
            events: Events::with_capacity(size + 1),
            ready: Vec::new(),
            lost: Vec::new(),
            watched: Instant::now(),
            losses_in_a_row: 0,
        })
    }

    pub fn size(&self) -> usize {
        self.workers.len()
    }

    /// Runs `work` in a forked process, in which only the standard descriptors, its link and `keep` are open.
    pub fn start(&mut self, worker: usize, keep: &[RawFd], work: impl FnOnce(Link)) -> Result<()> {
        let fork = || {
            let ((channel, theirs), heartbeat) = (Channel::pair()?, Rc::new(Heartbeat::new()?));
            let keep = [keep, &[theirs.as_raw_fd()]].concat();
            let link = Link { channel: theirs, heartbeat: heartbeat.clone() };
            let process = WorkerProcess::fork(&keep, || work(link))?;
            channel.register(self.poll.registry(), Token(worker))?;
            io::Result::Ok(Worker { process, channel, heartbeat, watchdog: Watchdog::default(), cause_of_loss: None })
        };
        self.workers[worker] = Some(fork().context("cannot start a worker; try a smaller -j")?);
        Ok(())
    }

    /// Kills a worker whose work is no longer wanted, which is no loss. Call it only when `receive` has given `None`.
    pub fn end(&mut self, worker: usize) {
        self.workers[worker] = None;
        self.clear_leftovers();
    }

    fn clear_leftovers(&self) {
        clear_leftovers(self.workers.iter().flatten().map(|worker| &worker.process));
    }

    /// It goes out with the next `wait`.
    pub fn send(&mut self, worker: usize, kind: u16, payload: &[u8]) {
        if let Some(worker) = &mut self.workers[worker] {
            worker.channel.send(kind, payload);
        }
    }

    /// From now on the worker is lost if it goes this long without a heartbeat. `None` lets it be idle.
    pub fn watch(&mut self, worker: usize, patience: Option<Duration>) {
        if let Some(worker) = &mut self.workers[worker] {
            worker.watchdog.arm(patience);
        }
    }

    /// Waits for news or a signal. Call `receive` afterwards, until it gives `None`.
    pub fn wait(&mut self, limit: Duration) -> io::Result<()> {
        self.workers.iter_mut().flatten().for_each(|worker| worker.channel.flush());
        match self.poll.poll(&mut self.events, Some(limit)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        self.ready.extend(self.events.iter().filter(|event| event.token() != SIGNALS).map(|event| event.token().0));
        if self.watched.elapsed() >= WATCH_INTERVAL {
            self.end_silent_workers();
        }
        Ok(())
    }

    fn end_silent_workers(&mut self) {
        let step = std::mem::replace(&mut self.watched, Instant::now()).elapsed();
        for index in 0..self.size() {
            if let Some(Worker { watchdog, heartbeat, process, .. }) = &mut self.workers[index]
                && let Some(silence) = watchdog.check(heartbeat.beats(), step, || process.is_stopped())
            {
                self.dismiss(index, format!("silent for {} s", silence.as_secs()));
            }
        }
    }

    /// Kills a worker, which `receive` then reports as lost.
    pub fn dismiss(&mut self, index: usize, cause: String) {
        if let Some(worker) = self.workers[index].as_mut().filter(|worker| worker.cause_of_loss.is_none()) {
            worker.process.end();
            worker.cause_of_loss = Some(cause);
            self.lost.push(index);
            // It may have taken work from a peer whose report of that work is still unread.
            self.ready = (0..self.size()).collect();
        }
    }

    /// Fails if a worker says that none can go on, or if losses have no end.
    pub fn receive(&mut self) -> Result<Option<News>> {
        while let Some(&index) = self.ready.last() {
            let Some(worker) = &mut self.workers[index] else {
                self.ready.pop();
                continue;
            };
            let text = |message: Message| String::from_utf8_lossy(&message.payload).into_owned();
            match worker.channel.receive() {
                Some(message) if message.kind == FATAL => bail!("{}", text(message)),
                Some(message) if message.kind == FAILED => self.dismiss(index, text(message)),
                Some(message) => return Ok(Some(News::Message { worker: index, message })),
                None if worker.channel.is_closed() && worker.cause_of_loss.is_none() => {
                    let cause = worker.process.end().to_owned();
                    self.dismiss(index, cause);
                }
                None => drop(self.ready.pop()),
            }
        }
        let Some(index) = self.lost.pop() else { return Ok(None) };
        let worker = self.workers[index].take().expect("a worker is lost only once");
        let (cause, task) = (worker.cause_of_loss.unwrap_or_default(), worker.heartbeat.task());
        self.clear_leftovers();
        self.losses_in_a_row += 1;
        if self.losses_in_a_row > MAX_LOSSES_IN_A_ROW.max(MAX_LOSSES_PER_WORKER * self.size()) {
            bail!("the workers keep dying ({cause}); check the free memory and `spandrel doctor`, then resume");
        }
        Ok(Some(News::Lost { worker: index, cause, task }))
    }

    /// Says that the search has got on, whatever was lost before.
    pub fn note_progress(&mut self) {
        self.losses_in_a_row = 0;
    }

    /// Whether Ctrl-C or SIGTERM has come.
    pub fn is_signalled(&mut self) -> bool {
        self.signals.arrived()
    }

    /// Asks every worker to report what it holds: see `stop_is_pending`.
    pub fn request_stop(&self) {
        self.workers.iter().flatten().for_each(|worker| worker.process.request_stop());
    }

    pub fn is_empty(&self) -> bool {
        self.workers.iter().all(Option::is_none)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.workers.clear();
        clear_leftovers([]);
    }
}
