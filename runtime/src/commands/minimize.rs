//! `spandrel minimize`: few tests that cover what the whole campaign does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::json;
use spandrel_context::Edge;
use spandrel_core::state::Campaign;

use crate::campaign::{history, outputs};
use crate::exit::Exit;
use crate::folder::Folder;
use crate::options::GrantOptions;
use crate::program;
use crate::suite::candidates::{Candidate, candidates_of, needs_runs};
use crate::suite::cover;
use crate::suite::flat::Flat;
use crate::terminal::{self, note, printable_lines, printable_path};
use crate::test_folder::shell_command;

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel minimize out -o tests/generated     write the suite, then commit it
  spandrel check tests/generated -- ./parser   hold each later build to it
  spandrel minimize out --flat -o corpus       a corpus for libFuzzer or AFL++";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The folder that was given to `run -o`
    dir: PathBuf,
    /// Where the tests go: a new or empty folder
    #[arg(short, long, value_name = "TESTS")]
    output: PathBuf,
    /// Write each test's input as a plain file, as in a corpus of libFuzzer or AFL++
    #[arg(long)]
    flat: bool,
    #[command(flatten)]
    grants: GrantOptions,
}

pub(crate) fn run(Arguments { dir, output, flat, grants }: Arguments, json: bool) -> Result<Exit> {
    let folder = Folder::of_campaign(&dir)?;
    if output.symlink_metadata().is_ok() && !fs::read_dir(&output).is_ok_and(|mut entries| entries.next().is_none()) {
        bail!("{} is not an empty folder; remove it, or choose another", output.display());
    }
    let load = |shard| Ok(history::load(&folder, shard)?.campaign);
    let mut shards: Vec<Campaign> = folder.shards()?.into_iter().map(load).collect::<Result<_>>()?;
    shards.retain(Campaign::has_started);
    for campaign in shards.iter_mut().filter(|campaign| needs_runs(campaign)) {
        grants.authorize(&folder, campaign)?;
    }
    let flat = shards.first().filter(|_| flat).map(Flat::of).transpose()?;
    let mut candidates = Vec::new();
    for campaign in &shards {
        if campaign.build().fingerprint() != shards[0].build().fingerprint() {
            bail!("the shards ran different builds, whose coverage cannot be compared; resume each on the same one");
        }
        candidates.extend(candidates_of(campaign)?);
    }
    let distinct: BTreeSet<_> = candidates.iter().map(|one| one.key).collect();
    flat.iter().for_each(|flat| flat.select(&mut candidates));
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
    if let Some(flat) = &flat {
        chosen.iter().try_for_each(|index| flat.write(&candidates[*index], &output))?;
    } else {
        record_written_files(&folder, &shards, &grants, &mut candidates, &chosen)?;
        chosen.iter().try_for_each(|index| candidates[*index].write(&output))?;
        if !outputs::tests_hold_support(&shards[0]) {
            note("note: the support files are too large to copy into each test; give `check` the campaign's --with");
        }
    }
    let blocks = numbers.keys().filter(|edge| edge.is_block()).count();
    let next = shell_command(
        Path::new("spandrel"),
        &[b"check".into(), program::bytes_of(&output), b"--".into(), shards[0].created().program.clone()],
    );
    let next = if flat.is_some() { String::new() } else { format!("\nnext      {next}") };
    terminal::result(match json {
        true => json!({ "tests": chosen.len(), "from": distinct.len(), "blocks": blocks, "edges": numbers.len() })
            .to_string(),
        false => format!(
            "tests     {} of {} in {}, which cover the same {blocks} blocks and {} edges{next}",
            chosen.len(),
            distinct.len(),
            printable_path(&output),
            numbers.len(),
        ),
    });
    Ok(Exit::NothingFound)
}

/// For those of the chosen tests whose campaign has no such record.
fn record_written_files(
    folder: &Folder,
    shards: &[Campaign],
    grants: &GrantOptions,
    candidates: &mut [Candidate],
    chosen: &[usize],
) -> Result<()> {
    for campaign in shards {
        let is_due = |index: &usize| candidates[*index].is_of(campaign) && candidates[*index].lacks_written_files();
        let due: Vec<usize> = chosen.iter().copied().filter(is_due).collect();
        if due.is_empty() {
            continue;
        }
        // Under less than the campaign was granted, the tests would record something else.
        let grants = GrantOptions { confinement: grants.confinement.clone(), no_grants: false };
        let mut authorized = campaign.clone();
        match grants.authorize(folder, &mut authorized).and_then(|()| program::start_same_build(&authorized)) {
            Ok(mut tracer) => due.iter().try_for_each(|index| candidates[*index].record_written_files(&mut tracer))?,
            Err(error) => note(format!(
                "note: {} tests get no record of written files: {}",
                due.len(),
                printable_lines(error.to_string())
            )),
        }
    }
    Ok(())
}
