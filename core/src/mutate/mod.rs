//! The built-in mutator: a stack of small edits, as in AFL++'s havoc stage, that knows a test's parts.
//!
//! A journal names a mutant by its parent, sources and seed. So any change to what comes out needs a new `VERSION`.

mod arguments;
mod bytes;
mod editor;
mod invent;
mod spans;
#[cfg(test)]
mod tests;
mod text;

use alloc::vec::Vec;
use spandrel_context::Part;

use crate::{
    random::Random,
    system_test::{MAX_TEST_BYTES, SystemTest, Vary},
};
use editor::{Editor, Material};

pub const VERSION: u32 = 1;

/// Edits can miss, as when a line is to be deleted from an empty file.
const MAX_ATTEMPTS: usize = 16;
/// No edit takes a part past these. A part that is larger already can change but not grow.
const MAX_GROWN_CONTENT_BYTES: usize = 128 << 10;
const MAX_GROWN_STRING_BYTES: usize = 8 << 10;

/// What a mutant may be made of, besides its parent.
#[derive(Clone, Copy, Debug)]
pub struct Sources<'a> {
    pub donors: &'a [SystemTest],
    /// Keywords and constants. One that starts with `-` is taken for an option, and wants a value if it ends in `=`.
    pub tokens: &'a [Vec<u8>],
    pub vary: Vary,
    /// Content that the parent's run never read.
    pub unread: &'a [Part],
}

#[derive(Clone, Copy)]
enum Target {
    ArgumentList,
    Part(Part),
}

pub fn mutate(parent: &SystemTest, sources: &Sources, random: &mut Random) -> SystemTest {
    let material = Material { parent, sources };
    let mut test = parent.clone();
    for _ in 0..MAX_ATTEMPTS {
        loop {
            match weighted(random, &targets(&test, sources)) {
                Some(Target::ArgumentList) => arguments::edit(&mut test, material, random),
                Some(Target::Part(part)) => edit_part(&mut test, part, material, random),
                None => return test,
            }
            if !random.one_in(4) {
                break;
            }
        }
        if test.size() > MAX_TEST_BYTES {
            test.clone_from(parent);
        }
        if test != *parent {
            break;
        }
    }
    test
}

/// Weighs each part by how likely the program is to read it, and to get far once it has changed.
fn targets(test: &SystemTest, &Sources { vary, unread, .. }: &Sources) -> Vec<(usize, Target)> {
    let parts = test.varying_parts(vary);
    let names_file = |arg: &[u8]| test.files.iter().any(|file| file.path == arg);
    let weight = |part: Part| {
        let bytes = test.part(part).unwrap_or_default();
        match part {
            Part::Arg(_) if names_file(bytes) => 1,
            Part::Arg(_) if bytes.starts_with(b"-") && !bytes.contains(&b'=') => 2 + bytes.len().min(10) / 2,
            Part::Arg(_) => 16 + 2 * bytes.len().min(24),
            Part::Env(_) => 8,
            _ if unread.contains(&part) => 1,
            Part::File(_) | Part::Stdin | Part::Request => 32 + bytes.len().min(64),
        }
    };
    let mut targets: Vec<_> = parts.into_iter().map(|part| (weight(part), Target::Part(part))).collect();
    if vary.args {
        let parts_weight: usize = targets.iter().map(|(weight, _)| weight).sum();
        targets.push((1 + parts_weight / 3, Target::ArgumentList));
    }
    targets
}

fn edit_part(test: &mut SystemTest, part: Part, material: Material, random: &mut Random) {
    let Some(bytes) = test.part_mut(part) else { return };
    let is_string = matches!(part, Part::Arg(_) | Part::Env(_));
    let limit = if is_string { MAX_GROWN_STRING_BYTES } else { MAX_GROWN_CONTENT_BYTES };
    // One wrong byte often ends a parse, so short stacks are the rule; a longer part can take more.
    let doublings = (bytes.len() / 4 + 2).ilog2().min(5) as usize;
    let ceiling = 1 + random.below(doublings + 1);
    let edits = 1 << random.below(ceiling);
    let is_text = spans::is_text(bytes);
    // A stack of careful edits alone keeps the syntax, which a single blind one among them would spoil.
    let careful_in_8 = [if is_text { 8 } else { 2 }, if is_text { 5 } else { 1 }, 1][random.below(3)];
    let mut editor = Editor { limit: limit.max(bytes.len()), bytes, is_string, is_text, material, random };
    for _ in 0..edits {
        let table = if editor.random.below(8) < careful_in_8 { text::EDITS } else { bytes::EDITS };
        if let Some(edit) = weighted(editor.random, table) {
            edit(&mut editor);
        }
    }
    if is_string {
        bytes.retain(|&byte| byte != 0);
    }
}

fn weighted<T: Copy>(random: &mut Random, choices: &[(usize, T)]) -> Option<T> {
    let mut left = random.below(choices.iter().map(|(weight, _)| weight).sum());
    choices.iter().find_map(|&(weight, choice)| match left.checked_sub(weight) {
        Some(rest) => {
            left = rest;
            None
        }
        None => Some(choice),
    })
}
