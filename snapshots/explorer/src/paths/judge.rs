//! Preconditions and oracles. All their paths are walked, but none of them becomes a test of its own.

use spandrel_expr::{ExprId, Model};

use super::Call;
use super::walk::{End, Event, Walker};

const MAX_PATHS: u64 = 1 << 20;
/// Each fork on a path takes a frame of our own stack.
const MAX_FORKS: u32 = 4096;

/// Conditions that must all hold.
type Conjunction = Vec<ExprId>;

struct Judge<'w, 'a> {
    walker: &'w mut Walker<'a>,
    call: &'a Call,
    /// Else every input that it accepts is wanted.
    wants_one_rejection: bool,
    witness: Option<Model>,
    paths: u64,
}

/// Holds the path to the union of the precondition's accepting paths. False if there is none.
pub(super) fn assume<'a>(walker: &mut Walker<'a>, call: &'a Call) -> bool {
    let (before, model) = (walker.checkpoint(), walker.machine.model().clone());
    walker.begin_call(call, true);
    let mut judge = Judge { walker, call, wants_one_rejection: false, witness: None, paths: 0 };
    let accepted = judge.walk(0);
    let witness = judge.witness.unwrap_or(model);
    walker.restore(&before, &witness);
    walker.release(before);
    accepted.iter().flatten().for_each(|&condition| walker.machine.assume(condition));
    accepted.is_some()
}

/// Whether the oracle rejects any input of the path, which has returned. If so, the model is now one.
pub(super) fn rejects<'a>(walker: &mut Walker<'a>, call: &'a Call) -> bool {
    let (before, model) = (walker.checkpoint(), walker.machine.model().clone());
    walker.plan.restored_for_oracle().for_each(|object| walker.write_input(object));
    walker.begin_call(call, true);
    let mut judge = Judge { walker, call, wants_one_rejection: true, witness: None, paths: 0 };
    judge.walk(0);
    let witness = judge.witness;
    walker.rewind(&before, witness.as_ref().unwrap_or(&model));
    walker.release(before);
    witness.is_some()
}

impl Judge<'_, '_> {
    /// When the call accepts from here on, if it ever does. One that crashes or exits does not.
    fn walk(&mut self, forks: u32) -> Option<Conjunction> {
        let mut conditions = Vec::new();
        let rest = loop {
            match self.walker.advance() {
                Event::Hazard { safe, .. } => {
                    self.need(safe)?;
                    self.walker.commit(safe);
                    conditions.push(safe);
                }
                Event::Choice(expr) => {
                    let others = self.walker.alternatives(expr);
                    if !others.is_empty() {
                        break self.fork(expr, others.into_iter().map(|(_, model)| model), forks + 1)?;
                    }
                    self.walker.commit(expr);
                }
                Event::End(end) => break self.end(end)?,
            }
        };
        conditions.extend(rest);
        Some(conditions)
    }

    /// Goes on with a model in which `condition` holds, unless there is none or a wanted rejection is found.
    fn need(&mut self, condition: ExprId) -> Option<()> {
        if self.wants_one_rejection {
            let opposite = self.walker.machine.exprs_mut().not(condition);
            self.witness = self.walker.satisfy(opposite);
        }
        if self.is_done() {
            return None;
        }
        self.walker.satisfy(condition).map(|model| self.walker.machine.set_model(&model))
    }

    fn end(&mut self, end: End) -> Option<Conjunction> {
        self.paths += 1;
        match end {
            End::Returned => {
                let no = self.walker.says_no(self.call);
                let yes = self.walker.machine.exprs_mut().not(no);
                self.need(yes)?;
                if !self.wants_one_rejection {
                    self.witness.get_or_insert_with(|| self.walker.machine.model().clone());
                }
                return Some(vec![yes]);
            }
            End::Open(reason) | End::Exhausted(reason) => self.leave_open(&reason),
            End::Crashed(_) | End::Exited if self.wants_one_rejection => {
                self.witness = Some(self.walker.machine.model().clone());
            }
            End::Crashed(_) | End::Exited => {}
        }
        None
    }

    fn fork(&mut self, expr: ExprId, others: impl Iterator<Item = Model>, forks: u32) -> Option<Conjunction> {
        if self.paths >= MAX_PATHS || forks > MAX_FORKS {
            self.leave_open(&format!("the budget of {MAX_PATHS} paths, each with up to {MAX_FORKS} forks, is spent"));
            return None;
        }
        let (here, mut arms) = (self.walker.checkpoint(), Vec::new());
        for model in [self.walker.machine.model().clone()].into_iter().chain(others) {
            if self.is_done() {
                break;
            }
            self.walker.restore(&here, &model);
            let outcome = self.walker.outcome(expr);
            self.walker.commit(expr);
            arms.extend(self.walk(forks).map(|conditions| (outcome, conditions)));
        }
        self.walker.release(here);
        if self.wants_one_rejection { None } else { self.union(arms) }
    }

    /// What all arms ask for is taken out of the union. So a loop that allows each element several values gives one
    /// small condition for each element, although it has exponentially many paths.
    fn union(&mut self, arms: Vec<(ExprId, Conjunction)>) -> Option<Conjunction> {
        let exprs = self.walker.machine.exprs_mut();
        let (_, first) = arms.first()?;
        let in_all = |condition: &&ExprId| arms[1..].iter().all(|(_, other)| other.contains(condition));
        let common: Conjunction = first.iter().filter(in_all).copied().collect();
        let alone = |(outcome, conditions): &(ExprId, Conjunction)| {
            let own = conditions.iter().filter(|condition| arms.len() > 1 && !common.contains(condition));
            own.fold(*outcome, |all, &condition| exprs.and(all, condition))
        };
        let each: Vec<ExprId> = arms.iter().map(alone).collect();
        Some([exprs.any(&each)].into_iter().chain(common).collect())
    }

    fn is_done(&self) -> bool {
        self.wants_one_rejection && self.witness.is_some()
    }

    fn leave_open(&mut self, reason: &str) {
        self.walker.statistics.open.add(&format!("in `{}`, {reason}", self.call.function.name), 1);
    }
}
