//! What can be asked of a run, and what it answers.

use std::collections::BTreeMap;

use spandrel_context::{Edge, Location, Part, Site};
use spandrel_core::{
    events::{Effort, ForkReason},
    heap_error::HeapError,
    outcome::{Ending, Stack},
};

use crate::files::changes::Left;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub ending: Ending,
    /// Where it was, after a signal, a timeout or a cap.
    pub stack: Option<Stack>,
    /// It came to the memory cap step by step, and not by a few large allocations.
    pub has_grown: bool,
    /// It has timed out because a timer of its own has ended it.
    pub by_own_timer: bool,
    /// Empty unless the program is a sanitizer build, or `Setup::keeps_stderr` is set.
    pub stderr: Vec<u8>,
    /// The edges taken that are not yet learnt, sorted.
    pub new_edges: Vec<Edge>,
    /// Read only if there are new edges.
    pub stdout: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    pub run: Run,
    /// All edges taken, sorted.
    pub edges: Vec<Edge>,
    /// The parts of the input that the program read through a descriptor, sorted.
    pub read: Vec<Part>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// What confinement refused, such as `openat /etc/passwd`.
    pub denied: Vec<String>,
    /// The processes and threads that it started.
    pub spawned: u32,
    pub effort: Effort,
}

/// What quick runs look for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Screening {
    /// What `Tracer::run` would show.
    Coverage,
    /// What `Tracer::run_with_canaries` would.
    Canaries,
}

/// What a quick run says of a test.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Screened {
    /// It exits and shows nothing. There is no stderr unless `Setup::keeps_stderr` is set or it is rechecked.
    /// Its stdout and files take `Setup::keeps_output`.
    Uneventful {
        code: u8,
        stdout: Vec<u8>,
        stderr: Vec<u8>,
        written: BTreeMap<Vec<u8>, Left>,
        is_rechecked: bool,
    },
    NeedsFork(ForkReason),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checked {
    /// Under our allocator, so a crash or a timeout here proves nothing.
    pub ending: Ending,
    pub stack: Option<Stack>,
    /// A second run has confirmed it.
    pub error: Option<HeapError>,
    pub stderr: Vec<u8>,
    /// How many blocks had guards, and how many had none. Both are 0 if the run neither exits nor has an error.
    pub guarded: u32,
    pub unguarded: u32,
}

/// Where a run was at some of its moments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Located {
    /// For each place in stderr that was asked for and written.
    pub writes: Vec<Stack>,
    pub exit: Option<Stack>,
}

/// The moment of a run at which a unit starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Entry,
    /// `call` counts from 0.
    Call {
        function: Site,
        call: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    pub start: Start,
    /// What to read at `start`, each with its length in bytes.
    pub probes: Vec<(Location, u32)>,
    pub goal: Option<Edge>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watched {
    pub run: Run,
    /// One value for each probe, shorter where memory ends. `None` if the call was not reached.
    pub values: Option<Vec<Vec<u8>>>,
    /// Whether the goal was taken anywhere in the run, as often as its bucket asks.
    pub goal_reached: bool,
}
