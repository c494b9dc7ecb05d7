//! A campaign's state: a fold of its journal. It holds facts alone. What they are worth is the scheduler's business,
//! which nothing here can see, so tuning cannot break an old journal.

mod alarms;
mod anatomies;
mod checks;
mod corpus;
mod counts;
mod coverage;
mod crash_files;
mod denials;
mod expectations;
mod jobs;
mod progress;
mod results;
mod runs;
mod test_store;

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

pub use crate::alarm::Alarm;
pub use crate::events::{BitSet, Origin};
pub(crate) use checks::CheckCost;
pub use counts::{Counts, Generator};
pub use crash_files::FileVerdict;
pub use denials::Denials;
pub use progress::Progress;
pub use runs::{Batch, PastEnding, PastRun};

use crate::alarm::AlarmId;
use crate::events::{
    AlarmReport, Check, Created, Environment, Event, Issued, Job, JobId, Mapped, Mix, MixIndex, QuickRuns, Started,
    StopReason, SystemGenerator, TestIndex,
};
use crate::format::UnknownOperator;
use crate::format::v1::grammar::{Grammar, GrammarError};
use crate::format::v1::{limits, mutator::Mutator};
use crate::strikes::Strikes;
use crate::system_test::Variable;

/// An event that cannot follow the ones before it. No journal that Spandrel wrote holds one.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FoldError {
    #[error("it names job {}, which is not open or is of another kind", .0.0)]
    NoSuchJob(JobId),
    #[error("it names test {}, which does not exist", .0.0)]
    NoSuchTest(TestIndex),
    #[error("its grammar is not valid: {0}")]
    Grammar(#[from] GrammarError),
    #[error(transparent)]
    Operator(#[from] UnknownOperator),
}

/// What the last event changed that the world outside should hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    TestKept(TestIndex),
    ExpectationChanged(TestIndex),
    AlarmRaised(AlarmId),
    JobSetAside(JobId),
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Campaign {
    created: Created,
    environment: Environment,
    /// Of `--env NAME`, in any stretch.
    values_passed_on: Vec<Variable>,
    build: Mapped,
    stretch: Started,
    /// The stretch's, parsed.
    grammar: Option<Grammar>,
    stopped: Option<StopReason>,
    throttled: bool,
    elapsed_ms: u64,
    /// How long each seed has taken.
    seed_micros: BTreeSet<(u64, TestIndex)>,
    /// The jobs that workers hold, each with the runs that it may still make.
    assigned: BTreeMap<JobId, u32>,
    strikes: Strikes<JobId, { limits::STRIKES }>,
    alarm_reports: BTreeMap<AlarmId, AlarmReport>,
    /// Alarms whose owner asked to be told, and has not been yet.
    untold: BTreeSet<AlarmId>,
    denials: Denials,
    crash_files: crash_files::CrashFiles,
    mixes: Vec<Mix>,
    quick_runs: QuickRuns,
    expectations: expectations::Expectations,
    progress: Progress,
}

impl Campaign {
    pub fn apply(&mut self, event: &Event) -> Result<Vec<Effect>, FoldError> {
        let mut effects = Vec::new();
        match event {
            Event::Created(created) => self.created = created.clone(),
            Event::Environment(environment) => {
                self.change_environment(environment);
                self.note_new_environment();
                let passed_on = environment.variables.iter().filter(|one| environment.passed_on.contains(&one.name));
                self.values_passed_on.extend(passed_on.cloned());
                self.values_passed_on.sort();
                self.values_passed_on.dedup();
            }
            Event::Started(started) => {
                self.change_generator(&started.policy.system)?;
                self.progress.jobs.take_up_again();
                self.change_oracle(started.oracle.as_ref());
                self.retry_denied_seeds();
                self.stretch = started.clone();
                self.stopped = None;
                self.throttled = false;
                self.assigned.clear();
            }
            Event::Mapped(build) => self.change_build(build),
            Event::Arrived(arrived) => {
                let test = self.progress.admit(arrived, &self.build);
                self.list_file(arrived, test);
                effects.push(Effect::TestKept(test));
            }
            Event::Tokens(tokens) => self.progress.learn_tokens(&tokens.tokens),
            Event::Mix(mix) => {
                Mutator::new(mix)?;
                self.mixes.push(mix.clone());
            }
            Event::Issued(issued) => self.assign(issued)?,
            Event::Pages(_) | Event::Carved(_) | Event::Queried(_) => {}
            Event::Surveyed(surveyed) => self.surveyed(surveyed, &mut effects)?,
            Event::Examined(examined) => self.examined(examined)?,
            Event::Mutated(mutated) => self.mutated(mutated, &mut effects)?,
            Event::Explored(explored) => self.explored(explored)?,
            Event::Lifted(lifted) => self.lifted(lifted, &mut effects)?,
            Event::Checked(checked) => self.checked(checked)?,
            Event::Triaged(triaged) => self.triaged(triaged, &mut effects)?,
            Event::Denied(denied) => self.denied(denied)?,
            Event::Lost(lost) => effects.extend(self.strike(lost.job)),
            Event::Notified(notified) => drop(self.untold.remove(&notified.alarm)),
            Event::Throttled(_) => self.throttled = true,
            Event::Tick(tick) => self.elapsed_ms = tick.elapsed_ms,
            Event::Stopped(stopped) => {
                self.stopped = Some(stopped.reason);
                self.assigned.clear();
            }
        }
        if let Some(job) = event.result_of() {
            self.count_runs(job, event.run_count());
        }
        Ok(effects)
    }

    /// A batch means nothing to another generator, so those that are open end here.
    fn change_generator(&mut self, generator: &SystemGenerator) -> Result<(), FoldError> {
        if *generator != self.stretch.policy.system {
            self.grammar =
                if let SystemGenerator::Grammar(text) = generator { Some(Grammar::parse(text)?) } else { None };
            self.progress
                .jobs
                .open
                .retain(|_, job| !matches!(job, Job::Mutate(_) | Job::Check(Check::Sample(_) | Check::Canaries(_))));
        }
        Ok(())
    }

    fn change_build(&mut self, build: &Mapped) {
        if build.fingerprint() != self.build.fingerprint() {
            self.progress.forget_addresses();
            self.seed_micros.clear();
            self.assigned.clear();
            self.strikes = Strikes::default();
        }
        self.build = build.clone();
    }

    fn assign(&mut self, issued: &Issued) -> Result<(), FoldError> {
        match &issued.job {
            Some(job) => {
                self.progress.alarms.runs_before_job = self.progress.counts.runs;
                self.progress.open(issued.id, job)?;
            }
            None => drop(self.progress.jobs.job(issued.id)?),
        }
        self.assigned.insert(issued.id, issued.runs);
        Ok(())
    }

    fn count_runs(&mut self, job: JobId, runs: usize) {
        self.progress.counts.runs += runs as u64;
        let is_open = self.progress.jobs.job(job).is_ok();
        if let Some(allowance) = self.assigned.get_mut(&job) {
            *allowance = allowance.saturating_sub(runs as u32);
            if *allowance == 0 || !is_open {
                self.assigned.remove(&job);
            }
        }
        if !is_open {
            self.strikes.forget(job);
        }
    }

    fn strike(&mut self, job: JobId) -> Option<Effect> {
        self.assigned.remove(&job)?;
        self.strikes.add(job).then(|| {
            self.progress.set_aside(job);
            Effect::JobSetAside(job)
        })
    }

    /// A hash of what the campaign has found and begun. Times and restarts leave no trace in it.
    pub fn digest(&self) -> [u8; 32] {
        blake3::hash(&postcard::to_allocvec(&self.progress).expect("the state has no part of unknown length")).into()
    }

    /// The one that new batches use.
    pub fn mix(&self) -> Option<(MixIndex, &Mix)> {
        self.mixes.last().map(|mix| (MixIndex(self.mixes.len() as u32 - 1), mix))
    }

    pub fn created(&self) -> &Created {
        &self.created
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn values_passed_on(&self) -> &[Variable] {
        &self.values_passed_on
    }

    pub fn build(&self) -> &Mapped {
        &self.build
    }

    /// False for a journal that was cut short while the campaign was being set up.
    pub fn has_started(&self) -> bool {
        self.stretch.workers > 0
    }

    /// The options of the latest stretch.
    pub fn stretch(&self) -> &Started {
        &self.stretch
    }

    /// Why the latest stretch ended, if it ended cleanly.
    pub fn stopped(&self) -> Option<StopReason> {
        self.stopped
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.elapsed_ms
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn quick_runs(&self) -> &QuickRuns {
        &self.quick_runs
    }

    pub fn alarm_report(&self, alarm: AlarmId) -> Option<&AlarmReport> {
        self.alarm_reports.get(&alarm)
    }

    pub fn untold_alarm(&self) -> Option<AlarmId> {
        self.untold.first().copied()
    }

    /// What is left of an open job.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.progress.jobs.job(id).ok()
    }

    /// The jobs that workers hold.
    pub fn assigned_jobs(&self) -> impl Iterator<Item = &Job> {
        self.assigned.keys().filter_map(|id| self.job(*id))
    }

    /// Whether the job is set aside if it costs one more worker.
    pub fn is_last_attempt(&self, id: JobId) -> bool {
        self.strikes.is_last_chance(id)
    }

    pub fn is_assigned(&self, id: JobId) -> bool {
        self.assigned.contains_key(&id)
    }

    /// Runs that workers have been allowed and have not yet reported.
    pub(crate) fn runs_promised(&self) -> u64 {
        self.assigned.values().map(|runs| u64::from(*runs)).sum()
    }

    /// 0 until a seed has run to its end. The slowest twentieth do not count: a test suite has its stress tests.
    pub fn slowest_seed_micros(&self) -> u64 {
        self.seed_micros.iter().nth_back(self.seed_micros.len() / 20).map_or(0, |(micros, _)| *micros)
    }
}
