//! `spandrel paths`, and what `resume`, `status`, `log` and `replay` do with its folder.

mod arguments;
mod audit;
mod cpu;
mod explorer;
mod harness;
mod output;
mod report;
mod subject;
mod suites;
mod summary;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use spandrel_core::partition::{Key, Shard};
use spandrel_core::paths::{GoalState, Request, Search, Stop};
use spandrel_explorer::paths::Goals;
use spandrel_path_search::{Coordinator, Notice, Settings, latest_search};
use spandrel_workers::StopSignals;

use crate::exit::Exit;
use crate::folder::{Folder, Purpose, note_cut};
use crate::grants::Needs;
use crate::options::Parallelism;
use crate::terminal::{self, ProgressLine, printable, printable_path};
pub(crate) use arguments::{Arguments, EXAMPLES};
pub(crate) use audit::{log, replay, status};
use output::{Collector, Written};
pub(crate) use report::Report;
use subject::Subject;
pub(crate) use suites::suites_in;
use summary::{exit_code, print_summary, summary_json};

const TEST_CHARACTERS_SHOWN: usize = 300;
/// One thread merges the sorted tests, and cannot keep more than this many busy.
const MAX_WRITERS: u32 = 8;

pub(crate) fn run(arguments: &Arguments, json: bool) -> Result<Exit> {
    if arguments.function().is_none() {
        return suites::run(arguments, json);
    }
    let output = arguments.folder();
    let folder = Folder::for_output(&output)?;
    let is_campaign = folder.purpose()? == Some(Purpose::Campaign);
    ensure!(!is_campaign, "{} holds a campaign; choose another output folder", output.display());
    search(&folder, &arguments.request()?, &arguments.parallelism, arguments.time(), json)
}

/// As it is journaled, so it must be authorized before it is carried out.
pub(crate) fn latest_request(folder: &Folder) -> Result<Request> {
    Ok(latest_search(folder.journals())?.started().request.clone())
}

/// The user has given every grant that `request` needs.
pub(crate) fn search(
    folder: &Folder,
    request: &Request,
    parallelism: &Parallelism,
    time: Option<Duration>,
    json: bool,
) -> Result<Exit> {
    let mut settings =
        Settings { shard: parallelism.shard()?.unwrap_or_default(), workers: parallelism.workers(), time };
    if request.options.has_goals() {
        ensure!(settings.shard.count == 1, "a search for goals cannot be shared among shards; run it on one machine");
        settings.workers = 1;
    }
    let subject = Subject::build(request)?;
    if let Some(error) = subject.caveats.errors.first().filter(|_| !request.options.is_of_first_release) {
        bail!("{error}");
    }
    for (name, _) in
        subject.undefined_variables.iter().filter(|(name, _)| !subject.request.options.globals.contains(name))
    {
        terminal::note(format!("`{name}` is defined nowhere, so it starts as 0; --global {name} makes it an input"));
    }
    for name in &subject.plan.unwatched {
        terminal::note(format!("`{name}` is too large to watch, so no test records or asserts changes to it"));
    }
    // Grants are kept by the identity of this folder.
    std::fs::create_dir_all(folder.journals().folder())
        .with_context(|| format!("cannot create {}", folder.root().display()))?;
    Needs::of_search(request).remember(folder);
    let (search, written) = find_tests(folder, &subject, settings)?;
    if json {
        terminal::result(summary_json(&search));
        return Ok(exit_code(&search));
    }
    for failure in &written.failures {
        let (number, what) = (failure.number, &failure.what);
        let line = printable(failure.line.trim_ascii_end());
        let shown: String = line.chars().take(TEST_CHARACTERS_SHOWN).collect();
        let more = if shown.len() < line.len() { " ..." } else { "" };
        terminal::result(format!("test {number}: {}\n  {shown}{more}", printable(what)));
    }
    print_summary(&search);
    let names: Vec<_> = output::files(&subject).iter().map(|name| printable_path(&folder.root().join(name))).collect();
    if let Some((last, others)) = names.split_last() {
        terminal::result(format!("The tests are in {} and {last}.", others.join(", ")));
    }
    Ok(exit_code(&search))
}

/// Searches until the end or a stop, and writes the tests.
fn find_tests(folder: &Folder, subject: &Subject, settings: Settings) -> Result<(Search, Written)> {
    let (signals, Settings { shard, workers, .. }) = (StopSignals::catch()?, settings);
    let (Subject { request, identity, caveats, .. }, goals) = (subject, subject.goals.as_ref().map(Goals::list));
    let mut coordinator = Coordinator::open(
        folder.journals(),
        request,
        *identity,
        &caveats.assumed,
        goals.unwrap_or_default(),
        settings,
    )?;
    coordinator.torn_tail.iter().for_each(note_cut);
    if coordinator.replaces_tests {
        terminal::note("the code or the options have changed, so the earlier tests in this folder are replaced");
    }
    let (mut collector, mut progress) = (Collector::new(folder, shard.index, subject.identity)?, ProgressLine::new());
    let stop = coordinator.run(signals, &|worker| explorer::serve(subject, worker), &mut |notice| {
        match notice {
            Notice::Finished { shard, finished } => collector.add(shard, finished)?,
            Notice::Progress { search, elapsed } => progress.update(|| progress_line(search, shard, elapsed)),
            Notice::WorkerLost { worker, cause } => {
                terminal::note(format!("worker {worker} is lost ({}); another takes over its work", printable(cause)));
            }
        }
        Ok(())
    })?;
    drop(progress);
    if stop == Some(Stop::Exhausted) {
        terminal::note("stopping, because a path has spent its whole budget; -V searches on regardless");
    }
    if stop == Some(Stop::Stalled) {
        terminal::note("stopping, because no new goal has been met for a while; -V searches on regardless");
    }
    let written = collector.write(folder, subject, coordinator.search(), workers.min(MAX_WRITERS) as usize)?;
    Ok((coordinator.close(written.summary.clone())?, written))
}

fn progress_line(search: &Search, shard: Shard, elapsed: Duration) -> String {
    let (summary, open) = (search.summary(), search.frontier().len());
    let is_idle = !search.frontier().any(|task| shard.owns(Key(task.id)));
    let waiting = if is_idle { "; waiting for the other shards" } else { "" };
    let (seconds, paths, failures) = (elapsed.as_secs(), summary.paths, summary.failures);
    if search.started().request.options.has_goals() {
        let open = search.goals().filter(|(_, state)| *state == GoalState::Open).count();
        return format!("{seconds} s: {paths} tests, {failures} failures, {open} goals to go");
    }
    format!("{seconds} s: {paths} paths, {failures} failures, {open} prefixes to go{waiting}")
}
