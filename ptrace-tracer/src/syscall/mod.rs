//! A system call that has stopped for us: what it names, what it writes, and what can be done with it.

mod call;
pub(crate) mod effects;

pub(crate) use call::{Call, Reply, refuse};
