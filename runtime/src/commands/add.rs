//! `spandrel add`: more seeds for a campaign, running or not.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;
use spandrel_core::events::Arrived;
use spandrel_core::state::Campaign;
use spandrel_journal::WriteError;

use crate::campaign::{NO_ROOM_FOR_SEEDS, Store, disk, history, inbox, outputs};
use crate::exit::Exit;
use crate::folder::{Folder, Purpose};
use crate::seeds::{self, MessageEnd};
use crate::terminal;

/// A campaign that takes longer to fetch the seeds still gets them.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel add out new-samples/ one-more.txt";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The campaign's folder
    dir: PathBuf,
    /// Plain files or test folders, as for -i
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Cut a server's plain seeds into messages
    #[arg(long, value_name = "END")]
    messages: Option<MessageEnd>,
}

pub(crate) fn run(Arguments { dir, paths, messages }: Arguments, json: bool) -> Result<Exit> {
    let folder = Folder::existing(&dir)?;
    if folder.purpose()? != Some(Purpose::Campaign) {
        bail!("{} holds no campaign, and only a campaign takes seeds", dir.display());
    }
    let campaign = history::first_started(&folder)?;
    let (shard, seeds) = (campaign.stretch().policy.shard.index, load(&campaign, paths, messages)?);
    let tests = seeds.iter().map(|seed| outputs::completed(&campaign, &seed.test, false));
    disk::ensure_room(&folder, campaign.stretch().max_disk, tests, 0)?;
    match history::lock(&folder, shard) {
        Ok((lock, history)) => journal(Store::open(&folder, shard, lock, history)?, &seeds)?,
        Err(error) if matches!(error.downcast_ref(), Some(WriteError::InUse { .. })) => {
            let (delivery, posted) = (inbox::post(&folder, &seeds)?, Instant::now());
            while delivery.exists() && posted.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        Err(error) => return Err(error),
    }
    let count = seeds.len();
    terminal::result(if json { json!({ "added": count }).to_string() } else { format!("new seeds: {count}") });
    Ok(Exit::NothingFound)
}

/// The seeds at `paths` that the campaign does not have.
fn load(campaign: &Campaign, paths: Vec<PathBuf>, messages: Option<MessageEnd>) -> Result<Vec<Arrived>> {
    // The first seed tells which of the command's arguments every test begins with.
    let mut first = campaign.progress().tests().next().unwrap_or_default();
    (first.request, first.breaks) = Default::default();
    let mut seeds = seeds::load_more(paths, &campaign.created().args, &first)?;
    match &campaign.environment().port {
        Some(port) => seeds.make_dialogues(port, messages)?,
        None => ensure!(messages.is_none(), "--messages is for a campaign with --connect"),
    }
    seeds.show_notes();
    let mut events = seeds::as_events(seeds.tests);
    events.retain(|seed| !campaign.progress().holds(&seed.test));
    ensure!(events.iter().all(|seed| campaign.progress().has_room_for(&seed.test)), NO_ROOM_FOR_SEEDS);
    Ok(events)
}

fn journal(mut store: Store, seeds: &[Arrived]) -> Result<()> {
    store.record_seeds(seeds.iter().cloned())?;
    store.sync()?;
    outputs::restore(store.folder(), store.campaign(), false)
}
