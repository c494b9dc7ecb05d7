//! The kinds of record that were added after format 1. A type that has not changed is still format 1's.

mod alarms;
mod anatomy;
pub mod dialogue;
pub mod edit;
mod goals;
mod inputs;
mod jobs;
pub(super) mod paths;
mod quick;
mod results;
mod setup;
pub mod structure;

pub(super) use {alarms::*, goals::*, inputs::*, jobs::*, results::*, setup::*};
