//! `strlen`, `strchr`, `strspn`, `strstr` and their kin.

use memchr::{memchr, memchr2, memmem, memrchr};
use spandrel_expr::{ExprId, Op};

use super::{
    Note,
    call::{Call, Refusal, Step, Summary, Text},
};
use crate::Word;

/// The largest set of characters whose members are each offered as a choice.
const MAX_CHOICES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sought {
    InString,
    /// `strchrnul`
    OrEnd,
    LastInString,
    InMemory,
    LastInMemory,
    /// `rawmemchr`
    Surely,
}

impl Call<'_, '_> {
    pub(super) fn length(&mut self, bounded: bool) -> Summary {
        let (address, limit) = (self.number_at(0)?, if bounded { self.number_at(1)? } else { u64::MAX });
        let text = self.string(address, limit)?;
        // A symbolic length would spread to every size and pointer. A guided search changes lengths by other means.
        if !text.symbolic || !self.exact {
            self.note_length(&text, text.bytes.len());
            return Ok(Word::concrete(text.bytes.len() as u64));
        }
        let at_limit = self.pointer(limit);
        self.scan(limit, at_limit, |call, index| {
            let byte = call.byte(address + index)?;
            Ok(Step { stop: call.equals(byte, 0), result: call.pointer(index) })
        })
    }

    /// The result tells how long the start of `text` is.
    fn note_length(&mut self, text: &Text, length: usize) {
        if let Some(first) = text.symbolic.then(|| self.variable_at(text.address)).flatten() {
            self.note(Note::Length { first, length });
        }
    }

    pub(super) fn find(&mut self, sought: Sought) -> Summary {
        let (address, needle) = (self.number_at(0)?, self.word(1));
        let value = needle.bits as u8;
        let counted = matches!(sought, Sought::InMemory | Sought::LastInMemory);
        let limit = if counted { self.number_at(2)? } else { u64::MAX };
        let text = match sought {
            Sought::InString | Sought::OrEnd => self.text_until(address, limit, |chunk| memchr2(value, 0, chunk)),
            Sought::InMemory | Sought::Surely => self.text_until(address, limit, |chunk| memchr(value, chunk)),
            Sought::LastInString => self.string(address, limit),
            Sought::LastInMemory => self.memory(address, limit),
        }?;
        let end = address + text.bytes.len() as u64;
        let found = match sought {
            Sought::LastInString if value == 0 => Some(end),
            Sought::LastInString | Sought::LastInMemory => memrchr(value, &text.bytes).map(|at| address + at as u64),
            _ if text.bytes.len() as u64 == limit => None,
            _ => (self.machine.read(end, 1)?.bits == u64::from(value)).then_some(end),
        };
        let missing = if sought == Sought::OrEnd { end } else { 0 };
        if text.symbolic || needle.is_symbolic() {
            let wanted = self.machine.expr(needle, 8);
            if self.exact {
                return self.find_exactly(sought, address, limit, wanted);
            } else if needle.is_symbolic() && !text.symbolic {
                let set = if counted { self.memory(address, limit.min(256)) } else { self.string(address, 256) }?;
                let is_last = matches!(sought, Sought::LastInString | Sought::LastInMemory);
                if set.bytes.contains(&value) && !(is_last && text.bytes.len() > set.bytes.len()) {
                    self.hold_to_members(wanted, &set.bytes);
                    return Ok(self.position_in(&set, wanted, is_last));
                }
                self.offer_members(wanted, value, &set.bytes);
            } else {
                found.inspect(|place| self.note_length(&text, (place - address) as usize));
                self.offer_place(&text, wanted, found)?;
            }
        }
        Ok(Word::concrete(found.unwrap_or(missing)))
    }

    /// The address of a symbolic byte in a constant set of at most 256, which the path holds it to.
    fn position_in(&mut self, set: &Text, byte: ExprId, is_last: bool) -> Word {
        let find = |byte| if is_last { memrchr(byte, &set.bytes) } else { memchr(byte, &set.bytes) };
        let positions: Vec<u8> = (0..=u8::MAX).map(|byte| find(byte).unwrap_or(0) as u8).collect();
        self.charge(8 * positions.len() as u64);
        let exprs = self.machine.exprs_mut();
        let table = exprs.table(&positions, 1);
        let position = exprs.select(table, byte);
        let position = exprs.zext(position, 64);
        let address = exprs.binary_const(Op::Add, position, set.address.into());
        self.machine.word(address)
    }

    fn find_exactly(&mut self, sought: Sought, address: u64, limit: u64, needle: ExprId) -> Summary {
        let null = self.pointer(0);
        let mut last = null;
        self.scan(limit, null, |call, index| {
            let place = address + if sought == Sought::LastInMemory { limit - 1 - index } else { index };
            let (byte, here) = (call.byte(place)?, call.pointer(place));
            let exprs = call.machine.exprs_mut();
            let (found, ended) = (exprs.eq(byte, needle), exprs.is_zero(byte));
            Ok(match sought {
                Sought::InString => Step { stop: exprs.or(found, ended), result: exprs.ite(found, here, null) },
                Sought::OrEnd => Step { stop: exprs.or(found, ended), result: here },
                Sought::LastInString => {
                    last = exprs.ite(found, here, last);
                    Step { stop: ended, result: last }
                }
                Sought::InMemory | Sought::LastInMemory | Sought::Surely => Step { stop: found, result: here },
            })
        })
    }

    /// A symbolic `byte`, now `value`, is looked up in a constant set: it could be each other member, or none.
    fn offer_members(&mut self, byte: ExprId, value: u8, set: &[u8]) {
        let mut members = set.to_vec();
        members.sort_unstable();
        members.dedup();
        let tests: Vec<ExprId> = members.iter().map(|&member| self.equals(byte, member)).collect();
        for (_, &test) in members.iter().zip(&tests).filter(|(member, _)| **member != value).take(MAX_CHOICES) {
            self.note(Note::Choice(test));
        }
        if members.contains(&value) {
            return self.hold_to_members(byte, &members);
        }
        let exprs = self.machine.exprs_mut();
        let any = exprs.any(&tests);
        let none = exprs.not(any);
        self.machine.assume(none);
    }

    fn hold_to_members(&mut self, byte: ExprId, set: &[u8]) {
        let none = self.machine.assume_member(byte, set);
        self.note(Note::Choice(none));
    }

    /// A byte is looked for in symbolic text: it could be missing where it is, or be there where it is not.
    fn offer_place(&mut self, text: &Text, needle: ExprId, found: Option<u64>) -> Summary<()> {
        let length = text.bytes.len() as u64;
        let elsewhere = [length / 2, 0].into_iter().filter(|&index| index < length).map(|index| text.address + index);
        for place in elsewhere.filter(|&place| Some(place) != found) {
            let byte = self.byte(place)?;
            let here = self.machine.exprs_mut().eq(byte, needle);
            self.note(Note::Choice(here));
        }
        if let Some(place) = found {
            let byte = self.byte(place)?;
            let here = self.machine.exprs_mut().eq(byte, needle);
            let gone = self.machine.exprs_mut().not(here);
            self.note(Note::Choice(gone));
            self.machine.assume(here);
        }
        Ok(())
    }

    /// `strspn` if `inside`; else `strcspn`, or with `pointer` `strpbrk`.
    pub(super) fn span(&mut self, inside: bool, pointer: bool) -> Summary {
        let (address, set) = (self.number_at(0)?, self.number_at(1)?);
        let set = self.string(set, u64::MAX)?;
        if set.symbolic && self.exact {
            return Err(Refusal::RealCode);
        }
        let stops = |byte: &u8| *byte == 0 || set.bytes.contains(byte) != inside;
        let text = self.text_until(address, u64::MAX, |chunk| chunk.iter().position(stops))?;
        if text.symbolic && self.exact {
            return self.span_exactly(address, &set.bytes, inside, pointer);
        }
        let end = address + text.bytes.len() as u64;
        let last = self.machine.read(end, 1)?.bits as u8;
        if text.symbolic {
            self.note_length(&text, text.bytes.len());
            let byte = self.byte(end)?;
            self.offer_members(byte, last, &set.bytes);
            if let (false, Some(&member)) = (inside, set.bytes.first()) {
                let member = self.machine.exprs_mut().constant(member.into(), 8);
                self.offer_place(&text, member, None)?;
            }
        }
        Ok(Word::concrete(match (pointer, last) {
            (false, _) => end - address,
            (true, 0) => 0,
            (true, _) => end,
        }))
    }

    fn span_exactly(&mut self, address: u64, set: &[u8], inside: bool, pointer: bool) -> Summary {
        let null = self.pointer(0);
        self.scan(u64::MAX, null, |call, index| {
            let byte = call.byte(address + index)?;
            let tests: Vec<ExprId> = set.iter().map(|&member| call.equals(byte, member)).collect();
            let here = call.pointer(if pointer { address + index } else { index });
            let exprs = call.machine.exprs_mut();
            let (member, ended) = (exprs.any(&tests), exprs.is_zero(byte));
            let stop = if inside { exprs.not(member) } else { exprs.or(member, ended) };
            Ok(Step { stop, result: if pointer { exprs.ite(ended, null, here) } else { here } })
        })
    }

    /// `memmem` if `counted`, else `strstr`.
    pub(super) fn find_text(&mut self, counted: bool) -> Summary {
        let mut read = |index| {
            if counted {
                let (address, length) = (self.number_at(2 * index)?, self.number_at(2 * index + 1)?);
                self.memory(address, length)
            } else {
                let address = self.number_at(index)?;
                self.string(address, u64::MAX)
            }
        };
        let (text, needle) = (read(0)?, read(1)?);
        if self.exact && (text.symbolic || needle.symbolic) {
            return if counted || needle.symbolic {
                Err(Refusal::RealCode)
            } else {
                self.find_text_exactly(&text, &needle)
            };
        }
        let found = memmem::find(&text.bytes, &needle.bytes);
        if found.is_none() && text.symbolic != needle.symbolic {
            let (input, constant) = if text.symbolic { (text, needle) } else { (needle, text) };
            let first = self.variable_at(input.address);
            self.note(Note::Word { first, had: Vec::new(), word: constant.bytes });
            return Ok(Word::concrete(0));
        }
        Ok(Word::concrete(found.map_or(0, |index| text.address + index as u64)))
    }

    fn find_text_exactly(&mut self, text: &Text, needle: &Text) -> Summary {
        let null = self.pointer(0);
        self.scan(u64::MAX, null, |call, index| {
            let start = text.address + index;
            let mut tests = Vec::new();
            for (place, &wanted) in (start..).zip(&needle.bytes) {
                let byte = call.byte(place)?;
                let test = call.equals(byte, wanted);
                tests.push(test);
                if call.machine.exprs().as_const(test) == Some(0) {
                    break;
                }
            }
            let (first, here) = (call.byte(start)?, call.pointer(start));
            let exprs = call.machine.exprs_mut();
            let (found, ended) = (exprs.all(&tests), exprs.is_zero(first));
            Ok(Step { stop: exprs.or(found, ended), result: exprs.ite(found, here, null) })
        })
    }
}
