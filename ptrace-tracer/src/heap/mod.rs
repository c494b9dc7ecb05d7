//! Checked runs: the program gets an allocator of ours, under which a misuse of the heap faults.

mod instruction;
mod leaks;
mod monitor;
mod protocol;

pub(crate) use leaks::Roots;
pub(crate) use monitor::{Caught, Fault, HeapCheck, HeapMonitor, HeapTask, HeapView, Lost, Sought};
pub(crate) use protocol::{LIBRARY_NAME, Layout, TRACER_CALL};
