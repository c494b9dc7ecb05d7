//! Goals that include a difference between two programs, and all that holds one.

use alloc::{string::String, vec::Vec};

use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::{Answer, Assignment, Edge, FaultKind, Finder, Layer, Site, Unit};

stored! {
    enum Goal { Edge(edge: Edge), Fault { kind: FaultKind, site: Site }, Difference(entry: Site) }
    struct Attempt { goal: Goal, is_direct: bool }
    struct Candidate { goal: Goal, assignments: Vec<Assignment>, finder: Finder }
    struct Lift { unit: Unit, candidates: Vec<Candidate> }
    struct Query { goal: Goal, layer: Layer, answer: Answer, text: Option<String>, model: Vec<(String, u64)> }
    struct Queried { job: u64, queries: Vec<Query> }
}
