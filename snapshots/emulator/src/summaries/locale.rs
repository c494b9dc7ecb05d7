//! Routines whose real code is long, and tells a guided search little: messages and multibyte characters.

use spandrel_context::Gpr;
use spandrel_expr::Op;

use super::{
    Note,
    call::{Call, Refusal, Summary},
};
use crate::Word;

/// In UTF-8: a letter, a wide character, and one that is cut short.
const WIDE_SAMPLES: [&[u8]; 3] = ["\u{e9}".as_bytes(), "\u{4e2d}".as_bytes(), b"\xc3"];

impl Call<'_, '_> {
    /// `dcgettext` gives the message as it is.
    pub(super) fn translate(&mut self) -> Summary {
        self.guided()?;
        self.charge(0);
        Ok(self.word(1))
    }

    /// `error` prints nothing, and exits if it is given a status.
    pub(super) fn complain(&mut self) -> Summary {
        self.guided()?;
        self.charge(0);
        let status = self.number_at(0)? as u32;
        if status == 0 {
            return Ok(Word::default());
        }
        let exit = self.machine.context().routines.iter().find(|routine| routine.name == "exit");
        self.machine.jump(exit.ok_or(Refusal::RealCode)?.address);
        self.machine.set_register(Gpr::Rdi, u64::from(status).into());
        Err(Refusal::Diverted)
    }

    /// `mbrtowc` on an ASCII character in the initial state, which means the same in every locale.
    pub(super) fn widen(&mut self) -> Summary {
        self.guided()?;
        let (to, from, length, state) =
            (self.number_at(0)?, self.number_at(1)?, self.number_at(2)?, self.number_at(3)?);
        let byte = self.machine.read(from, 1)?;
        if length == 0 || !(1..0x80).contains(&byte.bits) || (state != 0 && self.machine.read(state, 4)?.bits != 0) {
            return Err(Refusal::RealCode);
        }
        if to != 0 {
            self.machine.write(to, 4, byte)?;
        }
        self.charge(0);
        if byte.is_symbolic() {
            let first = self.variable_at(from);
            let below = self.byte(from)?;
            let below = self.machine.exprs_mut().binary_const(Op::Sub, below, 1);
            let is_ascii = self.machine.exprs_mut().binary_const(Op::Ult, below, 0x7f);
            self.machine.assume(is_ascii);
            for word in WIDE_SAMPLES {
                self.note(Note::Word { first, had: vec![byte.bits as u8], word: word.to_vec() });
            }
        }
        Ok(Word::concrete(1))
    }

    fn guided(&self) -> Summary<()> {
        if self.exact { Err(Refusal::RealCode) } else { Ok(()) }
    }
}
