//! What all summaries share: arguments, texts in memory, and results.

use spandrel_context::{Gpr, PAGE_SIZE};
use spandrel_expr::{ExprId, Op, VarId};

use super::Note;
use crate::{AccessError, Machine, Word};

/// The longest text that a summary reads. The real code takes longer ones, and can be stopped by a budget.
pub(super) const MAX_TEXT: u64 = 1 << 20;
/// The most bytes that one symbolic result ranges over.
pub(super) const MAX_SYMBOLIC: u64 = 1024;
/// The work of building one byte's share of a result.
const SYMBOLIC_BYTE_WORK: u64 = 40;
/// The work of a stop and a summary, whatever its size.
const CALL_WORK: u64 = 15;

pub(super) enum Refusal {
    RealCode,
    /// The machine has been sent on to another routine.
    Diverted,
    /// The call leaves a declared object.
    OutOfBounds,
}

impl From<AccessError> for Refusal {
    fn from(_: AccessError) -> Self {
        Self::RealCode
    }
}

pub(super) type Summary<T = Word> = Result<T, Refusal>;

/// A machine at the first instruction of a routine.
pub(super) struct Call<'m, 'a> {
    pub(super) machine: &'m mut Machine<'a>,
    pub(super) exact: bool,
    pub(super) notes: &'m mut Vec<Note>,
}

/// Memory as the current model has it.
pub(super) struct Text {
    pub(super) address: u64,
    /// Without the byte that ended it.
    pub(super) bytes: Vec<u8>,
    /// Whether any of it, or the byte that ended it, depends on variables.
    pub(super) symbolic: bool,
}

/// One byte's part in a scan: the scan ends here with `result` if `stop` holds.
pub(super) struct Step {
    pub(super) stop: ExprId,
    pub(super) result: ExprId,
}

impl Call<'_, '_> {
    pub(super) fn word(&mut self, index: usize) -> Word {
        self.machine.register(Gpr::ARGUMENTS[index])
    }

    /// An argument that the summary can only take as a number. A guided search is not held to it, because a later
    /// branch on the same value would then be infeasible, and a unit run checks each solution anyway.
    pub(super) fn number_at(&mut self, index: usize) -> Summary<u64> {
        let word = self.word(index);
        if word.is_symbolic() {
            if self.exact {
                return Err(Refusal::RealCode);
            }
            self.machine.give_up("library call with a symbolic pointer or size");
        }
        Ok(word.bits)
    }

    pub(super) fn note(&mut self, note: Note) {
        if !self.exact {
            self.notes.push(note);
        }
    }

    pub(super) fn charge(&mut self, bytes: u64) {
        self.machine.work += CALL_WORK + bytes / 8;
    }

    pub(super) fn string(&mut self, address: u64, limit: u64) -> Summary<Text> {
        self.text_until(address, limit, |chunk| memchr::memchr(0, chunk))
    }

    pub(super) fn memory(&mut self, address: u64, length: u64) -> Summary<Text> {
        self.text_until(address, length, |_| None)
    }

    /// At most `limit` bytes, up to where `end` finds the end in a stretch of them.
    pub(super) fn text_until(
        &mut self,
        address: u64,
        limit: u64,
        end: impl Fn(&[u8]) -> Option<usize>,
    ) -> Summary<Text> {
        let (mut bytes, mut ended, mut met_unwritten) = (Vec::new(), false, false);
        while !ended && (bytes.len() as u64) < limit {
            let done = bytes.len();
            if done as u64 >= MAX_TEXT {
                return Err(Refusal::RealCode);
            }
            let next = address.wrapping_add(done as u64);
            let stretch = (PAGE_SIZE - next as usize % PAGE_SIZE).min(done.max(32)) as u64;
            bytes.resize(done + stretch.min(limit - done as u64) as usize, 0);
            let (read, is_unwritten) = self.machine.unnoted(|machine| machine.read_bytes(next, &mut bytes[done..]));
            read?;
            met_unwritten |= is_unwritten;
            if let Some(end) = end(&bytes[done..]) {
                bytes.truncate(done + end);
                ended = true;
            }
        }
        // The stretches reach past the end, and only the text itself counts as read.
        if met_unwritten {
            self.machine.read_bytes(address, &mut vec![0; bytes.len() + usize::from(ended)])?;
        }
        self.charge(bytes.len() as u64);
        self.machine.track_scan(address, bytes.len());
        let symbolic = self.machine.is_symbolic(address..address + bytes.len() as u64 + u64::from(ended));
        Ok(Text { address, bytes, symbolic })
    }

    pub(super) fn byte(&mut self, address: u64) -> Summary<ExprId> {
        self.machine.work += SYMBOLIC_BYTE_WORK;
        let word = self.machine.read(address, 1)?;
        Ok(self.machine.expr(word, 8))
    }

    /// The variable that the byte at `address` is an unchanged copy of.
    pub(super) fn variable_at(&mut self, address: u64) -> Option<VarId> {
        let byte = self.byte(address).ok()?;
        self.machine.exprs().as_var(byte)
    }

    pub(super) fn equals(&mut self, byte: ExprId, value: u8) -> ExprId {
        self.machine.exprs_mut().binary_const(Op::Eq, byte, value.into())
    }

    pub(super) fn pointer(&mut self, value: u64) -> ExprId {
        self.machine.exprs_mut().constant(value.into(), 64)
    }

    /// The result of the first step that stops, for all values of the variables; `at_limit` if none does.
    pub(super) fn scan(
        &mut self,
        limit: u64,
        at_limit: ExprId,
        mut step: impl FnMut(&mut Self, u64) -> Summary<Step>,
    ) -> Summary {
        let (mut open, mut result) = (Vec::new(), at_limit);
        for index in 0..limit {
            if open.len() as u64 >= MAX_SYMBOLIC || index >= MAX_TEXT {
                return Err(Refusal::RealCode);
            }
            let step = step(self, index)?;
            match self.machine.exprs().as_const(step.stop) {
                None => open.push(step),
                Some(0) => {}
                Some(_) => {
                    result = step.result;
                    break;
                }
            }
        }
        let exprs = self.machine.exprs_mut();
        let result = open.iter().rev().fold(result, |later, step| exprs.ite(step.stop, step.result, later));
        Ok(self.machine.word(result))
    }

    /// Refuses an access that starts in a declared object and ends outside it.
    pub(super) fn stay_inside(&self, address: u64, length: u64) -> Summary<()> {
        match self.machine.object_at(address) {
            Some(object) if length > object.end - address => Err(Refusal::OutOfBounds),
            _ => Ok(()),
        }
    }
}
