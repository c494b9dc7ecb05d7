//! What a campaign has found and begun: the part of its state that times and restarts do not touch.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use spandrel_context::{Edge, Goal, Site};

use super::FoldError;
use super::alarms::Alarms;
use super::anatomies::Anatomies;
use super::checks::Checks;
use super::corpus::Corpus;
use super::counts::{Counts, Generator};
use super::coverage::Coverage;
use super::jobs::Jobs;
use crate::alarm::{Alarm, AlarmId};
use crate::events::{Arrival, Arrived, BitSet, Check, Job, JobId, Mapped, Mutation, Origin, TestIndex, Unit};
use crate::format::v1::limits;
use crate::system_test::SystemTest;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub(crate) counts: Counts,
    pub(crate) corpus: Corpus,
    pub(crate) coverage: Coverage,
    /// By function: the tests that were the first to take one of its edges, oldest first.
    finders: BTreeMap<Site, Vec<TestIndex>>,
    pub(crate) jobs: Jobs,
    pub(crate) alarms: Alarms,
    pub(crate) checks: Checks,
    pub(super) edges_by_generator: [u64; Generator::ALL.len()],
    tokens: Vec<Vec<u8>>,
    distinct_tokens: BTreeSet<Vec<u8>>,
    pub(super) anatomies: Anatomies,
    pub(crate) faults_reached: BTreeSet<Goal>,
}

impl Progress {
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// Each is put together when it is reached.
    pub fn tests(&self) -> impl ExactSizeIterator<Item = SystemTest> {
        (0..self.corpus.tests.len()).map(|index| self.corpus.tests.get(index).expect("the index is in range"))
    }

    /// What mutants borrow from: the tests, with only the start of each long content.
    pub fn donors(&self) -> &[SystemTest] {
        self.corpus.tests.heads()
    }

    /// Indexed like `tests`.
    pub fn origins(&self) -> &[Origin] {
        &self.corpus.origins
    }

    /// Whether a test from outside adds anything. One that comes without edges is taken on trust, as a seed is.
    pub fn would_admit(&self, arrived: &Arrived) -> bool {
        let is_redundant = matches!(&arrived.from, Arrival::Import { edges, .. }
            if !edges.is_empty() && edges.iter().all(|edge| self.edge_number(*edge).is_some()));
        !is_redundant && !self.corpus.holds(&arrived.test) && self.has_room_for(&arrived.test)
    }

    pub fn holds(&self, test: &SystemTest) -> bool {
        self.corpus.holds(test)
    }

    pub fn has_room_for(&self, test: &SystemTest) -> bool {
        self.corpus.tests.bytes() + test.size() as u64 <= limits::CORPUS_BYTES
    }

    pub fn anatomies(&self) -> &Anatomies {
        &self.anatomies
    }

    pub fn tokens(&self) -> &[Vec<u8>] {
        &self.tokens
    }

    /// Those of `tokens` that are new, as far as there is room, and how many more are new.
    pub fn tokens_to_learn(&self, mut tokens: Vec<Vec<u8>>) -> (Vec<Vec<u8>>, usize) {
        let mut seen = BTreeSet::new();
        tokens.retain(|token| !self.distinct_tokens.contains(token) && seen.insert(token.clone()));
        let room = limits::TOKENS - self.tokens.len();
        let left_out = tokens.len().saturating_sub(room);
        tokens.truncate(room);
        (tokens, left_out)
    }

    pub fn alarms(&self) -> &[Alarm] {
        &self.alarms.raised
    }

    /// Failures that are waiting for their triage, are in it, or have had it set aside.
    pub fn suspects(&self) -> usize {
        self.alarms.waiting.len() + self.jobs.unfinished().filter(|job| matches!(job, Job::Triage(_))).count()
    }

    /// Kept tests whose survey or check is set aside.
    pub fn tests_set_aside(&self) -> usize {
        self.jobs.for_next_stretch.values().filter(|job| !matches!(job, Job::Triage(_))).count()
    }

    /// How many seeds have run on this build, and how many there are.
    pub fn seeds_run(&self) -> (usize, usize) {
        let surveyed = |job: &Job| if let Job::Survey(test) = job { Some(*test) } else { None };
        let unfinished: Vec<_> = self.jobs.unfinished().filter_map(surveyed).collect();
        let seeds =
            self.corpus.indexed().filter(|(test, _)| matches!(self.origins()[test.0 as usize], Origin::Seed(_)));
        seeds.fold((0, 0), |(run, all), (test, entry)| {
            (run + usize::from(entry.surveyed && !unfinished.contains(&test)), all + 1)
        })
    }

    pub fn alarm(&self, id: AlarmId) -> Option<&Alarm> {
        self.alarms().iter().find(|alarm| alarm.symptom.id == id)
    }

    /// In the order of their discovery.
    pub fn edges(&self) -> &[Edge] {
        self.coverage.edges()
    }

    /// All that a test covers, by edge number. Empty until its survey has ended.
    pub fn coverage_of(&self, test: TestIndex) -> &BitSet {
        &self.corpus.entries[test.0 as usize].edges
    }

    pub fn edge_number(&self, edge: Edge) -> Option<u32> {
        self.coverage.number(edge)
    }

    pub fn blocks(&self) -> u64 {
        self.coverage.blocks
    }

    pub fn seed_edges(&self) -> impl Iterator<Item = Edge> {
        self.coverage.by_seeds.iter().map(|number| self.edges()[number as usize])
    }

    /// How many edges a generator was first to take.
    pub fn edges_found_by(&self, generator: Generator) -> u64 {
        self.edges_by_generator[generator as usize]
    }

    /// The tests that were the first to take an edge of the function, oldest first.
    pub fn finders(&self, function: Site) -> &[TestIndex] {
        self.finders.get(&function).map_or(&[], Vec::as_slice)
    }

    pub fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::Edge(edge) => self.coverage.number(edge).is_some(),
            Goal::Fault { .. } => self.faults_reached.contains(&goal),
            Goal::Difference(_) => false,
        }
    }

    pub(super) fn admit(&mut self, arrived: &Arrived, build: &Mapped) -> TestIndex {
        let test = self.corpus.next_index();
        match &arrived.from {
            Arrival::Seed { .. } => self.corpus.add(&arrived.test, Origin::Seed(test)),
            Arrival::Afl { .. } => self.corpus.add(&arrived.test, Origin::Afl(test)),
            Arrival::Import { shard, edges } => {
                self.cover(edges, test, build);
                self.corpus.add(&arrived.test, Origin::Import { shard: *shard, test })
            }
        }
    }

    /// Returns how many of the edges are new.
    pub(super) fn cover(&mut self, edges: &[Edge], finder: TestIndex, build: &Mapped) -> u64 {
        let mut new = 0;
        for &edge in edges {
            if self.coverage.add(edge) {
                self.credit_finder(edge, finder, build);
                new += 1;
            }
        }
        new
    }

    fn credit_finder(&mut self, edge: Edge, finder: TestIndex, build: &Mapped) {
        let Some((function, _)) = build.callable_with(edge) else { return };
        let finders = self.finders.entry(function).or_default();
        if finders.last() != Some(&finder) {
            finders.push(finder);
        }
    }

    /// The numbers of `edges`, and of those in `known` that exist.
    pub(super) fn numbered(&self, known: &BitSet, edges: &[Edge]) -> BitSet {
        let mut numbers = BitSet::default();
        let existing = known.iter().take_while(|number| (*number as usize) < self.edges().len());
        for number in existing.chain(edges.iter().filter_map(|edge| self.coverage.number(*edge))) {
            numbers.insert(number);
        }
        numbers
    }

    pub(super) fn learn_tokens(&mut self, tokens: &[Vec<u8>]) {
        for token in tokens {
            if self.distinct_tokens.contains(token) {
                continue;
            }
            if self.tokens.len() < limits::TOKENS {
                self.distinct_tokens.insert(token.clone());
                self.tokens.push(token.clone());
            } else {
                self.counts.dropped.add("token: the dictionary is full", 1);
            }
        }
    }

    pub(super) fn open(&mut self, id: JobId, job: &Job) -> Result<(), FoldError> {
        match job {
            Job::Survey(test) => self.corpus.entry(*test)?.surveyed = true,
            Job::Mutate(Mutation { parent: test, .. }) | Job::Explore(Unit { test, .. }) => {
                self.corpus.entry(*test).map(drop)?
            }
            Job::Lift(lift) => drop(self.corpus.entry(lift.unit.test)?),
            Job::Check(check) => {
                let (Check::Kept { test, .. }
                | Check::Sample(Mutation { parent: test, .. })
                | Check::Canaries(Mutation { parent: test, .. })) = check;
                self.corpus.entry(*test)?;
                self.checks.begin(check);
            }
            Job::Triage(suspect) => self.alarms.begin_triage(suspect.symptom.id),
        }
        self.jobs.begin(id, job.clone());
        Ok(())
    }

    pub(super) fn set_aside(&mut self, id: JobId) {
        self.jobs.set_aside(id);
        self.counts.jobs_set_aside += 1;
        self.counts.dropped.add("job: set aside after it cost three workers", 1);
    }

    /// Keeps every input, count and alarm. Failures that await triage are still tried on the new build.
    pub(super) fn forget_addresses(&mut self) {
        self.corpus.forget_coverage();
        self.coverage = Coverage::default();
        self.finders.clear();
        self.anatomies = Anatomies::default();
        self.faults_reached.clear();
        self.alarms.compare_anew();
        self.checks.restart();
        self.jobs.take_up_again();
        self.jobs.open.retain(|_, job| matches!(job, Job::Triage(_)));
    }
}
