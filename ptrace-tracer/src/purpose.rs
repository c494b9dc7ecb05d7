//! What a run is for.

use std::time::Duration;

use spandrel_context::{Edge, Location};
use spandrel_core::system_test::SystemTest;

use crate::{
    coverage::Traps,
    heap::{HeapCheck, Layout, Sought},
    pause::Pause,
    recording::Unit,
};

/// For the loader and the libraries' constructors, or for a server to listen.
pub(crate) const START_UP_LIMIT: Duration = Duration::from_secs(20);
/// A program that has not loaded its libraries by then is taken to have no more.
pub(crate) const DRY_RUN_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) struct RunSpec<'a> {
    pub test: &'a SystemTest,
    pub timeout: Duration,
    pub purpose: Purpose<'a>,
}

impl<'a> RunSpec<'a> {
    pub(crate) fn new(test: &'a SystemTest, timeout: Duration, purpose: Purpose<'a>) -> Self {
        Self { test, timeout, purpose }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// Only the edges and the ending.
    Cover(Traps),
    /// Those, which inputs are read, and what is denied.
    Survey(Traps),
    /// A survey without edges, which leaves the program's code as it is.
    Plain,
    /// The stack at which a Rust program prints its panic.
    LocatePanic(Traps),
    /// Stacks from the later part of the run. Its output is thrown away, so that no cap ends it.
    Sample,
    /// The stacks at which stderr grows past each of these lengths, and at which the program exits.
    Locate(&'a [u64]),
    /// The return through which a smashed stack leads to a crash.
    CheckReturns,
    CheckHeap(HeapCheck<'a>),
    Carve(Unit),
    /// The values at a unit's start, and how often the goal is taken.
    Watch {
        unit: Unit,
        probes: &'a [(Location, u32)],
        goal: Option<Edge>,
    },
    /// The programs and libraries that are loaded.
    ListModules,
    /// Those, and the other files that it opens or looks for.
    ListFiles,
    /// The programs and libraries up to the program's first instruction, where it stays stopped.
    ParkAtEntry,
    /// Stop a server at its first wait for a connection, and send it none. It may have the heap checker.
    ParkAtAccept(Option<Layout>),
    /// The part of a run with that purpose which comes before the pause.
    ParkAtInput(Pause, &'a Purpose<'a>),
}

impl<'a> Purpose<'a> {
    /// `None` leaves the program's code as it is.
    pub(crate) fn traps(self) -> Option<Traps> {
        match self {
            Self::Cover(traps) | Self::Survey(traps) | Self::LocatePanic(traps) => Some(traps),
            Self::Carve(_) | Self::Locate(_) => Some(Traps::Unlearnt),
            Self::Watch { goal, .. } => Some(goal.map_or(Traps::Unlearnt, Traps::UnlearntAnd)),
            Self::ParkAtInput(_, purpose) => purpose.traps(),
            Self::Plain
            | Self::Sample
            | Self::CheckReturns
            | Self::CheckHeap(_)
            | Self::ListModules
            | Self::ListFiles
            | Self::ParkAtEntry
            | Self::ParkAtAccept(_) => None,
        }
    }

    pub(crate) fn heap_check(self) -> Option<HeapCheck<'a>> {
        match self {
            Self::CheckHeap(check) => Some(check),
            Self::ParkAtAccept(layout) => layout.map(|layout| HeapCheck { layout, sought: Sought::ANY }),
            // The runs that start there may seek any error, so none must lie before it.
            Self::ParkAtInput(_, purpose) => {
                purpose.heap_check().map(|check| HeapCheck { sought: Sought::ANY, ..check })
            }
            _ => None,
        }
    }

    pub(crate) fn unit(self) -> Option<Unit> {
        if let Self::Carve(unit) | Self::Watch { unit, .. } = self { Some(unit) } else { None }
    }

    pub(crate) fn pause(self) -> Option<Pause> {
        if let Self::ParkAtInput(pause, _) = self { Some(pause) } else { None }
    }

    /// Whether it notes which inputs are read and what is denied.
    pub(crate) fn observes(self) -> bool {
        match self {
            Self::ParkAtInput(_, purpose) => purpose.observes(),
            _ => matches!(self, Self::Survey(_) | Self::Plain | Self::ParkAtEntry),
        }
    }

    pub(crate) fn carves(self) -> bool {
        matches!(self, Self::Carve(_))
    }

    pub(crate) fn seeks_panic(self) -> bool {
        matches!(self, Self::Plain | Self::LocatePanic(_))
    }

    pub(crate) fn lists_modules(self) -> bool {
        matches!(self, Self::ListModules | Self::ListFiles | Self::ParkAtEntry)
    }
}
