//! The agent: code of ours that lives in the tested process, runs one test after another there, and puts the process
//! back to its snapshot after each.
//!
//! It answers the program's system calls as the tracer and the kernel would. What it cannot answer or undo ends the
//! run with a [`protocol::Decline`], and the tracer makes that run in a fresh process. Nothing rests on it being right
//! or unharmed: the kernel confines it, and it only chooses which runs are made again.
//!
//! The tracer uses this crate for the protocol, and its build script links it again, without libc, into the image.
#![no_std]
#![cfg_attr(feature = "freestanding", no_main)]
#![cfg_attr(not(feature = "freestanding"), expect(dead_code, reason = "only the image's entry points use the rest"))]

mod batch;
mod calls;
mod entry;
mod files;
#[cfg(feature = "freestanding")]
mod freestanding;
mod linux;
mod list;
mod memory;
pub mod protocol;
mod reader;
mod server;
mod signals;
pub mod turn_rules;
mod world;

/// Whether quick runs can make that system call, as far as its registers tell.
pub fn serves(number: u64, arguments: [u64; 6], is_server: bool) -> bool {
    if is_server { server::serves(number, arguments) } else { calls::handler(number, arguments).is_some() }
}
