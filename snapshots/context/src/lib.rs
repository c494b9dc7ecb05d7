//! A carved call as data, and what exploring it finds.
//!
//! The tracer writes these types, the explorer reads them and the core decides on them, so they know none of the three.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod code;
mod context;
mod finding;
mod parameter;
mod path;
mod registers;
mod span;

pub use code::{Edge, ModuleId, Site};
pub use context::{
    CAPPED_ALLOCATIONS, Context, LoadedModule, MemoryWrite, OpenFile, PAGE_SIZE, Page, Region, Routine, Syscall,
    allocates,
};
pub use finding::{Answer, Attempt, Candidate, FaultKind, Finder, Goal, Layer, Query, Tally};
pub use parameter::{Assignment, Encoding, Location, Parameter, Part, Piece, Value};
pub use path::{
    Content, Criterion, Flaw, GoalProgress, PathEnding, PathGoal, PathGoalKind, PathOptions, PathTest, PointerOption,
    Shape, Source, StubOption, Task, ValueRange,
};
pub use registers::{Gpr, Registers};
pub use span::{Notation, Span, Substitute};
