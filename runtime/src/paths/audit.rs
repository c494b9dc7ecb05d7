//! `status`, `log` and `replay` on the folder of a path search.

use std::sync::atomic::AtomicU64;

use anyhow::Result;
use serde_json::{Value, json};
use spandrel_context::PathTest;
use spandrel_core::paths::{Record, Search, SetAside, Started, Stopped};
use spandrel_journal::{Access, Reader};
use spandrel_path_search::{each_finished, latest_search};

use super::cpu::{Checker, Process};
use super::output;
use super::subject::Subject;
use super::summary::{exit_code, print_summary, summary_json};
use crate::exit::Exit;
use crate::folder::Folder;
use crate::grants::Needs;
use crate::options::GrantOptions;
use crate::terminal::{self, LogOutput, printable};

pub(super) const REPLAY_BATCH_TESTS: usize = 4096;

pub(crate) fn status(folder: &Folder, json: bool) -> Result<Exit> {
    let search = latest_search(folder.journals())?;
    let status = status_json(folder, &search)?;
    if json {
        terminal::result(status);
    } else {
        terminal::result(format!("The search is {}.", status["state"].as_str().unwrap_or_default()));
        print_summary(&search);
    }
    Ok(Exit::NothingFound)
}

fn status_json(folder: &Folder, search: &Search) -> Result<Value> {
    let is_running = folder.shards()?.into_iter().any(|shard| spandrel_journal::is_locked(&folder.journal(shard)));
    let mut status = summary_json(search);
    status["state"] = match (is_running, search.has_stopped()) {
        (true, _) => "running",
        (false, true) => "stopped",
        (false, false) => "interrupted",
    }
    .into();
    status["digest"] = format!("{:016x}", search.digest()).into();
    status["function"] = search.started().request.options.function.clone().into();
    status["tests"] = search.summary().paths.into();
    status["queries"] = search.queries().into();
    status["prefixes"] = json!({ "finished": search.tasks(), "open": search.frontier().len() });
    Ok(status)
}

/// `kinds` are those to show; all, if there are none.
pub(crate) fn log(folder: &Folder, kinds: &[String], json: bool) -> Result<()> {
    let mut output = LogOutput::new(kinds, Record::NAMES)?;
    for shard in folder.shards()? {
        let mut reader = Reader::open(&folder.journal(shard), Access::Read)?;
        while let Some(record) = reader.next()? {
            let kind = Record::name_of(record.kind).unwrap_or("unknown");
            if !output.wants(kind) {
                continue;
            }
            let details = details(Record::decode(record.kind, record.payload)?);
            let entry = if json {
                let mut event = json!({ "kind": kind, "shard": shard, "sequence": record.sequence });
                details.as_object().into_iter().flatten().for_each(|(name, value)| event[name] = value.clone());
                event.to_string()
            } else {
                format!("{shard}:{} {kind} {}", record.sequence, printable(details.to_string()))
            };
            if output.print(entry)?.is_break() {
                return Ok(());
            }
        }
    }
    output.finish()
}

fn details(record: Record) -> Value {
    let id = |task: u64| format!("{task:016x}");
    match record {
        Record::Started(Started { request, shard, workers, unix_milliseconds, .. }) => {
            json!({
                "function": request.options.function, "files": request.files, "flags": request.flags,
                "shards": shard.count, "workers": workers, "unix_milliseconds": unix_milliseconds,
            })
        }
        Record::Baseline(baseline) => json!({ "globals": baseline.globals.len() }),
        Record::Finished(finished) => {
            json!({
                "task": id(finished.task), "worker": finished.worker, "paths": finished.tests.len(),
                "failures": finished.tests.iter().filter(|test| test.ending.is_failure()).count(),
                "spawned": finished.spawned.iter().map(|task| id(task.id)).collect::<Vec<_>>(),
                "open": finished.open.iter().map(|(reason, _)| reason).collect::<Vec<_>>(),
                "queries": finished.queries, "smtlib": finished.hard_queries,
            })
        }
        Record::SetAside(SetAside { task, reason }) => {
            json!({ "task": id(task), "reason": reason })
        }
        Record::Stopped(Stopped { tasks, summary }) => {
            json!({ "tasks": tasks, "paths": summary.paths, "failures": summary.failures })
        }
    }
}

/// The search in `folder`, with its code built again.
pub(super) fn rebuild(folder: &Folder, grants: &GrantOptions) -> Result<(Search, Subject)> {
    let search = latest_search(folder.journals())?;
    let request = grants.authorize_search(folder, &search.started().request)?;
    Needs::of_search(&request).remember(folder);
    let subject = Subject::build(&request)?;
    anyhow::ensure!(
        subject.identity == search.started().identity,
        "the code has changed since the search; compile tests.c to run the old tests on it, or `spandrel resume` for new ones"
    );
    Ok((search, subject))
}

/// Verifies the journal, runs every test again on the real CPU, and writes the files that are missing.
pub(crate) fn replay(folder: &Folder, grants: &GrantOptions, json: bool) -> Result<Exit> {
    let (search, subject) = rebuild(folder, grants)?;
    let different = run_again(folder, &subject, &search)?;
    if output::files(&subject).iter().any(|name| !folder.root().join(name).exists()) {
        output::Collector::new(folder, search.started().shard.index, subject.identity)?
            .write(folder, &subject, &search, 1)?;
    }
    if json {
        let mut status = status_json(folder, &search)?;
        status["reproduced"] = (different == 0).into();
        status["not_reproduced"] = different.into();
        terminal::result(status);
    } else {
        print_summary(&search);
        terminal::result(match different {
            0 => "The journal is sound, and every test runs as recorded.".into(),
            _ => format!("The journal is sound, but {different} tests do not run as recorded."),
        });
    }
    Ok(if different > 0 { Exit::Found } else { exit_code(&search) })
}

/// Gives the number of tests that go differently.
fn run_again(folder: &Folder, subject: &Subject, search: &Search) -> Result<usize> {
    let (process, context, placement) = Process::start(subject)?;
    let (baseline, pulse) = (search.baseline().cloned().unwrap_or_default(), AtomicU64::new(0));
    let mut checker = Checker::new(process, subject, &placement, &context, baseline.globals, &pulse);
    let mut check = |tests: Vec<PathTest>| anyhow::Ok(checker.differences(&tests.iter().collect::<Vec<_>>())?.len());
    let (mut batch, mut different) = (Vec::new(), 0);
    each_finished(folder.journals(), subject.identity, |_, finished| {
        batch.extend(finished.tests);
        if batch.len() >= REPLAY_BATCH_TESTS {
            different += check(std::mem::take(&mut batch))?;
        }
        Ok(())
    })?;
    Ok(different + check(batch)?)
}
