//! Finds the words of a table-driven lexer, such as flex makes.
//!
//! Every letter takes the same branches there, and the solver is lost in the chain of lookups. But a letter that leads to
//! a new state reads a new value from a table, so a word can be spelt out one letter at a time.

use spandrel_context::{Finder, Part};
use spandrel_core::random::Random;

use crate::Budget;
use crate::findings::{Findings, Progress};
use crate::unit::{Edits, Mode, Run, Unit};

/// Spelling takes many runs for each find, and is this many times as patient as the fuzzer.
const PATIENCES: u64 = 20;
/// A unit that takes more work than this for a run does more than read a word.
const MAX_RUN_WORK: u64 = 6_000;
/// With fewer first letters that read a new value, the unit only classifies characters.
const LEAST_FIRST_LETTERS: usize = 8;
const MAX_WORD: usize = 16;

struct Speller<'s, 'a> {
    unit: &'s mut Unit<'a>,
    findings: &'s mut Findings<'a>,
    budget: Budget,
    /// Where the unit starts to read.
    start: (Part, usize),
}

/// `first` is the symbolic run of the unchanged input.
pub(super) fn explore<'a>(
    unit: &mut Unit<'a>,
    findings: &mut Findings<'a>,
    random: &mut Random,
    first: &Run,
    patience: u64,
) {
    let Some(&start) = first.used.first() else { return };
    let budget = Budget::new(PATIENCES * patience, unit.work());
    unit.machine.count_table_values(true);
    let plain = unit.run(&Edits::default(), Mode::Guarding, MAX_RUN_WORK, &mut |_, _| {});
    if !plain.ran_out && unit.machine.table_values() > 0 {
        Speller { unit, findings, budget, start }.search(random);
    }
    unit.machine.count_table_values(false);
}

impl Speller<'_, '_> {
    /// Depth first, since only a whole word reaches new code.
    fn search(&mut self, random: &mut Random) {
        let mut open = self.longer_words(&[]);
        if open.iter().filter(|word| word[0].is_ascii_alphabetic()).count() < LEAST_FIRST_LETTERS {
            return;
        }
        let turn = random.below(open.len());
        open.rotate_left(turn);
        while let Some(word) = open.pop() {
            if self.budget.is_spent(self.unit.work()) || self.budget.is_out_of_patience(self.unit.work()) {
                return self.unit.tally.add("explorer: words left unspelt", open.len() as u64 + 1);
            }
            open.extend(self.longer_words(&word).into_iter().filter(|word| word.len() < MAX_WORD));
        }
    }

    /// Those with one more character, of the same kind, that read a new value.
    fn longer_words(&mut self, word: &[u8]) -> Vec<Vec<u8>> {
        let may_follow = |next: &u8| match word.last() {
            None => true,
            Some(b'a'..=b'z' | b'_') => next.is_ascii_lowercase() || *next == b'_',
            Some(b'A'..=b'Z') => next.is_ascii_uppercase(),
            Some(b'0'..=b'9') => false,
            Some(_) => next.is_ascii_punctuation() || (word.len() == 1 && next.is_ascii_lowercase()),
        };
        let words = (b'!'..=b'~').filter(may_follow).map(|next| [word, &[next]].concat());
        words.filter(|word| self.reads_new_value(word)).collect()
    }

    fn reads_new_value(&mut self, word: &[u8]) -> bool {
        let ((part, offset), known) = (self.start, self.unit.machine.table_values());
        let edits = Edits::default().with(part, offset..offset, &[word, b" "].concat());
        let run = self.unit.run(&edits, Mode::Guarding, MAX_RUN_WORK, &mut |_, _| {});
        let progress = self.findings.record(&run, None);
        if let Progress::Goal(goal) = progress {
            self.findings.add_candidate(self.unit, &edits, &run, goal, Finder::Fuzzer);
            self.budget.note_find(self.unit.work());
        }
        if progress >= Progress::OtherEdge {
            self.findings.add_token(word);
        }
        self.unit.machine.table_values() > known
    }
}
