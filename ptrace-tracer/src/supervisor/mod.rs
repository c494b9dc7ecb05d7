//! Follows one run from stop to stop until it ends, and hands each stop to the parts that it concerns.

mod budget;
mod event_loop;
mod exits;
mod handlers;
mod holds;
mod idle;
mod lifecycle;
mod loading;
mod run;
mod signals;
mod syscalls;
mod ticks;
mod trace;
mod traps;
mod turns;

pub(crate) use event_loop::{Origin, supervise};
pub(crate) use trace::Trace;
