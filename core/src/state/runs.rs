//! Making any journaled system run again.

use alloc::vec::Vec;

use spandrel_context::Assignment;

use super::Campaign;
use crate::events::{
    Check, CheckRun, Event, Job, LiftOutcome, Lifted, Mutated, Mutation, TestIndex, Trial, Uneventful, Way,
};
use crate::format::v1::mutator::{Mutator, Sources};
use crate::format::v1::{self, lift, random::Random};
use crate::format::v2::dialogue::{self, DialogueMutator};
use crate::format::v2::structure::{ChangeMutator, StructureMutator};
use crate::outcome::Ending;
use crate::rewrite::{Rewrite, Slot};
use crate::system_test::SystemTest;

pub struct PastRun {
    pub test: SystemTest,
    pub ending: PastEnding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PastEnding {
    Known(Ending),
    /// It is mutant `number` of these, which ended in several ways. To run them all again tells which.
    Among {
        mutants: Mutation,
        number: u32,
        runs: Uneventful,
    },
}

impl PastEnding {
    /// For run `index` of those that are counted, the first of which is the batch's next.
    fn among(runs: &Uneventful, batch: &Mutation, index: usize) -> Self {
        let (end, number) = (batch.next.saturating_add(runs.count() as u32), batch.next.saturating_add(index as u32));
        match runs.endings[..] {
            [(ending, _)] => Self::Known(ending),
            _ => Self::Among { mutants: Mutation { end, ..batch.clone() }, number, runs: runs.clone() },
        }
    }
}

/// What the mutants of one batch share.
pub struct Batch {
    mutation: Mutation,
    parent: SystemTest,
    mutator: Mutator,
    guide: Option<Guide>,
}

/// What steers the mutator's edits.
enum Guide {
    Structure(StructureMutator),
    Dialogue(DialogueMutator),
    Change(ChangeMutator),
}

impl Batch {
    pub fn parent(&self) -> &SystemTest {
        &self.parent
    }

    /// Mutant `number`, or that sentence of the grammar.
    pub fn mutant(&self, campaign: &Campaign, number: u32) -> Option<SystemTest> {
        let Self { mutation, parent, mutator, guide } = self;
        let (sources, random) = (campaign.sources(mutation)?, &mut Random::new(mutation.seed, number.into()));
        let Some(grammar) = &campaign.grammar else {
            return Some(match guide {
                Some(Guide::Structure(guide)) => guide.mutate(mutator, parent, &sources, random).aligned_with(parent),
                Some(Guide::Dialogue(guide)) => guide.mutate(mutator, parent, &sources, random),
                Some(Guide::Change(guide)) => guide.mutate(mutator, parent, &sources, random),
                None => mutator.mutate(parent, &sources, random),
            });
        };
        let slot = Slot::for_sentence(parent, mutation.vary, &mutation.unread, random);
        Some(
            slot.map_or_else(
                || parent.clone(),
                |slot| Rewrite { slot, bytes: grammar.generate(random) }.made_in(parent),
            ),
        )
    }
}

impl Event {
    /// How many system runs this event reports.
    pub fn run_count(&self) -> usize {
        match self {
            Event::Surveyed(surveyed) => surveyed.endings.len(),
            Event::Mutated(mutated) => mutated.mutants() + mutated.trimmings.len(),
            Event::Explored(explored) => explored.runs.len(),
            Event::Lifted(lifted) => lifted.outcome.run_count(),
            Event::Checked(checked) => checked.uneventful.count() + checked.runs.len(),
            _ => self.trials().len(),
        }
    }

    /// The runs of a triage, or of the survey of a crash file.
    pub fn trials(&self) -> &[Trial] {
        match self {
            Event::Triaged(triaged) => &triaged.trials,
            Event::Examined(examined) => &examined.trials,
            _ => &[],
        }
    }

    /// How run `index` of those was made.
    pub fn way(&self, index: usize) -> Way {
        let checked = |run: &CheckRun| Way::Checked(run.checker);
        match self {
            Event::Checked(event) => match index.checked_sub(event.uneventful.count()) {
                Some(listed) => event.runs.get(listed).map(checked),
                None => Some(Way::Canaries),
            },
            Event::Lifted(Lifted { outcome: LiftOutcome::Ran { checks, .. }, .. }) => {
                index.checked_sub(1).and_then(|index| checks.get(index)).map(checked)
            }
            _ => self.trials().get(index).map(|trial| trial.way),
        }
        .unwrap_or(Way::Ordinary)
    }
}

impl LiftOutcome {
    pub fn run_count(&self) -> usize {
        if let LiftOutcome::Ran { checks, .. } = self { 1 + checks.len() } else { 0 }
    }
}

impl Campaign {
    pub fn test(&self, index: TestIndex) -> Option<SystemTest> {
        self.progress.corpus.tests.get(index.0 as usize)
    }

    /// The test with each assignment's piece replaced. `None` if no test can hold the values.
    pub fn with_values(&self, test: &SystemTest, assignments: &[Assignment]) -> Option<SystemTest> {
        match self.environment.lifts_keep_http_lengths {
            true => lift::apply(test, assignments).map(|lifted| lifted.aligned_with(test)),
            false => dialogue::lifted(test, assignments),
        }
    }

    /// `None` if it names what the campaign lacks.
    pub fn batch(&self, mutation: &Mutation) -> Option<Batch> {
        let mix = match mutation.mix {
            Some(index) => self.mixes.get(index.0 as usize)?,
            None => &v1::mix::mix(),
        };
        let (parent, sources) = (self.test(mutation.parent)?, self.sources(mutation)?);
        let guide = match self.progress.anatomies().all().get(..mutation.anatomies as usize)? {
            [] => (DialogueMutator::new(mix, &parent, &sources, mutation.seed).map(Guide::Dialogue)).or_else(|| {
                let grandparent = self.test(self.progress.origins()[mutation.parent.0 as usize].parent()?)?;
                ChangeMutator::new(mix, &grandparent, &parent, mutation.vary).map(Guide::Change)
            }),
            others => {
                let parent = (&parent, &others.iter().rfind(|(test, _)| *test == mutation.parent)?.1);
                Some(Guide::Structure(StructureMutator::new(mix, parent, others, &sources, mutation.seed)))
            }
        };
        Some(Batch { mutation: mutation.clone(), parent, mutator: Mutator::new(mix).ok()?, guide })
    }

    fn sources<'a>(&'a self, mutation: &'a Mutation) -> Option<Sources<'a>> {
        Some(Sources {
            donors: self.progress.donors().get(..mutation.donors as usize)?,
            tokens: self.progress.tokens().get(..mutation.tokens as usize)?,
            vary: mutation.vary,
            unread: &mutation.unread,
            longest: mutation.longest,
        })
    }

    /// For one mutant alone: `batch` is the cheaper way to many.
    pub fn mutant(&self, mutation: &Mutation, number: u32) -> Option<SystemTest> {
        self.batch(mutation)?.mutant(self, number)
    }

    fn batch_run(&self, mutation: &Mutation, mutated: &Mutated, index: usize) -> Option<PastRun> {
        if let Some(trimming) = index.checked_sub(mutated.mutants()) {
            let mutant = self.batch_run(mutation, mutated, mutated.mutants().checked_sub(1)?)?.test;
            let (last, earlier) = mutated.trimmings.get(..=trimming)?.split_last()?;
            let cuts = earlier.iter().filter(|trimming| trimming.kept).chain([last]);
            let test = cuts.fold(mutant, |test, trimming| trimming.cut.made_in(&test));
            return Some(PastRun { test, ending: PastEnding::Known(last.ending) });
        }
        let listed = index.checked_sub(mutated.uneventful.count());
        let test = match listed.and_then(|listed| mutated.rewrites.get(listed)) {
            Some(rewrite) => rewrite.made_in(&self.test(mutation.parent)?),
            None => self.mutant(mutation, mutation.next.checked_add(index as u32)?)?,
        };
        let ending = match listed {
            Some(listed) => PastEnding::Known(mutated.endings[listed]),
            None => PastEnding::among(&mutated.uneventful, mutation, index),
        };
        Some(PastRun { test, ending })
    }

    /// Run `index` of those that `event` reports. The event must be the next one to apply.
    pub fn past_run(&self, event: &Event, index: usize) -> Option<PastRun> {
        let (test, ending) = match (event, self.job(event.result_of()?)?) {
            (Event::Surveyed(surveyed), Job::Survey(test)) => (self.test(*test)?, *surveyed.endings.get(index)?),
            (Event::Examined(examined), Job::Survey(test)) => (self.test(*test)?, examined.trials.get(index)?.ending),
            (Event::Mutated(mutated), Job::Mutate(mutation)) => return self.batch_run(mutation, mutated, index),
            (Event::Explored(explored), Job::Explore(unit)) => {
                let rerun = explored.runs.get(index)?;
                (self.with_values(&self.test(unit.test)?, &rerun.assignments)?, rerun.ending)
            }
            (Event::Lifted(lifted), Job::Lift(job)) => {
                let LiftOutcome::Ran { ending, checks, .. } = &lifted.outcome else { return None };
                let ending = if index == 0 { *ending } else { checks.get(index - 1)?.ending };
                (self.with_values(&self.test(job.unit.test)?, &job.candidates.first()?.assignments)?, ending)
            }
            (Event::Checked(checked), Job::Check(check)) => {
                let test = self.test_to_check(check, index as u32)?;
                match (index.checked_sub(checked.uneventful.count()), check) {
                    (Some(listed), _) => (test, checked.runs.get(listed)?.ending),
                    (None, Check::Canaries(batch)) => {
                        return Some(PastRun { test, ending: PastEnding::among(&checked.uneventful, batch, index) });
                    }
                    (None, _) => return None,
                }
            }
            (Event::Triaged(triaged), Job::Triage(suspect)) => {
                let trial = triaged.trials.get(index)?;
                let kept = triaged.trials[..index].iter().filter(|earlier| earlier.same_failure && !trial.unshortened);
                let cuts: Vec<_> = kept.chain([trial]).filter_map(|trial| trial.cut).collect();
                (cuts.iter().fold(suspect.test.clone(), |test, cut| cut.made_in(&test)), trial.ending)
            }
            _ => return None,
        };
        Some(PastRun { test, ending: PastEnding::Known(ending) })
    }
}
