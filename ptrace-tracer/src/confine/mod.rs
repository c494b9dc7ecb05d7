//! What the kernel enforces on the program. The calls that it hands to us are judged in `policy`.

mod bpf;
pub(crate) mod caps;
pub(crate) mod files;
pub(crate) mod filters;
pub(crate) mod readable;
