//! What a run may do. The kernel enforces part of that, in `confine`; the calls that it hands to us are judged here.

pub(crate) mod denial;
pub(crate) mod files;
pub(crate) mod lenient;
pub(crate) mod metadata;
pub(crate) mod moves;
pub(crate) mod other_calls;
pub(crate) mod privileges;
pub(crate) mod processes;
mod rules;
pub(crate) mod terminals;

pub(crate) use rules::{Policy, Rules};
