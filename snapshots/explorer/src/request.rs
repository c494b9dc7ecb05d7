//! What an exploration is asked, and what it answers.

use spandrel_context::{Attempt, Candidate, Edge, Finder, Goal, Parameter, Part, Query, Tally};
use spandrel_core::anatomy::Anatomy;
use spandrel_core::mutate::Sources;
use spandrel_core::partition::Shard;
use spandrel_core::system_test::{SystemTest, Vary};

/// A part of the system test that may vary.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub part: Part,
    pub bytes: &'a [u8],
}

impl<'a> Input<'a> {
    pub fn all_of(test: &'a SystemTest, vary: Vary) -> Vec<Self> {
        test.varying_parts(vary).into_iter().filter_map(|part| Some(Self { part, bytes: test.part(part)? })).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Mapping<'a> {
    /// These values of the context vary, and so does input that the unit goes on to read.
    Match(&'a [Parameter]),
    /// The context is the program's entry point, and all input is followed from there.
    Exact,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The test whose run the context was carved from.
    pub test: &'a SystemTest,
    /// What varies, and what the fuzzer may draw on.
    pub sources: Sources<'a>,
    pub mapping: Mapping<'a>,
    /// That of the test, if it is known. Exact mapping learns it anew.
    pub anatomy: Option<&'a Anatomy>,
    pub solve: bool,
    pub fuzz: bool,
    /// Whether a system run that reached this goal would be news.
    pub is_wanted: &'a dyn Fn(Goal) -> bool,
    /// False for an attempt that has failed too often to be made again now.
    pub is_due: &'a dyn Fn(Attempt) -> bool,
    /// Whether a run that takes this edge is better explored as a unit of its own.
    pub is_handed_over: &'a dyn Fn(Edge) -> bool,
    /// How little is to be hoped from more mutants that take this edge. `None` if system runs do not know it.
    pub staleness: &'a dyn Fn(Edge) -> Option<u64>,
    /// Called at every unit run, to show that the exploration is getting on.
    pub heartbeat: &'a dyn Fn(),
    /// A generator gives up after this much work without a find, in units of about one concrete instruction's time.
    pub patience: u64,
    /// A hard query may take twice the steps for each.
    pub effort: u8,
    /// The solver leaves alone the branches that other shares own.
    pub share: Shard,
    pub seed: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Exploration {
    /// Each reaches a wanted goal that no earlier one reaches.
    pub candidates: Vec<Candidate>,
    pub queries: Vec<Query>,
    /// Those that were learned: the test's, and then those of the others that were asked for.
    pub anatomies: Vec<Anatomy>,
    /// The attempts on goals that were never reached, sorted.
    pub resisted: Vec<Attempt>,
    /// The wanted edges that a whole run passed by with no condition to solve, each with whether input reaches it
    /// all the same. Sorted.
    pub passed: Vec<(Edge, bool)>,
    pub unit_runs: u64,
    pub solving_work: u64,
    pub fuzzing_work: u64,
    /// The solver had more to try.
    pub cut_short: bool,
    pub tally: Tally,
    /// Constants that the unit compared with input.
    pub tokens: Vec<Vec<u8>>,
    /// The addresses of the context's pages that any unit run used, sorted.
    pub touched: Vec<u64>,
}

impl Exploration {
    /// Adds what was found in another context of the same test.
    pub fn absorb(&mut self, other: Self) {
        for mut candidate in other.candidates {
            if let Finder::Query(index) = &mut candidate.finder {
                *index += self.queries.len() as u32;
            }
            self.candidates.push(candidate);
        }
        self.queries.extend(other.queries);
        self.resisted.extend(other.resisted);
        self.tokens.extend(other.tokens);
        self.tally.merge(&other.tally);
        self.unit_runs += other.unit_runs;
        self.solving_work += other.solving_work;
        self.fuzzing_work += other.fuzzing_work;
        self.cut_short |= other.cut_short;
    }
}
