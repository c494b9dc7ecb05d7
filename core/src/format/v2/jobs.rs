//! Batches that name their mix of operators.

use alloc::{boxed::Box, vec::Vec};

use super::alarms::{Checker, Suspect};
use super::goals::Lift;
use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::{Part, Unit, Vary};

stored! {
    struct Mix { operators: Vec<(u16, u16)>, words: Vec<Vec<Vec<u8>>> }
    struct Mutation {
        mix: Option<u32>, parent: u32, donors: u32, tokens: u32, anatomies: u32, vary: Vary, unread: Vec<Part>,
        longest: u32, seed: u64, next: u32, end: u32,
    }
    enum Check { Kept { test: u32, left: Vec<Checker> }, Sample(mutation: Mutation), Canaries(mutation: Mutation) }
    enum Job {
        Survey(test: u32), Mutate(mutation: Mutation), Explore(unit: Unit), Lift(lift: Lift), Check(check: Check),
        Triage(suspect: Box<Suspect>),
    }
    struct Issued { id: u64, job: Option<Job>, coverage: u32, runs: u32, timeout_ms: u64 }
}
