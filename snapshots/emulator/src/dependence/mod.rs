//! Which bytes of a text each value depends on. That is far cheaper than an expression, so it can cover a large input.
//!
//! It is a guide: a span also holds the bytes between those that count, and what a branch decides is not followed.

mod consumption;
mod flow;
mod keywords;
mod label;
mod library;
mod shadow;
mod substitutes;
mod uses;

use spandrel_context::{Part, Span, Substitute};

use crate::{
    Machine,
    ir::{SLOTS, Slot, SlotSet},
};
use consumption::Frames;
pub use consumption::{Consumed, Loop};
use keywords::Keywords;
use label::Label;
pub use label::Number;
use shadow::Shadow;
use substitutes::Substitutes;
use uses::Recorder;
pub use uses::{Agreement, Balance, Decision, Equality, Glance, Limit, Reach, Transfer};

const MAX_WAITING_CHANGES: usize = 1 << 12;
const TEMPORARIES: SlotSet = SlotSet::of_range(Slot::TEMPORARIES);

/// What a run did with the text that was followed.
#[derive(Debug, Default)]
pub struct Dependence {
    pub nodes: Vec<Consumed>,
    pub loops: Vec<Loop>,
    pub transfers: Vec<Transfer>,
    pub reaches: Vec<Reach>,
    pub limits: Vec<Limit>,
    pub agreements: Vec<Agreement>,
    /// Sorted.
    pub balances: Vec<Balance>,
    pub equalities: Vec<Equality>,
    pub decisions: Vec<Decision>,
    pub glances: Vec<Glance>,
    /// Each with the number of distinct edges before its comparison.
    pub substitutes: Vec<(u32, Substitute)>,
}

pub(crate) struct Tracker {
    text: Vec<u8>,
    /// System calls deliver the text as this part. Without one, it is the first of the machine's sought texts.
    part: Option<Part>,
    slots: [Label; SLOTS],
    labelled: SlotSet,
    memory: Shadow,
    frames: Frames,
    uses: Recorder,
    substitutes: Substitutes,
    keywords: Keywords,
    /// Of the last position that a file was moved to.
    seek: Label,
    /// What the summary that is at work has read.
    scanned: Label,
    first_work: u64,
    /// Those on labelled values.
    float_operations: u64,
}

impl Tracker {
    fn label_bytes(&mut self, address: u64, span: Span) {
        for (address, at) in (address..).zip(span.start..span.end.min(self.text.len() as u32)) {
            self.memory.set(address, Label::of_byte(at));
        }
    }

    pub(crate) fn label_sought(&mut self, address: u64, offset: usize) {
        if self.part.is_none() {
            self.label_bytes(address, (offset..offset + 1).into());
        }
    }

    pub(crate) fn forget(&mut self, address: u64, length: usize) {
        self.memory.clear(address, length);
    }

    #[inline]
    fn set(&mut self, slot: Slot, label: Label) {
        self.slots[slot.index()] = label;
        self.labelled = if label.is_none() { self.labelled.without(slot) } else { self.labelled.with(slot) };
    }
}

impl Machine<'_> {
    /// Until `take_dependence`. `text` is what system calls will deliver as `part`, or else the first text that is sought.
    /// The run may have no variables and no redzones.
    pub fn follow_text(&mut self, text: &[u8], part: Option<Part>) {
        self.tracker = Some(Box::new(Tracker {
            text: text.to_vec(),
            part,
            slots: [Label::NONE; SLOTS],
            labelled: SlotSet::default(),
            memory: Shadow::default(),
            frames: Frames::new(),
            uses: Recorder::default(),
            substitutes: Substitutes::default(),
            keywords: Keywords::default(),
            seek: Label::NONE,
            scanned: Label::NONE,
            first_work: self.work,
            float_operations: 0,
        }));
    }

    /// At the start of every block: whether compiled code, if it is wanted, may run one with these slots. That code
    /// then hands back every block that has a labelled slot, and every access to a labelled byte.
    #[inline]
    pub(crate) fn may_run_unwatched(&mut self, slots: SlotSet, is_wanted: bool) -> bool {
        let Some(tracker) = &mut self.tracker else { return false };
        for slot in tracker.labelled.common(TEMPORARIES).iter() {
            tracker.set(slot, Label::NONE);
        }
        let may_run = is_wanted && !slots.meets(tracker.labelled);
        if may_run || tracker.memory.changes.len() > MAX_WAITING_CHANGES {
            self.cpu.tainted = tracker.labelled;
            tracker
                .memory
                .changes
                .drain(..)
                .for_each(|(range, is_labelled)| self.memory.set_poisoned(range, is_labelled));
        }
        may_run
    }

    pub fn take_dependence(&mut self) -> Dependence {
        let Some(tracker) = self.tracker.take() else { return Dependence::default() };
        self.memory.clear_poison();
        self.tally.add("dependence: pages of copies of the input that were not followed", tracker.memory.refused());
        let (nodes, loops) = tracker.frames.finish();
        Dependence { nodes, loops, substitutes: tracker.substitutes.in_order, ..tracker.uses.finish() }
    }
}
