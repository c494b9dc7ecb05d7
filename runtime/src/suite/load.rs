//! Reading a folder of tests, with the conditions that their campaign gave them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use spandrel_core::events::Environment;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::TestFile;

use super::behaviour::Behaviour;
use super::case::Case;
use super::failures::FailureRules;
use super::variables;
use crate::campaign::history;
use crate::clock::unix_time;
use crate::folder::Folder;
use crate::grants::Needs;
use crate::options::GivenVariables;
use crate::program::{is_library, subject_of};
use crate::seeds::{self, SeedOptions};
use crate::terminal::{note, printable};
use crate::test_folder::{self, Conditions, Expectation};

/// Links are followed, so a loop of them must end somewhere.
const MAX_DEPTH: usize = 16;

pub(crate) struct Suite {
    pub cases: Vec<Case>,
    pub support: Vec<TestFile>,
    /// Those of the campaign that the tests lie in.
    pub failure_rules: FailureRules,
    /// That campaign's, if this user has given its grants.
    pub granted: Option<Environment>,
}

impl Suite {
    /// A test is delivered as `call` says, else as it was recorded, else as the others were, else as suits the program.
    pub(crate) fn choose_subjects(&mut self, program: &Path, call: Option<&str>) -> Result<()> {
        let recorded = self.cases.iter().find(|case| case.recorded.is_some()).map(|case| &case.conditions.subject);
        let usual = match recorded.filter(|subject| call.is_none() && (subject.is_function() || !is_library(program))) {
            Some(subject) => subject.clone(),
            None => subject_of(program, &self.cases[0].test.args, call)?,
        };
        for case in self.cases.iter_mut().filter(|case| call.is_some() || case.recorded.is_none()) {
            case.conditions.subject = usual.clone();
        }
        Ok(())
    }
}

/// `args` replace each test's fixed arguments, and `variables` override those that were recorded.
pub(crate) fn load(
    root: &Path,
    mut args: Vec<Vec<u8>>,
    with: Vec<OsString>,
    variables: &GivenVariables,
) -> Result<Suite> {
    let is_campaign = Folder::existing(root).is_ok() && root.join("tests").is_dir();
    let mut folders = Vec::new();
    find_tests(&if is_campaign { root.join("tests") } else { root.to_owned() }, 0, &mut folders)?;
    let Some(first) = folders.first() else {
        bail!("{} holds no tests; name a campaign's tests/, or a folder from `spandrel minimize`", root.display());
    };
    let (around, first) = (campaign_around(first), test_folder::read(first)?);
    let granted = around.as_ref().and_then(|(folder, campaign)| granted(folder, campaign));
    let campaign = around.map(|(_, campaign)| campaign);
    let was_typed = first.args == args || campaign.as_ref().is_some_and(|campaign| campaign.created().args == args);
    if first.fixed == 0 && was_typed {
        // The campaign varied these arguments, so each test already has its own form of them.
        args.clear();
    }
    let names_only_support = first.fixed > 0 || args.is_empty();
    let mut seeds = seeds::load(&SeedOptions { inputs: folders.clone(), args, with, ..SeedOptions::default() })?;
    seeds.notes.iter().for_each(|remark| note(format!("note: {}", printable(remark))));
    // A test holds a copy of its campaign's support files, which would hide the new build's script or library.
    let renewed: BTreeSet<_> = seeds.support.iter().filter(|_| names_only_support).map(|file| &file.path).collect();
    let mut cases = Vec::new();
    let mut tests = seeds.tests.into_iter().peekable();
    for folder in folders {
        // A folder that a link leads to once more has been skipped.
        let Some((_, mut test)) = tests.next_if(|(name, _)| *name == folder.to_string_lossy()) else { continue };
        test.files.retain(|own| !renewed.contains(&own.path));
        let split = |Expectation { expected, written, conditions }| (Behaviour { expected, written }, conditions);
        let (recorded, conditions) = Expectation::read(&folder)?.map(split).unzip();
        cases.push(Case { folder, test, recorded, conditions: conditions.unwrap_or_default() });
    }
    complete_conditions(&mut cases, campaign.as_ref(), variables)?;
    let recorded_support = campaign.iter().flat_map(|campaign| &campaign.environment().support);
    let absent = |file: &&TestFile| seeds.support.iter().all(|given| given.path != file.path);
    seeds.support.extend(recorded_support.filter(absent).cloned().collect::<Vec<_>>());
    Ok(Suite {
        cases,
        support: seeds.support,
        failure_rules: campaign.as_ref().map(FailureRules::of).unwrap_or_default(),
        granted,
    })
}

fn find_tests(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    if test_folder::is_test_folder(path) {
        found.push(path.to_owned());
    } else if depth > MAX_DEPTH {
        bail!("{} lies more than {MAX_DEPTH} folders deep; do links lead in a circle?", path.display());
    } else {
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        for name in test_folder::entries(path)?.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
            if path.join(name).is_dir() {
                find_tests(&path.join(name), depth + 1, found)?;
            }
        }
    }
    Ok(())
}

/// The campaign in whose `tests/` or `alarms/` a test lies. It has what the folders leave out: large support files.
fn campaign_around(test: &Path) -> Option<(Folder, Campaign)> {
    let folder = Folder::of_campaign(test.canonicalize().ok()?.parent()?.parent()?).ok()?;
    let campaign = history::first_started(&folder).ok()?;
    Some((folder, campaign))
}

fn granted(folder: &Folder, campaign: &Campaign) -> Option<Environment> {
    let needs = Needs::of_runs(campaign.created(), campaign.environment(), campaign.stretch());
    (needs.missing(folder).count() == 0).then(|| campaign.environment().clone())
}

/// What a test does not record comes from its campaign, else from another test, else from here and now.
fn complete_conditions(cases: &mut [Case], campaign: Option<&Campaign>, given: &GivenVariables) -> Result<()> {
    let around = campaign.map(Conditions::of);
    let known = || around.iter().chain(cases.iter().map(|case| &case.conditions));
    let clock = known().find_map(|known| known.clock_seconds).unwrap_or_else(|| unix_time().as_secs());
    let usual = known().find(|known| known.variables.is_some()).cloned();
    let usual_port = known().find_map(|known| known.port.clone());
    for Case { conditions: Conditions { clock_seconds, port, .. }, test, .. } in cases.iter_mut() {
        clock_seconds.get_or_insert(clock);
        *port = port.take().or(usual_port.clone().filter(|_| !test.request.is_empty()));
    }
    variables::complete(cases, usual.as_ref(), given)
}
