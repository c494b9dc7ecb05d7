//! One symbolic run, as the list of everything that could have gone another way.

use spandrel_context::{Context, Edge, FaultKind, Goal};
use spandrel_emulator::summaries::Note;
use spandrel_emulator::{Check, Hazard, Machine, Stop, Turn};
use spandrel_expr::{ExprId, Model, Op, VarId};

use crate::FastMap;
use crate::unit::{Edits, Event, Mode, Number, Run, Unit};

/// The most forks kept of one run.
const MAX_FORKS: usize = 1 << 14;
/// The most turns of one jump table or hazard that are looked at, since each makes many forks.
const MAX_VISITS: u32 = 3;
/// An access this far outside a mapping is in no neighbouring one.
const FAR: u128 = 1 << 26;

pub(super) enum Way {
    /// The run goes this way if the condition holds.
    If(ExprId),
    /// The run may fault if the condition holds.
    Risk(ExprId),
    /// The text `had`, which starts at the variable `first`, could be `word`.
    Word { first: VarId, had: Vec<u8>, word: Vec<u8> },
}

pub(super) struct Fork {
    pub(super) at: u64,
    pub(super) way: Way,
    /// Unknown where the fork is in the C library.
    pub(super) goal: Option<Goal>,
    /// How much of the path, and of the trail, came before.
    pub(super) path: usize,
    pub(super) turns: usize,
}

pub(super) struct Trace {
    pub(super) edits: Edits,
    pub(super) path: Vec<ExprId>,
    pub(super) model: Model,
    pub(super) forks: Vec<Fork>,
    pub(super) numbers: Vec<Number>,
    /// What `getopt` accepts.
    pub(super) options: Vec<Vec<u8>>,
    /// The constants of string comparisons.
    pub(super) words: Vec<Vec<u8>>,
}

pub(super) fn record(unit: &mut Unit, edits: Edits, limit: u64) -> (Trace, Run) {
    let mut recorder = Recorder::default();
    let mut run = unit.run(&edits, Mode::Symbolic, limit, &mut |machine, event| match event {
        Event::Stop(stop) => recorder.stop(machine, stop),
        Event::Note { note, path, at } => recorder.note(machine, note, path, at),
    });
    unit.tally.add("explorer: branches beyond the most that one run keeps", recorder.dropped);
    let mut numbers = std::mem::take(&mut run.numbers);
    for (first, had, base, signed, variable) in recorder.numbers {
        if let Some((part, start)) = unit.variables.origin(first)
            && unit.content(&edits, part).get(start..start + had.len()) == Some(&had)
        {
            numbers.push(Number { variable, part, range: start..start + had.len(), base, signed });
        }
    }
    let (path, model) = (unit.machine.path().to_vec(), unit.machine.model().clone());
    let Recorder { forks, options, words, .. } = recorder;
    (Trace { edits, path, model, forks, numbers, options, words }, run)
}

#[derive(Default)]
struct Recorder {
    forks: Vec<Fork>,
    dropped: u64,
    visits: FastMap<u64, u32>,
    numbers: Vec<(VarId, Vec<u8>, u32, bool, VarId)>,
    options: Vec<Vec<u8>>,
    words: Vec<Vec<u8>>,
}

impl Recorder {
    fn add(&mut self, machine: &Machine, at: u64, way: Way, goal: Option<Goal>, path: usize) {
        if self.forks.len() < MAX_FORKS {
            self.forks.push(Fork { at, way, goal, path, turns: machine.trail().len() });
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
                    self.add(machine, at, Way::Risk(elsewhere), fault(context, FaultKind::Jump, at), path);
                }
            },
            Stop::Check(ref check) if check.holds && self.visit(check.at) => self.check(machine, check),
            _ => {}
        }
    }

    fn check(&mut self, machine: &mut Machine, check: &Check) {
        let (context, path) = (machine.context(), machine.path().len());
        let breaks = machine.exprs_mut().not(check.safe);
        let mut risks = Vec::new();
        match &check.hazard {
            Hazard::Division => risks.push((FaultKind::Division, breaks)),
            Hazard::Access { address, bounds, declared, .. } => {
                risks.push((FaultKind::Access, far_from(machine, *address, bounds.start, bounds.end)));
                // Just outside, where a guard page catches it.
                let near = machine.exprs_mut().binary_const(Op::Sub, *address, bounds.start.wrapping_sub(16).into());
                let near = machine.exprs_mut().binary_const(Op::Ult, near, (bounds.end - bounds.start + 32).into());
                let just_outside = machine.exprs_mut().and(breaks, near);
                risks.push(if *declared { (FaultKind::Bounds, just_outside) } else { (FaultKind::Access, breaks) });
            }
        }
        for (kind, condition) in risks {
            self.add(machine, check.at, Way::Risk(condition), fault(context, kind, check.at), path);
        }
    }

    fn note(&mut self, machine: &Machine, note: Note, path: usize, at: u64) {
        match note {
            Note::Choice(condition) => self.add(machine, at, Way::If(condition), None, path),
            Note::Risk(condition) if self.visit(at) => {
                self.add(machine, at, Way::Risk(condition), fault(machine.context(), FaultKind::Bounds, at - 1), path);
            }
            Note::Risk(_) => {}
            Note::Word { first, had, word } => {
                if let Some(first) = first {
                    self.words.push(word.clone());
                    self.add(machine, at, Way::Word { first, had, word }, None, path);
                }
            }
            Note::Number { first, had, base, signed, value } => self.numbers.push((first, had, base, signed, value)),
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

/// `None` outside the covered modules.
fn edge(context: &Context, from: Option<u64>, to: u64) -> Option<Edge> {
    let site = context.site(to).filter(|_| context.module_at(to).is_some_and(|module| module.covered))?;
    Some(Edge::branch(
        site.module,
        from.map_or(Some(Edge::ANYWHERE), |from| Some(context.site(from)?.offset))?,
        site.offset,
    ))
}

/// The way that a conditional jump did not go.
pub(super) fn other_way(context: &Context, turn: Turn) -> Option<Edge> {
    let code = context.read(turn.at, 8);
    let prefixes = code.iter().take_while(|byte| matches!(byte, 0x2e | 0x3e | 0xf2)).count();
    let (length, distance) = match code[prefixes..] {
        [0x70..=0x7f, distance, ..] => (2, i64::from(distance as i8)),
        [0x0f, 0x80..=0x8f, a, b, c, d, ..] => (6, i64::from(i32::from_le_bytes([a, b, c, d]))),
        _ => return None,
    };
    let next = turn.at + prefixes as u64 + length;
    edge(context, Some(turn.at), if turn.taken { next } else { next.wrapping_add_signed(distance) })
}
