//! The mutator's edits, by the numbers that a mix calls them. A released operator never changes: a better one gets a
//! new number, and the default mix takes it up.

use alloc::vec::Vec;

use super::v1::mutator::{Mutator, Operation, arguments, bytes, text};
use super::v1::{mutator::Sources, random::Random};
use super::v2::dialogue::{DialogueMutator, mutator as messages};
use super::v2::structure::{ChangeMutator, Edits, StructureMutator, hot_spots, nodes};
use crate::anatomy::Anatomy;
use crate::events::{Mix, TestIndex};
use crate::system_test::{SystemTest, Vary};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("operator {0} of the mutator is unknown to this version of Spandrel; use a newer one")]
pub struct UnknownOperator(pub u16);

enum Family {
    Plain(Operation),
    Nodes(nodes::Edit),
    Messages(messages::Edit),
    HotSpots(hot_spots::Edit),
}

macro_rules! operators {
    (
        $($number:literal $name:ident $family:ident($edit:path),)* ;
        $($other_number:literal $other_name:ident $other_family:ident($other_edit:path),)*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Operator {
            $($name = $number,)*
            $($other_name = $other_number,)*
        }

        fn family(number: u16) -> Result<Family, UnknownOperator> {
            match number {
                $($number => Ok(Family::Plain(Operation::$family($edit))),)*
                $($other_number => Ok(Family::$other_family($other_edit)),)*
                _ => Err(UnknownOperator(number)),
            }
        }
    };
}

operators! {
    1 InsertShortOption Arguments(arguments::insert_short_option),
    2 InsertLongOption Arguments(arguments::insert_long_option),
    3 InsertBorrowedArgument Arguments(arguments::insert_borrowed),
    4 InsertOperand Arguments(arguments::insert_operand),
    5 ReplaceValue Arguments(arguments::replace_value),
    6 ReplaceOption Arguments(arguments::replace_option),
    7 DeleteArgument Arguments(arguments::delete),
    8 DuplicateArgument Arguments(arguments::duplicate),
    9 SwapArguments Arguments(arguments::swap),
    10 JoinArguments Arguments(arguments::join),
    11 AdoptTail Arguments(arguments::adopt_tail),
    12 FlipBit Bytes(bytes::flip_bit),
    13 SetByte Bytes(bytes::set_byte),
    14 InsertBytes Bytes(bytes::insert_bytes),
    15 AddToInteger Bytes(bytes::add_to_integer),
    16 SetInteger Bytes(bytes::set_integer),
    17 DeleteBytes Bytes(bytes::delete),
    18 CopyBytes Bytes(bytes::copy),
    19 RepeatBytes Bytes(bytes::repeat),
    20 FillBytes Bytes(bytes::fill),
    21 SwapBytes Bytes(bytes::swap),
    22 Truncate Bytes(bytes::truncate),
    23 PutToken Bytes(bytes::put_token),
    24 SpliceBytes Bytes(bytes::splice),
    25 CrossOver Bytes(bytes::cross_over),
    26 ChangeNumber Text(text::change_number),
    27 ReplaceWithItsLike Text(text::replace_with_its_like),
    28 InsertAtom Text(text::insert_atom),
    29 ReplaceOperand Text(text::replace_operand),
    30 ExtendOperand Text(text::extend_operand),
    31 Wrap Text(text::wrap),
    32 RefillGroup Text(text::refill_group),
    33 DeleteUnit Text(text::delete_unit),
    34 RepeatUnit Text(text::repeat_unit),
    35 SwapUnits Text(text::swap_units),
    36 InsertBorrowedUnit Text(text::insert_borrowed_unit),
    37 ReplaceWithBorrowedUnit Text(text::replace_with_borrowed_unit),
    38 InsertBorrowedLine Text(text::insert_borrowed_line),
    39 InsertNewLine Text(text::insert_new_line),
    40 InsertStatement Text(text::insert_statement),
    41 EchoOperand Text(text::echo_operand),
    42 ChangeLineEnd Text(text::change_line_end),
    ;
    43 DeleteNode Nodes(nodes::delete),
    44 RepeatNode Nodes(nodes::repeat),
    45 SwapNodes Nodes(nodes::swap),
    46 ReplaceWithBorrowedNode Nodes(nodes::replace_with_borrowed),
    47 InsertBorrowedNode Nodes(nodes::insert_borrowed),
    48 EditMessage Messages(messages::edit),
    49 InsertBorrowedMessage Messages(messages::insert_borrowed),
    50 ReplaceWithBorrowedMessage Messages(messages::replace_with_borrowed),
    51 DeleteMessage Messages(messages::delete),
    52 RepeatMessage Messages(messages::repeat),
    53 SwapMessages Messages(messages::swap),
    54 SpliceDialogues Messages(messages::splice),
    55 SplitMessage Messages(messages::split),
    56 JoinMessages Messages(messages::join),
    57 SetHotBytes HotSpots(hot_spots::set_bytes),
    58 PutTextAtHotSpot HotSpots(hot_spots::put_text),
    59 EditAroundHotSpot HotSpots(hot_spots::edit_around),
    60 PutSubstitute HotSpots(hot_spots::substitute),
    61 NestNode Nodes(nodes::nest),
}

impl Mutator {
    pub fn new(mix: &Mix) -> Result<Self, UnknownOperator> {
        let mut mutator = Self::with_words(mix.words.clone());
        for &(number, weight) in &mix.operators {
            if let Family::Plain(operation) = family(number)? {
                mutator.add(operation, weight.into());
            }
        }
        Ok(mutator)
    }
}

impl Edits {
    fn of(mix: &Mix) -> Self {
        let mut edits = Self::default();
        for &(number, weight) in &mix.operators {
            match family(number) {
                Ok(Family::Nodes(edit)) => edits.nodes.push((weight.into(), edit)),
                Ok(Family::HotSpots(edit)) => edits.hot_spots.push((weight.into(), edit)),
                _ => {}
            }
        }
        edits
    }
}

impl ChangeMutator {
    /// `parent` was made of `grandparent`. `None` if the mix has no edits at hot spots.
    pub fn new(mix: &Mix, grandparent: &SystemTest, parent: &SystemTest, vary: Vary) -> Option<Self> {
        let edits = Edits::of(mix).hot_spots;
        (!edits.is_empty()).then(|| Self::with_edits(edits, grandparent, parent, vary))
    }
}

impl StructureMutator {
    /// `others` name tests among the sources' donors.
    pub fn new(
        mix: &Mix,
        parent: (&SystemTest, &Anatomy),
        others: &[(TestIndex, Anatomy)],
        sources: &Sources,
        seed: u64,
    ) -> Self {
        // No mutant has this stream.
        Self::with_edits(Edits::of(mix), parent, others, sources, &mut Random::new(seed, u64::MAX))
    }
}

impl DialogueMutator {
    /// `None` if no request varies, or the mix has no edits of messages.
    pub fn new(mix: &Mix, parent: &SystemTest, sources: &Sources, seed: u64) -> Option<Self> {
        let edits = mix.operators.iter().filter_map(|&(number, weight)| match family(number) {
            Ok(Family::Messages(edit)) if sources.vary.request => Some((weight.into(), edit)),
            _ => None,
        });
        let edits: Vec<_> = edits.collect();
        (!edits.is_empty()).then(|| Self::with_edits(edits, parent, &mut Random::new(seed, u64::MAX)))
    }
}
