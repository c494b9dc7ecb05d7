//! What a campaign has found and will do next: the part of its state that times and restarts do not touch.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use rkyv::{Archive, Deserialize, Serialize};
use spandrel_context::{Edge, Goal, Tally};

use super::agenda::Agenda;
use super::alarms::{Alarm, Alarms};
use super::checks::Checks;
use super::corpus::{Corpus, Origin};
use super::coverage::Coverage;
use super::functions::Functions;
use super::ledger::{Generator, Ledger};
use super::setbacks::Setbacks;
use super::{BitSet, FoldError};
use crate::alarm::{AlarmId, Symptom};
use crate::events::{Arrival, Arrived, Check, Job, JobId, Mapped, Mapping, Mutation, TestIndex, Unit};
use crate::lift::Verdict;
use crate::system_test::SystemTest;

const MAX_TOKENS: usize = 4096;
/// The state is kept in memory and saved in one piece, so the corpus must have a bound.
const MAX_CORPUS_BYTES: u64 = 1 << 30;
/// A goal is given up after this many misses. The limit rises as explorations double.
const MISSES_PER_GOAL: u32 = 2;
const EXPLORATIONS_PER_RETRY: u64 = 512;

#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub runs: u64,
    pub timeouts: u64,
    pub unit_runs: u64,
    pub contexts: u64,
    pub queries: u64,
    pub effective_lifts: u64,
    pub verdicts: BTreeMap<Verdict, u64>,
    pub jobs_set_aside: u64,
    /// Some run read a varying part, or depended on one.
    pub input_used: bool,
    pub dropped: Tally,
}

impl Counts {
    /// Adds those of another shard.
    pub fn merge(&mut self, other: &Counts) {
        self.runs += other.runs;
        self.timeouts += other.timeouts;
        self.unit_runs = self.unit_runs.saturating_add(other.unit_runs);
        self.contexts += other.contexts;
        self.queries = self.queries.saturating_add(other.queries);
        self.effective_lifts += other.effective_lifts;
        for (verdict, count) in &other.verdicts {
            *self.verdicts.entry(*verdict).or_default() += count;
        }
        self.jobs_set_aside += other.jobs_set_aside;
        self.input_used |= other.input_used;
        self.dropped.merge(&other.dropped);
    }

    pub fn lifts_tried(&self) -> u64 {
        self.verdicts.values().sum()
    }

    pub fn lifts_confirmed(&self) -> u64 {
        self.verdicts.get(&Verdict::Confirmed).copied().unwrap_or(0)
    }
}

#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub(crate) counts: Counts,
    pub(crate) corpus: Corpus,
    pub(crate) coverage: Coverage,
    pub(crate) functions: Functions,
    pub(crate) agenda: Agenda,
    pub(crate) alarms: Alarms,
    pub(crate) checks: Checks,
    pub(crate) ledger: Ledger,
    tokens: Vec<Vec<u8>>,
    distinct_tokens: BTreeSet<Vec<u8>>,
    /// By goal and by whether the mapping was exact, since one tier often succeeds where the other fails.
    misses: BTreeMap<(Goal, bool), u32>,
    pub(super) setbacks: Setbacks,
    /// Of the round that is being divided among the workers.
    pub(crate) next_share: Option<Unit>,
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

    pub fn has_room_for(&self, test: &SystemTest) -> bool {
        self.corpus.tests.bytes() + test.size() as u64 <= MAX_CORPUS_BYTES
    }

    pub fn tokens(&self) -> &[Vec<u8>] {
        &self.tokens
    }

    /// Those of `tokens` that are new, as far as there is room, and how many more are new.
    pub fn tokens_to_learn(&self, mut tokens: Vec<Vec<u8>>) -> (Vec<Vec<u8>>, usize) {
        let mut seen = BTreeSet::new();
        tokens.retain(|token| !self.distinct_tokens.contains(token) && seen.insert(token.clone()));
        let room = MAX_TOKENS - self.tokens.len();
        let left_out = tokens.len().saturating_sub(room);
        tokens.truncate(room);
        (tokens, left_out)
    }

    pub fn alarms(&self) -> &[Alarm] {
        &self.alarms.raised
    }

    /// Failures that are waiting for their triage, or are in it.
    pub fn suspects(&self) -> usize {
        self.alarms.waiting.len() + self.agenda.open.values().filter(|job| matches!(job, Job::Triage(_))).count()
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
        &self.corpus.standings[test.0 as usize].edges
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
        self.ledger.account(generator).edges
    }

    pub fn is_news(&self, test: &SystemTest, symptom: &Symptom) -> bool {
        self.alarms.is_news(test, symptom)
    }

    /// Whether a goal is neither reached nor given up.
    pub fn wants(&self, goal: Goal, mapping: Mapping) -> bool {
        let limit = MISSES_PER_GOAL + (self.counts.contexts / EXPLORATIONS_PER_RETRY + 1).ilog2();
        !self.has_reached(goal)
            && self.misses.get(&(goal, mapping == Mapping::Exact)).is_none_or(|misses| *misses < limit)
    }

    /// Whether this exploration should make an attempt, given how often it has failed.
    pub fn is_due(&self, attempt: spandrel_context::Attempt, unit: &Unit) -> bool {
        self.setbacks.allow(attempt, unit)
    }

    pub fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::Edge(edge) => self.coverage.number(edge).is_some(),
            Goal::Fault { .. } => self.faults_reached.contains(&goal),
        }
    }

    pub(super) fn miss(&mut self, goal: Goal, mapping: Mapping) {
        *self.misses.entry((goal, mapping == Mapping::Exact)).or_default() += 1;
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
                self.functions.cover(edge, finder, build);
                new += 1;
            }
        }
        new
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
            if self.tokens.len() < MAX_TOKENS {
                self.distinct_tokens.insert(token.clone());
                self.tokens.push(token.clone());
            } else {
                self.counts.dropped.add("token: the dictionary is full", 1);
            }
        }
    }

    pub(super) fn open(&mut self, id: JobId, job: &Job) -> Result<(), FoldError> {
        self.ledger.fade();
        match job {
            Job::Survey(test) => self.corpus.standing(*test)?.surveyed = true,
            Job::Mutate(mutation) => {
                let runs = mutation.end.saturating_sub(mutation.next);
                self.corpus.standing(mutation.parent)?.mutants += u64::from(runs);
                self.ledger.begin_batch(runs);
                self.checks.batch = Some(mutation.clone());
            }
            Job::Explore(unit) => {
                let standing = self.corpus.standing(unit.test)?;
                match unit.mapping {
                    Mapping::Match { function, call } => self.functions.begin_carve(function, unit.test, call),
                    Mapping::Exact if unit.share.index > 0 => {}
                    Mapping::Exact => {
                        standing.exact_rounds = standing.exact_rounds.saturating_add(1);
                        standing.exact_settled = true;
                    }
                }
                if unit.share.count > 1 {
                    self.next_share = unit.share.next().map(|share| Unit { share, ..*unit });
                }
                self.ledger.begin_carve(unit.mapping);
            }
            Job::Lift(lift) => drop(self.corpus.standing(lift.unit.test)?),
            Job::Check(check) => {
                let (Check::Kept { test, .. } | Check::Sample(Mutation { parent: test, .. })) = check;
                self.corpus.standing(*test)?;
                self.checks.begin(check);
            }
            Job::Triage(suspect) => self.alarms.begin_triage(suspect.symptom.id),
        }
        self.agenda.begin(id, job.clone());
        Ok(())
    }

    pub(super) fn set_aside(&mut self, id: JobId) {
        self.agenda.open.remove(&id);
        self.counts.jobs_set_aside += 1;
        self.counts.dropped.add("job: set aside after it cost three workers", 1);
    }

    /// Keeps every input, count and alarm. Failures that await triage are still tried on the new build.
    pub(super) fn forget_addresses(&mut self) {
        self.corpus.forget_coverage();
        self.coverage = Coverage::default();
        self.functions = Functions::default();
        self.misses.clear();
        self.next_share = None;
        self.setbacks = Setbacks::default();
        self.faults_reached.clear();
        self.checks.restart();
        self.agenda.open.retain(|_, job| matches!(job, Job::Triage(_)));
    }
}
