//! The `tests/` and `alarms/` folders. They are made from the journal, and made again when missing.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use spandrel_core::alarm::AlarmId;
use spandrel_core::events::TestIndex;
use spandrel_core::state::{Alarm, Campaign, Origin};
use spandrel_core::system_test::{FileKind, SystemTest, TestFile};

use crate::alarms;
use crate::folder::{Folder, alarm_name, test_name};
use crate::program::INHERITED_VARIABLES;
use crate::test_folder::{self, Conditions, Expectation};

/// Larger support files are copied into alarms only: thousands of tests would each repeat them.
const MAX_SUPPORT_BYTES_IN_TESTS: usize = 256 << 10;
const REPORT: &str = "report.txt";
const SCRIPT: &str = "run.sh";

/// A test's folder is written by the shard that found it. Every shard has the seeds, and the first writes them.
pub(crate) fn own_tests(campaign: &Campaign) -> impl Iterator<Item = TestIndex> {
    (0..campaign.progress().tests().len() as u32).map(TestIndex).filter(|test| is_own(campaign, *test))
}

fn is_own(campaign: &Campaign, test: TestIndex) -> bool {
    match campaign.progress().origins()[test.0 as usize] {
        Origin::Seed(_) if campaign.environment().only_triages => false,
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

/// Writes each folder again that lacks a file. After an unclean end, a test's files may also be cut short or outdated.
pub(crate) fn restore(folder: &Folder, campaign: &Campaign, distrust: bool) -> Result<()> {
    restore_alarms(folder, campaign)?;
    let fits = |path: &Path, bytes: &[u8]| match distrust {
        true => fs::read(path).is_ok_and(|found| found == bytes),
        false => is_there(path, bytes),
    };
    for (path, test, expect) in own_tests(campaign).filter_map(|index| test_contents(folder, campaign, index)) {
        if !test_folder::is_whole(&path, &test, &expect, fits) {
            test_folder::rewrite(&path, &test, &expect)?;
        }
    }
    Ok(())
}

pub(crate) fn restore_alarms(folder: &Folder, campaign: &Campaign) -> Result<()> {
    let has_peers = folder.shards()?.len() > 1;
    for alarm in campaign.progress().alarms() {
        let path = folder.root().join(alarm_name(alarm.symptom.id));
        let (test, extras) = alarm_contents(campaign, alarm);
        let is_of_a_peer = || has_peers && fs::read(path.join(SCRIPT)).is_ok_and(|script| script != extras[1].bytes);
        if !path.exists() {
            write_alarm(folder, campaign, alarm.symptom.id)?;
        } else if !(test_folder::is_whole(&path, &test, &extras, is_there)
            || is_filled(&path.join(REPORT)) && is_of_a_peer())
        {
            test_folder::rewrite(&path, &test, &extras)?;
        }
    }
    Ok(())
}

/// A person may have changed the file, which is then left alone. A power loss can leave it empty.
fn is_there(path: &Path, bytes: &[u8]) -> bool {
    bytes.is_empty() || is_filled(path)
}

fn is_filled(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > 0)
}

fn test_contents(
    folder: &Folder,
    campaign: &Campaign,
    index: TestIndex,
) -> Option<(PathBuf, SystemTest, Vec<TestFile>)> {
    let test = campaign.test(index).filter(|_| is_own(campaign, index))?;
    let path = folder.root().join(test_name(campaign.stretch().policy.shard.index, index));
    let expect = expectation(campaign, index).map(|expectation| expectation.files()).unwrap_or_default();
    Some((path, completed(campaign, &test, false), expect))
}

fn alarm_contents(campaign: &Campaign, alarm: &Alarm) -> (SystemTest, Vec<TestFile>) {
    let test = completed(campaign, &alarm.test, true);
    let (script, report) = (alarms::run_script(campaign, alarm, &test), alarms::report_text(campaign, alarm, &test));
    let mut extras = vec![
        TestFile { path: REPORT.into(), kind: FileKind::Plain, bytes: report.into() },
        TestFile { path: SCRIPT.into(), kind: FileKind::Executable, bytes: script },
    ];
    let scripts = alarms::compare_script::scripts(campaign, alarm, &test);
    if !scripts.is_empty() {
        extras.splice(1..2, scripts);
    }
    extras.extend(alarms::c_source(campaign, alarm, &test));
    (test, extras)
}

pub(crate) fn write_test(folder: &Folder, campaign: &Campaign, index: TestIndex) -> Result<()> {
    let Some((path, test, expect)) = test_contents(folder, campaign, index) else { return Ok(()) };
    let _ = fs::remove_dir_all(&path);
    Ok(test_folder::write_with(&path, &test, &expect)?)
}

/// Of shards that find one bug, the first to get here supplies the test.
pub(crate) fn write_alarm(folder: &Folder, campaign: &Campaign, id: AlarmId) -> Result<PathBuf> {
    let path = folder.root().join(alarm_name(id));
    let is_written = || [REPORT, SCRIPT].iter().all(|name| is_filled(&path.join(name)));
    let Some(alarm) = campaign.progress().alarm(id).filter(|_| !is_written()) else {
        return Ok(path);
    };
    let (test, extras) = alarm_contents(campaign, alarm);
    // The draft is this shard's own, since another may be writing the same alarm.
    let draft = path.with_file_name(format!(".{id}.{}", campaign.stretch().policy.shard.index));
    let _ = fs::remove_dir_all(&draft);
    test_folder::write_with(&draft, &test, &extras)?;
    if !is_written() {
        let _ = fs::remove_dir_all(&path);
    }
    let placed =
        fs::rename(&draft, &path).or_else(|error| if is_written() { fs::remove_dir_all(&draft) } else { Err(error) });
    placed.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

pub(crate) fn command_line(campaign: &Campaign, test: &SystemTest) -> String {
    alarms::command_line(&campaign.created().program, &campaign.environment().subject, &test.args)
}
