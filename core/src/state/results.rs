//! Folding what workers report.

use alloc::vec::Vec;
use spandrel_context::{Edge, Goal, Part};

use super::ledger::{COMMAND_WORK, Generator, LIFT_WORK, TIMEOUT_WORK};
use super::{Campaign, Effect, FoldError, Origin};
use crate::alarm::Failure;
use crate::events::{Explored, Find, Job, Lift, LiftOutcome, Lifted, Mapping, Mutated, Surveyed};
use crate::lift::Verdict;
use crate::outcome::Ending;
use crate::system_test::SystemTest;

/// Starting a process costs about as much as reading this many bytes.
const BASE_COST: u64 = 256;
const OUTPUT_BYTES_PER_COST: u64 = 8;
/// Turns are counted only so far, and a loop that gets there has often gone on for much longer.
const LONG_LOOP_COST: u64 = 256;
const SPAWN_COST: u64 = 8192;
/// So a test that fails is the cheapest only for edges that no other takes.
const FAILING_COST_FACTOR: u64 = 256;

/// What a find turned out to be worth, given all that was found before it.
#[derive(Default)]
struct Worth {
    new_edges: u64,
    new_crash: bool,
}

/// A stand-in for a test's running time, in bytes read.
fn cost_of(test: &SystemTest, surveyed: &Surveyed, long_loops: usize) -> u64 {
    let bytes = test.size() as u64 + surveyed.output_bytes / OUTPUT_BYTES_PER_COST;
    let cost = BASE_COST + bytes + long_loops as u64 * LONG_LOOP_COST + u64::from(surveyed.spawned) * SPAWN_COST;
    if surveyed.symptom.is_some() { cost.saturating_mul(FAILING_COST_FACTOR) } else { cost }
}

impl Campaign {
    pub(super) fn surveyed(&mut self, surveyed: &Surveyed, effects: &mut Vec<Effect>) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let &Job::Survey(index) = progress.agenda.job(surveyed.job)? else {
            return Err(FoldError::NoSuchJob(surveyed.job));
        };
        progress.agenda.open.remove(&surveyed.job);
        progress.counts.timeouts += u64::from(surveyed.endings.first() == Some(&Ending::TimedOut));
        progress.cover(&surveyed.new_edges, index, &self.build);
        let edges = progress.numbered(&surveyed.known_edges, &surveyed.new_edges);
        let origin = progress.corpus.origins[index.0 as usize];
        if matches!(origin, Origin::Seed(_)) {
            progress.coverage.credit_to_seeds(&edges);
        }
        let test = &progress.corpus.tests.get(index.0 as usize).ok_or(FoldError::NoSuchTest(index))?;
        let varying = test.varying_parts(self.stretch.policy.vary);
        progress.counts.input_used |= surveyed.read.iter().any(|part| varying.contains(part));
        if let Some(symptom) = &surveyed.symptom {
            progress.alarms.suspect(test, symptom, origin);
        }
        let fails = surveyed.symptom.is_some();
        // Those of the seeds are the price of any valid input.
        let is_long_loop = |&number: &u32| {
            progress.edges()[number as usize].bucket == Edge::LAST_BUCKET
                && !progress.coverage.by_seeds.contains(number)
        };
        let cost = cost_of(test, surveyed, edges.iter().filter(is_long_loop).count());
        let branches = edges.iter().filter(|number| progress.coverage.edges()[*number as usize].bucket == 0);
        progress.corpus.claim(index, branches, cost);
        let is_unread = |part: &Part| !matches!(part, Part::Arg(_) | Part::Env(_)) && !surveyed.read.contains(part);
        let standing = progress.corpus.standing(index)?;
        standing.fails = fails;
        standing.is_accepted =
            surveyed.endings.first() == Some(&Ending::Exited { code: 0 }) && !surveyed.wrote_to_stderr;
        standing.edges = edges;
        standing.unread = varying.into_iter().filter(is_unread).collect();
        self.measure_nearness(index);
        if let Some(expected) = &surveyed.expected {
            self.expectations.set(index, expected);
            effects.push(Effect::ExpectationChanged(index));
        }
        self.slowest_seed_micros = self.slowest_seed_micros.max(surveyed.micros.unwrap_or(0));
        Ok(())
    }

    pub(super) fn mutated(&mut self, mutated: &Mutated, effects: &mut Vec<Effect>) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let Some(Job::Mutate(mutation)) = progress.agenda.open.get_mut(&mutated.job) else {
            return Err(FoldError::NoSuchJob(mutated.job));
        };
        mutated.endings.iter().for_each(|ending| mutation.advance(*ending));
        mutation.next = mutation.next.saturating_add(mutated.trimmings.len() as u32);
        let parent = mutation.parent;
        if mutation.next >= mutation.end {
            progress.agenda.open.remove(&mutated.job);
        }
        let timeouts = mutated.endings.iter().filter(|ending| **ending == Ending::TimedOut).count() as u64;
        let capped = mutated.endings.iter().filter(|ending| matches!(ending, Ending::Capped(_))).count() as u64;
        progress.counts.timeouts += timeouts;
        progress.counts.dropped.add("system run: stopped at a cap on memory, output, file size or processes", capped);
        progress.ledger.charge(
            Generator::Mutator,
            (timeouts + capped) * TIMEOUT_WORK + mutated.rewrites.len() as u64 * COMMAND_WORK,
        );
        progress.corpus.standing(parent)?.timeouts += (timeouts + capped) as u32;
        if let Some(find) = &mutated.find {
            let run = progress.counts.runs + mutated.endings.len() as u64;
            let worth = self.keep(find, Origin::Mutant { parent, run }, Generator::Mutator, effects);
            self.progress.corpus.standing(parent)?.finds += u32::from(worth.new_edges > 0);
        }
        Ok(())
    }

    pub(super) fn explored(&mut self, explored: &Explored) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let &Job::Explore(unit) = progress.agenda.job(explored.job)? else {
            return Err(FoldError::NoSuchJob(explored.job));
        };
        let counts = &mut progress.counts;
        counts.contexts += u64::from(explored.carved);
        counts.unit_runs = counts.unit_runs.saturating_add(explored.unit_runs);
        counts.queries = counts.queries.saturating_add(explored.queries);
        counts.input_used |= explored.queries > 0;
        counts.dropped.merge(&explored.dropped);
        progress.ledger.charge(Generator::solver(unit.mapping), explored.work.symbolic);
        progress.ledger.charge(Generator::UnitFuzzer, explored.work.fuzz);
        progress.learn_tokens(&explored.tokens);
        progress.setbacks.add(&explored.resisted, unit.mapping);
        match unit.mapping {
            Mapping::Match { function, call } => {
                progress.functions.end_carve(function, &unit, call, explored, &self.build)
            }
            Mapping::Exact => progress.corpus.standing(unit.test)?.exact_settled &= !explored.cut_short,
        }
        self.assigned.remove(&explored.job);
        progress.agenda.open.remove(&explored.job);
        if !explored.candidates.is_empty() {
            progress.agenda.begin(explored.job, Job::Lift(Lift { unit, candidates: explored.candidates.clone() }));
        }
        Ok(())
    }

    pub(super) fn lifted(&mut self, lifted: &Lifted, effects: &mut Vec<Effect>) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let (unit, candidate, next_goal) = match progress.agenda.open.get_mut(&lifted.job) {
            Some(Job::Lift(Lift { unit, candidates })) if !candidates.is_empty() => {
                (*unit, candidates.remove(0), candidates.first().map(|next| next.goal))
            }
            _ => return Err(FoldError::NoSuchJob(lifted.job)),
        };
        if next_goal.is_none() {
            progress.agenda.open.remove(&lifted.job);
        }
        let (verdict, checks, find) = match &lifted.outcome {
            LiftOutcome::Ran { verdict, checks, find, .. } => (*verdict, checks, find),
            LiftOutcome::Overtaken => return Ok(()),
            LiftOutcome::Unliftable => {
                progress.counts.dropped.add("lift: no test can hold the values", 1);
                progress.miss(candidate.goal, unit.mapping);
                return Ok(());
            }
        };
        let generator = Generator::behind(candidate.finder, unit.mapping);
        progress.ledger.charge(generator, LIFT_WORK);
        *progress.counts.verdicts.entry(verdict).or_default() += 1;
        if verdict == Verdict::Confirmed && matches!(candidate.goal, Goal::Fault { .. }) {
            progress.faults_reached.insert(candidate.goal);
        }
        let origin = Origin::Lift { parent: unit.test, run: progress.counts.runs + 1 + checks.len() as u64 };
        self.count_checks(checks, false);
        let worth = find.as_ref().map(|find| self.keep(find, origin, generator, effects)).unwrap_or_default();
        let progress = &mut self.progress;
        // Two spellings of one value are one attempt.
        if !progress.has_reached(candidate.goal) && next_goal != Some(candidate.goal) {
            progress.miss(candidate.goal, unit.mapping);
        }
        if worth.new_edges > 0 || worth.new_crash {
            progress.counts.effective_lifts += 1;
            progress.ledger.reward_carve(unit.mapping);
            if let Mapping::Match { function, .. } = unit.mapping {
                progress.functions.reward(function);
            }
        }
        Ok(())
    }

    fn keep(&mut self, find: &Find, origin: Origin, generator: Generator, effects: &mut Vec<Effect>) -> Worth {
        let progress = &mut self.progress;
        let has_room = progress.has_room_for(&find.test);
        let known = progress.edges().len();
        let new_edges = progress.cover(&find.new_edges, progress.corpus.next_index(), &self.build);
        let branches = progress.edges()[known..].iter().filter(|edge| edge.bucket == 0).count();
        progress.ledger.credit(generator, new_edges, branches as u64);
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
        Worth { new_edges, new_crash }
    }
}
