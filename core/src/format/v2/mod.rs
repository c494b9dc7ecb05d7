//! The kinds of record that were added after format 1. A type that has not changed is still format 1's.

mod alarms;
mod anatomy;
mod goals;
mod jobs;
pub(super) mod paths;
mod quick;
mod results;
mod setup;
pub mod structure;

pub(super) use {alarms::*, goals::*, jobs::*, results::*, setup::*};
