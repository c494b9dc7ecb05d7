//! The decisions that are still to be made another way, and which of them is next.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::rc::Rc;

use spandrel_core::random::Random;
use spandrel_expr::Model;

use crate::FastMap;

/// Each takes some tens of bytes.
const MAX_LEADS: usize = 4 << 20;
/// A lead that takes this much work counts as two.
const WORK_PER_TRY: u64 = 200_000;

/// One outcome of a decision, and the way to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Turn {
    pub(super) at: u64,
    /// Where the user's code last jumped to.
    pub(super) after: u64,
    /// A hash of the calls that it lies in.
    pub(super) callers: u64,
    /// `None` is any other value of a size or a pointer.
    pub(super) outcome: Option<bool>,
}

/// A decision on a path that was walked.
#[derive(Clone)]
pub(super) struct Lead {
    pub(super) model: Rc<Model>,
    /// How many decisions come before it.
    pub(super) index: u32,
    /// The outcomes that are followed already, besides the model's.
    pub(super) tried: Vec<u64>,
    /// How often the solver has failed at it.
    pub(super) failures: u8,
    /// No input within the guessed ranges takes it.
    pub(super) is_unusual: bool,
    pub(super) group: usize,
    /// How often its path has made this decision before, as far as that is counted.
    pub(super) repeat: u32,
}

/// The leads to one turn.
struct Group {
    /// All that can follow them can follow this node of the control flow.
    node: usize,
    waiting: Vec<usize>,
    /// With those that are hard.
    open: usize,
    tries: u64,
    is_taken: bool,
}

pub(super) struct Agenda {
    leads: Vec<Option<Lead>>,
    groups: Vec<Group>,
    turns: FastMap<Turn, usize>,
    /// The leads on paths that did something new. The last is likeliest to go further.
    promising: Vec<usize>,
    /// By group and repeat, the fewest decisions after which that turn was taken or tried.
    shortest: FastMap<(usize, u32), u32>,
    /// The leads that came sooner than that, the soonest first.
    shortcuts: BinaryHeap<Reverse<(u32, usize)>>,
    hard: VecDeque<usize>,
    /// The work on first tries, and on hard leads.
    work: [u64; 2],
    picks: u64,
    random: Random,
}

impl Agenda {
    pub(super) fn new() -> Self {
        let (leads, groups, turns, promising, shortest, shortcuts, hard) = Default::default();
        Self {
            leads,
            groups,
            turns,
            promising,
            shortest,
            shortcuts,
            hard,
            work: [0; 2],
            picks: 0,
            random: Random::new(0, 0),
        }
    }

    pub(super) fn group(&mut self, turn: Turn, node: usize) -> usize {
        *self.turns.entry(turn).or_insert_with(|| {
            self.groups.push(Group { node, waiting: Vec::new(), open: 0, tries: 0, is_taken: false });
            self.groups.len() - 1
        })
    }

    pub(super) fn node(&self, group: usize) -> usize {
        self.groups[group].node
    }

    pub(super) fn note_taken(&mut self, group: usize) {
        self.groups[group].is_taken = true;
    }

    /// A path has taken the turn after `index` decisions, or a lead to it is tried. Whether none did so as soon.
    pub(super) fn note_way(&mut self, group: usize, repeat: u32, index: u32) -> bool {
        let shortest = self.shortest.entry((group, repeat)).or_insert(u32::MAX);
        std::mem::replace(shortest, index.min(*shortest)) > index
    }

    pub(super) fn tries(&self, group: usize) -> u64 {
        self.groups[group].tries
    }

    pub(super) fn is_taken(&self, group: usize) -> bool {
        self.groups[group].is_taken
    }

    /// False if there is no room for it.
    pub(super) fn add(&mut self, lead: Lead, is_promising: bool) -> bool {
        let (group, index) = (&mut self.groups[lead.group], self.leads.len());
        if index == MAX_LEADS {
            return false;
        }
        group.open += 1;
        if lead.failures > 0 {
            self.hard.push_back(index);
        } else {
            group.waiting.push(index);
            self.promising.extend(is_promising.then_some(index));
            let is_sooner = self.shortest.get(&(lead.group, lead.repeat)).is_none_or(|&known| lead.index < known);
            self.shortcuts.extend(is_sooner.then_some(Reverse((lead.index, index))));
        }
        self.leads.push(Some(lead));
        true
    }

    pub(super) fn charge(&mut self, lead: &Lead, work: u64) {
        self.groups[lead.group].tries += 1 + work / WORK_PER_TRY;
        self.work[usize::from(lead.failures > 0)] += work;
    }

    /// Where the open leads are.
    pub(super) fn nodes(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().filter(|group| group.open > 0).map(|group| group.node)
    }

    /// A turn that was never tried goes first. Then turns that were never taken, promising leads and the least tried
    /// turns of all have a share each, and shortcuts have two. Hard leads get a third of the work.
    pub(super) fn next(&mut self, is_useful: impl Fn(usize) -> bool, takes_hard: bool) -> Option<Lead> {
        self.picks += 1;
        let easy = |agenda: &mut Self| {
            let untaken = agenda.least_tried(|group| !group.is_taken && is_useful(group.node));
            match (untaken, agenda.picks % 5) {
                (Some(group), share) if share == 0 || agenda.groups[group].tries == 0 => agenda.take_from(group),
                (_, 1) => agenda.take_promising(&is_useful),
                (_, 2) => None,
                _ => agenda.take_shortcut(&is_useful),
            }
        };
        let prefers_hard = takes_hard && 2 * self.work[1] + (WORK_PER_TRY << 8) < self.work[0];
        let mut found = prefers_hard.then(|| self.take_hard(&is_useful)).flatten().or_else(|| easy(self));
        while let Some(group) = found.is_none().then(|| self.least_tried(|group| is_useful(group.node))).flatten() {
            found = self.take_from(group);
        }
        found.or_else(|| takes_hard.then(|| self.take_hard(&is_useful)).flatten())
    }

    fn least_tried(&self, is_wanted: impl Fn(&Group) -> bool) -> Option<usize> {
        let groups = self.groups.iter().enumerate().filter(|(_, group)| !group.waiting.is_empty() && is_wanted(group));
        groups.min_by_key(|(_, group)| group.tries).map(|(index, _)| index)
    }

    /// The newest lead or any, in turn.
    fn take_from(&mut self, group: usize) -> Option<Lead> {
        loop {
            let Group { waiting, tries, .. } = &mut self.groups[group];
            let newest = waiting.len().checked_sub(1)?;
            let index = waiting.swap_remove(if *tries % 2 == 0 { newest } else { self.random.below(newest + 1) });
            if let Some(lead) = self.take(index) {
                return Some(lead);
            }
        }
    }

    fn take_promising(&mut self, is_useful: impl Fn(usize) -> bool) -> Option<Lead> {
        loop {
            let index = self.promising.pop()?;
            if self.leads[index].as_ref().is_some_and(|lead| is_useful(self.node(lead.group))) {
                return self.take(index);
            }
        }
    }

    /// What a parser has not used up on the way is left for what follows, so the shortest way to a turn leads furthest.
    fn take_shortcut(&mut self, is_useful: impl Fn(usize) -> bool) -> Option<Lead> {
        loop {
            let Reverse((_, index)) = self.shortcuts.pop()?;
            if let Some(&Lead { group, repeat, index: decisions, .. }) = self.leads[index].as_ref()
                && is_useful(self.node(group))
                && self.note_way(group, repeat, decisions)
            {
                return self.take(index);
            }
        }
    }

    fn take_hard(&mut self, is_useful: impl Fn(usize) -> bool) -> Option<Lead> {
        let is_wanted = |index: &usize| self.leads[*index].as_ref().is_some_and(|it| is_useful(self.node(it.group)));
        let index = self.hard.remove(self.hard.iter().position(is_wanted)?)?;
        self.take(index)
    }

    fn take(&mut self, index: usize) -> Option<Lead> {
        self.leads[index].take().inspect(|lead| self.groups[lead.group].open -= 1)
    }
}
