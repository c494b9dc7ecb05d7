//! What workers report. A job's results may be cut into any number of events: they fold to the same state.

use alloc::{boxed::Box, string::String, vec::Vec};
use serde::{Deserialize, Serialize};
use spandrel_context::{
    Assignment, Candidate, Edge, LoadedModule, OpenFile, Parameter, Part, Query, Region, Registers, Routine, Syscall,
    Tally,
};

use super::{CheckRun, Expected, JobId, QuickRuns, Uneventful, Written};
use crate::alarm::{AlarmId, Difference, Symptom};
use crate::anatomy::Anatomy;
use crate::bit_set::BitSet;
use crate::origin::TestIndex;
use crate::outcome::Ending;
use crate::rewrite::Rewrite;
use crate::shrink::Cut;
use crate::system_test::SystemTest;

/// A run worth remembering: it took new edges, or went wrong in a new way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Find {
    pub test: SystemTest,
    pub new_edges: Vec<Edge>,
    pub symptom: Option<Symptom>,
    /// Present with new edges, so that a kept test is whole before it is surveyed.
    pub expected: Option<Expected>,
}

/// What a run takes, counted in steps of the covered code: calls, and turns of loops. The pages of large mappings
/// count as steps too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    /// Those that a snapshot spares the tests that differ from it only in their contents.
    pub start_up_steps: u64,
    pub later_steps: u64,
    /// It does something that no quick run can.
    pub needs_fork: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Surveyed {
    pub job: JobId,
    /// The survey, a run under another clock that also times a seed, and a third if those two differ.
    pub endings: Vec<Ending>,
    pub micros: Option<u64>,
    pub symptom: Option<Symptom>,
    /// Edges that were already covered, as a bit for each in the order of their discovery.
    pub known_edges: BitSet,
    pub new_edges: Vec<Edge>,
    pub read: Vec<Part>,
    pub output_bytes: u64,
    /// The processes and threads that it started.
    pub spawned: u32,
    pub wrote_to_stderr: bool,
    /// The start of stderr, and what confinement refused.
    pub stderr: Vec<u8>,
    pub denied: Vec<String>,
    /// `None` if it is as the find had it.
    pub expected: Option<Expected>,
    /// `None` if it was not recorded, or the run was cut off.
    pub written: Option<Written>,
    pub effort: Effort,
    /// There is a reference, and its answer and the program's were held to each other.
    pub is_compared: bool,
    /// From the reference's answer, also if that is no news.
    pub difference: Option<Difference>,
    /// Words from a server's replies, for later messages.
    pub tokens: Vec<Vec<u8>>,
}

/// What confinement denied a job's test. It comes before the job's result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denied {
    pub job: JobId,
    pub operations: Vec<String>,
    /// The alarm that the job raises all the same. Without one, the denial is why the seed or the suspect fails.
    pub alarm: Option<AlarmId>,
}

/// One run of the shortest form of a find so far, less `cut`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trimming {
    pub cut: Cut,
    pub ending: Ending,
    pub kept: bool,
}

/// The next mutants of a batch have run. Only the last of them can be a find.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mutated {
    pub job: JobId,
    pub uneventful: Uneventful,
    /// Of the runs after those.
    pub endings: Vec<Ending>,
    /// One for each ending if an outside command made the mutants, since no seed can make those again.
    pub rewrites: Vec<Rewrite>,
    /// The runs that shortened the last mutant.
    pub trimmings: Vec<Trimming>,
    /// The batch ends this many mutants earlier than planned.
    pub skipped: u32,
    pub find: Option<Box<Find>>,
    pub quick: QuickRuns,
}

impl Mutated {
    pub fn mutants(&self) -> usize {
        self.uneventful.count() + self.endings.len()
    }

    /// How many mutants ended in each way. A way may come more than once.
    pub fn ending_counts(&self) -> impl Iterator<Item = (Ending, u64)> {
        self.uneventful.and(self.endings.iter().copied())
    }
}

/// The first half of a page's BLAKE3 hash.
pub type PageHash = [u8; 16];

/// Memory for the contexts that follow, which name it by content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pages {
    pub pages: Vec<(PageHash, Vec<u8>)>,
}

/// A context, with the pages that its exploration touched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Carved {
    pub job: JobId,
    pub registers: Box<Registers>,
    pub regions: Vec<Region>,
    pub pages: Vec<(u64, PageHash)>,
    pub program_break: u64,
    pub modules: Vec<LoadedModule>,
    pub routines: Vec<Routine>,
    pub strings: Vec<(Part, u64)>,
    pub files: Vec<OpenFile>,
    pub syscalls: Vec<Syscall>,
    /// Writes that every context repeats, such as a mapped locale, by their call and their place in it. Their bytes
    /// are among the `Pages`, and not in `syscalls`.
    pub long_writes: Vec<((u32, u32), PageHash)>,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queried {
    pub job: JobId,
    pub queries: Vec<Query>,
}

/// A run of a unit's test, changed by these assignments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rerun {
    pub assignments: Vec<Assignment>,
    pub ending: Ending,
}

/// Cost, in units of about the time that one emulated instruction takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub symbolic: u64,
    pub fuzz: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Explored {
    pub job: JobId,
    /// The carve, and the probes that weed out chance matches.
    pub runs: Vec<Rerun>,
    pub carved: bool,
    pub parameters: u32,
    pub unit_runs: u64,
    pub queries: u64,
    pub work: Work,
    /// What the unit runs and queries took. It is only reported: no decision depends on it.
    pub micros: u64,
    /// More effort could find more.
    pub cut_short: bool,
    pub candidates: Vec<Candidate>,
    /// What the solver tried in vain.
    pub resisted: Vec<spandrel_context::Attempt>,
    pub tokens: Vec<Vec<u8>>,
    pub anatomies: Vec<(TestIndex, Anatomy)>,
    /// Open branches that gave the solver no condition, each with whether input reaches it all the same. It is only
    /// reported, and leaves out what its worker has reported before.
    pub passed: Vec<(Edge, bool)>,
    pub dropped: Tally,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The system run reached the goal that the unit run reached.
    Confirmed,
    FunctionNotReached,
    /// The values arrived, but the goal was missed.
    GoalMissed,
    /// The function got what it got before: the match was chance.
    ValueUnchanged,
    /// The function got something else: a caller changed the values on the way.
    ValueTransformed,
    /// The run missed this goal, but found something new.
    OtherGoal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LiftOutcome {
    Ran {
        verdict: Verdict,
        ending: Ending,
        /// The runs that followed it, if it aimed at a bug and did not crash.
        checks: Vec<CheckRun>,
        find: Option<Box<Find>>,
    },
    /// Another run has reached the goal in the meantime.
    Overtaken,
    /// No test can hold these values, or they change nothing.
    Unliftable,
}

/// What became of a job's next candidate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lifted {
    pub job: JobId,
    pub outcome: LiftOutcome,
}
