//! Append-only segments of checksummed records, read in place. `docs/journal.md` describes the bytes.
//!
//! What a record means is its writer's business: here it is a kind and a payload.

pub mod checkpoint;
mod disk;
mod error;
mod format;
mod lock;
#[cfg(test)]
mod power_loss;
mod reader;
mod salvage;
mod shards;
mod window;
mod writer;

pub use error::{Damage, ReadError, WriteError};
pub use format::Position;
use format::{FORMAT, MAX_RECORD_BYTES};
pub use lock::{Locked, is_locked};
pub use reader::{Reader, Record, TornTail};
pub use salvage::{Salvaged, salvage};
pub use shards::Shards;
pub use window::Access;
pub use writer::Writer;
