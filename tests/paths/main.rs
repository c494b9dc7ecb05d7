//! `spandrel paths` from end to end, through the binary alone.

mod assumed;
mod bad_input;
mod brute_force;
mod cases;
mod environment;
mod faults;
mod firmware;
mod functions;
mod goals;
mod guesses;
mod journal;
mod judges;
mod project;
mod search;
#[allow(dead_code, reason = "some of it is for campaigns")]
#[path = "../campaign/support.rs"]
mod support;
mod toolchains;
mod workers;
