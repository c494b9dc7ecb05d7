//! The unit fuzzer: many short concrete runs, guided by edges and loop counts.

mod mutate;
mod operands;

use spandrel_context::Finder;
use spandrel_core::random::Random;
use spandrel_emulator::summaries::Note;

use crate::findings::{Findings, Progress};
use crate::unit::{Edits, Event, Mode, Unit};
use crate::{Exploration, FastSet};

/// The most inputs that are kept to mutate further.
const MAX_CORPUS: usize = 512;
/// The most changes from comparisons that wait to be tried.
const MAX_WAITING: usize = 1024;

struct Fuzzer<'a> {
    unit: Unit<'a>,
    findings: Findings<'a>,
    random: Random,
    run_limit: u64,
    corpus: Vec<Edits>,
    /// How many of the corpus have had their comparisons looked at.
    compared: usize,
    waiting: Vec<Edits>,
    replacements_seen: FastSet<operands::Replacement>,
}

pub(crate) fn explore<'a>(mut unit: Unit<'a>, mut findings: Findings<'a>, random: Random, budget: u64) -> Exploration {
    let run = unit.run(&Edits::default(), Mode::Concrete, budget / 4, &mut |_, _| {});
    findings.record(&run, None);
    if unit.visible(&Edits::default()).is_empty() && unit.next_argument(&Edits::default()).is_none() {
        return findings.finish(unit);
    }
    let mut fuzzer = Fuzzer {
        unit,
        findings,
        random,
        run_limit: crate::run_limit(run.work, budget),
        corpus: vec![Edits::default()],
        compared: 0,
        waiting: Vec::new(),
        replacements_seen: FastSet::default(),
    };
    while fuzzer.unit.work() < budget {
        fuzzer.step();
    }
    fuzzer.findings.finish(fuzzer.unit)
}

impl Fuzzer<'_> {
    fn step(&mut self) {
        if self.waiting.is_empty() && self.compared < self.corpus.len() {
            self.compared += 1;
            return self.learn_operands(self.corpus[self.compared - 1].clone());
        }
        let mut edits = if !self.waiting.is_empty() && !self.random.one_in(3) {
            self.waiting.swap_remove(self.random.below(self.waiting.len()))
        } else {
            // The later of two, since later inputs have come further.
            let parent = self.random.below(self.corpus.len()).max(self.random.below(self.corpus.len()));
            let mut edits = self.corpus[parent].clone();
            for _ in 0..1 << self.random.below(3).saturating_sub(self.random.below(2)) {
                mutate::mutate(&self.unit, &mut edits, &self.findings.exploration.tokens, &mut self.random);
            }
            edits
        };
        self.unit.cut_at_nul(&mut edits);
        let run = self.unit.run(&edits, Mode::Concrete, self.run_limit, &mut |_, _| {});
        let progress = self.findings.record(&run, None);
        if let Progress::Goal(goal) = progress {
            self.findings.add_candidate(&self.unit, &edits, goal, Finder::Fuzzer);
        }
        if progress != Progress::None && run.fault.is_none() && self.corpus.len() < MAX_CORPUS {
            self.corpus.push(edits);
        }
    }

    /// Where one operand of a comparison is in the input, tries the other in its place.
    fn learn_operands(&mut self, edits: Edits) {
        let (mut pairs, mut options) = (Vec::new(), Vec::new());
        let run = self.unit.run(&edits, Mode::Comparing, self.run_limit, &mut |_, event| match event {
            Event::Note { note: Note::Word { had, word, .. }, .. } => pairs.push((had, word)),
            Event::Note { note: Note::Options(known), .. } => options = known,
            _ => {}
        });
        options.iter().for_each(|option| self.findings.add_token(option));
        let words = pairs.len();
        pairs.extend(run.comparisons.iter().flat_map(operands::spellings));
        self.unit.charge(40 * pairs.len() as u64);
        for (pair, replacement) in operands::replacements(&self.unit, &edits, &pairs) {
            if pair < words || pairs[pair].0.len() >= 4 {
                self.findings.add_token(&replacement.bytes);
            }
            if self.waiting.len() < MAX_WAITING && self.replacements_seen.insert(replacement.clone()) {
                self.waiting.push(edits.with(replacement.part, replacement.range, &replacement.bytes));
            }
        }
    }
}
