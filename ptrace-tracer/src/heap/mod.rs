//! Checked runs: the program gets an allocator of ours, under which a misuse of the heap faults.

mod instruction;
mod monitor;
mod protocol;

pub(crate) use monitor::{Fault, HeapMonitor, HeapTask, HeapView};
pub(crate) use protocol::{LIBRARY_NAME, Layout, TRACER_CALL};
