//! The kinds of record that were added after format 1. A type that has not changed is still format 1's.

mod jobs;
mod results;

pub(super) use {jobs::*, results::*};
