//! Tests of a function: one for each feasible path, or few that meet a set of goals.
//!
//! A `Plan` says what the inputs are, a `Placement` where they lie in one process, and a `Searcher` does a task.

mod assumption;
mod goals;
mod judge;
mod placement;
mod plan;
mod pursuit;
mod reach;
mod record;
mod search;
mod session;
mod walk;

pub use assumption::{Assumption, Outside};
pub use goals::Goals;
pub use placement::{FIT, FIT_TEXT, HANDLERS, Placement};
pub use plan::{
    Access, Call, Data, Destination, FAILING_ALLOCATION, Instrumentation, MAX_BUFFER_BYTES, Object, Pattern, Plan,
    PlanError, Prototypes, Role, Stub, StubOut, StubSignature, arena, complete_options, find_function,
};
pub use reach::{Reach, data_words, instructions, named_address};
pub use session::{Found, Session};

pub struct Searcher<'a> {
    session: Session<'a>,
    pursuit: Option<pursuit::Pursuit<'a>>,
}

impl<'a> Searcher<'a> {
    /// Without `goals` it searches for all paths.
    pub fn new(session: Session<'a>, goals: Option<&'a Goals>) -> Self {
        Self { session, pursuit: goals.map(pursuit::Pursuit::new) }
    }

    pub fn search(&mut self, task: &spandrel_context::Task) -> Found {
        match &mut self.pursuit {
            Some(pursuit) => pursuit.search(&mut self.session, task),
            None => search::search(&mut self.session, task),
        }
    }
}
