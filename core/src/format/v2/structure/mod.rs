//! Edits that keep to a test's anatomy: fields are repaired, and layers are encoded again. Batches are made again with
//! this code, so it may not change what it makes.

mod checksums;
mod codecs;
mod donors;
mod draft;
mod mutator;
pub(in crate::format) mod nodes;
mod numbers;
#[cfg(test)]
mod tests;
mod unfolded;

pub use draft::{Draft, Repairs};
pub use mutator::StructureMutator;
pub use numbers::respelled;
pub use unfolded::{Folded, Unfolded};
