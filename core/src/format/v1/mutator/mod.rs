//! A stack of small edits, as in AFL++'s havoc stage, that knows a test's parts. Which edits, how often and with what
//! words is up to a mix.

pub(in crate::format) mod arguments;
pub(in crate::format) mod bytes;
mod editor;
mod invent;
mod material;
mod spans;
mod statement;
#[cfg(test)]
mod tests;
pub(in crate::format) mod text;

use alloc::vec::Vec;
use core::ops::Range;
use spandrel_context::Part;

pub use material::Sources;
pub(crate) use material::WordList;

use super::{limits, random::Random};
use crate::system_test::SystemTest;
use editor::{Edit, Editor};
pub(in crate::format) use invent::character;
pub(in crate::format) use material::MAX_GROWN_STRING_BYTES;
use material::Material;
pub(in crate::format) use spans::is_text;

/// Edits can miss, as when a line is to be deleted from an empty file.
const MAX_ATTEMPTS: usize = 16;
/// No edit takes stdin, a file or a request past this. One that is larger already can change but not grow.
pub(in crate::format) const MAX_GROWN_CONTENT_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
enum Target {
    ArgumentList,
    Part(Part),
}

pub(in crate::format) enum Operation {
    /// On the argument list as a whole.
    Arguments(arguments::Edit),
    /// Along the seams of text.
    Text(Edit),
    Bytes(Edit),
}

/// A mix, ready for use. Weights count within each family of operators.
#[derive(Clone, Debug)]
pub struct Mutator {
    arguments: Vec<(usize, arguments::Edit)>,
    text: Vec<(usize, Edit)>,
    bytes: Vec<(usize, Edit)>,
    words: Vec<Vec<Vec<u8>>>,
}

impl Mutator {
    pub(in crate::format) fn with_words(words: Vec<Vec<Vec<u8>>>) -> Self {
        Self { arguments: Vec::new(), text: Vec::new(), bytes: Vec::new(), words }
    }

    pub(in crate::format) fn add(&mut self, operation: Operation, weight: usize) {
        match operation {
            Operation::Arguments(edit) => self.arguments.push((weight, edit)),
            Operation::Text(edit) => self.text.push((weight, edit)),
            Operation::Bytes(edit) => self.bytes.push((weight, edit)),
        }
    }

    pub fn mutate(&self, parent: &SystemTest, sources: &Sources, random: &mut Random) -> SystemTest {
        let material = Material { parent, sources, words: &self.words };
        let mut test = parent.clone();
        for _ in 0..MAX_ATTEMPTS {
            loop {
                match random.weighted(&targets(&test, sources)) {
                    Some(Target::ArgumentList) => arguments::edit(&mut test, &self.arguments, material, random),
                    Some(Target::Part(part)) => self.edit_part(&mut test, part, material, random),
                    None => return test,
                }
                if !random.one_in(4) {
                    break;
                }
            }
            if test.size() > limits::TEST_BYTES {
                test.clone_from(parent);
            }
            if test != *parent {
                break;
            }
        }
        test
    }

    fn edit_part(&self, test: &mut SystemTest, part: Part, material: Material, random: &mut Random) {
        let Some(bytes) = test.part_mut(part) else { return };
        let is_string = matches!(part, Part::Arg(_) | Part::Env(_));
        let limit = if is_string { MAX_GROWN_STRING_BYTES } else { MAX_GROWN_CONTENT_BYTES };
        let (limit, is_text) = (limit.min(material.sources.longest as usize).max(bytes.len()), is_text(bytes));
        self.edit_bytes(Editor { bytes, limit, is_string, is_text, material, random, replaced: &mut |_, _| {} });
    }

    /// Edits a piece of content, which may grow by `room`. `replaced` hears of each range that gets a new length.
    pub(in crate::format) fn edit_window(
        &self,
        bytes: &mut Vec<u8>,
        room: usize,
        is_text: bool,
        (parent, sources): (&SystemTest, &Sources),
        random: &mut Random,
        replaced: &mut dyn FnMut(Range<usize>, usize),
    ) {
        let (material, limit) = (Material { parent, sources, words: &self.words }, bytes.len() + room);
        self.edit_bytes(Editor { bytes, limit, is_string: false, is_text, material, random, replaced });
    }

    /// The smallest piece of text that may mean something.
    pub(in crate::format) fn atom(&self, (parent, sources): (&SystemTest, &Sources), random: &mut Random) -> Vec<u8> {
        invent::atom(Material { parent, sources, words: &self.words }, random)
    }

    fn edit_bytes(&self, mut editor: Editor) {
        let (is_text, random) = (editor.is_text, &mut *editor.random);
        // One wrong byte often ends a parse, so short stacks are the rule; a longer part can take more.
        let doublings = (editor.bytes.len() / 4 + 2).ilog2().min(5) as usize;
        let ceiling = 1 + random.below(doublings + 1);
        let edits = 1 << random.below(ceiling);
        // A stack of careful edits alone keeps the syntax, which a single blind one among them would spoil.
        let careful_in_8 = [if is_text { 8 } else { 2 }, if is_text { 5 } else { 1 }, 1][random.below(3)];
        for _ in 0..edits {
            let table = if editor.random.below(8) < careful_in_8 { &self.text } else { &self.bytes };
            if let Some(edit) = editor.random.weighted(table) {
                edit(&mut editor);
            }
        }
        if editor.is_string {
            editor.bytes.retain(|&byte| byte != 0);
        }
    }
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
