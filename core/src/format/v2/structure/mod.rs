//! Edits that keep to a test's anatomy: fields are repaired, and layers are encoded again. Batches are made again with
//! this code, so it may not change what it makes.

mod changes;
mod checksums;
mod codecs;
mod donors;
mod draft;
pub(in crate::format) mod hot_spots;
mod mutator;
pub(in crate::format) mod nodes;
mod numbers;
#[cfg(test)]
mod tests;
mod unfolded;

pub use changes::ChangeMutator;
pub use checksums::summed;
pub use draft::{Draft, Repairs};
pub(in crate::format) use mutator::Edits;
pub use mutator::StructureMutator;
pub use numbers::respelled;
pub use unfolded::{Folded, Unfolded};
