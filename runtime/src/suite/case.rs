//! A test of a suite, and what becomes of it in a check.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spandrel_core::system_test::SystemTest;

use super::behaviour::Behaviour;
use crate::test_folder::Conditions;

/// Ready to run.
pub(crate) struct Case {
    pub folder: PathBuf,
    pub test: SystemTest,
    pub recorded: Option<Behaviour>,
    pub conditions: Conditions,
}

/// What a build did with a test.
#[derive(Serialize, Deserialize)]
pub(crate) struct Finding {
    pub is_as_recorded: bool,
    /// Measured only if it differs, or if an update could add to the record.
    pub now: Option<Behaviour>,
    /// A complaint, a leak or a difference.
    pub failure: Option<String>,
    /// There is a second program, but one of the two runs was cut off.
    pub is_uncompared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passed,
    /// All that is compared is as expected, but some output was recorded as varying.
    Unstable,
    /// Not even its status was stable when it was recorded.
    Skipped,
    /// It has no `expect/`.
    New,
    /// It could not be held to the second program.
    Uncompared,
    Changed,
}

impl Verdict {
    pub(crate) const ALL: [Self; 6] =
        [Self::Passed, Self::Unstable, Self::Skipped, Self::New, Self::Uncompared, Self::Changed];

    pub(crate) fn of(case: &Case, finding: &Finding) -> Self {
        match &case.recorded {
            None => Self::New,
            Some(_) if !finding.is_as_recorded => Self::Changed,
            Some(recorded) if recorded.ending_varies() => Self::Skipped,
            Some(recorded) if recorded.varies() => Self::Unstable,
            Some(_) => Self::Passed,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Unstable => "unstable",
            Self::Skipped => "skipped",
            Self::New => "new",
            Self::Uncompared => "uncompared",
            Self::Changed => "changed",
        }
    }
}

/// What `--update` makes of a finding. It never turns a test off, nor unasked a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Update {
    Needless,
    Made,
    /// The run is cut off, or its ending varies.
    RefusedForEnding,
    /// Output that was stable varies.
    RefusedForOutput,
}

impl Update {
    pub(crate) fn of(case: &Case, finding: &Finding, accepts_unstable: bool) -> Self {
        let Some(now) = &finding.now else { return Self::Needless };
        let compares_less = case.recorded.as_ref().is_some_and(|recorded| now.compares_less_than(recorded));
        if finding.is_as_recorded {
            let gains = |recorded: &Behaviour| {
                recorded.ending_varies() || recorded.written.is_none() || recorded.compares_less_than(now)
            };
            let is_better = !now.ending_varies() && !compares_less && case.recorded.as_ref().is_some_and(gains);
            return if is_better { Self::Made } else { Self::Needless };
        }
        match (now.ending_varies(), compares_less && !accepts_unstable) {
            (true, _) => Self::RefusedForEnding,
            (false, true) => Self::RefusedForOutput,
            (false, false) => Self::Made,
        }
    }
}
