//! `spandrel paths`, and what `resume`, `status`, `log` and `replay` do with its folder.

mod arguments;
mod audit;
mod cpu;
mod explorer;
mod harness;
mod output;
mod subject;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use spandrel_core::partition::{Key, Shard};
use spandrel_core::paths::{Request, Search, Stop};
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
use subject::Subject;

const TEST_CHARACTERS_SHOWN: usize = 300;
/// One thread merges the sorted tests, and cannot keep more than this many busy.
const MAX_WRITERS: u32 = 8;

pub(crate) fn run(arguments: &Arguments, json: bool) -> Result<Exit> {
    let folder = Folder::for_output(&arguments.output)?;
    let is_campaign = folder.purpose()? == Some(Purpose::Campaign);
    ensure!(!is_campaign, "{} holds a campaign; choose another output folder", arguments.output.display());
    search(&folder, &arguments.request()?, &arguments.parallelism, arguments.time, json)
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
    let settings = Settings { shard: parallelism.shard()?.unwrap_or_default(), workers: parallelism.workers(), time };
    let subject = Subject::build(request)?;
    if let Some(error) = subject.caveats.errors.first().filter(|_| !is_begun(folder, &subject)) {
        bail!("{error}");
    }
    for (name, _) in subject.undefined_variables.iter().filter(|(name, _)| !request.options.globals.contains(name)) {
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
    let [lines, table] = output::FILES.map(|name| printable_path(&folder.root().join(name)));
    terminal::result(format!("The tests are in {lines} and {table}."));
    Ok(exit_code(&search))
}

/// Whether version 0.1.0, which refused less, has begun this very search in the folder.
fn is_begun(folder: &Folder, subject: &Subject) -> bool {
    latest_search(folder.journals())
        .is_ok_and(|search| search.started().identity == subject.identity && search.is_of_first_release())
}

/// Searches until the end or a stop, and writes the tests.
fn find_tests(folder: &Folder, subject: &Subject, settings: Settings) -> Result<(Search, Written)> {
    let (signals, Settings { shard, workers, .. }) = (StopSignals::catch()?, settings);
    let mut coordinator =
        Coordinator::open(folder.journals(), &subject.request, subject.identity, &subject.caveats.assumed, settings)?;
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
    let written = collector.write(folder, subject, coordinator.search(), workers.min(MAX_WRITERS) as usize)?;
    Ok((coordinator.close(written.summary.clone())?, written))
}

fn progress_line(search: &Search, shard: Shard, elapsed: Duration) -> String {
    let (summary, open) = (search.summary(), search.frontier().len());
    let is_idle = !search.frontier().any(|task| shard.owns(Key(task.id)));
    let waiting = if is_idle { "; waiting for the other shards" } else { "" };
    let (seconds, paths, failures) = (elapsed.as_secs(), summary.paths, summary.failures);
    format!("{seconds} s: {paths} paths, {failures} failures, {open} prefixes to go{waiting}")
}

fn exit_code(search: &Search) -> Exit {
    match (search.summary().failures, search.reasons().is_empty()) {
        (1.., _) => Exit::Found,
        (0, true) => Exit::NothingFound,
        (0, false) => Exit::Inconclusive,
    }
}

/// The kinds of fault that "0 failures" does not rule out.
fn unchecked(search: &Search) -> &'static [&'static str] {
    let all =
        &["overruns within a struct", "leaks", "signed overflow", "bad shifts", "faults that the compiler folds away"];
    let is_sanitized = search.started().request.flags.iter().any(|flag| flag == "-fsanitize=undefined");
    if is_sanitized { &all[..2] } else { all }
}

fn summary_json(search: &Search) -> Value {
    let (summary, reasons) = (search.summary(), search.reasons());
    let mut value = json!({
        "complete": reasons.is_empty(),
        "assumed": search.assumed(),
        "unchecked": unchecked(search),
        "paths": summary.paths,
        "failures": summary.failures,
        "paths_per_worker": summary.paths_per_worker,
    });
    if !reasons.is_empty() {
        value["reasons"] = reasons.into();
    }
    value
}

fn print_summary(search: &Search) {
    let (summary, reasons) = (search.summary(), search.reasons());
    let assumed = search.assumed();
    let counted = |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    terminal::result(format!(
        "{}: {}, {}. {}",
        printable(&search.started().request.options.function),
        counted(summary.paths, "path"),
        counted(summary.failures, "failure"),
        match (reasons.is_empty(), assumed.is_empty()) {
            (true, true) => "Complete: every other path is infeasible.",
            (true, false) => "No other path is feasible, assuming that:",
            (false, _) => "Incomplete:",
        },
    ));
    reasons.iter().for_each(|reason| terminal::result(format!("  {}", printable(reason))));
    if !reasons.is_empty() && !assumed.is_empty() {
        terminal::result("It was assumed that:");
    }
    assumed.iter().for_each(|assumption| terminal::result(format!("  {}", printable(assumption))));
    terminal::result(format!("Not looked for: {}.", unchecked(search).join(", ")));
}
