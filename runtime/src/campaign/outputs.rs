//! The `tests/` and `alarms/` folders. They are made from the journal, and made again when missing.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use spandrel_core::alarm::AlarmId;
use spandrel_core::events::TestIndex;
use spandrel_core::state::{Campaign, Origin};
use spandrel_core::system_test::{FileKind, SystemTest, TestFile};

use crate::alarms;
use crate::folder::{Folder, alarm_name, test_name};
use crate::program::{INHERITED_VARIABLES, path_of};
use crate::test_folder::{self, Conditions, Expectation};

/// Larger support files are copied into alarms only: thousands of tests would each repeat them.
const MAX_SUPPORT_BYTES_IN_TESTS: usize = 256 << 10;

/// A test's folder is written by the shard that found it. Every shard has the seeds, and the first writes them.
pub(crate) fn own_tests(campaign: &Campaign) -> impl Iterator<Item = TestIndex> {
    (0..campaign.progress().tests().len() as u32).map(TestIndex).filter(|test| is_own(campaign, *test))
}

fn is_own(campaign: &Campaign, test: TestIndex) -> bool {
    match campaign.progress().origins()[test.0 as usize] {
        Origin::Seed(_) => campaign.stretch().policy.shard.index == 0,
        Origin::Import { .. } => false,
        Origin::Mutant { .. } | Origin::Lift { .. } | Origin::Afl(_) => true,
    }
}

pub(crate) fn tests_hold_support(campaign: &Campaign) -> bool {
    campaign.environment().support.iter().map(|file| file.bytes.len()).sum::<usize>() <= MAX_SUPPORT_BYTES_IN_TESTS
}

/// The test with what the campaign gave every run, so that it stands alone but for values that were passed on.
pub(crate) fn completed(campaign: &Campaign, test: &SystemTest, is_alarm: bool) -> SystemTest {
    let (environment, mut whole) = (campaign.environment(), test.clone());
    if is_alarm || tests_hold_support(campaign) {
        let absent = environment.support.iter().filter(|file| test.files.iter().all(|own| own.path != file.path));
        whole.files.extend(absent.cloned());
    }
    let chosen = environment.variables.iter().filter(|variable| {
        !INHERITED_VARIABLES.iter().any(|name| name.as_bytes() == variable.name)
            && !environment.passed_on.contains(&variable.name)
            && test.env.iter().all(|own| own.name != variable.name)
    });
    whole.env.extend(chosen.cloned());
    whole
}

fn expectation(campaign: &Campaign, test: TestIndex) -> Option<Expectation> {
    Some(Expectation::new(campaign.expected(test)?.clone(), campaign.written(test).cloned(), Conditions::of(campaign)))
}

/// Writes the folders that are missing. After an unclean end, a test's folder may also be half written.
pub(crate) fn restore(folder: &Folder, campaign: &Campaign, distrust: bool) -> Result<()> {
    let shard = campaign.stretch().policy.shard.index;
    for index in own_tests(campaign) {
        let path = folder.root().join(test_name(shard, index));
        let is_whole = || {
            let size = campaign.test(index).map_or(0, |test| completed(campaign, &test, false).size());
            test_folder::read(&path).is_ok_and(|found| found.size() >= size)
                && expectation(campaign, index).is_none_or(|expectation| expectation.is_written_in(&path))
        };
        if !path.exists() || distrust && !is_whole() {
            write_test(folder, campaign, index)?;
        }
    }
    campaign.progress().alarms().iter().try_for_each(|alarm| write_alarm(folder, campaign, alarm.symptom.id).map(drop))
}

pub(crate) fn write_test(folder: &Folder, campaign: &Campaign, index: TestIndex) -> Result<()> {
    let Some(test) = campaign.test(index).filter(|_| is_own(campaign, index)) else { return Ok(()) };
    let path = folder.root().join(test_name(campaign.stretch().policy.shard.index, index));
    let _ = fs::remove_dir_all(&path);
    let expect = expectation(campaign, index).map(|expectation| expectation.files()).unwrap_or_default();
    Ok(test_folder::write_with(&path, &completed(campaign, &test, false), &expect)?)
}

/// Of shards that find one bug, the first to get here supplies the test.
pub(crate) fn write_alarm(folder: &Folder, campaign: &Campaign, id: AlarmId) -> Result<PathBuf> {
    let path = folder.root().join(alarm_name(id));
    let is_whole =
        || ["report.txt", "run.sh"].iter().all(|name| path.join(name).metadata().is_ok_and(|file| file.len() > 0));
    let Some(alarm) = campaign.progress().alarm(id).filter(|_| !is_whole()) else {
        return Ok(path);
    };
    let test = completed(campaign, &alarm.test, true);
    let (script, report) = (alarms::run_script(campaign, alarm, &test), alarms::report_text(campaign, alarm, &test));
    let extras = [
        TestFile { path: b"report.txt".into(), kind: FileKind::Plain, bytes: report.into() },
        TestFile { path: b"run.sh".into(), kind: FileKind::Executable, bytes: script },
    ];
    // The draft is this shard's own, since another may be writing the same alarm.
    let draft = path.with_file_name(format!(".{id}.{}", campaign.stretch().policy.shard.index));
    let _ = fs::remove_dir_all(&draft);
    test_folder::write_with(&draft, &test, &extras)?;
    if !is_whole() {
        let _ = fs::remove_dir_all(&path);
    }
    let placed =
        fs::rename(&draft, &path).or_else(|error| if is_whole() { fs::remove_dir_all(&draft) } else { Err(error) });
    placed.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

pub(crate) fn command_line(campaign: &Campaign, test: &SystemTest) -> String {
    test_folder::shell_command(path_of(&campaign.created().program), &test.args)
}
