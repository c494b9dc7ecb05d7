//! Edits of the argument list as a whole.

use alloc::{vec, vec::Vec};
use core::ops::Range;

use super::invent;
use super::material::{MAX_GROWN_STRING_BYTES, Material};
use crate::format::v1::random::Random;
use crate::system_test::SystemTest;

/// No edit takes the arguments that vary past this many.
pub(super) const MAX_GROWN_ARGUMENTS: usize = 32;

pub(in crate::format) type Edit = fn(&mut List) -> Option<()>;

pub(in crate::format) struct List<'a> {
    /// Without the fixed ones.
    args: Vec<Vec<u8>>,
    material: Material<'a>,
    random: &'a mut Random,
}

pub(super) fn edit(test: &mut SystemTest, edits: &[(usize, Edit)], material: Material, random: &mut Random) {
    let args = test.args.split_off(test.args.len().min(test.fixed as usize));
    let mut list = List { args, material, random };
    for _ in 0..[1, 1, 1, 1, 2, 2, 3][list.random.below(7)] {
        if let Some(edit) = list.random.weighted(edits) {
            edit(&mut list);
        }
    }
    test.args.append(&mut list.args);
}

fn is_option(arg: &[u8]) -> bool {
    arg.len() > 1 && arg[0] == b'-'
}

/// One argument, or an option and what may be its value.
fn item(args: &[Vec<u8>], random: &mut Random) -> Option<Range<usize>> {
    let at = random.below(args.len());
    let has_value = is_option(args.get(at)?) && args.get(at + 1).is_some_and(|next| !is_option(next));
    Some(at..at + 1 + usize::from(has_value && !random.one_in(3)))
}

impl<'a> List<'a> {
    fn replace(&mut self, range: Range<usize>, mut new: Vec<Vec<u8>>) -> Option<()> {
        new.iter_mut().for_each(|arg| arg.retain(|&byte| byte != 0));
        let has_room = new.len() <= range.len() || self.args.len() - range.len() + new.len() <= MAX_GROWN_ARGUMENTS;
        (has_room && new.iter().all(|arg| arg.len() <= MAX_GROWN_STRING_BYTES)).then(|| {
            self.args.splice(range, new);
        })
    }

    /// Mostly first or before another option, where it parts no option from its value and precedes the operands.
    fn insert(&mut self, new: Vec<Vec<u8>>) -> Option<()> {
        let at = self.random.below(self.args.len() + 1);
        let is_safe = self.args.get(at).is_none_or(|arg| is_option(arg));
        let at = if is_safe || self.random.one_in(6) { at } else { 0 };
        self.replace(at..at, new)
    }

    fn value(&mut self) -> Vec<u8> {
        invent::value(self.material, self.random)
    }

    /// A token that starts with `dashes` dashes.
    fn known_option(&mut self, dashes: usize) -> Option<&'a [u8]> {
        let tokens = self.material.sources.tokens;
        let is_wanted = |token: &&Vec<u8>| token.iter().position(|&byte| byte != b'-') == Some(dashes);
        let chosen = self.random.below(tokens.iter().filter(is_wanted).count());
        tokens.iter().filter(is_wanted).nth(chosen).map(|token| &token[..])
    }

    fn short_option(&mut self) -> Vec<Vec<u8>> {
        let known = self.known_option(1).filter(|_| !self.random.one_in(3));
        let mut option = known.map_or_else(|| vec![b'-', invent::letter(self.random)], Vec::from);
        let wants_value = option.pop_if(|last| *last == b'=').is_some();
        match self.random.below(16) {
            0 => vec![[vec![invent::byte_of(b"-+", self.random)], invent::number(self.material, self.random)].concat()],
            1 => vec![[option, vec![invent::letter(self.random)]].concat()],
            2 | 3 => vec![[option, self.value()].concat()],
            chance if wants_value || chance < 8 => vec![option, self.value()],
            _ => vec![option],
        }
    }

    /// `getopt_long` takes any unambiguous prefix, so a letter or two often name an option that no token does.
    fn long_option(&mut self) -> Vec<Vec<u8>> {
        let known = self.known_option(2).filter(|_| !self.random.one_in(6));
        let mut option = match (known, self.random.below(3)) {
            (Some(known), _) => known.into(),
            (None, 0) => [&b"--"[..], &invent::word(self.material, self.random)].concat(),
            (None, letters) => {
                (0..2 + letters).map(|at| if at < 2 { b'-' } else { b'a' + self.random.below(26) as u8 }).collect()
            }
        };
        let wants_value = option.pop_if(|last| *last == b'=').is_some();
        let value_in_16 = if wants_value {
            14
        } else if known.is_some() {
            1
        } else {
            6
        };
        if self.random.below(16) >= value_in_16 {
            vec![option]
        } else if self.random.one_in(3) {
            vec![option, self.value()]
        } else {
            vec![[option, self.value()].join(&b'=')]
        }
    }

    fn donor_arguments(&mut self) -> &'a [Vec<u8>] {
        let donor = self.material.test(self.random);
        donor.args.get(donor.fixed as usize..).unwrap_or_default()
    }
}

pub(in crate::format) fn insert_short_option(list: &mut List) -> Option<()> {
    let option = list.short_option();
    list.insert(option)
}

pub(in crate::format) fn insert_long_option(list: &mut List) -> Option<()> {
    let option = list.long_option();
    list.insert(option)
}

pub(in crate::format) fn insert_borrowed(list: &mut List) -> Option<()> {
    let args = list.donor_arguments();
    let range = item(args, list.random)?;
    list.insert(args[range].into())
}

pub(in crate::format) fn insert_operand(list: &mut List) -> Option<()> {
    let operand = match list.random.below(12) {
        0 => b"--".into(),
        1..4 => list.value(),
        _ => invent::path(list.material, list.random),
    };
    let at = if list.random.one_in(3) { list.random.below(list.args.len()) } else { list.args.len() };
    list.replace(at..at, vec![operand])
}

pub(in crate::format) fn replace_value(list: &mut List) -> Option<()> {
    let at = item(&list.args, list.random)?.end - 1;
    let (value, old) = (list.value(), &list.args[at]);
    let new = match old.iter().position(|&byte| byte == b'=') {
        Some(equals) => [&old[..=equals], &value].concat(),
        None if old.starts_with(b"--") => [&old[..], &value].join(&b'='),
        None if is_option(old) => [&old[..2], &value].concat(),
        None => value,
    };
    list.replace(at..at + 1, vec![new])
}

/// Gives the value of one option to another, or puts a whole new option in its place.
pub(in crate::format) fn replace_option(list: &mut List) -> Option<()> {
    let range = item(&list.args, list.random).filter(|range| is_option(&list.args[range.start]))?;
    let mut new = if list.random.one_in(2) { list.short_option() } else { list.long_option() };
    if range.len() == 2 && !list.random.one_in(3) {
        new.truncate(1);
        new.push(list.args[range.start + 1].clone());
    }
    list.replace(range, new)
}

pub(in crate::format) fn delete(list: &mut List) -> Option<()> {
    let range = item(&list.args, list.random)?;
    list.replace(range, Vec::new())
}

pub(in crate::format) fn duplicate(list: &mut List) -> Option<()> {
    let range = item(&list.args, list.random)?;
    list.replace(range.end..range.end, list.args[range].into())
}

pub(in crate::format) fn swap(list: &mut List) -> Option<()> {
    let (first, second) = (item(&list.args, list.random)?, item(&list.args, list.random)?);
    list.args.swap(first.start, second.start);
    Some(())
}

/// `-n 5` becomes `-n5`, and `-a -b` becomes `-ab`.
pub(in crate::format) fn join(list: &mut List) -> Option<()> {
    let at = list.random.below(list.args.len().checked_sub(1)?);
    let (first, second) = (&list.args[at], list.args.get(at + 1)?);
    let joint: &[u8] = if first.starts_with(b"--") { b"=" } else { b"" };
    let joined = [first, joint, second.strip_prefix(b"-").unwrap_or(second)].concat();
    list.replace(at..at + 2, vec![joined])
}

/// A donor's arguments meet our content. Its file names become ours, since its files do not come along.
pub(in crate::format) fn adopt_tail(list: &mut List) -> Option<()> {
    let donor = list.material.test(list.random);
    let args = donor.args.get(donor.fixed as usize..)?;
    let (from, kept) = if list.random.one_in(2) {
        (0, 0)
    } else {
        (list.random.below(args.len()), list.random.below(list.args.len() + 1))
    };
    let own_files = &list.material.parent.files;
    let translate = |arg: &Vec<u8>| match donor.files.iter().any(|file| file.path == *arg) {
        true => list.random.pick(own_files).map_or(b"-".into(), |file| file.path.clone()),
        false => arg.clone(),
    };
    let tail = args[from..].iter().map(translate).collect();
    list.replace(kept..list.args.len(), tail)
}
