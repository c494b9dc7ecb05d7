//! `spandrel resume`: go on from a journal.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use spandrel_core::events::{Environment, Started};
use spandrel_core::partition::Shard;
use spandrel_core::state::Campaign;

use crate::campaign::{self, Plan, history};
use crate::exit::Exit;
use crate::folder::{Folder, Purpose};
use crate::generators;
use crate::grants::{self, Needs};
use crate::options::{CampaignOptions, GrantOptions};
use crate::program;
use crate::program::reads::{self, Author};
use crate::seeds::{self, SeedOptions};
use crate::terminal::{note, printable, printable_path};

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel resume out -V 8h        go on for eight more hours
  spandrel resume out --salvage    go on in a new folder, if the journal is damaged";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The folder that was given to -o
    dir: PathBuf,
    /// Copy the records before any damage into a new folder, and go on there. DIR is left as it is
    #[arg(long)]
    salvage: bool,
    /// The new folder for --salvage [default: DIR.salvaged]
    #[arg(short, long, value_name = "NEW", requires = "salvage")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: CampaignOptions,
    /// Go on without the wider confinement and the commands that the journal asks for
    #[arg(long)]
    no_grants: bool,
}

pub(crate) fn run(arguments: Arguments, json: bool) -> Result<Exit> {
    let Arguments { dir, salvage: salvages, output, options, no_grants } = arguments;
    // What was given for a damaged folder holds for what is salvaged from it.
    let named = Folder::existing(&dir)?;
    let folder = if salvages { salvage(&named, output.as_deref())? } else { named.clone() };
    if folder.purpose()? == Some(Purpose::Paths) {
        if options.needs_campaign() {
            note(
                "warning: a path search takes only -j, --shard, -V and --unconfined, so the other options are ignored",
            );
        }
        let grants = GrantOptions { confinement: options.confinement, no_grants };
        let request = grants.authorize_search(&named, &crate::paths::latest_request(&folder)?)?;
        return crate::paths::search(&folder, &request, &options.parallelism, options.time, json);
    }
    let plan = |campaign: &Campaign, shard| {
        let (mut environment, mut base) = (reads::environment_of(campaign)?, campaign.stretch().clone());
        if no_grants {
            grants::withdraw(&mut environment, &mut base);
        }
        Needs::of_stretch(campaign.created(), &environment, &base).require(&named, |grant| options.settle(grant))?;
        base.policy.shard = shard;
        plan(campaign, environment, base, &options)
    };
    let asked = options.parallelism.shard()?;
    let index = asked.map_or(folder.shards()?[0], |shard| shard.index);
    let earlier = history::lock_if_present(&folder, index)?;
    let plan = match earlier.as_ref().map(|(_, history)| &history.campaign).filter(|own| own.has_started()) {
        Some(own) => plan(own, asked.unwrap_or(own.stretch().policy.shard))?,
        // A shard that has never run takes the set-up and the first seed from one that has, and imports the others.
        None => {
            let model = history::first_started(&folder)?;
            let shard = asked.unwrap_or(Shard { index, ..model.stretch().policy.shard });
            let first_seed = model.progress().tests().next().map(|test| ("the first seed".into(), test));
            Plan { seeds: seeds::as_events(first_seed), ..plan(&model, shard)? }
        }
    };
    campaign::carry_out(plan, &folder, earlier, json)
}

fn plan(campaign: &Campaign, environment: Environment, mut base: Started, options: &CampaignOptions) -> Result<Plan> {
    // A new way to stop replaces the old ones, but for a limit of runs that is still ahead.
    if options.says_when_to_stop() {
        let run_limit = base.run_limit.filter(|_| base.own_run_limit() > Some(campaign.progress().counts().runs));
        base = Started { time_limit_ms: None, until_alarm: false, run_limit, ..base };
    }
    let mut environment = options.environment(campaign.created(), environment)?;
    let first_seed = campaign.progress().tests().next();
    base.policy.vary = options.differences.round_trip_vary(first_seed.as_ref()).unwrap_or(base.policy.vary);
    if options.differences.names_a_program() {
        let own = program::setup(campaign.created(), &environment, None);
        reads::of_reference(&own, &environment, first_seed.iter().map(|seed| (seed, Author::Unknown)))?
            .allow_in(&mut environment);
    }
    if !options.with.is_empty() {
        let support = seeds::load(&SeedOptions { with: options.with.clone(), ..SeedOptions::default() })?.support;
        environment.support.retain(|file| support.iter().all(|newer| newer.path != file.path));
        environment.support.extend(support);
    }
    Ok(Plan {
        created: campaign.created().clone(),
        environment,
        started: options.stretch(base)?,
        seeds: Vec::new(),
        tokens: generators::files::tokens(&options.dictionary)?,
    })
}

fn salvage(damaged: &Folder, target: Option<&Path>) -> Result<Folder> {
    let mut beside = std::path::absolute(damaged.root())?.components().as_path().as_os_str().to_owned();
    beside.push(".salvaged");
    let target = target.unwrap_or(Path::new(&beside));
    let folder = Folder::for_output(target)?;
    if folder.shards().is_ok() {
        bail!("{} holds a journal already; resume that, or name a new folder with -o", target.display());
    }
    for shard in damaged.shards()? {
        let salvaged = spandrel_journal::salvage(&damaged.journal(shard), &folder.journal(shard))?;
        let damage = salvaged.damage.map_or("no damage was found".into(), |damage| printable(damage.to_string()));
        note(format!(
            "salvaged {} records of shard {shard} into {}: {damage}",
            salvaged.records,
            printable_path(target)
        ));
    }
    Ok(folder)
}
