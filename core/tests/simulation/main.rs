//! Whole campaigns on a toy program, with lost workers, late results and power cuts drawn from a seed.

mod tiers;
mod world;

use std::collections::{BTreeMap, VecDeque};

use spandrel_core::events::{
    Arrival, Arrived, Event, Issued, Job, JobId, Lost, MappingChoice, Policy, Started, SystemGenerator, Uneventful,
};
use spandrel_core::partition::Shard;
use spandrel_core::random::Random;
use spandrel_core::schedule::{Phase, Scheduler};
use spandrel_core::state::{Campaign, PastEnding};
use spandrel_core::system_test::{SystemTest, Vary};

use world::Report;

const RUN_LIMIT: u64 = 2_000;
const MAX_STEPS: u32 = 100_000;

/// One step in so many meets each fault.
#[derive(Clone, Copy, Default)]
struct Faults {
    power_cut: Option<usize>,
    lost_worker: Option<usize>,
}

fn every_generator(seed: u64) -> Policy {
    Policy { seed, vary: Vary { stdin: true, ..Vary::default() }, symbolic: true, fuzz: true, ..Policy::default() }
}

struct Simulation {
    started: Started,
    random: Random,
    journal: Vec<Report>,
    synced: usize,
    campaign: Campaign,
    scheduler: Scheduler,
    /// Each worker's job, and its results that have not arrived.
    workers: Vec<Option<(JobId, VecDeque<Report>)>>,
}

impl Simulation {
    fn run(policy: Policy, workers: u32, faults: Faults, fault_seed: u64) -> Self {
        let (seed, mut simulation) = (policy.seed, Self::start(policy, workers, fault_seed));
        assert!((0..MAX_STEPS).any(|_| !simulation.step(faults)), "seed {seed} never ends");
        simulation
    }

    fn start(policy: Policy, workers: u32, fault_seed: u64) -> Self {
        let seed = policy.seed;
        let mut simulation = Self {
            started: Started { policy, workers, run_limit: Some(RUN_LIMIT), ..Started::default() },
            random: Random::new(seed, fault_seed),
            journal: Vec::new(),
            synced: 3,
            campaign: Campaign::default(),
            scheduler: Scheduler::default(),
            workers: Vec::new(),
        };
        let test = SystemTest { stdin: b"seed".into(), ..SystemTest::default() };
        simulation.record(Arrived { from: Arrival::Seed { name: "seed".into() }, test });
        simulation.record(world::build());
        simulation.record(spandrel_core::mutate::default_mix());
        simulation.restart();
        simulation
    }

    fn record(&mut self, event: impl Into<Event>) {
        self.report((event.into(), Vec::new()));
    }

    fn report(&mut self, report: Report) {
        self.scheduler.apply(&mut self.campaign, &report.0).unwrap();
        self.journal.push(report);
    }

    /// Any prefix that holds what was synced may survive.
    fn restart(&mut self) {
        self.journal.truncate(self.synced + self.random.below(self.journal.len() - self.synced + 1));
        (self.campaign, self.scheduler) = Default::default();
        for (event, _) in &self.journal {
            self.scheduler.apply(&mut self.campaign, &Event::decode(event.kind(), &event.encode()).unwrap()).unwrap();
        }
        self.record(self.started.clone());
        self.workers = vec![None; self.started.workers as usize];
    }

    /// Whether there is more to do.
    fn step(&mut self, faults: Faults) -> bool {
        for index in 0..self.workers.len() {
            if self.workers[index].is_none()
                && let Some(issued) = self.scheduler.next(&self.campaign, Phase::Searching)
            {
                self.record(issued.clone());
                self.workers[index] =
                    Some((issued.id, world::perform(&self.campaign, &issued, &mut self.random).into()));
            }
        }
        let busy: Vec<_> = (0..self.workers.len()).filter(|index| self.workers[*index].is_some()).collect();
        let Some(&index) = self.random.pick(&busy) else { return false };
        let (job, mut results) = self.workers[index].take().unwrap();
        if faults.power_cut.is_some_and(|chances| self.random.one_in(chances)) {
            self.restart();
        } else if faults.lost_worker.is_some_and(|chances| self.random.one_in(chances)) {
            self.record(Lost { job, cause: "killed".into() });
        } else {
            self.report(results.pop_front().unwrap());
            assert_eq!(self.campaign.is_assigned(job), !results.is_empty(), "a worker is freed by its last result");
            self.workers[index] = (!results.is_empty()).then_some((job, results));
        }
        if self.random.one_in(5) {
            self.synced = self.journal.len();
        }
        true
    }

    /// Folds the journal again, without the scheduler and through a checkpoint, and makes every system run again from it.
    fn audit(&self, seed: u64) {
        let (mut campaign, mut runs) = (Campaign::default(), 0);
        for (sequence, (event, tests)) in self.journal.iter().enumerate() {
            if sequence == self.journal.len() / 2 {
                campaign = postcard::from_bytes(&postcard::to_allocvec(&campaign).unwrap()).unwrap();
            }
            assert_eq!(event.run_count(), tests.len());
            for (index, test) in tests.iter().enumerate() {
                let recalled = campaign.past_run(event, index).unwrap();
                assert_eq!(&recalled.test, test, "seed {seed}");
                match recalled.ending {
                    PastEnding::Known(ending) => assert_eq!(ending, world::ending(test), "seed {seed}"),
                    PastEnding::Among { mutants, number, runs } if number == mutants.next => {
                        let mut again = Uneventful::default();
                        for number in mutants.next..mutants.end {
                            again.add(number, world::ending(&campaign.mutant(&mutants, number).unwrap()));
                        }
                        assert_eq!(again.digest, runs.digest, "seed {seed}");
                    }
                    PastEnding::Among { mutants, number, .. } => {
                        assert_eq!(campaign.mutant(&mutants, number).as_ref(), Some(test), "seed {seed}");
                    }
                }
            }
            runs += tests.len() as u64;
            campaign.apply(event).unwrap();
        }
        assert!(campaign == self.campaign, "seed {seed}: the fold differs from the live state");
        assert_eq!(campaign.progress().counts().runs, runs);
        // Only the triage of a crash may go past the limit.
        assert!((RUN_LIMIT..=RUN_LIMIT + 1).contains(&runs), "seed {seed} made {runs} runs");
    }
}

#[test]
fn power_cuts_leave_no_trace_with_one_worker() {
    let mut alarms = 0;
    for seed in 0..40 {
        let calm = Simulation::run(every_generator(seed), 1, Faults::default(), 0);
        let shaken = Simulation::run(every_generator(seed), 1, Faults { power_cut: Some(8), lost_worker: None }, 1);
        assert!(shaken.journal.iter().filter(|(event, _)| matches!(event, Event::Started(_))).count() > 1);
        assert_eq!(shaken.campaign.digest(), calm.campaign.digest(), "seed {seed}");
        assert!(shaken.scheduler == calm.scheduler, "seed {seed}");
        alarms += calm.campaign.progress().alarms().len();
        shaken.audit(seed);
    }
    assert!(alarms > 0, "no campaign raised an alarm, so that case went untested");
}

#[test]
fn no_run_is_lost_or_counted_twice_under_any_faults() {
    let mut set_aside = 0;
    for seed in 0..100 {
        let faults = Faults { power_cut: Some(40), lost_worker: Some(5) };
        let simulation = Simulation::run(every_generator(seed), 1 + seed as u32 % 5, faults, 1);
        simulation.audit(seed);
        set_aside += simulation.campaign.progress().counts().jobs_set_aside;
    }
    assert!(set_aside > 0, "no job cost three workers, so that case went untested");
}

#[test]
fn the_later_rounds_of_a_whole_run_are_divided_and_each_share_is_issued_once() {
    const MAX_SHARES: u32 = 8;
    for workers in [1, 2, 3, MAX_SHARES + 2] {
        let mut later_rounds = 0;
        for seed in 0..10 {
            // With whole runs alone, the campaign finishes every round before it reaches its limit.
            let policy =
                Policy { system: SystemGenerator::None, mapping: MappingChoice::Exact, ..every_generator(seed) };
            let simulation = Simulation::run(policy, workers, Faults { power_cut: Some(40), lost_worker: Some(10) }, 1);
            let mut rounds = BTreeMap::<_, Vec<Shard>>::new();
            for (event, _) in &simulation.journal {
                if let Event::Issued(Issued { job: Some(Job::Explore(unit)), .. }) = event {
                    rounds.entry((unit.test, unit.effort)).or_default().push(unit.share);
                }
            }
            for (round @ (_, effort), shares) in rounds {
                let count = if effort == 0 { 1 } else { workers.min(MAX_SHARES) };
                let all: Vec<_> = (0..count).map(|index| Shard { index, count }).collect();
                assert_eq!(shares, all, "seed {seed}, {workers} workers, {round:?}");
                later_rounds += u32::from(effort > 0);
            }
        }
        assert!(later_rounds > 0, "{workers} workers began no later round, so that case went untested");
    }
}
