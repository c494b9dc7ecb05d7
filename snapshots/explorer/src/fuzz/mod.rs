//! The unit fuzzer: many short concrete runs, guided by edges and loop counts.

mod margins;
mod mutate;
mod operands;
mod spell;

use spandrel_context::{Finder, Part};
use spandrel_core::mutate::{Mutator, Sources};
use spandrel_core::random::Random;
use spandrel_emulator::summaries::Note;

use crate::findings::{Findings, Progress};
use crate::frontier::Frontier;
use crate::unit::{Edits, Event, Mode, Run, Unit};
use crate::{Budget, FastSet};
use margins::Margins;

/// The most inputs that are kept to mutate further.
const MAX_CORPUS: usize = 512;
/// The most changes from comparisons that wait to be tried.
const MAX_WAITING: usize = 1024;
/// Of the comparisons that decide no wanted branch, one in this many is looked at.
const IDLE_COMPARISONS: usize = 8;
/// One mutant in this many has its bounds checked.
const GUARDED_RUNS: usize = 4;
const MAX_APPROACHES: u32 = 2;
/// The work of one change, and of copying this many bytes of a test.
const MUTATION_WORK: u64 = 80;
const BYTES_PER_WORK: u64 = 8;

struct Fuzzer<'s, 'a> {
    unit: &'s mut Unit<'a>,
    findings: &'s mut Findings<'a>,
    random: &'s mut Random,
    budget: Budget,
    mutator: Mutator,
    sources: Sources<'s>,
    /// The run of the unchanged input.
    first: Run,
    /// It starts with the unchanged input, and those that the solver found.
    corpus: Vec<Edits>,
    /// How many of the corpus have had their comparisons looked at.
    compared: usize,
    waiting: Vec<Edits>,
    replacements_seen: FastSet<operands::Replacement>,
    margins: Margins,
}

pub(crate) fn explore<'s, 'a>(
    unit: &'s mut Unit<'a>,
    findings: &'s mut Findings<'a>,
    random: &'s mut Random,
    patience: u64,
    sources: Sources<'s>,
) {
    // Variables show which bytes a carved call uses.
    let mode = if unit.exact { Mode::Guarding } else { Mode::Symbolic };
    let first = unit.run(&Edits::default(), mode, Budget::most(patience) / 2, &mut |_, _| {});
    findings.record(&first, None);
    if !unit.exact && first.used.is_empty() && findings.interesting.is_empty() {
        return;
    }
    spell::explore(unit, findings, random, &first, patience);
    let mut budget = Budget::new(patience, unit.work());
    budget.calibrate(first.work, unit.work());
    let corpus = [Edits::default()].into_iter().chain(findings.interesting.iter().cloned()).collect();
    let (waiting, replacements_seen, margins) = (Vec::new(), FastSet::default(), Margins::new(&first));
    let mut fuzzer = Fuzzer {
        unit,
        findings,
        random,
        budget,
        mutator: Mutator::default(),
        sources,
        first,
        corpus,
        compared: 0,
        waiting,
        replacements_seen,
        margins,
    };
    if !fuzzer.first.margins.is_empty() {
        for edits in margins::first_steps(fuzzer.unit) {
            fuzzer.try_input(edits, Mode::Guarding, MAX_APPROACHES);
        }
    }
    while !fuzzer.budget.is_spent(fuzzer.unit.work()) && !fuzzer.budget.is_out_of_patience(fuzzer.unit.work()) {
        fuzzer.step();
    }
}

impl Fuzzer<'_, '_> {
    fn step(&mut self) {
        if self.waiting.is_empty() && self.compared < self.corpus.len() && self.random.one_in(4) {
            self.compared += 1;
            return self.learn_operands(self.corpus[self.compared - 1].clone());
        }
        if !self.waiting.is_empty() && self.random.one_in(2) {
            let edits = self.waiting.swap_remove(self.random.below(self.waiting.len()));
            return self.try_input(edits, Mode::Fuzzing, MAX_APPROACHES);
        }
        let (edits, mode) =
            (self.mutant(), if self.random.one_in(GUARDED_RUNS) { Mode::Guarding } else { Mode::Fuzzing });
        self.try_input(edits, mode, MAX_APPROACHES);
    }

    /// If it comes closer to the end of a buffer, goes on in the same direction, `approaches` times in a row.
    fn try_input(&mut self, mut edits: Edits, mode: Mode, approaches: u32) {
        self.unit.cut_at_nul(&mut edits);
        let run = self.unit.run(&edits, mode, self.budget.run_limit, &mut |_, _| {});
        let closer = self.margins.record(&run);
        let is_worth_keeping = match self.findings.record(&run, None) {
            Progress::Goal(goal) => {
                self.findings.add_candidate(self.unit, &edits, &run, goal, Finder::Fuzzer);
                self.budget.note_find(self.unit.work());
                true
            }
            _ if closer.is_some() => true,
            Progress::None => false,
            // A run that gives up early is only another known way to an error.
            _ => 4 * run.edges.len() >= 3 * self.first.edges.len(),
        };
        if !is_worth_keeping || !self.findings.may_go_on(&run) {
            return;
        }
        if let Some(margin) = closer.filter(|_| approaches > 0) {
            for further in margins::further(self.unit, &edits, margin) {
                if !self.budget.is_spent(self.unit.work()) {
                    self.try_input(further, Mode::Guarding, approaches - 1);
                }
            }
        }
        if self.corpus.len() < MAX_CORPUS {
            self.corpus.push(edits);
        }
    }

    fn mutant(&mut self) -> Edits {
        let (interesting, corpus) = (&self.findings.interesting, &self.corpus);
        let parent = match self.random.below(4) {
            0 => &corpus[0],
            1 => self.random.pick(interesting).unwrap_or(&corpus[0]),
            // The later of two, since later inputs have come further.
            _ => &corpus[self.random.below(corpus.len()).max(self.random.below(corpus.len()))],
        };
        self.unit.charge(MUTATION_WORK);
        // A whole program takes any test, so the system level's mutator serves, which knows lists of arguments.
        if self.unit.exact && !self.random.one_in(4) {
            let test = self.mutator.mutate(&self.unit.edited_test(parent), &self.sources, self.random);
            self.unit.charge(4 * MUTATION_WORK + test.size() as u64 / BYTES_PER_WORK);
            return self.unit.edits_to(&test);
        }
        let mut edits = parent.clone();
        let used: &[(Part, usize)] = &self.first.used;
        for _ in 0..1 << self.random.below(3).saturating_sub(self.random.below(2)) {
            mutate::mutate(self.unit, &mut edits, used, &self.findings.exploration.tokens, self.random);
        }
        edits
    }

    /// Where one operand of a comparison is in the input, tries the other in its place.
    fn learn_operands(&mut self, edits: Edits) {
        let (mut pairs, mut options) = (Vec::new(), Vec::new());
        let run = self.unit.run(&edits, Mode::Comparing, self.budget.run_limit, &mut |_, event| match event {
            Event::Note { note: Note::Word { had, word, .. }, .. } => pairs.push((had, word)),
            Event::Note { note: Note::Options(known), .. } => options = known,
            _ => {}
        });
        options.iter().for_each(|option| self.findings.add_token(option));
        let words = pairs.len();
        let frontier = Frontier::new(&self.unit.machine, |goal| self.findings.is_sought(goal));
        for comparison in &run.comparisons {
            if frontier.decided_by(comparison.at).is_some() || self.random.one_in(IDLE_COMPARISONS) {
                pairs.extend(operands::spellings(comparison));
            }
        }
        self.unit.charge(40 * pairs.len() as u64 + 2 * self.unit.machine.jump_log().len() as u64);
        for (pair, replacement) in operands::replacements(self.unit, &edits, &pairs) {
            if pair < words || pairs[pair].0.len() >= 4 {
                self.findings.add_token(&replacement.bytes);
            }
            if self.waiting.len() < MAX_WAITING && self.replacements_seen.insert(replacement.clone()) {
                self.waiting.push(edits.with(replacement.part, replacement.range, &replacement.bytes));
            }
        }
    }
}
