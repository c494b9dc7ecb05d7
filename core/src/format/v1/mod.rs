//! Format 1, as Spandrel 0.1.0 wrote it. Nothing here may change what it reads or makes.
//!
//! The order of a type's fields and variants is its layout. What they mean is told at the live types.

mod alarms;
pub(crate) mod chunks;
mod code;
mod edits;
pub mod grammar;
mod inputs;
mod jobs;
pub(crate) mod lift;
pub(crate) mod limits;
pub(crate) mod mix;
pub(crate) mod mutator;
pub(super) mod paths;
pub mod random;
mod results;
mod setup;

pub(super) use {alarms::*, code::*, inputs::*, jobs::*, results::*, setup::*};
