//! Which decisions belong to a carved call: its own, and those that its callers make about the values it has used.
//!
//! The functions that the callers go on to call, and their results, belong to other units, unless they are later calls
//! on the same object of a library.

use spandrel_context::Gpr;
use spandrel_emulator::summaries::Note;
use spandrel_emulator::{Machine, Stop};
use spandrel_expr::{ExprId, VarId};

use super::sequence::Sequence;
use crate::FastSet;

pub(super) struct Scope {
    /// The variables that the call has used, in any order and some more than once. Complete after `close`.
    pub(super) used: Vec<VarId>,
    /// After the call has ended: the depth of the caller that runs now, and `used` as a set.
    caller: Option<(i32, FastSet<VarId>)>,
    pub(super) sequence: Option<Sequence>,
}

impl Scope {
    pub(super) fn new(sequence: Option<Sequence>) -> Self {
        Self { used: Vec::new(), caller: None, sequence }
    }

    pub(super) fn is_in_later_call(&self) -> bool {
        self.sequence.as_ref().is_some_and(Sequence::is_in_call)
    }

    pub(super) fn has_returned(&self) -> bool {
        self.caller.is_some()
    }

    /// At each return to a caller, and at the end of the run.
    pub(super) fn close(&mut self, machine: &mut Machine) {
        if let Some((depth, _)) = &mut self.caller {
            *depth = machine.depth();
            return;
        }
        let results = [machine.register(Gpr::Rax), machine.float_register(0)];
        let mut roots = machine.path().to_vec();
        roots.extend(results.into_iter().filter(|word| word.is_symbolic()).map(|word| machine.expr(word, 64)));
        if !roots.is_empty() {
            self.used.extend(machine.exprs().vars(&roots));
        }
        self.caller = Some((machine.depth(), self.used.iter().copied().collect()));
    }

    pub(super) fn holds_stop(&self, machine: &Machine, stop: &Stop) -> bool {
        let Some((depth, used)) = self.caller.as_ref().filter(|_| !self.is_in_later_call()) else { return true };
        let decisive = match stop {
            Stop::Branch(branch) => branch.condition,
            Stop::Jump { target, .. } => *target,
            Stop::Check(check) => check.safe,
            _ => return false,
        };
        machine.depth() <= *depth && mentions(machine, decisive, used)
    }

    /// `depth` is that of the function which called the summarised routine.
    pub(super) fn holds_note(&mut self, machine: &Machine, note: &Note, depth: i32) -> bool {
        let is_in_later_call = self.is_in_later_call();
        let Some((caller, used)) = self.caller.as_mut().filter(|_| !is_in_later_call) else {
            self.used.extend(note.first_variable());
            return true;
        };
        let is_ours = depth <= *caller
            && match note {
                Note::Choice(condition) | Note::Risk(condition) => mentions(machine, *condition, used),
                _ => note.first_variable().is_some_and(|first| used.contains(&first)),
            };
        if let (true, Note::Number { value, .. }) = (is_ours, note) {
            used.insert(*value);
        }
        is_ours
    }
}

fn mentions(machine: &Machine, expr: ExprId, variables: &FastSet<VarId>) -> bool {
    let span = machine.exprs().var_span(expr);
    span.is_some_and(|(first, last)| variables.contains(&first) || variables.contains(&last))
}
