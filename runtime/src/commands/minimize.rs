//! `spandrel minimize`: few tests that cover what the whole campaign does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::json;
use spandrel_context::Edge;
use spandrel_core::alarm::Failure;
use spandrel_core::events::{Expected, Stability, TestIndex};
use spandrel_core::partition::Key;
use spandrel_core::schedule;
use spandrel_core::state::Campaign;

use crate::campaign::{history, outputs};
use crate::exit::Exit;
use crate::folder::Folder;
use crate::jobs::recording_limit;
use crate::program::{self, path_of};
use crate::suite::cover;
use crate::terminal::{self, note, printable_path};
use crate::test_folder::{self, Conditions, Expectation, shell_command};

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel minimize out -o tests/generated     write the suite, then commit it
  spandrel check tests/generated -- ./parser   hold each later build to it";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The folder that was given to `run -o`
    dir: PathBuf,
    /// Where the tests go: a new or empty folder
    #[arg(short, long, value_name = "TESTS")]
    output: PathBuf,
}

/// A kept test of some shard.
struct Candidate<'a> {
    campaign: &'a Campaign,
    index: TestIndex,
    expectation: Expectation,
    edges: Vec<Edge>,
}

impl Candidate<'_> {
    /// The best come first: those that neither fail nor vary, and then the small.
    fn rank(&self) -> (bool, bool, usize) {
        let expected = &self.expectation.expected;
        let varies = matches!(expected.stability, Stability::StdoutVaries | Stability::EndingVaries);
        let size = self.campaign.test(self.index).map_or(0, |test| test.size());
        (Failure::of(expected.ending).is_some(), varies, size + expected.stdout.len())
    }

    fn write(&self, output: &Path) -> Result<()> {
        let test = self.campaign.test(self.index).context("a kept test is missing")?;
        let name = outputs::test_name(self.campaign.stretch().policy.shard.index, self.index);
        let mut expectation = self.expectation.clone();
        // The suite leaves its campaign behind, and with it the only other record of the clock.
        expectation.conditions.clock_seconds = Some(self.campaign.created().clock_seconds);
        let folder = output.join(Path::new(&name).file_name().unwrap_or_default());
        Ok(test_folder::write_with(&folder, &outputs::completed(self.campaign, test, false), &expectation.files())?)
    }
}

pub(crate) fn run(Arguments { dir, output }: Arguments, json: bool) -> Result<Exit> {
    let folder = Folder::of_campaign(&dir)?;
    if output.symlink_metadata().is_ok() && !fs::read_dir(&output).is_ok_and(|mut entries| entries.next().is_none()) {
        bail!("{} is not an empty folder; remove it, or choose another", output.display());
    }
    let load = |shard| Ok(history::load(&folder, shard)?.campaign);
    let mut shards: Vec<Campaign> = folder.shards()?.into_iter().map(load).collect::<Result<_>>()?;
    shards.retain(Campaign::has_started);
    let mut candidates = Vec::new();
    for campaign in &shards {
        if campaign.build().fingerprint() != shards[0].build().fingerprint() {
            bail!("the shards ran different builds, whose coverage cannot be compared; resume each on the same one");
        }
        candidates.extend(candidates_of(campaign)?);
    }
    let distinct: BTreeSet<_> =
        candidates.iter().filter_map(|one| one.campaign.test(one.index)).map(Key::of_test).collect();
    candidates.sort_by_key(Candidate::rank);
    let mut numbers = BTreeMap::new();
    let mut number = |edge: &Edge| {
        let next = numbers.len() as u32;
        *numbers.entry(*edge).or_insert(next)
    };
    let sets: Vec<Vec<u32>> = candidates.iter().map(|one| one.edges.iter().map(&mut number).collect()).collect();
    let chosen = cover::choose(&sets);
    if chosen.is_empty() {
        bail!("{} has no test that covers anything; let `spandrel resume` run it for a while", dir.display());
    }
    fs::create_dir_all(&output).with_context(|| format!("cannot create {}", output.display()))?;
    chosen.iter().try_for_each(|index| candidates[*index].write(&output))?;
    if !outputs::tests_hold_support(&shards[0]) {
        note("note: the support files are too large to copy into each test; give `check` the campaign's --with");
    }
    let blocks = numbers.keys().filter(|edge| edge.is_block()).count();
    let next = shell_command(
        Path::new("spandrel"),
        &[b"check".into(), program::bytes_of(&output), b"--".into(), shards[0].created().program.clone()],
    );
    terminal::result(match json {
        true => json!({ "tests": chosen.len(), "from": distinct.len(), "blocks": blocks, "edges": numbers.len() })
            .to_string(),
        false => format!(
            "tests     {} of {} in {}, which cover the same {blocks} blocks and {} edges\nnext      {next}",
            chosen.len(),
            distinct.len(),
            printable_path(&output),
            numbers.len(),
        ),
    });
    Ok(Exit::NothingFound)
}

/// The tests that the campaign stopped too soon to survey are surveyed now.
fn candidates_of(campaign: &Campaign) -> Result<Vec<Candidate<'_>>> {
    let (progress, created) = (campaign.progress(), campaign.created());
    let (mut candidates, mut tracer) = (Vec::new(), None);
    for (index, test) in (0..).map(TestIndex).zip(progress.tests()) {
        let mut edges: Vec<_> =
            progress.coverage_of(index).iter().map(|number| progress.edges()[number as usize]).collect();
        let mut expected = campaign.expected(index).cloned();
        if edges.is_empty() && expected.as_ref().is_none_or(|one| one.stability != Stability::EndingVaries) {
            let tracer = match &mut tracer {
                Some(tracer) => tracer,
                None => tracer.insert(program::start_same_build(campaign).with_context(|| {
                    format!("some tests have yet to be measured on {}", path_of(&created.program).display())
                })?),
            };
            let timeout = Duration::from_millis(schedule::timeout_ms(campaign));
            let survey = tracer.survey(test, recording_limit(timeout))?;
            let (ending, stdout) = (survey.run.ending, &survey.stdout);
            let first = || Expected::of(ending, stdout, &created.program, campaign.room_for_stdout());
            expected = Some(expected.unwrap_or_else(first).weakened_by(ending, stdout));
            edges = survey.edges;
            edges.retain(|edge| progress.edge_number(*edge).is_some());
        }
        let expectation = expected.map(|one| Expectation::new(one, Conditions::of(campaign)));
        candidates.extend(expectation.map(|expectation| Candidate { campaign, index, expectation, edges }));
    }
    Ok(candidates)
}
