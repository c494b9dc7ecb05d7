//! What the program did with numbers of the text, and which decisions hung on which bytes.

use hashbrown::{HashMap, HashSet};
use rustc_hash::FxBuildHasher;
use spandrel_context::Span;

use super::Dependence;
use super::label::{Label, Number};

/// Of each kind of use.
const MAX_USES: usize = 1 << 14;
/// Of one decision, the first visits are kept, and the last.
const FIRST_VISITS: usize = 3;
const GLANCE_BYTES: u32 = 16;
const LEAST_BALANCED_BYTES: u32 = 4;

/// A number gave the size of a copy of the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub number: Number,
    pub is_scaled: bool,
    pub range: Span,
}

/// The first place in the text whose address a number was added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    pub number: Number,
    pub position: u32,
}

/// One branch has compared something that grows with a number this often.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    pub number: Number,
    pub times: u32,
}

/// Something that grows with a number has equalled another variable, such as a count of the bytes so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Agreement {
    pub number: Number,
    /// The end of what was read last.
    pub cursor: u32,
}

/// The bytes of a range were mixed into a value that then equalled a constant, as at every visit of that comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Balance {
    pub at: u64,
    pub range: Span,
}

/// A test of whether a number equals a value into which most bytes of a range were mixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Equality {
    pub at: u64,
    pub number: Number,
    pub range: Span,
    /// What the number would have to be.
    pub wanted: u64,
    pub holds: bool,
    /// That of the run so far.
    pub work: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decision {
    pub at: u64,
    /// `None` unless it is a conditional jump: a jump table, a division, a size or the index of a write.
    pub taken: Option<bool>,
    pub range: Span,
}

/// The last decision on a few bytes before the run took another edge for the first time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Glance {
    /// That edge's place among those of `take_edges`.
    pub edge: u32,
    pub range: Span,
}

#[derive(Default)]
pub(super) struct Recorder {
    glances: Vec<Glance>,
    /// The distinct edges and the work before the operation at hand.
    pub(super) edges_before: u32,
    pub(super) work: u64,
    /// The end of what was read last.
    pub(super) cursor: u32,
    transfers: Vec<Transfer>,
    agreements: Vec<Agreement>,
    balances: Vec<Balance>,
    /// The tests that have also failed, as one of a bit within a CRC does.
    unbalanced: HashSet<u64, FxBuildHasher>,
    reaches: HashMap<Number, u32, FxBuildHasher>,
    limits: HashMap<(Number, u64), u32, FxBuildHasher>,
    equalities: Vec<Equality>,
    decisions: HashMap<(u64, Option<bool>), Vec<Span>, FxBuildHasher>,
    /// The last `xor` of two labelled values, which is how some compilers compare.
    pub(super) last_xor: [(u64, Label); 2],
}

impl Default for Label {
    fn default() -> Self {
        Self::NONE
    }
}

impl Recorder {
    pub(super) fn transfer(&mut self, size: Label, range: Span) {
        let number = size.number().filter(|_| self.transfers.len() < MAX_USES);
        self.transfers.extend(number.map(|number| Transfer { number, is_scaled: size.is_scaled, range }));
    }

    #[inline]
    pub(super) fn reach(&mut self, address: Label, position: u32) {
        if let Some(number) = address.number().filter(|_| !address.is_scaled && self.reaches.len() < MAX_USES) {
            self.reaches.entry(number).or_insert(position);
        }
    }

    /// An address that was compared lies at `position`. It tells only if that is just where its number leads, since
    /// a check for room adds the size of a header.
    pub(super) fn border(&mut self, address: Label, position: u32, text: &[u8]) {
        let is_its_end = |Number { place, notation }: &Number| {
            let length = text.get(place.range()).and_then(|bytes| notation.read(bytes));
            length.is_some() && length == position.checked_sub(place.end).map(u64::from)
        };
        if address.number().is_some_and(|number| is_its_end(&number)) {
            self.reach(address, position);
        }
    }

    pub(super) fn limit(&mut self, at: u64, operand: Label) {
        if let Some(number) = operand.number().filter(|_| self.limits.len() < 4 * MAX_USES) {
            *self.limits.entry((number, at)).or_default() += 1;
        }
    }

    /// Two variables were found to be equal.
    pub(super) fn agreement(&mut self, operands: [Label; 2]) {
        let numbers = operands.into_iter().filter(|label| !label.is_scaled).filter_map(Label::number);
        let agreements = numbers.map(|number| Agreement { number, cursor: self.cursor });
        self.agreements.extend(agreements.take(MAX_USES.saturating_sub(self.agreements.len())));
    }

    /// A value was tested for being equal to a constant.
    pub(super) fn balance(&mut self, at: u64, (value, label): (u64, Label), holds: bool, text: &[u8]) {
        if label.span.len() < LEAST_BALANCED_BYTES || !label.is_dense() || label.spelt(value, text).is_some() {
            return;
        }
        if !holds {
            self.unbalanced.insert(at);
        } else if self.balances.len() < MAX_USES && !self.unbalanced.contains(&at) {
            self.balances.push(Balance { at, range: label.span });
        }
    }

    /// `ones` has a bit for each that is compared.
    pub(super) fn equality(&mut self, at: u64, operands: [(u64, Label); 2], ones: u64, text: &[u8]) {
        let [left, right] = operands;
        for ((stored, field), (computed, mixed)) in [(left, right), (right, left)] {
            let is_mixed = mixed.is_dense() && mixed.span != field.span && mixed.spelt(computed, text).is_none();
            // A compiler may move the last step of a CRC to the other side.
            let mut forms = [0, ones].into_iter().filter(|_| is_mixed && self.equalities.len() < MAX_USES);
            if let Some((number, flipped)) =
                forms.find_map(|flipped| Some((field.spelt(stored ^ flipped, text)?, flipped)))
            {
                let (wanted, holds) = (computed ^ flipped, stored == computed);
                return self.equalities.push(Equality {
                    at,
                    number,
                    range: mixed.span,
                    wanted,
                    holds,
                    work: self.work,
                });
            }
        }
    }

    pub(super) fn decision(&mut self, at: u64, taken: Option<bool>, label: Label) {
        if !label.is_none() {
            let spans = self.decisions.entry((at, taken)).or_default();
            spans.truncate(FIRST_VISITS);
            spans.push(label.span);
            if label.span.len() <= GLANCE_BYTES {
                self.glances.pop_if(|last| last.edge == self.edges_before);
                self.glances.push(Glance { edge: self.edges_before, range: label.span });
            }
        }
    }

    pub(super) fn finish(self) -> Dependence {
        let mut reaches: Vec<_> =
            self.reaches.into_iter().map(|(number, position)| Reach { number, position }).collect();
        reaches.sort_unstable_by_key(|reach| reach.number);
        let mut limits: Vec<_> = self.limits.into_iter().map(|((number, _), times)| Limit { number, times }).collect();
        limits.sort_unstable_by_key(|limit| (limit.number, u32::MAX - limit.times));
        limits.dedup_by_key(|limit| limit.number);
        let visits =
            |((at, taken), spans): (_, Vec<Span>)| spans.into_iter().map(move |range| Decision { at, taken, range });
        let mut decisions: Vec<_> = self.decisions.into_iter().flat_map(visits).collect();
        decisions.sort_unstable();
        let mut balances = self.balances;
        balances.retain(|balance| !self.unbalanced.contains(&balance.at));
        balances.sort_unstable();
        balances.dedup();
        Dependence {
            transfers: self.transfers,
            agreements: self.agreements,
            balances,
            reaches,
            limits,
            equalities: self.equalities,
            decisions,
            glances: self.glances,
            ..Dependence::default()
        }
    }
}
