//! The journal's records as they are stored, and all that makes a past run again from them.
//!
//! Only the types in this module have an on-disk form. They become live types as they are read, so those may change
//! freely. A released version never changes. To store something new:
//!
//! 1. Change the live type. The stored type of that name then no longer compiles.
//! 2. If that one is released, move it into `superseded!`, with a value for each field that it lacks, and declare its
//!    successor in the newest version. Do the same for each stored type that holds it.
//! 3. Give each record that has a successor a new number below, and list the old one as `formerly`.

mod live;
mod operators;
mod stored;
pub(crate) mod v1;
pub(crate) mod v2;

use alloc::vec::Vec;
use rkyv::util::AlignedVec;

pub use operators::{Operator, UnknownOperator};
pub use v2::paths::options_text;

use crate::events::{Arrived, Event};
use crate::paths::Record;
use stored::{from_bytes, to_bytes};

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("its kind, {kind}, is unknown to this version of Spandrel; use a newer one")]
    UnknownKind { kind: u16 },
    #[error("it is not a valid `{name}` record")]
    Malformed { name: &'static str },
}

macro_rules! kinds {
    ($record:ident {
        $($variant:ident $name:literal: $number:literal $stored:ty $(, formerly $old_number:literal $old:ty)*;)*
    }) => {
        impl $record {
            /// What the log calls each kind.
            pub const NAMES: &[&str] = &[$($name,)*];

            /// Its number in the journal.
            pub fn kind(&self) -> u16 {
                match self {
                    $(Self::$variant(_) => $number,)*
                }
            }

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                }
            }

            pub fn name_of(kind: u16) -> Option<&'static str> {
                match kind {
                    $($number $(| $old_number)* => Some($name),)*
                    _ => None,
                }
            }

            pub fn encode(&self) -> AlignedVec {
                match self {
                    $(Self::$variant(live) => to_bytes::<$stored, _>(live),)*
                }
            }

            pub fn decode(kind: u16, payload: &[u8]) -> Result<Self, DecodeError> {
                let (name, record) = match kind {
                    $(
                        $number => ($name, from_bytes::<$stored, _>(payload).map(Self::$variant)),
                        $($old_number => ($name, from_bytes::<$old, _>(payload).map(Self::$variant)),)*
                    )*
                    _ => return Err(DecodeError::UnknownKind { kind }),
                };
                record.ok_or(DecodeError::Malformed { name })
            }
        }
    };
}

kinds!(Event {
    Created "created": 1 v1::Created;
    Environment "environment": 40 v2::Environment, formerly 2 v1::Environment;
    Started "started": 3 v1::Started;
    Mapped "modules": 4 v1::Mapped;
    Arrived "input": 51 v2::Arrived, formerly 5 v1::Arrived;
    Tokens "tokens": 6 v1::Tokens;
    Mix "mix": 31 v2::Mix;
    Issued "issued": 32 v2::Issued, formerly 7 v1::Issued;
    Surveyed "survey": 41 v2::Surveyed, formerly 8 v1::Surveyed;
    Mutated "mutations": 33 v2::Mutated, formerly 9 v1::Mutated;
    Pages "pages": 10 v1::Pages;
    Carved "context": 45 v2::Carved, formerly 11 v1::Carved;
    Queried "query": 47 v2::Queried, formerly 12 v1::Queried;
    Explored "exploration": 46 v2::Explored, formerly 13 v1::Explored;
    Lifted "lift": 42 v2::Lifted, formerly 14 v1::Lifted;
    Triaged "alarm": 43 v2::Triaged, formerly 15 v1::Triaged;
    Lost "lost": 16 v1::Lost;
    Throttled "throttled": 17 v1::Throttled;
    Tick "tick": 18 v1::Tick;
    Stopped "stopped": 19 v1::Stopped;
    Notified "notified": 20 v1::Notified;
    Checked "check": 44 v2::Checked, formerly 30 v1::Checked;
    Denied "denied": 50 v2::Denied;
    Examined "examination": 70 v2::Examined;
});

kinds!(Record {
    Started "started": 105 v2::paths::Started, formerly 100 v1::paths::Started;
    Baseline "baseline": 101 v1::paths::Baseline;
    Finished "finished": 106 v2::paths::Finished, formerly 102 v1::paths::Finished;
    SetAside "set_aside": 103 v1::paths::SetAside;
    Stopped "stopped": 104 v1::paths::Stopped;
});

/// A file of format 1 ends in its count of seeds, which is never this large.
const SEEDS_OF_FORMAT_2: &[u8] = b"seeds v2";

/// A file in a campaign's inbox.
pub fn encode_seeds(seeds: &Vec<Arrived>) -> AlignedVec {
    let mut bytes = to_bytes::<Vec<v2::Arrived>, _>(seeds);
    bytes.extend_from_slice(SEEDS_OF_FORMAT_2);
    bytes
}

pub fn decode_seeds(bytes: &[u8]) -> Option<Vec<Arrived>> {
    match bytes.strip_suffix(SEEDS_OF_FORMAT_2) {
        Some(bytes) => from_bytes::<Vec<v2::Arrived>, _>(bytes),
        None => from_bytes::<Vec<v1::Arrived>, _>(bytes),
    }
}
