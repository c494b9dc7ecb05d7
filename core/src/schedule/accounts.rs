//! Noting what each event has cost and earned.

use alloc::vec::Vec;
use spandrel_context::Goal;

use super::alarms::{CANARY_SLOWDOWN, sampling_work};
use super::cost::extra_work;
use super::generators::SHORTEST_BATCH;
use super::ledger::{CARVE_WORK, Earner, LIFT_WORK};
use super::proximity::Proximity;
use super::{Scheduler, hangs};
use crate::alarm::Failure;
use crate::events::{
    Check, Event, Explored, Issued, Job, Lift, LiftOutcome, Mapping, Mutated, Mutation, TestIndex, Unit,
};
use crate::outcome::Ending;
use crate::state::{Campaign, Effect, FoldError, Generator};

/// What a result's job was about. The fold forgets that as the job ends.
enum Work {
    Survey(TestIndex),
    Batch(Mutation),
    Explore(Unit),
    /// Two spellings of one value are one attempt, which ends with the last.
    Lift {
        test: TestIndex,
        mapping: Mapping,
        earner: Earner,
        goal: Goal,
        ends_attempt: bool,
    },
    Hang,
    /// With the work of all samples before it.
    Check(Earner, u64),
}

impl Work {
    fn of(job: &Job, campaign: &Campaign) -> Option<Self> {
        Some(match job {
            Job::Survey(test) => Work::Survey(*test),
            Job::Mutate(mutation) => Work::Batch(mutation.clone()),
            Job::Explore(unit) => Work::Explore(*unit),
            Job::Lift(Lift { unit: Unit { test, mapping, .. }, candidates }) => {
                let (first, later) = candidates.split_first()?;
                let earner = Generator::behind(first.finder, *mapping).into();
                let ends_attempt = later.first().is_none_or(|next| next.goal != first.goal);
                Work::Lift { test: *test, mapping: *mapping, earner, goal: first.goal, ends_attempt }
            }
            Job::Triage(suspect) if suspect.symptom.failure == Failure::Hang => Work::Hang,
            Job::Check(Check::Sample(_)) => Work::Check(Earner::Guards, sampling_work(campaign)),
            Job::Check(Check::Canaries(_)) => Work::Check(Earner::Canaries, sampling_work(campaign)),
            Job::Triage(_) | Job::Check(_) => return None,
        })
    }
}

impl Scheduler {
    /// Folds `event` into `campaign`, all of whose events must have come this way.
    pub fn apply(&mut self, campaign: &mut Campaign, event: &Event) -> Result<Vec<Effect>, FoldError> {
        let work = event.result_of().and_then(|job| Work::of(campaign.job(job)?, campaign));
        let is_rebuilt = matches!(event, Event::Mapped(build) if build.fingerprint() != campaign.build().fingerprint());
        let (known, effective_lifts) =
            (campaign.progress().edges().len(), campaign.progress().counts().effective_lifts);
        let effects = campaign.apply(event)?;
        let progress = campaign.progress();
        if is_rebuilt {
            *self = Self {
                ledger: self.ledger.for_new_build(),
                hang_ms: self.hang_ms,
                dissecting_work: self.dissecting_work,
                ..Self::default()
            };
        }
        self.queue.grow_to(progress);
        let new_edges = progress.edges().get(known..).unwrap_or_default();
        for (number, &edge) in (known as u32..).zip(new_edges) {
            self.functions.cover(edge, campaign);
            self.frontier.cover(edge, number);
            if edge.bucket == 0 {
                self.depth.note_find();
            }
        }
        match (event, work) {
            (Event::Mapped(_), _) => self.proximity = Proximity::of_all(campaign),
            (Event::Issued(Issued { job: Some(job), .. }), _) => self.begin(job, campaign),
            (Event::Surveyed(surveyed), Some(Work::Survey(test))) => {
                self.queue.rate(test, surveyed, progress);
                self.proximity.measure(campaign, test);
                if self.queue[test].exact_rounds > 0 {
                    self.frontier.see(progress.coverage_of(test));
                }
            }
            (Event::Mutated(mutated), Some(Work::Batch(batch))) => {
                let (parent, earner) = (batch.parent, Earner::of(&batch));
                self.mutated(mutated, batch, campaign);
                self.ledger.credit(earner, new_edges);
                self.queue[parent].finds += u32::from(!new_edges.is_empty());
            }
            (Event::Explored(explored), Some(Work::Explore(unit))) => self.explored(explored, &unit, campaign),
            (Event::Lifted(lifted), Some(Work::Lift { test, mapping, earner, goal, ends_attempt })) => {
                let has_run = matches!(lifted.outcome, LiftOutcome::Ran { .. });
                if lifted.outcome == LiftOutcome::Unliftable || has_run && ends_attempt && !progress.has_reached(goal) {
                    self.backoff.miss(goal, mapping);
                }
                if let LiftOutcome::Ran { ending, .. } = lifted.outcome {
                    self.ledger.charge(earner, LIFT_WORK.saturating_add(self.run_work(campaign, test, ending)));
                }
                self.ledger.credit(earner, new_edges);
                let is_effective = progress.counts().effective_lifts > effective_lifts;
                if is_effective || has_run && ends_attempt {
                    self.note_lift(mapping, is_effective);
                }
            }
            (Event::Checked(checked), Some(Work::Check(earner, sampled))) => {
                self.ledger.charge(Earner::Guards, sampling_work(campaign).saturating_sub(sampled));
                if checked.caught.is_some() {
                    self.ledger.credit_catch(earner);
                }
            }
            (Event::Triaged(triaged), Some(Work::Hang)) => {
                self.hang_ms = self.hang_ms.saturating_add(hangs::triage_ms(&triaged.trials));
            }
            _ => {}
        }
        Ok(effects)
    }

    fn begin(&mut self, job: &Job, campaign: &Campaign) {
        self.ledger.fade();
        self.depth.advance_to(self.ledger.search_work());
        match job {
            Job::Mutate(mutation) => {
                let mut work = self.batch_work(campaign, mutation);
                if mutation.vary != campaign.stretch().policy.vary {
                    let stats = &mut self.queue[mutation.parent];
                    work = work.saturating_add(stats.cost.of_snapshot());
                    stats.content_energy = stats.content_energy.saturating_add(work);
                }
                self.queue.spend(mutation.parent, work, campaign.progress());
                self.queue[mutation.parent].has_rare_substitute &= Earner::of(mutation) != Earner::Structure;
                self.ledger.begin_batch(Earner::of(mutation), work);
                self.unsampled = Some(mutation.clone());
            }
            Job::Explore(unit) if unit.only_dissects() => {
                self.queue[unit.test].is_dissected = true;
                self.charge_dissecting(CARVE_WORK);
            }
            Job::Explore(unit) => {
                match unit.mapping {
                    Mapping::Match { function, call } => self.functions.begin_carve(function, unit.test, call),
                    Mapping::Exact if unit.share.index > 0 => {}
                    Mapping::Exact => {
                        let stats = &mut self.queue[unit.test];
                        (stats.exact_rounds, stats.exact_settled) = (stats.exact_rounds.saturating_add(1), true);
                        self.frontier.see(campaign.progress().coverage_of(unit.test));
                    }
                }
                if unit.share.count > 1 {
                    self.next_share = unit.share.next().map(|share| Unit { share, ..*unit });
                }
                self.ledger.begin_carve(unit.mapping);
            }
            Job::Check(Check::Sample(_)) => self.unsampled = None,
            Job::Check(Check::Canaries(mutation)) => {
                let work = self.batch_work(campaign, mutation).saturating_mul(CANARY_SLOWDOWN);
                self.ledger.charge(Earner::Canaries, work);
                self.unchecked = None;
            }
            _ => {}
        }
    }

    fn batch_work(&self, campaign: &Campaign, batch: &Mutation) -> u64 {
        u64::from(batch.end.saturating_sub(batch.next)).saturating_mul(self.mutant_work(campaign, batch))
    }

    /// `batch` is what was left of it before.
    fn mutated(&mut self, mutated: &Mutated, batch: Mutation, campaign: &Campaign) {
        let extra = mutated.ending_counts().map(|(ending, runs)| extra_work(campaign, ending).saturating_mul(runs));
        let extra = extra.fold(0, u64::saturating_add);
        self.ledger.charge(Earner::of(&batch), extra);
        self.queue.spend(batch.parent, extra, campaign.progress());
        if campaign.job(mutated.job).is_none() && self.queue[batch.parent].cost.is_quick {
            let is_cut_off = matches!(mutated.endings.last(), Some(Ending::TimedOut | Ending::Capped(_)));
            let end = batch.next.saturating_add(mutated.mutants() as u32 - u32::from(is_cut_off));
            self.unchecked = (end > 0).then_some(Mutation { next: 0, end, ..batch });
        }
    }

    fn explored(&mut self, explored: &Explored, unit: &Unit, campaign: &Campaign) {
        for (test, anatomy) in &explored.anatomies {
            let stats = &mut self.queue[*test];
            (stats.is_dissected, stats.has_structure) = (true, stats.has_structure || !anatomy.views.is_empty());
            stats.has_rare_substitute |= self.substitutes.add(anatomy, SHORTEST_BATCH / stats.cost.run);
        }
        let runs = explored.runs.iter().map(|run| self.run_work(campaign, unit.test, run.ending));
        let work = runs.fold(explored.work.symbolic, u64::saturating_add);
        if unit.only_dissects() {
            return self.charge_dissecting(work);
        }
        self.ledger.charge(Earner::solver(unit.mapping), work);
        self.ledger.charge(Earner::UnitFuzzer, explored.work.fuzz);
        self.backoff.add(&explored.resisted, unit.mapping);
        match unit.mapping {
            Mapping::Match { function, call } => {
                self.functions.end_carve(function, unit, call, explored, campaign.build())
            }
            Mapping::Exact => self.queue[unit.test].exact_settled &= !explored.cut_short,
        }
    }

    fn charge_dissecting(&mut self, work: u64) {
        self.ledger.charge(Earner::Structure, work);
        self.dissecting_work = self.dissecting_work.saturating_add(work);
    }

    fn note_lift(&mut self, mapping: Mapping, is_effective: bool) {
        self.ledger.note_lift(mapping, is_effective);
        match mapping {
            Mapping::Match { function, .. } if is_effective => self.functions.reward(function),
            Mapping::Match { function, .. } => self.functions.miss(function),
            Mapping::Exact => {}
        }
    }
}
