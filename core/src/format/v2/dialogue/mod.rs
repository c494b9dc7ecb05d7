//! A request as a sequence of messages. Past runs are made again with this code, so it may not change what it makes.

mod edits;
mod lengths;
pub(in crate::format) mod mutator;
#[cfg(test)]
mod tests;

pub(crate) use edits::lifted;
pub use edits::{MAX_MESSAGES, realigned};
pub use lengths::stated_lengths;
pub use mutator::DialogueMutator;
