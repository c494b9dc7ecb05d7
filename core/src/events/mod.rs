//! Everything that can happen in a campaign. Each kind is a record of the journal with a frozen layout:
//! to store something new, add a kind.

mod check;
mod expected;
mod job;
mod result;
mod setup;

use rkyv::rancor::Error;
use rkyv::util::AlignedVec;

pub use check::{AlarmReport, Check, CheckRun, Checked, OracleBuild, Triaged, Trial, Way};
pub use expected::{Expected, Stability};
pub use job::{Issued, Job, JobId, Lift, Lost, Mapping, Mutation, Suspect, TestIndex, Unit};
pub use result::{
    Carved, Explored, Find, LiftOutcome, Lifted, Mutated, PageHash, Pages, Queried, Rerun, Surveyed, Trimming, Work,
};
pub use setup::{
    Arrival, Arrived, Created, Environment, FunctionInfo, Mapped, MappingChoice, ModuleInfo, Notified, OutsideCommand,
    Policy, Started, StopReason, Stopped, SystemGenerator, Throttled, Tick, Tokens,
};

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("its kind, {kind}, is unknown to this version of Spandrel; use a newer one")]
    UnknownKind { kind: u16 },
    #[error("it is not a valid `{name}` record")]
    Malformed { name: &'static str },
}

macro_rules! events {
    ($($number:literal $name:literal $kind:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[expect(clippy::large_enum_variant, reason = "events are folded one at a time, never kept")]
        pub enum Event {
            $($kind($kind),)*
        }

        $(impl From<$kind> for Event {
            fn from(record: $kind) -> Self {
                Event::$kind(record)
            }
        })*

        impl Event {
            /// Every kind's number in the journal and name in the log.
            pub const KINDS: &[(u16, &str)] = &[$(($number, $name),)*];

            pub fn kind(&self) -> u16 {
                match self {
                    $(Event::$kind(_) => $number,)*
                }
            }

            pub fn name(&self) -> &'static str {
                match self {
                    $(Event::$kind(_) => $name,)*
                }
            }

            pub fn encode(&self) -> AlignedVec {
                match self {
                    $(Event::$kind(record) => rkyv::to_bytes::<Error>(record),)*
                }
                .expect("the limits on tests and contexts keep a record far below 2 GiB")
            }

            /// `payload` must be aligned as `encode` made it.
            pub fn decode(kind: u16, payload: &[u8]) -> Result<Event, DecodeError> {
                match kind {
                    $($number => rkyv::from_bytes::<$kind, Error>(payload)
                        .map(Event::$kind)
                        .map_err(|_| DecodeError::Malformed { name: $name }),)*
                    _ => Err(DecodeError::UnknownKind { kind }),
                }
            }
        }
    };
}

events! {
    1 "created" Created,
    2 "environment" Environment,
    3 "started" Started,
    4 "modules" Mapped,
    5 "input" Arrived,
    6 "tokens" Tokens,
    7 "issued" Issued,
    8 "survey" Surveyed,
    9 "mutations" Mutated,
    10 "pages" Pages,
    11 "context" Carved,
    12 "query" Queried,
    13 "exploration" Explored,
    14 "lift" Lifted,
    15 "alarm" Triaged,
    16 "lost" Lost,
    17 "throttled" Throttled,
    18 "tick" Tick,
    19 "stopped" Stopped,
    20 "notified" Notified,
    30 "check" Checked,
}

impl Event {
    /// The job that this event is a result of.
    pub fn result_of(&self) -> Option<JobId> {
        match self {
            Event::Surveyed(Surveyed { job, .. })
            | Event::Mutated(Mutated { job, .. })
            | Event::Carved(Carved { job, .. })
            | Event::Queried(Queried { job, .. })
            | Event::Explored(Explored { job, .. })
            | Event::Lifted(Lifted { job, .. })
            | Event::Checked(Checked { job, .. })
            | Event::Triaged(Triaged { job, .. }) => Some(*job),
            _ => None,
        }
    }

    /// What a mutant or a lift has found.
    pub fn find(&self) -> Option<&Find> {
        match self {
            Event::Mutated(Mutated { find, .. })
            | Event::Lifted(Lifted { outcome: LiftOutcome::Ran { find, .. }, .. }) => find.as_deref(),
            _ => None,
        }
    }

    /// Kept for an audit only: the state does not depend on it.
    pub fn is_evidence(&self) -> bool {
        matches!(self, Event::Pages(_) | Event::Carved(_) | Event::Queried(_))
    }
}
