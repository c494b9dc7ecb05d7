//! What an exploration is asked, and what it answers.

use spandrel_context::{Candidate, Goal, Parameter, Part, Query, Tally};

/// A part of the system test that may vary.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub part: Part,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub enum Mapping<'a> {
    /// These values of the context vary, and so does input that the unit goes on to read.
    Match(&'a [Parameter]),
    /// The context is the program's entry point, and all input is followed from there.
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generator {
    Symbolic,
    Fuzz,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub inputs: &'a [Input<'a>],
    /// Whether arguments vary. `inputs` cannot tell, since a test may have none.
    pub may_add_arguments: bool,
    pub mapping: Mapping<'a>,
    pub generator: Generator,
    /// Whether a system run that reached this goal would be news.
    pub wanted: &'a dyn Fn(Goal) -> bool,
    /// In units of about one concrete instruction's time.
    pub budget: u64,
    pub seed: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Exploration {
    /// Each reaches a wanted goal that no earlier one reaches.
    pub candidates: Vec<Candidate>,
    pub queries: Vec<Query>,
    pub unit_runs: u64,
    pub work: u64,
    pub tally: Tally,
    /// Constants that the unit compared with input.
    pub tokens: Vec<Vec<u8>>,
    /// The addresses of the context's pages that any unit run used, sorted.
    pub touched: Vec<u64>,
}
