//! What the costly layers have said. A key holds all that they can see, so a hit is what they would say again.

use spandrel_expr::Model;

use crate::path::Slice;
use crate::{Answer, Map, Verdict};

/// Answers that took fewer steps are found again rather than kept.
const WORTH_KEEPING: u64 = 20_000;
/// The cache is emptied when its keys hold this many words.
const MAX_WORDS: usize = 1 << 20;

struct Entry {
    answer: Answer,
    /// By the slice's variables.
    values: Vec<u64>,
    work: u64,
}

#[derive(Default)]
pub(crate) struct Cache {
    entries: Map<Vec<u64>, Entry>,
    words: usize,
}

impl Cache {
    /// The verdict, and the work that it took.
    pub(crate) fn recall(&self, key: &[u64], slice: &Slice, hint: &Model) -> Option<(Verdict, u64)> {
        let entry = self.entries.get(key)?;
        let verdict = match entry.answer {
            Answer::Satisfiable => {
                let mut model = hint.clone();
                slice.vars.iter().zip(&entry.values).for_each(|(&var, &value)| model.set(var, value));
                Verdict::Found(model)
            }
            Answer::Infeasible => Verdict::Infeasible,
            Answer::Unknown => Verdict::Open,
        };
        Some((verdict, entry.work))
    }

    pub(crate) fn remember(&mut self, key: Vec<u64>, slice: &Slice, verdict: &Verdict, work: u64) {
        if work < WORTH_KEEPING {
            return;
        }
        self.words += key.len();
        if self.words > MAX_WORDS {
            self.entries.clear();
            self.words = key.len();
        }
        let values = match verdict {
            Verdict::Found(model) => slice.vars.iter().map(|&var| model.get(var)).collect(),
            _ => Vec::new(),
        };
        self.entries.insert(key, Entry { answer: verdict.answer(), values, work });
    }
}
