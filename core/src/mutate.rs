//! The mix that new batches use. Campaigns journal it, so it may change freely.
//!
//! It holds no word of any program or language: those come from the program's own data and comparisons, from the seeds
//! and from the user's dictionaries.

use alloc::{vec, vec::Vec};

pub use crate::format::v1::mutator::{Mutator, Sources};

use crate::events::Mix;
use crate::format::Operator::{self, *};
use crate::format::v1::mutator::WordList;

const WEIGHTS: &[(Operator, u16)] = &[
    (InsertShortOption, 10),
    (InsertLongOption, 9),
    (InsertBorrowedArgument, 8),
    (InsertOperand, 4),
    (ReplaceValue, 5),
    (ReplaceOption, 3),
    (DeleteArgument, 5),
    (DuplicateArgument, 2),
    (SwapArguments, 1),
    (JoinArguments, 1),
    (AdoptTail, 2),
    (FlipBit, 3),
    (SetByte, 8),
    (InsertBytes, 8),
    (AddToInteger, 3),
    (SetInteger, 3),
    (DeleteBytes, 6),
    (CopyBytes, 4),
    (RepeatBytes, 2),
    (FillBytes, 1),
    (SwapBytes, 1),
    (Truncate, 1),
    (PutToken, 4),
    (SpliceBytes, 4),
    (CrossOver, 1),
    (ChangeNumber, 6),
    (ReplaceWithItsLike, 6),
    (InsertAtom, 10),
    (ReplaceOperand, 4),
    (ExtendOperand, 3),
    (Wrap, 2),
    (RefillGroup, 2),
    (DeleteUnit, 4),
    (RepeatUnit, 2),
    (SwapUnits, 1),
    (InsertBorrowedUnit, 4),
    (ReplaceWithBorrowedUnit, 2),
    (InsertBorrowedLine, 5),
    (InsertNewLine, 5),
    (EchoOperand, 2),
    (ChangeLineEnd, 1),
    (DeleteNode, 2),
    (RepeatNode, 2),
    (SwapNodes, 1),
    (ReplaceWithBorrowedNode, 4),
    (InsertBorrowedNode, 5),
    (EditMessage, 40),
    (InsertBorrowedMessage, 6),
    (ReplaceWithBorrowedMessage, 3),
    (DeleteMessage, 3),
    (RepeatMessage, 2),
    (SwapMessages, 2),
    (SpliceDialogues, 2),
    (SplitMessage, 1),
    (JoinMessages, 1),
    (SetHotBytes, 3),
    (PutTextAtHotSpot, 2),
    (EditAroundHotSpot, 4),
    (PutSubstitute, 3),
    (NestNode, 1),
];

const WORDS: &[(WordList, &[&[u8]])] = &[
    (WordList::Brackets, &[b"(", b")", b"(", b")", b"[", b"]", b"{", b"}", b"<", b">", b"\"", b"\"", b"'", b"'"]),
    (
        WordList::Numbers,
        &[b"0", b"00", b"0.0", b".5", b".001", b"-0", b"+1", b"010", b"0x1F", b"1e3", b"1e-9", b"1e999"],
    ),
    (WordList::Literals, &[b"[]", b"{}", b"\"\"", b"0", b"-1"]),
    (WordList::Paths, &[b"-", b"-", b"-", b".", b"new", b"no/such", b"/dev/null"]),
    (WordList::LineEnds, &[b"", b"", b"\n", b"\r\n", b"\n\n", b"\\\n", b"\0", b";"]),
    (WordList::Separators, &[b",", b",", b"-", b";"]),
    // UTF-8 of two, three and four bytes, a combining mark, a BOM, and four sequences that are not valid.
    (WordList::Characters, &[b"\xc3\xa9", b"\xe4\xb8\xad", b"\xf0\x9f\x98\x80", b"\xcc\x81", b"\xef\xbb\xbf"]),
    (WordList::Characters, &[b"\xc3", b"\xe4\xb8", b"\xed\xa0\x80", b"\xff"]),
];

pub fn default_mix() -> Mix {
    let mut mix = Mix {
        operators: WEIGHTS.iter().map(|&(operator, weight)| (operator as u16, weight)).collect(),
        words: Vec::new(),
    };
    let mut add = |list: WordList, word: Vec<u8>| {
        mix.words.resize(mix.words.len().max(list as usize + 1), Vec::new());
        mix.words[list as usize].push(word);
    };
    for &(list, words) in WORDS {
        words.iter().for_each(|word| add(list, word.to_vec()));
    }
    for byte in b'!'..=b'~' {
        add(WordList::Escapes, vec![byte]);
        if byte.is_ascii_alphabetic() {
            add(WordList::Units, vec![byte]);
        } else if byte.is_ascii_punctuation() {
            [1, 1, 2].into_iter().for_each(|times| add(WordList::Operators, vec![byte; times]));
        }
    }
    mix
}

impl Default for Mutator {
    fn default() -> Self {
        Self::new(&default_mix()).expect("the default mix names operators by their type")
    }
}
