//! A system call that has stopped for us: what it names, what it writes, and what can be done with it.

mod call;
pub(crate) mod effects;
mod wait;

pub(crate) use call::{Call, Reply, refuse};
pub(crate) use wait::{Awaited, Release, Wait};
