//! One symbolic run, as the list of everything that could have gone another way.

use std::ops::Range;

use spandrel_context::{Context, FaultKind, Goal, Part};
use spandrel_emulator::summaries::{Note, Spelling};
use spandrel_emulator::{Check, Choice, Hazard, Machine, Stop};
use spandrel_expr::{ExprId, Model, Op, VarId};

use super::stored::{self, Stored};
use crate::FastMap;
use crate::frontier::{choice_edge, edge};
use crate::unit::{Edits, Event, Mode, Number, Run, Unit};

/// The most forks kept of one run.
const MAX_FORKS: usize = 1 << 14;
/// The most turns of one jump table or hazard that are looked at, since each makes many forks.
const MAX_VISITS: u32 = 3;
/// An access this far outside a mapping is in no neighbouring one.
const FAR: u128 = 1 << 26;

/// Pairs of a byte outside a digit's class, and the digit that acts as it would.
pub(super) type StandIns = Vec<(u8, u8)>;

pub(super) enum Way {
    /// The run goes this way if the condition holds.
    If(ExprId),
    /// The run may fault if the condition holds, which is on these operands. They may have too few digits for that.
    Risk(ExprId, Vec<ExprId>),
    /// The same, because a length that is passed to the C library is then too large.
    Overflow(ExprId),
    /// The text `had`, which starts at the variable `first`, could be `word`.
    Word { first: VarId, had: Vec<u8>, word: Vec<u8> },
}

pub(super) struct Fork {
    pub(super) at: u64,
    pub(super) way: Way,
    /// Unknown where the fork is in the C library.
    pub(super) goal: Option<Goal>,
    /// How much of the path, and of the jump log, came before.
    pub(super) path: usize,
    pub(super) jumps: usize,
    /// No less than the work of a concrete run up to here.
    pub(super) work: u64,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub(super) edits: Edits,
    pub(crate) path: Vec<ExprId>,
    pub(crate) model: Model,
    pub(super) forks: Vec<Fork>,
    pub(crate) numbers: Vec<Number>,
    /// What `getopt` accepts.
    pub(super) options: Vec<Vec<u8>>,
    /// The constants of string comparisons.
    pub(super) words: Vec<Vec<u8>>,
    pub(super) stored: Vec<Stored>,
    /// The stretches of the input whose length the run measured.
    pub(super) measured: Vec<(Part, Range<usize>)>,
    /// For a digit that the path no longer holds to its class.
    pub(super) stand_ins: FastMap<VarId, StandIns>,
}

impl Trace {
    /// What a query needs of it, with the first `length` conditions of the path.
    pub(super) fn cut(&self, length: usize) -> Self {
        let (edits, model, numbers) = (self.edits.clone(), self.model.clone(), self.numbers.clone());
        Self { edits, path: self.path[..length].to_vec(), model, numbers, ..Self::default() }
    }
}

pub(crate) fn record(unit: &mut Unit, edits: Edits, limit: u64) -> (Trace, Run) {
    let mut recorder = Recorder { began: unit.machine.work(), ..Recorder::default() };
    let mut run = unit.run(&edits, Mode::Symbolic, limit, &mut |machine, event| match event {
        Event::Stop(stop) => recorder.stop(machine, stop),
        Event::Choice(choice) => recorder.choice(machine, choice),
        Event::Note { note, path, at } => recorder.note(machine, note, path, at),
    });
    unit.tally.add("explorer: branches beyond the most that one run keeps", recorder.dropped);
    let mut numbers = std::mem::take(&mut run.numbers);
    for (first, had, spelling, variable) in recorder.numbers {
        if let Some((part, start)) = unit.variables.origin(first)
            && unit.content(&edits, part).get(start..start + had.len()) == Some(&had)
        {
            numbers.push(Number { variable, part, range: start..start + had.len(), spelling });
        }
    }
    let (path, model) = (unit.machine.path().to_vec(), unit.machine.model().clone());
    let Recorder { forks, options, words, stored, lengths, .. } = recorder;
    let measured = lengths.into_iter().filter_map(|(first, length)| {
        let (part, start) = unit.variables.origin(first)?;
        (start + length <= unit.length(&edits, part)).then_some((part, start..start + length))
    });
    let measured = measured.collect();
    (Trace { edits, path, model, forks, numbers, options, words, stored, measured, stand_ins: FastMap::default() }, run)
}

#[derive(Default)]
struct Recorder {
    began: u64,
    forks: Vec<Fork>,
    dropped: u64,
    visits: FastMap<u64, u32>,
    numbers: Vec<(VarId, Vec<u8>, Spelling, VarId)>,
    options: Vec<Vec<u8>>,
    words: Vec<Vec<u8>>,
    stored: Vec<Stored>,
    lengths: Vec<(VarId, usize)>,
}

impl Recorder {
    fn add(&mut self, machine: &Machine, at: u64, way: Way, goal: Option<Goal>, path: usize) {
        if self.forks.len() < MAX_FORKS {
            self.forks.push(Fork {
                at,
                way,
                goal,
                path,
                jumps: machine.jump_log().len(),
                work: machine.work() - self.began,
            });
        } else {
            self.dropped += 1;
        }
    }

    fn visit(&mut self, at: u64) -> bool {
        let visits = self.visits.entry(at).or_default();
        *visits += 1;
        *visits <= MAX_VISITS || visits.is_power_of_two()
    }

    fn stop(&mut self, machine: &mut Machine, stop: &Stop) {
        let (context, path) = (machine.context(), machine.path().len());
        match *stop {
            Stop::Branch(branch) => {
                let (condition, to) = match branch.taken {
                    true => (machine.exprs_mut().not(branch.condition), branch.fallthrough),
                    false => (branch.condition, branch.target),
                };
                let goal = edge(context, Some(branch.at), to).filter(|_| branch.is_jump).map(Goal::Edge);
                self.add(machine, branch.at, Way::If(condition), goal, path);
            }
            Stop::Jump { at, target, to } if self.visit(at) => match machine.jump_targets(target) {
                Some(targets) => {
                    for other in targets.into_iter().filter(|&other| other != to) {
                        let condition = machine.exprs_mut().binary_const(Op::Eq, target, other.into());
                        self.add(machine, at, Way::If(condition), edge(context, None, other).map(Goal::Edge), path);
                    }
                }
                None => {
                    let elsewhere = far_from(machine, target, to, to);
                    self.add(
                        machine,
                        at,
                        Way::Risk(elsewhere, vec![target]),
                        fault(context, FaultKind::Jump, at),
                        path,
                    );
                }
            },
            Stop::Check(ref check)
                if check.holds && edge(context, None, check.at).is_some() && self.visit(check.at) =>
            {
                self.check(machine, check);
            }
            _ => {}
        }
    }

    fn choice(&mut self, machine: &mut Machine, Choice { at, condition, holds, path, jumps }: Choice) {
        if self.visit(at) && self.forks.len() < MAX_FORKS {
            let way = Way::If(if holds { machine.exprs_mut().not(condition) } else { condition });
            let goal = choice_edge(machine.context(), at, !holds).map(Goal::Edge);
            self.forks.push(Fork { at, way, goal, path, jumps, work: machine.work() - self.began });
        }
    }

    fn check(&mut self, machine: &mut Machine, check: &Check) {
        let (context, path) = (machine.context(), machine.path().len());
        let breaks = machine.exprs_mut().not(check.safe);
        let mut risks = Vec::new();
        match &check.hazard {
            Hazard::Division { operands } => {
                risks.push((FaultKind::Division, breaks, Vec::from_iter(operands.iter().flatten().copied())))
            }
            Hazard::Access { address, bounds, declared, .. } => {
                risks.push((FaultKind::Access, far_from(machine, *address, bounds.start, bounds.end), vec![*address]));
                // Just outside, where a guard page catches it.
                let near = machine.exprs_mut().binary_const(Op::Sub, *address, bounds.start.wrapping_sub(16).into());
                let near = machine.exprs_mut().binary_const(Op::Ult, near, (bounds.end - bounds.start + 32).into());
                let just_outside = machine.exprs_mut().and(breaks, near);
                let (kind, condition) =
                    if *declared { (FaultKind::Bounds, just_outside) } else { (FaultKind::Access, breaks) };
                risks.push((kind, condition, vec![*address]));
            }
        }
        for (kind, condition, operands) in risks {
            self.add(machine, check.at, Way::Risk(condition, operands), fault(context, kind, check.at), path);
        }
    }

    fn note(&mut self, machine: &Machine, note: Note, path: usize, at: u64) {
        match note {
            Note::Choice(condition) => self.add(machine, at, Way::If(condition), None, path),
            Note::Risk(condition) => {
                self.add(
                    machine,
                    at,
                    Way::Overflow(condition),
                    fault(machine.context(), FaultKind::Bounds, at - 1),
                    path,
                );
            }
            Note::Length { first, length } if !self.lengths.contains(&(first, length)) && self.visit(at) => {
                self.lengths.push((first, length));
            }
            Note::Length { .. } => {}
            Note::Word { first, had, word } => {
                if let Some(first) = first {
                    self.words.push(word.clone());
                    self.add(machine, at, Way::Word { first, had, word }, None, path);
                }
            }
            Note::Stored { first, compared, text } => {
                let stored = Stored { first, compared, text };
                if self.stored.len() < stored::MAX_TEXTS && !self.stored.contains(&stored) {
                    self.stored.push(stored);
                }
            }
            Note::Number { first, had, spelling, value } => self.numbers.push((first, had, spelling, value)),
            Note::Options(options) => self.options = options,
        }
    }
}

/// The condition that `address` lies well outside `start..end`.
fn far_from(machine: &mut Machine, address: ExprId, start: u64, end: u64) -> ExprId {
    let exprs = machine.exprs_mut();
    let offset = exprs.binary_const(Op::Sub, address, u128::from(start).wrapping_sub(FAR));
    let near = exprs.binary_const(Op::Ult, offset, u128::from(end - start) + 2 * FAR);
    exprs.not(near)
}

fn fault(context: &Context, kind: FaultKind, at: u64) -> Option<Goal> {
    Some(Goal::Fault { kind, site: context.site(at)? })
}
