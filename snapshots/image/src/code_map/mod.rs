//! Functions, blocks, conditional jumps and choices.
//!
//! A breakpoint is written on each block, so a missed block costs a little coverage while a false one breaks the
//! program. Whatever is in doubt is left out.

mod descent;
mod functions;
mod sweep;
mod text;

use crate::Image;
use descent::Descent;
use functions::Functions;
use sweep::Sweep;
use text::Text;

/// Each round can find functions that nothing describes, and their jump tables lead to the next.
const MAX_ROUNDS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub start: u32,
    pub end: u32,
    /// The cold part of another function: it is jumped to, never called.
    pub is_fragment: bool,
}

/// A `jcc` instruction. Both of its ends are blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub at: u32,
    pub length: u8,
    pub taken: u32,
    pub fallthrough: u32,
}

/// Each list is sorted. PLT stubs are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeMap {
    /// They do not overlap.
    pub functions: Vec<Function>,
    /// First instructions. A call does not end a block.
    pub blocks: Vec<u32>,
    pub branches: Vec<Branch>,
    /// The `cmovcc` and `setcc` instructions.
    pub choices: Vec<u32>,
}

impl CodeMap {
    /// The index of the function that holds `offset`.
    pub fn function_index(&self, offset: u32) -> Option<usize> {
        let index = self.functions.partition_point(|function| function.start <= offset).checked_sub(1)?;
        (offset < self.functions[index].end).then_some(index)
    }
}

impl Image {
    /// Depends on the file's bytes alone. It is computed anew on each call.
    pub fn code_map(&self) -> CodeMap {
        let text = Text::of(self);
        let mut functions = Functions::declared(self, &text);
        let mut descent = Descent::new(&text);
        let mut sweep = Sweep::new(self, &text);
        let mut roots: Vec<u32> = functions.iter().map(|known| known.function.start).collect();
        for _ in 0..MAX_ROUNDS {
            let called = descent.follow(roots, &functions);
            functions.add_called(called, &text);
            roots = sweep.jump_table_targets(&functions);
            if roots.is_empty() {
                break;
            }
        }
        for known in functions.iter().filter(|known| known.has_landing_pads) {
            descent.follow_unreached(known.function, &sweep, &functions);
        }
        let found = descent.finish();
        let functions = functions.iter().map(|known| known.function);
        let functions = functions.filter(|function| found.blocks.binary_search(&function.start).is_ok()).collect();
        CodeMap { functions, ..found }
    }
}
