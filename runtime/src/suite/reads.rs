//! The private files that a suite may read.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use spandrel_ptrace_tracer::Setup;

use super::Case;
use crate::alarms::denials::with_remedies;
use crate::campaign::history;
use crate::folder::Folder;
use crate::grants::Needs;
use crate::program::path_of;
use crate::program::reads::{Author, Reads};
use crate::terminal::note;

/// The earliest tests are the seeds, or nearest to them.
const TESTS_TRIED: usize = 32;

/// Allows what the program reads of its own accord. `conditions` is the setup of the first case.
pub(crate) fn allow(setup: &mut Setup, conditions: &Setup, cases: &[Case]) -> Result<()> {
    if setup.unconfined {
        return Ok(());
    }
    let tests = cases.iter().take(TESTS_TRIED).map(|case| {
        (&case.test, case.recorded.as_ref().map_or(Author::Unknown, |was| Author::Fuzzer(Some(was.expected.clone()))))
    });
    let reads = Reads::of(conditions, tests, Duration::ZERO)?;
    setup.allow_read.extend(reads.code.into_iter().chain(reads.files));
    setup.allow_list.extend(reads.listed);
    if let Some([files, folders]) = cases.first().and_then(granted_to_campaign) {
        setup.allow_read.extend(files);
        setup.allow_list.extend(folders);
    }
    Ok(())
}

/// What the campaign in whose folder a test lies may read and list, if this user has granted that.
fn granted_to_campaign(case: &Case) -> Option<[Vec<PathBuf>; 2]> {
    let folder = Folder::of_campaign(case.folder.canonicalize().ok()?.parent()?.parent()?).ok()?;
    let campaign = history::first_started(&folder).ok()?;
    let environment = campaign.environment();
    Needs::of_runs(campaign.created(), environment, campaign.stretch()).require(&folder, |_| false).ok()?;
    Some(
        [&environment.allow_read, &environment.allow_list]
            .map(|paths| paths.iter().map(|path| path_of(path).into()).collect()),
    )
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
