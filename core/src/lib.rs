//! The bridge's decisions. Replaying a journal must rebuild the same state, so nothing here can read a clock,
//! touch a file or iterate a hash map.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod alarm;
pub mod anatomy;
mod bit_set;
pub mod dictionary;
pub mod events;
pub mod focus;
pub mod format;
pub mod heap_error;
mod http;
pub mod lift;
mod modules;
pub mod mutate;
mod origin;
pub mod outcome;
pub mod partition;
pub mod paths;
pub mod port;
pub mod rewrite;
pub mod schedule;
pub mod shrink;
pub mod state;
mod strikes;
pub mod subject;
pub mod system_test;
pub mod text_file;
pub mod trim;

pub use format::v1::{grammar, random};
pub use format::v2::{dialogue, edit, structure};
