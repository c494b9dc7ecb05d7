//! Folding what workers report.

use alloc::vec::Vec;
use spandrel_context::{Goal, Part};

use super::counts::Generator;
use super::{Campaign, Effect, FoldError, Origin};
use crate::alarm::Failure;
use crate::events::Verdict;
use crate::events::{Explored, Find, Job, Lift, LiftOutcome, Lifted, Mutated, Surveyed};
use crate::outcome::Ending;

impl Campaign {
    pub(super) fn surveyed(&mut self, surveyed: &Surveyed, effects: &mut Vec<Effect>) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let &Job::Survey(index) = progress.jobs.job(surveyed.job)? else {
            return Err(FoldError::NoSuchJob(surveyed.job));
        };
        progress.jobs.open.remove(&surveyed.job);
        progress.counts.timeouts += u64::from(surveyed.endings.first() == Some(&Ending::TimedOut));
        progress.learn_tokens(&surveyed.tokens);
        progress.cover(&surveyed.new_edges, index, &self.build);
        let edges = progress.numbered(&surveyed.known_edges, &surveyed.new_edges);
        let origin = progress.corpus.origins[index.0 as usize];
        if matches!(origin, Origin::Seed(_)) {
            progress.coverage.credit_to_seeds(&edges);
        }
        let varying = progress.donors()[index.0 as usize].varying_parts(self.stretch.policy.vary);
        progress.counts.input_used |= surveyed.read.iter().any(|part| varying.contains(part));
        if let Some(symptom) = &surveyed.symptom {
            let test = progress.corpus.tests.get(index.0 as usize).ok_or(FoldError::NoSuchTest(index))?;
            progress.alarms.suspect(&test, symptom, origin);
        }
        let is_unread = |part: &Part| !matches!(part, Part::Arg(_) | Part::Env(_)) && !surveyed.read.contains(part);
        let entry = progress.corpus.entry(index)?;
        entry.fails = surveyed.symptom.as_ref().is_some_and(|symptom| symptom.failure.difference().is_none());
        (entry.is_compared, entry.difference) = (surveyed.is_compared, surveyed.difference);
        entry.is_accepted = surveyed.endings.first() == Some(&Ending::Exited { code: 0 }) && !surveyed.wrote_to_stderr;
        entry.edges = edges;
        entry.unread = varying.into_iter().filter(is_unread).collect();
        if let Some(expected) = &surveyed.expected {
            self.expectations.set(index, expected);
        }
        if self.expectations.set_written(index, surveyed.written.as_ref()) || surveyed.expected.is_some() {
            effects.push(Effect::ExpectationChanged(index));
        }
        self.seed_micros.extend(surveyed.micros.map(|micros| (micros, index)));
        Ok(())
    }

    pub(super) fn mutated(&mut self, mutated: &Mutated, effects: &mut Vec<Effect>) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let Some(Job::Mutate(mutation)) = progress.jobs.open.get_mut(&mutated.job) else {
            return Err(FoldError::NoSuchJob(mutated.job));
        };
        mutation.next = mutation.next.saturating_add((mutated.mutants() + mutated.trimmings.len()) as u32);
        mutation.end = mutation.end.saturating_sub(mutated.skipped);
        let parent = mutation.parent;
        if mutation.next >= mutation.end {
            progress.jobs.open.remove(&mutated.job);
        }
        for (ending, runs) in mutated.ending_counts() {
            progress.counts.timeouts += if ending == Ending::TimedOut { runs } else { 0 };
            let capped = if let Ending::Capped(_) = ending { runs } else { 0 };
            progress
                .counts
                .dropped
                .add("system run: stopped at a cap on memory, output, file size or processes", capped);
        }
        self.quick_runs.merge(&mutated.quick);
        if let Some(find) = &mutated.find {
            let run = progress.counts.runs + mutated.mutants() as u64;
            self.keep(find, Origin::Mutant { parent, run }, Generator::Mutator, effects);
        }
        Ok(())
    }

    pub(super) fn explored(&mut self, explored: &Explored) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let &Job::Explore(unit) = progress.jobs.job(explored.job)? else {
            return Err(FoldError::NoSuchJob(explored.job));
        };
        let counts = &mut progress.counts;
        counts.contexts += u64::from(explored.carved);
        counts.unit_runs = counts.unit_runs.saturating_add(explored.unit_runs);
        counts.queries = counts.queries.saturating_add(explored.queries);
        counts.input_used |= explored.queries > 0;
        counts.dropped.merge(&explored.dropped);
        progress.learn_tokens(&explored.tokens);
        for (test, anatomy) in &explored.anatomies {
            progress.corpus.entry(*test)?;
            progress.anatomies.add(*test, anatomy);
        }
        self.assigned.remove(&explored.job);
        progress.jobs.open.remove(&explored.job);
        if !explored.candidates.is_empty() {
            progress.jobs.begin(explored.job, Job::Lift(Lift { unit, candidates: explored.candidates.clone() }));
        }
        Ok(())
    }

    pub(super) fn lifted(&mut self, lifted: &Lifted, effects: &mut Vec<Effect>) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let (unit, candidate, is_last) = match progress.jobs.open.get_mut(&lifted.job) {
            Some(Job::Lift(Lift { unit, candidates })) if !candidates.is_empty() => {
                (*unit, candidates.remove(0), candidates.is_empty())
            }
            _ => return Err(FoldError::NoSuchJob(lifted.job)),
        };
        if is_last {
            progress.jobs.open.remove(&lifted.job);
        }
        let (verdict, checks, find) = match &lifted.outcome {
            LiftOutcome::Ran { verdict, checks, find, .. } => (*verdict, checks, find),
            LiftOutcome::Overtaken => return Ok(()),
            LiftOutcome::Unliftable => {
                progress.counts.dropped.add("lift: no test can hold the values", 1);
                return Ok(());
            }
        };
        let generator = Generator::behind(candidate.finder, unit.mapping);
        *progress.counts.verdicts.entry(verdict).or_default() += 1;
        if verdict == Verdict::Confirmed && matches!(candidate.goal, Goal::Fault { .. }) {
            progress.faults_reached.insert(candidate.goal);
        }
        let origin = Origin::Lift { parent: unit.test, run: progress.counts.runs + 1 + checks.len() as u64 };
        self.count_checks(checks, false);
        let is_effective = find.as_ref().is_some_and(|find| self.keep(find, origin, generator, effects));
        self.progress.counts.effective_lifts += u64::from(is_effective);
        Ok(())
    }

    /// Whether it holds a new edge or a new crash, given all that was found before it.
    fn keep(&mut self, find: &Find, origin: Origin, generator: Generator, effects: &mut Vec<Effect>) -> bool {
        let progress = &mut self.progress;
        let has_room = progress.has_room_for(&find.test);
        let new_edges = progress.cover(&find.new_edges, progress.corpus.next_index(), &self.build);
        progress.edges_by_generator[generator as usize] += new_edges;
        progress.counts.input_used |= new_edges > 0;
        if new_edges > 0 && has_room {
            let test = progress.corpus.add(&find.test, origin);
            find.expected.iter().for_each(|expected| self.expectations.set(test, expected));
            effects.push(Effect::TestKept(test));
        } else if new_edges > 0 {
            progress.counts.dropped.add("test: the corpus is full", 1);
        }
        let new_crash = find.symptom.as_ref().is_some_and(|symptom| {
            progress.alarms.suspect(&find.test, symptom, origin) && symptom.failure != Failure::Hang
        });
        new_edges > 0 || new_crash
    }
}
