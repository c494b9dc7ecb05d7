//! A run of a server: its port, and our connection to it.

mod exchange;
pub(crate) mod sockets;

pub(crate) use exchange::{Exchange, may_await_connection};
