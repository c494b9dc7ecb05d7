//! Kept tests as a regression suite: choosing few of them, and holding another build to them.

pub(crate) mod candidates;
pub(crate) mod cover;
mod diff;
mod load;
pub(crate) mod results;
mod runner;

use std::path::PathBuf;

use spandrel_core::events::{Expected, Stability};
use spandrel_core::system_test::SystemTest;

pub(crate) use load::load;
pub(crate) use runner::Runner;

use crate::test_folder::Conditions;

/// One test of a suite, ready to run.
pub(crate) struct Case {
    pub folder: PathBuf,
    pub test: SystemTest,
    pub expected: Option<Expected>,
    pub conditions: Conditions,
}

/// What a build did with a test.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) enum Finding {
    Same,
    Other(Expected),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passed,
    /// Its status is as expected, and its stdout differs from one run to the next.
    Unstable,
    /// Not even its status was stable when it was recorded.
    Skipped,
    /// It has no `expect/`.
    New,
    Changed,
}

impl Verdict {
    pub(crate) const ALL: [Self; 5] = [Self::Passed, Self::Unstable, Self::Skipped, Self::New, Self::Changed];

    pub(crate) fn of(case: &Case, finding: &Finding) -> Self {
        let Some(expected) = &case.expected else { return Self::New };
        match (finding, expected.stability) {
            (Finding::Same, Stability::Stable | Stability::ByClock) => Self::Passed,
            (Finding::Same, Stability::StdoutVaries) => Self::Unstable,
            (Finding::Same, Stability::EndingVaries) => Self::Skipped,
            (Finding::Other(now), _) if now.stability == Stability::StdoutVaries && now.ending == expected.ending => {
                Self::Unstable
            }
            (Finding::Other(_), _) => Self::Changed,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Unstable => "unstable",
            Self::Skipped => "skipped",
            Self::New => "new",
            Self::Changed => "changed",
        }
    }
}
