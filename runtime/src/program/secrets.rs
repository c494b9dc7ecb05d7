//! The values of `--env NAME`. The user never typed them, so they stay out of what is committed or sent to others.

use std::collections::HashSet;

use spandrel_core::events::Triaged;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::{SystemTest, Variable, Vary};

use super::search::{contains, replaced};
use super::seeds_of;

/// A shorter value, such as `1` or `true`, turns up in output by chance.
const MIN_HIDDEN_BYTES: usize = 6;
/// Quoted output is cut short. A piece of a value counts if it has half of it, or this many bytes.
const TELLING_BYTES: usize = 12;

/// Longest first, since one may hold another.
pub(crate) struct Secrets(Vec<Variable>);

impl Secrets {
    pub(crate) fn new<'a>(passed_on: impl IntoIterator<Item = &'a Variable>) -> Self {
        let is_long = |one: &&Variable| one.value.len() >= MIN_HIDDEN_BYTES;
        let mut secrets: Vec<_> = passed_on.into_iter().filter(is_long).cloned().collect();
        secrets.sort_by_key(|one| std::cmp::Reverse(one.value.len()));
        Self(secrets)
    }

    /// Also the values that the variables had in earlier stretches.
    pub(crate) fn of(campaign: &Campaign) -> Self {
        Self::new(campaign.values_passed_on())
    }

    /// With `${NAME}` in the place of each value.
    pub(crate) fn hide(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(bytes, |bytes, one| replaced(&bytes, &one.value, &stand_in(one)))
    }

    /// The same for any telling piece of a value.
    fn hide_pieces(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(self.hide(bytes), |bytes, one| {
            let length = (one.value.len() / 2).clamp(MIN_HIDDEN_BYTES, TELLING_BYTES);
            let pieces: HashSet<_> = one.value.windows(length).collect();
            let (mut shown, mut hidden_until) = (Vec::new(), 0);
            for (at, &byte) in bytes.iter().enumerate() {
                if bytes.get(at..at + length).is_some_and(|piece| pieces.contains(piece)) {
                    if at >= hidden_until {
                        shown.extend(stand_in(one));
                    }
                    hidden_until = at + length;
                } else if at >= hidden_until {
                    shown.push(byte);
                }
            }
            shown
        })
    }

    /// The program's own words about a failure.
    pub(crate) fn hide_in_alarm(&self, triaged: &mut Triaged) {
        let report = &mut triaged.report;
        for words in report.sanitizer.iter_mut().map(|(_, words)| words).chain([&mut report.stderr]) {
            *words = self.hide_pieces(std::mem::take(words));
        }
        self.hide_in_texts(report.exhibits.iter_mut().map(|(_, text)| text));
        self.hide_in_texts(
            report.explanation.iter_mut().chain(triaged.symptom.iter_mut().map(|symptom| &mut symptom.name)),
        );
    }

    pub(crate) fn hide_in_texts<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            *text = String::from_utf8_lossy(&self.hide_pieces(text.as_bytes().to_vec())).into();
        }
    }

    /// The test as it may be shown, if the search has copied a value into it: a program that compares its input with
    /// a variable leads the solver there. What a seed holds was the user's to share.
    pub(crate) fn hidden_in(campaign: &Campaign, test: &SystemTest) -> Option<SystemTest> {
        let holds = |test: &SystemTest, secret: &Variable| {
            let mut parts = test.varying_parts(Vary::ALL).into_iter().filter_map(|part| test.part(part));
            parts.any(|bytes| contains(bytes, &secret.value))
        };
        let mut secrets = Self::of(campaign);
        secrets.0.retain(|secret| holds(test, secret) && !seeds_of(campaign).any(|seed| holds(&seed, secret)));
        let mut hidden = (!secrets.0.is_empty()).then(|| test.clone())?;
        for part in test.varying_parts(Vary::ALL) {
            let bytes = hidden.part_mut(part)?;
            *bytes = secrets.hide(std::mem::take(bytes));
        }
        Some(hidden)
    }
}

fn stand_in(variable: &Variable) -> Vec<u8> {
    [b"${", &variable.name[..], b"}"].concat()
}
