//! Wrong answers: holding the program to an older one, or to its own inverse.

mod answer;
mod cause;
mod evidence;
mod lane;
mod looks;
mod noise;
mod options;
mod pair;
mod rules;
mod trigger;
mod variants;

pub(crate) use answer::Answer;
pub(crate) use cause::Cause;
pub(crate) use lane::Lane;
pub(crate) use options::DifferenceOptions;
pub(crate) use pair::{Pair, Runs, WORLDS};
