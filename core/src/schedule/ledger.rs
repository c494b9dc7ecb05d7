//! What each generator and each check of mutants has cost and earned, in counted work rather than time.

use serde::{Deserialize, Serialize};
use spandrel_context::Edge;

use crate::events::{Mapping, Mutation};
use crate::state::Generator;

/// One unit of work is about the time of one instruction of a unit's run. The others are measured against that.
pub(super) const WORK_PER_MS: u64 = 66_000;
/// A short run in a fresh process.
pub(super) const RUN_WORK: u64 = 10_000;
pub(super) const LIFT_WORK: u64 = 12 * RUN_WORK;
/// Starting an outside mutator.
pub(super) const COMMAND_WORK: u64 = 15 * RUN_WORK;
/// The stops at a find's new edges, and its survey.
const FIND_WORK: u64 = 25 * RUN_WORK;
pub(super) const CARVE_WORK: u64 = 50 * RUN_WORK;
/// A context takes room in the journal, so a carve counts once more for each so many in a row that did not pay.
const DRY_CARVES_PER_PRICE: u64 = 8;
const MAX_CARVE_PRICE: u64 = 256;
/// Callers that refuse one call's values mostly refuse those of others too.
const DRY_CARVES_PER_MISS: u64 = 16;
/// With more misses than these, match mapping's finds must be so many times cheaper than those of exact mapping.
const FREE_MISSES: u64 = 8;
const HITS_PER_MISS: u64 = 4;
const MATCH_ADVANTAGE: u128 = 8;
/// Recent accounts are halved whenever they add up to this.
const MEMORY_WORK: u64 = 30_000 * RUN_WORK;
/// Gains are scaled so that halving fades them slowly.
const GAIN_PER_EDGE: u64 = 256;
const EDGES_PER_CATCH: u64 = 4;

/// Who has an account. The mutator has two, since following anatomies pays on some programs and not on others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Earner {
    Mutator,
    Structure,
    MatchSolver,
    ExactSolver,
    UnitFuzzer,
    /// The checks of mutants, which earn by the errors that they catch.
    Guards,
    Canaries,
}

impl Earner {
    pub(super) const ALL: [Self; 7] = [
        Self::Mutator,
        Self::Structure,
        Self::MatchSolver,
        Self::ExactSolver,
        Self::UnitFuzzer,
        Self::Guards,
        Self::Canaries,
    ];

    pub(super) fn of(batch: &Mutation) -> Self {
        if batch.anatomies > 0 { Self::Structure } else { Self::Mutator }
    }

    pub(super) fn solver(mapping: Mapping) -> Self {
        Generator::solver(mapping).into()
    }
}

impl From<Generator> for Earner {
    fn from(generator: Generator) -> Self {
        match generator {
            Generator::Mutator => Self::Mutator,
            Generator::MatchSolver => Self::MatchSolver,
            Generator::ExactSolver => Self::ExactSolver,
            Generator::UnitFuzzer => Self::UnitFuzzer,
        }
    }
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Account {
    pub recent_work: u64,
    pub recent_gain: u64,
    pub work: u64,
    /// Grows with each carve, batch or missed lift, and shrinks with each find.
    pub dry_jobs: u64,
    returns: Returns,
}

/// On the present build.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Returns {
    price: u64,
    /// The lifts that were effective, and the others.
    hits: u64,
    misses: u64,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Ledger {
    accounts: [Account; Earner::ALL.len()],
}

impl Ledger {
    pub(super) fn account(&self, earner: Earner) -> Account {
        self.accounts[earner as usize]
    }

    /// That of all but the checks.
    pub(super) fn search_work(&self) -> u64 {
        self.accounts[..Earner::Guards as usize].iter().fold(0, |sum, account| sum.saturating_add(account.work))
    }

    pub(super) fn for_new_build(&self) -> Self {
        Self { accounts: self.accounts.map(|account| Account { returns: Returns::default(), ..account }) }
    }

    pub(super) fn charge(&mut self, earner: Earner, work: u64) {
        let account = &mut self.accounts[earner as usize];
        account.work = account.work.saturating_add(work);
        self.surcharge(earner, work);
    }

    /// That makes the earner wait, but is no work: it brings no drought nearer.
    fn surcharge(&mut self, earner: Earner, price: u64) {
        let account = &mut self.accounts[earner as usize];
        account.recent_work = account.recent_work.saturating_add(price);
        account.returns.price = account.returns.price.saturating_add(price);
    }

    pub(super) fn begin_batch(&mut self, earner: Earner, work: u64) {
        self.accounts[earner as usize].dry_jobs += 1;
        self.charge(earner, work);
    }

    pub(super) fn begin_carve(&mut self, mapping: Mapping) {
        let earner = Earner::solver(mapping);
        let dry_jobs = &mut self.accounts[earner as usize].dry_jobs;
        *dry_jobs += 1;
        let price = (1 + *dry_jobs / DRY_CARVES_PER_PRICE).min(MAX_CARVE_PRICE);
        self.charge(earner, CARVE_WORK);
        self.surcharge(earner, (price - 1) * CARVE_WORK);
    }

    pub(super) fn note_lift(&mut self, mapping: Mapping, is_effective: bool) {
        let account = &mut self.accounts[Earner::solver(mapping) as usize];
        if is_effective {
            account.returns.hits += 1;
            account.dry_jobs /= 2;
        } else {
            account.returns.misses += 1;
            account.dry_jobs += if mapping == Mapping::Exact { 0 } else { DRY_CARVES_PER_MISS };
        }
    }

    /// Whether callers often refuse the values of match mapping, and whole runs do its job at no far higher cost.
    pub(super) fn is_match_outdone(&self) -> bool {
        let [calls, runs] = [Earner::MatchSolver, Earner::ExactSolver].map(|earner| self.account(earner).returns);
        let product = |price: u64, hits: u64| u128::from(price) * u128::from(hits);
        // Whole runs grow dear as they dry up. Early hits must not then pay for ever more carves whose lifts all miss.
        let recent_hits = calls.hits / (1 + self.account(Earner::MatchSolver).dry_jobs / DRY_CARVES_PER_MISS);
        calls.misses > FREE_MISSES + calls.hits / HITS_PER_MISS
            && product(runs.price, recent_hits + 1) < product(calls.price, runs.hits) * MATCH_ADVANTAGE
    }

    pub(super) fn credit(&mut self, earner: Earner, new_edges: &[Edge]) {
        // The rest are only higher counts.
        let branches = new_edges.iter().filter(|edge| edge.bucket == 0).count() as u64;
        let is_find = u64::from(!new_edges.is_empty());
        let account = &mut self.accounts[earner as usize];
        // A find that opens a whole feature is luck as much as merit, so large ones count for less.
        account.recent_gain += branches.isqrt() * GAIN_PER_EDGE + is_find * GAIN_PER_EDGE / 8;
        if matches!(earner, Earner::Mutator | Earner::Structure) && branches > 0 {
            account.dry_jobs = 0;
        }
        self.charge(earner, is_find * FIND_WORK);
    }

    pub(super) fn credit_catch(&mut self, earner: Earner) {
        self.accounts[earner as usize].recent_gain += EDGES_PER_CATCH * GAIN_PER_EDGE;
    }

    /// Called only as a new job begins, since how results are cut into events must not matter.
    pub(super) fn fade(&mut self) {
        if self.accounts.iter().fold(0u64, |sum, account| sum.saturating_add(account.recent_work)) >= MEMORY_WORK {
            for account in &mut self.accounts {
                account.recent_work /= 2;
                account.recent_gain /= 2;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use spandrel_context::{ModuleId, Site};

    use super::*;

    const MATCH: Mapping = Mapping::Match { function: Site { module: ModuleId(0), offset: 0 }, call: 0 };

    /// Each tier has its work in carves, its hits and its misses. The hits come last.
    fn after(calls: [u64; 3], whole_runs: [u64; 3]) -> Ledger {
        let mut ledger = Ledger::default();
        for (mapping, [carves, hits, misses]) in [(MATCH, calls), (Mapping::Exact, whole_runs)] {
            ledger.charge(Earner::solver(mapping), carves * CARVE_WORK);
            (0..hits + misses).for_each(|lift| ledger.note_lift(mapping, lift >= misses));
        }
        ledger
    }

    #[test]
    fn match_mapping_yields_only_if_its_lifts_miss_and_whole_runs_pay() {
        let is_outdone = |calls, whole_runs| after(calls, whole_runs).is_match_outdone();
        assert!(is_outdone([10, 40, 40], [20, 40, 0]));
        assert!(!after([10, 40, 40], [20, 40, 0]).for_new_build().is_match_outdone());
        assert!(!is_outdone([10, 40, 10], [20, 40, 0]), "its lifts hit");
        assert!(!is_outdone([10, 40, 40], [0, 0, 0]), "no whole run has paid");
        assert!(!is_outdone([10, 40, 40], [200, 40, 0]), "whole runs have dried up");
    }

    #[test]
    fn early_hits_do_not_wake_match_mapping_but_a_long_drought_of_whole_runs_does() {
        let mut ledger = after([10, 40, 0], [200, 40, 0]);
        (0..40).for_each(|_| ledger.note_lift(MATCH, false));
        assert!(ledger.is_match_outdone());
        ledger.charge(Earner::ExactSolver, 4000 * CARVE_WORK);
        assert!(!ledger.is_match_outdone());
    }

    #[test]
    fn misses_make_a_carve_dear_and_bring_no_drought_nearer() {
        let mut ledger = after([0, 0, 20], [0; 3]);
        ledger.begin_carve(MATCH);
        assert!(ledger.account(Earner::MatchSolver).recent_work > 20 * CARVE_WORK);
        assert_eq!(ledger.search_work(), CARVE_WORK);
    }
}
