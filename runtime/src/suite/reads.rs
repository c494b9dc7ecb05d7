//! The private files that a suite may read.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::events::Environment;
use spandrel_ptrace_tracer::Setup;

use super::Case;
use crate::alarms::denials::with_remedies;
use crate::program::reads::{Author, Reads, of_reference};
use crate::terminal::note;

/// The earliest tests are the seeds, or nearest to them.
const TESTS_TRIED: usize = 32;

/// Allows what the program reads of its own accord. `conditions` is the setup of the first case.
pub(crate) fn allow(setup: &mut Setup, conditions: &Setup, rules: &Environment, cases: &[Case]) -> Result<()> {
    if setup.unconfined {
        return Ok(());
    }
    let tests = cases.iter().take(TESTS_TRIED).map(|case| {
        (&case.test, case.recorded.as_ref().map_or(Author::Unknown, |was| Author::Fuzzer(Some(was.expected.clone()))))
    });
    for reads in [Reads::of(conditions, tests.clone(), Duration::ZERO)?, of_reference(conditions, rules, tests)?] {
        setup.allow_read.extend(reads.code.into_iter().chain(reads.files));
        setup.allow_list.extend(reads.listed);
    }
    Ok(())
}

/// Says so if a test whose output is new wants to read what it may not.
pub(crate) fn explain_change(setup: &Setup, case: &Case) -> Result<()> {
    let reads = Reads::of(setup, [(&case.test, Author::User)], Duration::ZERO)?;
    let denied: Vec<_> =
        reads.files.iter().chain(&reads.listed).map(|path| format!("read {}", path.display())).collect();
    if !denied.is_empty() && !setup.unconfined {
        note(format!("note: a test whose output is new is denied this:{}", with_remedies(&denied)));
    }
    Ok(())
}
