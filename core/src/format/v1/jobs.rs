//! The work that is issued.

use alloc::{boxed::Box, string::String, vec::Vec};

use super::alarms::{Checker, Symptom};
use super::code::{Assignment, Goal, Site};
use super::inputs::{Part, SystemTest, Vary};
use super::setup::Shard;
use crate::format::live;
use crate::format::stored::{IntoLive, declare, stored, superseded};

stored! {
    enum Mapping { Match { function: Site, call: u32 }, Exact }
    struct Unit { test: u32, mapping: Mapping, symbolic: bool, fuzz: bool, effort: u8, share: Shard, seed: u64 }
    enum Finder { Query(index: u32), Guess, Fuzzer }
    enum Origin {
        Seed(test: u32), Import { shard: u32, test: u32 }, Afl(test: u32), Mutant { parent: u32, run: u64 },
        Lift { parent: u32, run: u64 },
    }
    struct Lost { job: u64, cause: String }
}

superseded! {
    struct Candidate { goal: Goal, assignments: Vec<Assignment>, finder: Finder }
    struct Lift { unit: Unit, candidates: Vec<Candidate> }
    struct Suspect { test: SystemTest, symptom: Symptom, origin: Origin }
    enum Check { Kept { test: u32, left: Vec<Checker> }, Sample(mutation: Mutation) }
    enum Job {
        Survey(test: u32), Mutate(mutation: Mutation), Explore(unit: Unit), Lift(lift: Lift), Check(check: Check),
        Triage(suspect: Box<Suspect>),
    }
    struct Issued { id: u64, job: Option<Job>, coverage: u32, runs: u32, timeout_ms: u64 }
}

declare!(
    struct Mutation {
        version: u32,
        parent: u32,
        donors: u32,
        tokens: u32,
        vary: Vary,
        unread: Vec<Part>,
        seed: u64,
        next: u32,
        end: u32,
    }
);

impl IntoLive<live::Mutation> for Mutation {
    /// `version` is always 1.
    fn into_live(self) -> live::Mutation {
        let Self { version: _, parent, donors, tokens, vary, unread, seed, next, end } = self;
        let (parent, vary, unread) = (parent.into_live(), vary.into_live(), unread.into_live());
        live::Mutation {
            mix: None,
            parent,
            donors,
            tokens,
            anatomies: 0,
            vary,
            unread,
            longest: u32::MAX,
            seed,
            next,
            end,
        }
    }
}
