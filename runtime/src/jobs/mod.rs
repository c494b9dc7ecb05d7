//! A campaign's worker. It folds the same events as the coordinator, so a job needs to carry nothing but its name.

mod check;
mod compare;
mod denials;
mod explore;
mod lift;
mod mutate;
mod pace;
mod replies;
mod survey;
mod triage;
mod walk;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use spandrel_context::{Edge, Goal};
use spandrel_core::alarm::{AlarmId, Failure, Symptom};
use spandrel_core::events::{Event, Find, Issued, Job, JobId, PageHash};
use spandrel_core::outcome::Ending;
use spandrel_core::schedule::{self, Scheduler};
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Run, Tracer};
use spandrel_workers::{Link, stop_is_pending};

use crate::alarms::{Oracles, is_harmless};
use crate::differences::Pair;
use crate::program::{self, OutputFilter, Secrets, Stamps};

use compare::Compared;

const RELEASE_INTERVAL: Duration = Duration::from_secs(2);

/// Message kinds beside the events' own.
pub(crate) mod message {
    /// The job that was just issued is this worker's.
    pub(crate) const ASSIGN: u16 = 0xff00;
    /// The worker was asked to wind up, and has left its job as it is.
    pub(crate) const WOUND_UP: u16 = 0xff01;
    /// The path of a file of the program that is no longer the one that the worker started.
    pub(crate) const FILE_REPLACED: u16 = 0xff02;
}

/// Does the jobs that arrive over `link` until it closes.
pub(crate) fn serve(campaign: Campaign, scheduler: Scheduler, mut link: Link) {
    let stamps = Stamps::of(&campaign);
    let started =
        program::start_same_build(&campaign).and_then(|tracer| Ok((Oracles::of(&tracer, &campaign)?, tracer)));
    let mut worker = match started {
        Ok((oracles, tracer)) => Worker::new(campaign, scheduler, tracer, stamps, oracles, link),
        Err(error) => return link.report_fatal(&error),
    };
    worker.pair = match Pair::of(&worker.campaign, &worker.tracer) {
        Ok(pair) => pair,
        Err(error) => return worker.link.report_fatal(&error),
    };
    if let Err(error) = worker.serve() {
        worker.link.report_failure(&error);
    }
}

/// What a job may spend.
#[derive(Clone, Copy)]
struct Budget {
    job: JobId,
    runs: u32,
    timeout: Duration,
}

struct Worker {
    campaign: Campaign,
    scheduler: Scheduler,
    tracer: Tracer,
    stamps: Stamps,
    oracles: Oracles,
    pair: Option<Pair>,
    /// Started when it is first needed.
    lenient: Option<(Tracer, Oracles)>,
    link: Link,
    reported: Instant,
    /// How many of the campaign's edges the tracer has been told of.
    edges_learnt: usize,
    /// What the current job has found, which the campaign learns of only afterwards.
    own_goals: HashSet<Goal>,
    own_symptoms: HashSet<AlarmId>,
    pages_sent: HashSet<PageHash>,
    passed_sent: HashSet<(Edge, bool)>,
}

impl Worker {
    fn new(
        campaign: Campaign,
        scheduler: Scheduler,
        tracer: Tracer,
        stamps: Stamps,
        oracles: Oracles,
        link: Link,
    ) -> Self {
        Self {
            campaign,
            scheduler,
            tracer,
            stamps,
            oracles,
            pair: None,
            lenient: None,
            link,
            reported: Instant::now(),
            edges_learnt: 0,
            own_goals: HashSet::default(),
            own_symptoms: HashSet::default(),
            pages_sent: HashSet::default(),
            passed_sent: HashSet::default(),
        }
    }

    fn serve(&mut self) -> Result<()> {
        let (mut latest, mut released) = (None, Instant::now());
        while let Some(received) = self.link.channel.receive_blocking()? {
            if received.kind == message::ASSIGN {
                let issued: Issued = latest.take().context("no job has been issued")?;
                self.perform(&issued)?;
                if released.elapsed() >= RELEASE_INTERVAL {
                    released = Instant::now();
                    release_free_memory();
                }
                if stop_is_pending() {
                    self.link.channel.send(message::WOUND_UP, &issued.id.0.to_le_bytes());
                }
            } else {
                let event = Event::decode(received.kind, &received.payload)?;
                self.scheduler.apply(&mut self.campaign, &event)?;
                latest = if let Event::Issued(issued) = event { Some(issued) } else { None };
            }
        }
        Ok(())
    }

    fn perform(&mut self, issued: &Issued) -> Result<()> {
        let edges = self.campaign.progress().edges();
        if edges.len() != issued.coverage as usize {
            bail!("the worker knows {} edges, and its job names {}", edges.len(), issued.coverage);
        }
        let unlearnt = edges[self.edges_learnt..].to_vec();
        self.edges_learnt = edges.len();
        self.learn(&unlearnt);
        if self.scheduler.counts_every_edge() {
            self.tracer.count_every_edge()?;
            self.pair.iter_mut().try_for_each(|pair| pair.second.tracer.count_every_edge())?;
        }
        self.own_goals.clear();
        self.own_symptoms.clear();
        let budget = Budget { job: issued.id, runs: issued.runs, timeout: Duration::from_millis(issued.timeout_ms) };
        match self.campaign.job(issued.id).context("the job is not open")?.clone() {
            Job::Survey(test) if self.campaign.environment().only_triages => self.examine_file(budget, test),
            Job::Survey(test) => self.survey(budget, test),
            Job::Mutate(mutation) => self.mutate(budget, &mutation),
            Job::Explore(unit) => self.explore(budget, unit),
            Job::Lift(lift) => self.lift(budget, &lift),
            Job::Check(check) => self.check(budget, &check),
            Job::Triage(suspect) => self.triage(budget, &suspect),
        }
    }

    fn report(&mut self, event: impl Into<Event>) -> Result<()> {
        // Since then, runs may have been of either build, and stacks have lost their names.
        if let Some(path) = self.stamps.first_changed() {
            self.link.channel.send(message::FILE_REPLACED, path.as_os_str().as_encoded_bytes());
            bail!("{} was replaced on disk", path.display());
        }
        let mut event = event.into();
        if let Event::Triaged(triaged) = &mut event {
            Secrets::of(&self.campaign).hide_in_alarm(triaged);
        } else if let Event::Denied(denied) = &mut event {
            Secrets::of(&self.campaign).hide_in_texts(&mut denied.operations);
        }
        self.link.channel.send(event.kind(), &event.encode());
        self.reported = Instant::now();
        self.heartbeat();
        Ok(self.link.channel.flush_blocking()?)
    }

    /// For jobs that report only at their end.
    fn heartbeat(&self) {
        self.link.heartbeat.beat();
    }

    /// The failure of a run that had `limit`. The tracer's last run may be another afterwards.
    fn symptom(&mut self, test: &SystemTest, run: &Run, limit: Duration) -> Result<Option<Symptom>> {
        let passes = |symptom: &Symptom| is_passed_over(&self.campaign, &self.own_symptoms, test, symptom);
        Ok(self.oracles.judge(&mut self.tracer, test, run, limit, &passes)?.map(|finding| finding.symptom))
    }

    /// Whether to report a symptom. It counts as known for the rest of the job.
    fn is_news(&mut self, test: &SystemTest, symptom: &Symptom) -> bool {
        schedule::is_news(&self.campaign, test, symptom) && self.own_symptoms.insert(symptom.id)
    }

    /// What a run adds, if anything. Its edges count as known from here on.
    fn find(&mut self, test: &SystemTest, run: Run, compared: Compared, limit: Duration) -> Result<Option<Box<Find>>> {
        let symptom = self.symptom(test, &run, limit)?.filter(|symptom| self.is_news(test, symptom));
        let symptom = symptom.or_else(|| compared.suspect.filter(|suspect| self.own_symptoms.insert(suspect.site)));
        let new_edges =
            if ran_to_its_end(run.ending) { [run.new_edges, compared.new_edges].concat() } else { Vec::new() };
        self.learn(&new_edges);
        self.own_goals.extend(new_edges.iter().copied().map(Goal::Edge));
        let stdout = run.stdout.filter(|_| !new_edges.is_empty());
        let expected = stdout.map(|stdout| self.expected(run.ending, &OutputFilter::of(&self.campaign).apply(stdout)));
        Ok((symptom.is_some() || !new_edges.is_empty())
            .then(|| Box::new(Find { test: test.clone(), new_edges, symptom, expected })))
    }
}

/// Whether to look for another failure behind this one. Damage to memory may be the cause of all that follows it, but
/// that which a seed does would hide all else in every run.
fn is_passed_over(campaign: &Campaign, reported: &HashSet<AlarmId>, test: &SystemTest, symptom: &Symptom) -> bool {
    match symptom.failure {
        Failure::Signal(_) | Failure::Hang => false,
        _ if is_harmless(symptom) => reported.contains(&symptom.id) || !schedule::is_news(campaign, test, symptom),
        _ => campaign.is_of_seed(symptom),
    }
}

/// A run that we cut off is no test: how far it gets varies, and its mutants would be as slow.
fn ran_to_its_end(ending: Ending) -> bool {
    matches!(ending, Ending::Exited { .. } | Ending::Signalled { .. })
}

/// A job may free 100 MB, which the allocator would keep for the rest of the campaign.
fn release_free_memory() {
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
}
