//! A run of a server: its sockets, our dialogue with it, and what its tasks wait for.

mod client;
pub(crate) mod dormant;
mod exchange;
mod listener;
pub(crate) mod playback;
pub(crate) mod readiness;
pub(crate) mod sockets;
pub(crate) mod waits;

pub(crate) use exchange::Exchange;
use listener::Listener;
