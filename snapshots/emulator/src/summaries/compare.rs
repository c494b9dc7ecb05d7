//! `strcmp`, `memcmp` and their kin.

use spandrel_expr::{ExprId, Op};

use super::{
    Note,
    call::{Call, MAX_SYMBOLIC, Step, Summary, Text},
};
use crate::Word;

/// The longest constant that is offered as a word.
const MAX_WORD: u64 = 256;
/// The same for a text of unknown length, since each length costs a run.
const MAX_STORED: u64 = 64;

#[derive(Clone, Copy)]
pub(super) struct Comparing {
    /// Ends at a NUL.
    pub(super) string: bool,
    /// Ends at the third argument.
    pub(super) bounded: bool,
    /// Ignores the case of ASCII letters.
    pub(super) folded: bool,
}

impl Call<'_, '_> {
    pub(super) fn compare(&mut self, how: Comparing) -> Summary {
        let limit = if how.bounded { self.number_at(2)? } else { u64::MAX };
        let (left, right) = (self.number_at(0)?, self.number_at(1)?);
        let mut read = |address| if how.string { self.string(address, limit) } else { self.memory(address, limit) };
        let (left, right) = (read(left)?, read(right)?);
        let sides = [&left, &right].map(|side| (side.address, &side.bytes[..]));
        self.machine.track_words(sides);
        if !how.string {
            self.machine.track_equality(sides);
        }
        let fold = |text: &Text, index: usize| {
            let byte = text.bytes.get(index).copied().unwrap_or(0);
            i32::from(if how.folded { byte.to_ascii_lowercase() } else { byte })
        };
        let longest = left.bytes.len().max(right.bytes.len());
        let difference = (0..longest).map(|index| fold(&left, index) - fold(&right, index)).find(|&step| step != 0);
        let concrete = Word::concrete(u64::from(difference.unwrap_or(0) as u32));
        if !left.symbolic && !right.symbolic {
            if self.machine.watch.comparisons && difference.is_some() && longest < MAX_WORD as usize {
                self.note(Note::Word { first: None, had: left.bytes.clone(), word: right.bytes.clone() });
                self.note(Note::Word { first: None, had: right.bytes, word: left.bytes });
            }
            return Ok(concrete);
        }
        if self.exact {
            return self.compare_exactly(how, left.address, right.address, limit);
        }
        let offered = self.offer_word(how, &left, &right, difference.is_none())?;
        let shortest = left.bytes.len().min(right.bytes.len());
        let compared = limit.min(shortest as u64 + 1);
        if (offered && shortest != longest) || compared > MAX_SYMBOLIC {
            return Ok(concrete);
        }
        // Only "equal or not" is left to the solver, which makes a test of the result a conjunction of single bytes.
        let mut equal = Vec::new();
        for index in 0..compared {
            let (left, right) = self.pair(how, left.address + index, right.address + index)?;
            equal.push(self.machine.exprs_mut().eq(left, right));
        }
        let exprs = self.machine.exprs_mut();
        let (equal, zero) = (exprs.all(&equal), exprs.constant(0, 32));
        let unequal = exprs.constant((difference.unwrap_or(1) as u32).into(), 32);
        let result = exprs.ite(equal, zero, unequal);
        Ok(self.machine.word(result))
    }

    fn compare_exactly(&mut self, how: Comparing, left: u64, right: u64, limit: u64) -> Summary {
        let zero = self.machine.exprs_mut().constant(0, 32);
        self.scan(limit, zero, |call, index| {
            let (left, right) = call.pair(how, left + index, right + index)?;
            let exprs = call.machine.exprs_mut();
            let mut stop = exprs.ne(left, right);
            if how.string {
                // Where the bytes are equal either tells the end, and a constant tells it for good.
                let known = if exprs.as_const(right).is_some() { right } else { left };
                let ended = exprs.is_zero(known);
                stop = exprs.or(stop, ended);
            }
            let (left, right) = (exprs.zext(left, 32), exprs.zext(right, 32));
            Ok(Step { stop, result: exprs.sub(left, right) })
        })
    }

    fn pair(&mut self, how: Comparing, left: u64, right: u64) -> Summary<(ExprId, ExprId)> {
        let (left, right) = (self.byte(left)?, self.byte(right)?);
        Ok(if how.folded { (self.lower_case(left), self.lower_case(right)) } else { (left, right) })
    }

    fn lower_case(&mut self, byte: ExprId) -> ExprId {
        let exprs = self.machine.exprs_mut();
        let letter = exprs.binary_const(Op::Sub, byte, b'A'.into());
        let (is_upper, lower) = (exprs.binary_const(Op::Ult, letter, 26), exprs.binary_const(Op::Or, byte, 0x20));
        exprs.ite(is_upper, lower, byte)
    }

    /// Notes the constant side, and tells whether the other is plain input that it can replace.
    fn offer_word(&mut self, how: Comparing, left: &Text, right: &Text, is_equal: bool) -> Summary<bool> {
        let (input, constant) = match (left.symbolic, right.symbolic) {
            _ if is_equal && how.string => return Ok(false),
            (true, false) => (left, right),
            (false, true) => (right, left),
            _ => return Ok(false),
        };
        // A bounded comparison often looks at an abbreviation, and the whole word serves better.
        let word = if how.string { self.string(constant.address, MAX_WORD)?.bytes } else { constant.bytes.clone() };
        if word.len() as u64 >= MAX_WORD {
            return Ok(false);
        }
        let first = self.variable_at(input.address);
        if let Some(first) = first.filter(|_| !how.string) {
            let end = |bytes: &[u8]| bytes.iter().position(u8::is_ascii_control);
            let stored = self.text_until(constant.address, MAX_STORED, end).map_or(Vec::new(), |text| text.bytes);
            // A C++ string is compared over the shorter length, and only then by its length.
            if stored.len() > word.len() {
                self.note(Note::Word { first: Some(first), had: input.bytes.clone(), word: stored.clone() });
            }
            if stored.len() >= word.len() && !is_equal {
                self.note(Note::Stored { first, compared: word.len(), text: stored });
            }
        }
        if !is_equal {
            self.note(Note::Word { first, had: input.bytes.clone(), word });
        }
        Ok(first.is_some() && !is_equal)
    }
}
