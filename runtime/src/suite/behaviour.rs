//! What a build does with a test, as far as that repeats.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use spandrel_core::events::{Expected, Stability, Written};
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::Tracer;

use crate::clock::OTHER_CLOCK_SECONDS;
use crate::program::{Output, OutputFilter};

/// After its first run a test is made this often again, to tell what is stable.
const REPEATS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Behaviour {
    pub expected: Expected,
    /// `None` if written files were not recorded, and so cannot be compared.
    pub written: Option<Written>,
}

impl Behaviour {
    pub(super) fn allows(&self, output: &Output) -> bool {
        self.expected.allows(output.ending, &output.stdout)
            && self.written.as_ref().is_none_or(|written| written.allows(&output.written))
    }

    pub(super) fn ending_varies(&self) -> bool {
        self.expected.stability == Stability::EndingVaries
    }

    pub(super) fn stdout_varies(&self) -> bool {
        self.ending_varies() || self.expected.stability == Stability::StdoutVaries
    }

    pub(super) fn varying_files(&self) -> impl Iterator<Item = &str> {
        self.written.iter().flat_map(Written::varying)
    }

    pub(super) fn varies(&self) -> bool {
        self.stdout_varies() || self.varying_files().next().is_some()
    }

    /// Whether something that `earlier` compares would no longer be compared.
    pub(super) fn compares_less_than(&self, earlier: &Behaviour) -> bool {
        let was_compared = |path| earlier.written.is_some() && earlier.varying_files().all(|other| other != path);
        self.stdout_varies() && !earlier.stdout_varies() || self.varying_files().any(was_compared)
    }
}

/// Runs one test.
pub(super) struct Observer<'a> {
    pub tracer: &'a mut Tracer,
    pub filter: OutputFilter,
    pub test: &'a SystemTest,
    pub recorded: Option<&'a Written>,
    pub clock_seconds: u64,
    pub timeout: Duration,
}

impl Observer<'_> {
    pub(super) fn run(&mut self) -> Result<Output> {
        let run = self.tracer.run(self.test, self.timeout)?;
        // No later run needs to stop at these.
        self.tracer.learn(&run.new_edges);
        self.filter.output(self.tracer, self.test, run.ending, self.recorded)
    }

    /// What of `first` happens every time.
    pub(super) fn repeat(&mut self, first: Output) -> Result<Behaviour> {
        let mut expected = Expected::of(first.ending, &first.stdout, &self.filter.name, Expected::MAX_BYTES);
        let mut written = first.written;
        for _ in 0..REPEATS {
            if expected.stability != Stability::EndingVaries {
                let again = self.run()?;
                expected = expected.weakened_by(again.ending, &again.stdout);
                written = written.weakened_by(&again.written);
            }
        }
        let written = Some(written).filter(|_| expected.stability != Stability::EndingVaries);
        let mut behaviour = Behaviour { expected, written };
        if !behaviour.stdout_varies() {
            self.tracer.set_clock(self.clock_seconds + OTHER_CLOCK_SECONDS);
            let later = self.run()?;
            self.tracer.set_clock(self.clock_seconds);
            if !behaviour.allows(&later) {
                behaviour.expected.stability = Stability::ByClock;
            }
        }
        Ok(behaviour)
    }
}
