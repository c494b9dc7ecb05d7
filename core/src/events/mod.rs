//! Everything that can happen in a campaign. `format` says how each is stored.

mod check;
mod expected;
mod job;
mod quick;
mod result;
mod setup;
mod written;

pub use check::{AlarmReport, Check, CheckRun, Checked, Examined, OracleBuild, Triaged, Trial, Way};
pub use expected::{Expected, Stability};
pub use job::{Issued, Job, JobId, Lift, Lost, Mapping, MixIndex, Mutation, Suspect, Unit};
pub use quick::{ForkReason, QuickRuns, Uneventful};
pub use result::{
    Carved, Denied, Effort, Explored, Find, LiftOutcome, Lifted, Mutated, PageHash, Pages, Queried, Rerun, Surveyed,
    Trimming, Verdict, Work,
};
pub use setup::{
    Arrival, Arrived, Created, Environment, MappingChoice, Mix, Notified, OutsideCommand, Policy, Started, StopReason,
    Stopped, SystemGenerator, Throttled, Tick, Tokens,
};
pub use written::{Written, WrittenFile};

pub use crate::bit_set::BitSet;
pub use crate::modules::{FunctionInfo, Mapped, ModuleInfo};
pub use crate::origin::{Origin, TestIndex};

macro_rules! events {
    ($($kind:ident,)*) => {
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

    };
}

events! {
    Created,
    Environment,
    Started,
    Mapped,
    Arrived,
    Tokens,
    Mix,
    Issued,
    Surveyed,
    Mutated,
    Pages,
    Carved,
    Queried,
    Explored,
    Lifted,
    Triaged,
    Lost,
    Throttled,
    Tick,
    Stopped,
    Notified,
    Checked,
    Denied,
    Examined,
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
            | Event::Examined(Examined { job, .. })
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
