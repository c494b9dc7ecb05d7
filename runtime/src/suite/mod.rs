//! Kept tests as a regression suite: choosing few of them, and holding another build to them.

mod behaviour;
pub(crate) mod candidates;
mod case;
pub(crate) mod cover;
mod diff;
mod failures;
pub(crate) mod flat;
mod load;
pub(crate) mod reads;
pub(crate) mod results;
mod runner;
mod variables;

pub(crate) use case::{Case, Update, Verdict};
pub(crate) use failures::FailureRules;
pub(crate) use load::load;
pub(crate) use runner::Runner;
