//! `memcpy`, `memset`, `strcpy` and their kin. Each byte keeps its own expression.

use spandrel_expr::Op;

use super::{
    Note,
    call::{Call, MAX_SYMBOLIC, MAX_TEXT, Refusal, Summary},
};
use crate::Word;

/// Lengths to ask for when nothing says how large the buffer is: past a stack frame, and past a mapping.
const DOUBTFUL_LENGTHS: [u64; 2] = [600, 1 << 28];
/// The work of moving one symbolic byte.
const MOVE_WORK: u64 = 6;

impl Call<'_, '_> {
    pub(super) fn copy(&mut self, returns_end: bool) -> Summary {
        let (to, from, length) = (self.number_at(0)?, self.number_at(1)?, self.number_at(2)?);
        self.offer_overflow(2, &[to, from]);
        self.move_bytes(to, from, length)?;
        Ok(Word::concrete(if returns_end { to + length } else { to }))
    }

    pub(super) fn fill(&mut self) -> Summary {
        let (to, byte, length) = (self.number_at(0)?, self.word(1), self.number_at(2)?);
        self.offer_overflow(2, &[to]);
        self.fill_bytes(to, byte, length)?;
        Ok(Word::concrete(to))
    }

    pub(super) fn copy_string(&mut self, returns_end: bool, bounded: bool) -> Summary {
        let (to, from) = (self.number_at(0)?, self.number_at(1)?);
        let limit = if bounded { self.number_at(2)? } else { u64::MAX };
        let text = self.string(from, limit)?;
        if text.symbolic && self.exact {
            return self.copy_string_exactly(to, from, limit, returns_end);
        }
        let length = text.bytes.len() as u64;
        let with_end = limit.min(length + 1);
        self.stay_inside(to, if bounded { limit } else { with_end })?;
        self.move_bytes(to, from, with_end)?;
        if bounded {
            self.fill_bytes(to + with_end, Word::concrete(0), limit - with_end)?;
        } else if text.symbolic
            && let Some(first) = self.variable_at(from)
        {
            // Nothing bounds this copy but the input's own length.
            let room = self.machine.object_at(to).map_or(DOUBTFUL_LENGTHS[0], |object| object.end - to);
            let word = text.bytes.iter().copied().cycle().take(room.min(MAX_SYMBOLIC) as usize).collect();
            self.note(Note::Word { first: Some(first), had: text.bytes, word });
        }
        Ok(Word::concrete(if returns_end { to + length } else { to }))
    }

    /// The real code reads the input. Only the size that it is given is looked at.
    pub(super) fn receive(&mut self, buffer: usize, size: usize, count: Option<usize>) -> Summary {
        let buffer = self.word(buffer).bits;
        for factor in [size].into_iter().chain(count) {
            self.offer_overflow(factor, &[buffer]);
        }
        Err(Refusal::RealCode)
    }

    /// Each byte of the target becomes the source's if no NUL came before it.
    fn copy_string_exactly(&mut self, to: u64, from: u64, limit: u64, returns_end: bool) -> Summary {
        let (mut going, mut end) = (self.machine.exprs_mut().boolean(true), self.pointer(to));
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < limit && self.machine.exprs().as_const(going) != Some(0) {
            let index = bytes.len() as u64;
            if index >= MAX_SYMBOLIC {
                return Err(Refusal::RealCode);
            }
            let (byte, old, next) = (self.byte(from + index)?, self.byte(to + index)?, self.pointer(to + index + 1));
            let exprs = self.machine.exprs_mut();
            let unreached = if limit == u64::MAX { old } else { exprs.constant(0, 8) };
            bytes.push(exprs.ite(going, byte, unreached));
            let ended = exprs.is_zero(byte);
            let more = exprs.not(ended);
            going = exprs.and(going, more);
            end = exprs.ite(going, next, end);
        }
        let copied = bytes.len() as u64;
        let written = if limit == u64::MAX { copied } else { limit };
        // Whether it overflows may depend on the variables, and only the real code's branches can ask that.
        self.stay_inside(to, written).map_err(|_| Refusal::RealCode)?;
        for (address, byte) in (to..).zip(bytes) {
            let byte = self.machine.word(byte);
            self.machine.write(address, 1, byte)?;
        }
        self.fill_bytes(to + copied, Word::concrete(0), written - copied)?;
        Ok(if returns_end { self.machine.word(end) } else { Word::concrete(to) })
    }

    fn move_bytes(&mut self, to: u64, from: u64, length: u64) -> Summary<()> {
        self.stay_inside(to, length)?;
        self.stay_inside(from, length)?;
        let text = self.memory(from, length)?;
        let mut symbolic = Vec::new();
        if text.symbolic {
            for start in (0..length).step_by(64) {
                let stretch = start..length.min(start + 64);
                if self.machine.is_symbolic(from + stretch.start..from + stretch.end) {
                    for index in stretch {
                        symbolic.push((index, self.machine.read(from + index, 1)?));
                    }
                }
            }
        }
        self.machine.work += MOVE_WORK * symbolic.len() as u64;
        self.machine.copy_bytes(to, from, &text.bytes)?;
        for (index, byte) in symbolic {
            self.machine.write(to + index, 1, byte)?;
        }
        self.machine.note_write(to, text.bytes.len());
        Ok(())
    }

    fn fill_bytes(&mut self, to: u64, byte: Word, length: u64) -> Summary<()> {
        self.stay_inside(to, length)?;
        if length > if byte.is_symbolic() { MAX_SYMBOLIC } else { MAX_TEXT } {
            return Err(Refusal::RealCode);
        }
        self.charge(length);
        self.machine.write_bytes(to, &vec![byte.bits as u8; length as usize])?;
        if byte.is_symbolic() {
            for address in to..to + length {
                self.machine.write(address, 1, byte)?;
            }
        }
        Ok(())
    }

    /// If the length, which is the argument of this index, is symbolic, it could be more than the buffers hold.
    fn offer_overflow(&mut self, index: usize, buffers: &[u64]) {
        let length = self.word(index);
        if !length.is_symbolic() {
            return;
        }
        let length = self.machine.expr(length, 64);
        let rooms = buffers.iter().filter_map(|&start| Some(self.machine.object_at(start)?.end - start + 1));
        for least in rooms.chain(DOUBTFUL_LENGTHS).chain([u8::MAX.into()]).collect::<Vec<_>>() {
            let exprs = self.machine.exprs_mut();
            let fits = exprs.binary_const(Op::Ult, length, least.into());
            let risk = exprs.not(fits);
            self.note(Note::Risk(risk));
        }
    }
}
