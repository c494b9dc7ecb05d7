//! One stretch of a campaign, from opening its journal to the closing summary.

use std::time::Instant;

use anyhow::Result;
use spandrel_core::events::{Arrived, Created, Environment, Event, Mapped, Started, StopReason, Tokens};
use spandrel_core::mutate;
use spandrel_core::state::Campaign;
use spandrel_journal::Locked;
use spandrel_workers::StopSignals;

use super::coordinator::Coordinator;
use super::history::History;
use super::status::Status;
use super::{Store, console, disk, outputs};
use crate::exit::Exit;
use crate::folder::Folder;
use crate::grants::Needs;
use crate::terminal::{self, note};
use crate::{generators, program};

/// What a stretch is to do. The user has given every grant that it needs.
pub(crate) struct Plan {
    pub created: Created,
    pub environment: Environment,
    pub started: Started,
    pub seeds: Vec<Arrived>,
    pub tokens: Vec<Vec<u8>>,
}

/// `earlier` is the shard's journal, if it has one. A new one is made only once the program is known to start.
pub(crate) fn carry_out(
    mut plan: Plan,
    folder: &Folder,
    earlier: Option<(Locked, History)>,
    json: bool,
) -> Result<Exit> {
    let began = Instant::now();
    let signals = StopSignals::catch()?;
    let kept = earlier.as_ref().and_then(|(_, history)| history.campaign.progress().tests().next());
    let first_seed = kept.as_ref().or(plan.seeds.first().map(|seed| &seed.test));
    if let Some(seed) = first_seed {
        generators::check(&plan.started, seed)?;
    }
    let (build, guessed) =
        program::inspect(&program::setup(&plan.created, &plan.environment, first_seed), &plan.environment)?;
    crate::alarms::options::require_leak_checker(&plan.environment, build.checks_heap)?;
    if let Some(oracle) = &plan.started.oracle {
        crate::alarms::options::try_oracle(program::setup(&plan.created, &plan.environment, None), oracle)?;
    }
    plan.tokens.extend(guessed.tokens);
    ensure_room(&plan, folder, earlier.as_ref().map(|(_, history)| &history.campaign), &build)?;
    let shard = plan.started.policy.shard.index;
    let (lock, history) = earlier.map_or_else(|| super::history::lock(folder, shard), Ok)?;
    Needs::of_stretch(&plan.created, &plan.environment, &plan.started).remember(folder);
    let was_interrupted = matches!(history.campaign.stopped(), None | Some(StopReason::Error));
    let mut store = Store::open(folder, shard, lock, history)?;
    begin(&mut store, plan, build)?;
    outputs::restore(folder, store.campaign(), was_interrupted)?;
    let (reason, campaign) = Coordinator::new(store, signals, began)?.run()?;
    outputs::restore_alarms(folder, &campaign)?;
    let status = Status::after_stretch(folder, &campaign)?;
    if let Some(cause) = status.futility() {
        note(cause);
    }
    if json {
        terminal::result(status.to_json());
    } else {
        terminal::result(status.closing_summary(reason));
    }
    Ok(status.exit())
}

/// Before anything is written, so that a refusal leaves the folder as it was.
fn ensure_room(plan: &Plan, folder: &Folder, earlier: Option<&Campaign>, build: &Mapped) -> Result<()> {
    let (mut set_up, mut set_up_bytes) = (Campaign::default(), 0);
    for event in [Event::from(plan.environment.clone()), Event::from(build.clone())] {
        set_up.apply(&event)?;
        set_up_bytes += if earlier.is_none() { event.encode().len() as u64 } else { 0 };
    }
    let new = plan.seeds.iter().filter(|seed| earlier.is_none_or(|campaign| !campaign.progress().holds(&seed.test)));
    let tests = new.map(|seed| outputs::completed(&set_up, &seed.test, false));
    disk::ensure_room(folder, plan.started.max_disk, tests, set_up_bytes)
}

fn begin(store: &mut Store, plan: Plan, build: Mapped) -> Result<()> {
    if *store.campaign().created() == Created::default() {
        store.record(plan.created)?;
    }
    if *store.campaign().environment() != plan.environment {
        store.record(plan.environment)?;
    }
    store.record_seeds(plan.seeds)?;
    let (tokens, left_out) = store.campaign().progress().tokens_to_learn(plan.tokens);
    if !tokens.is_empty() {
        store.record(Tokens { tokens })?;
    }
    let mix = mutate::default_mix();
    if store.campaign().mix().is_none_or(|(_, latest)| *latest != mix) {
        store.record(mix)?;
    }
    if left_out > 0 {
        note(format!("note: the dictionary is full, so {left_out} tokens are left out"));
    }
    console::announce(store.campaign(), &build);
    if *store.campaign().build() != build {
        store.record(build)?;
    }
    store.record(plan.started)?;
    store.sync()
}
