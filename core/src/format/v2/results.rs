//! What workers report.

use alloc::{boxed::Box, vec::Vec};

use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::{Ending, Find, Rewrite, Trimming};

stored! {
    struct Mutated {
        job: u64, endings: Vec<Ending>, rewrites: Vec<Rewrite>, trimmings: Vec<Trimming>, skipped: u32,
        find: Option<Box<Find>>,
    }
}
