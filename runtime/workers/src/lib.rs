//! Forked worker processes, the channels between them, and their supervision. It knows nothing of what they work on.

mod channel;
mod error;
mod heartbeat;
mod leftovers;
mod link;
mod pool;
mod process;
mod signals;
mod watchdog;

pub use channel::{Channel, Message, decode, encode};
pub use error::describe;
pub use heartbeat::Heartbeat;
pub use leftovers::clear_leftovers;
pub use link::Link;
pub use pool::{News, Pool};
pub use process::WorkerProcess;
pub use signals::{StopSignals, stop_is_pending};
