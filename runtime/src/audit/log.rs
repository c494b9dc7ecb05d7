//! Every event as a line of text or of JSON.

use std::ops::ControlFlow;

use anyhow::Result;
use serde_json::{Value, json};
use spandrel_context::{Finder, Query, Tally};
use spandrel_core::alarm::Checker;
use spandrel_core::events::Verdict;
use spandrel_core::events::{
    Arrival, Check, CheckRun, Event, Find, Issued, Job, Lift, LiftOutcome, Lifted, Mapping, Started, SystemGenerator,
    TestIndex, Uneventful, Unit,
};
use spandrel_core::heap_error::Guard;
use spandrel_core::outcome::Ending;
use spandrel_core::port::Port;
use spandrel_core::state::Campaign;

use super::anatomy::anatomy_fields;
use crate::campaign::history::{self, Moment};
use crate::folder::Folder;
use crate::names::{
    answer_name, assignment_name, ending_name, goal_name, layer_name, parameter_name, stop_reason_name, unit_name,
    verdict_name,
};
use crate::terminal::{LogOutput, json_integer, printable, printable_lines};

/// Prints the events of `kinds`, or all of them if it is empty, one shard after another.
pub(crate) fn print(folder: &Folder, kinds: &[String], json: bool) -> Result<()> {
    let mut output = LogOutput::new(kinds, Event::NAMES)?;
    for shard in folder.shards()? {
        history::visit(folder, shard, |moment| {
            if !output.wants(moment.event.name()) {
                return Ok(ControlFlow::Continue(()));
            }
            for details in entries(moment) {
                let mut entry = json!({ "kind": moment.event.name(), "shard": shard, "record": moment.sequence });
                merge(&mut entry, job_and_runs(moment));
                merge(&mut entry, details);
                if output.print(if json { entry.to_string() } else { as_text(&entry) })?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    output.finish()
}

fn merge(entry: &mut Value, more: Value) {
    if let (Value::Object(entry), Value::Object(more)) = (entry, more) {
        entry.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
    }
}

fn as_text(entry: &Value) -> String {
    let mut line = format!("{}:{} {}", entry["shard"], entry["record"], entry["kind"].as_str().unwrap_or_default());
    let fields = entry.as_object().into_iter().flatten();
    for (name, value) in fields.filter(|(name, _)| !["kind", "shard", "record", "smtlib"].contains(&name.as_str())) {
        line.push_str(&format!(" {name}={}", printable(value.to_string())));
    }
    match entry["smtlib"].as_str() {
        // As a comment, the line does not stop a solver from reading what follows.
        Some(query) => format!("; {line}\n{}\n(reset)", printable_lines(query.trim_end())),
        None if entry["kind"] == "query" => format!("; {line}"),
        None => line,
    }
}

fn job_and_runs(Moment { event, before, .. }: &Moment) -> Value {
    let Some(job) = event.result_of() else { return json!({}) };
    let mut fields = json!({ "job": job.0 });
    if let Some(Job::Explore(unit) | Job::Lift(Lift { unit, .. })) = before.job(job) {
        merge(&mut fields, unit_fields(before, unit));
    }
    if event.run_count() > 0 {
        merge(&mut fields, json!({ "first_run": before.progress().counts().runs + 1, "runs": event.run_count() }));
    }
    fields
}

/// One entry for an event, except that each query of a record gets its own.
fn entries(Moment { event, before, .. }: &Moment) -> Vec<Value> {
    let job = event.result_of().and_then(|job| before.job(job));
    let texts = |texts: &[Vec<u8>]| Value::from_iter(texts.iter().map(printable));
    vec![match event {
        Event::Queried(queried) => return queried.queries.iter().map(|query| query_fields(before, query)).collect(),
        Event::Created(created) => {
            json!({ "program": printable(&created.program), "args": texts(&created.args), "clock": created.clock_seconds })
        }
        Event::Environment(environment) => json!({
            "variables": Value::from_iter(environment.variables.iter().map(|variable| printable(&variable.name))),
            "support": Value::from_iter(environment.support.iter().map(|file| printable(&file.path))),
            "cover": environment.cover,
            "skip": environment.skip,
            "allow_write": texts(&environment.allow_write),
            "allow_read": texts(&environment.allow_read),
            "allow_list": texts(&environment.allow_list),
            "unconfined": environment.unconfined,
            "focus": environment.focus,
            "changed_since": environment.change.as_ref().map(|change| &change.revision),
            "port": environment.port.as_ref().map(|port| match port {
                Port::Tcp(number) => json!(number),
                other => json!(other.to_string()),
            }),
            "reference": environment.reference.as_ref().map(|reference| json!({
                "option": reference.counterpart.option(),
                "program": printable(&reference.program),
                "args": texts(&reference.args),
                "compare": Value::from_iter(reference.compared.iter().map(|aspect| aspect.name())),
                "ignore": reference.ignored,
            })),
            "subject": environment.subject.name(),
            "call": environment.subject.calls(),
        }),
        Event::Started(started) => started_fields(started),
        Event::Mapped(build) => json!({
            "modules": Value::from_iter(build.modules.iter().map(|module| json!({
                "path": printable(&module.path),
                "hash": blake3::Hash::from(module.hash).to_string(),
                "functions": module.functions.len(),
            }))),
            "blocks": build.blocks(),
        }),
        Event::Arrived(arrived) => match &arrived.from {
            Arrival::Seed { name } => json!({ "test": before.progress().tests().len(), "seed": name }),
            Arrival::Afl { name } => json!({ "test": before.progress().tests().len(), "from_afl": name }),
            Arrival::Import { shard, .. } => json!({ "test": before.progress().tests().len(), "from_shard": shard }),
        },
        Event::Tokens(tokens) => json!({ "tokens": texts(&tokens.tokens) }),
        Event::Mix(mix) => json!({
            "operators": Value::from_iter(mix.operators.iter().map(|(number, weight)| json!({ "number": number, "weight": weight }))),
            "words": Value::from_iter(mix.words.iter().map(|list| texts(list))),
        }),
        Event::Issued(issued) => issued_fields(before, issued),
        Event::Surveyed(surveyed) => json!({
            "test": if let Some(Job::Survey(test)) = job { Some(test.0) } else { None },
            "endings": ending_counts(surveyed.endings.iter().map(|&ending| (ending, 1))),
            "edges": surveyed.known_edges.iter().count() + surveyed.new_edges.len(),
            "new_edges": surveyed.new_edges.len(),
            "micros": surveyed.micros,
            "start_up_steps": json_integer(surveyed.effort.start_up_steps),
            "later_steps": json_integer(surveyed.effort.later_steps),
            "denied": (!surveyed.denied.is_empty()).then_some(&surveyed.denied),
        }),
        Event::Mutated(mutated) => json!({
            "endings": ending_counts(mutated.ending_counts().chain(mutated.trimmings.iter().map(|one| (one.ending, 1)))),
            "digest": digest(&mutated.uneventful),
            "quick_runs": (mutated.quick.runs > 0).then_some(mutated.quick.runs),
            "inputs": (!mutated.rewrites.is_empty())
                .then(|| Value::from_iter(mutated.rewrites.iter().map(|rewrite| printable(&rewrite.bytes)))),
            "shortening_runs": (!mutated.trimmings.is_empty()).then_some(mutated.trimmings.len()),
            "find": mutated.find.as_deref().map(find_fields),
        }),
        Event::Pages(pages) => json!({ "pages": pages.pages.len() }),
        Event::Carved(carved) => {
            let test = if let Some(Job::Explore(unit)) = job { before.test(unit.test) } else { None };
            let parameters = test.iter().flat_map(|test| carved.parameters.iter().map(|one| parameter_name(test, one)));
            json!({ "pages": carved.pages.len(), "syscalls": carved.syscalls.len(), "parameters": Value::from_iter(parameters) })
        }
        Event::Explored(explored) => json!({
            "carved": explored.carved,
            "unit_runs": explored.unit_runs,
            "micros": explored.micros,
            "queries": explored.queries,
            "candidates": explored.candidates.len(),
            "work": json_integer(explored.work.symbolic.saturating_add(explored.work.fuzz)),
            "tokens": (!explored.tokens.is_empty()).then(|| texts(&explored.tokens)),
            "anatomies": (!explored.anatomies.is_empty()).then(|| {
                Value::from_iter(explored.anatomies.iter().map(|(test, anatomy)| anatomy_fields(before, *test, anatomy)))
            }),
            "dropped": tally_fields(&explored.dropped),
        }),
        Event::Lifted(lifted) => lift_fields(before, job, lifted),
        Event::Checked(checked) => json!({
            "test": if let Some(Job::Check(Check::Kept { test, .. })) = job { Some(test.0) } else { None },
            "checkers": checker_names(&checked.runs),
            "endings": ending_counts(checked.uneventful.and(checked.runs.iter().map(|run| run.ending))),
            "digest": digest(&checked.uneventful),
            "quick_runs": (checked.quick.runs > 0).then_some(checked.quick.runs),
            "failure": checked.caught.as_ref().map(|(_, symptom)| symptom.summary()),
        }),
        Event::Triaged(triaged) => json!({
            "id": triaged.symptom.as_ref().map(|symptom| symptom.id.to_string()),
            "summary": triaged.symptom.as_ref().map_or(no_alarm(job).into(), |symptom| symptom.summary()),
            "flaky": triaged.flaky,
        }),
        Event::Examined(examined) => json!({
            "test": if let Some(Job::Survey(test)) = job { Some(test.0) } else { None },
            "endings": ending_counts(examined.trials.iter().map(|trial| (trial.ending, 1))),
            "failure": examined.symptom.as_ref().map(|symptom| symptom.summary()),
        }),
        Event::Lost(lost) => json!({ "job": lost.job.0, "cause": lost.cause }),
        Event::Throttled(throttled) => json!({ "folder_bytes": throttled.folder_bytes }),
        Event::Tick(tick) => json!({ "elapsed_ms": tick.elapsed_ms, "blocks": before.progress().blocks() }),
        Event::Stopped(stopped) => json!({ "reason": stop_reason_name(stopped.reason) }),
        Event::Denied(denied) => {
            json!({ "job": denied.job.0, "operations": denied.operations, "alarm": denied.alarm.map(|id| id.to_string()) })
        }
        Event::Notified(notified) => json!({ "id": notified.alarm.to_string() }),
    }]
}

fn no_alarm(triage: Option<&Job>) -> &'static str {
    let is_difference = matches!(triage, Some(Job::Triage(suspect)) if suspect.symptom.failure.difference().is_some());
    if is_difference { "no steady difference: no alarm" } else { "only slow: no alarm" }
}

fn started_fields(started: &Started) -> Value {
    json!({
        "unix_seconds": started.unix_seconds,
        "seed": json_integer(started.policy.seed),
        "workers": started.workers,
        "system": match &started.policy.system {
            SystemGenerator::None => "none".into(),
            SystemGenerator::Mutator => "mutate".into(),
            SystemGenerator::Grammar(_) => "grammar".into(),
            SystemGenerator::Command(command) => format!("exec:{}", printable(&command.script)),
        },
        "sync": started.sync.as_ref().map(printable),
        "symbolic": started.policy.symbolic,
        "fuzz": started.policy.fuzz,
        "time_limit_ms": started.time_limit_ms,
        "run_limit": started.run_limit.map(json_integer),
    })
}

fn issued_fields(before: &Campaign, issued: &Issued) -> Value {
    let mut fields = json!({ "job": issued.id.0, "coverage": issued.coverage, "timeout_ms": issued.timeout_ms });
    let (work, details) = match issued.job.as_ref().or(before.job(issued.id)) {
        Some(Job::Survey(TestIndex(test))) => ("survey", json!({ "test": test })),
        Some(Job::Mutate(batch)) => {
            let follows = (batch.anatomies > 0).then_some(true);
            ("mutate", json!({ "test": batch.parent.0, "seed": json_integer(batch.seed), "follows_anatomy": follows }))
        }
        Some(Job::Explore(unit)) if unit.only_dissects() => ("dissect", json!({ "test": unit.test.0 })),
        Some(Job::Explore(unit)) => ("explore", unit_fields(before, unit)),
        Some(Job::Lift(lift)) => ("lift", unit_fields(before, &lift.unit)),
        Some(Job::Check(Check::Kept { test, .. })) => ("check", json!({ "test": test.0 })),
        Some(Job::Check(Check::Sample(batch))) => ("sample", json!({ "test": batch.parent.0 })),
        Some(Job::Check(Check::Canaries(batch))) => ("canaries", json!({ "test": batch.parent.0 })),
        Some(Job::Triage(suspect)) => ("triage", json!({ "suspect": suspect.symptom.summary() })),
        None => return fields,
    };
    fields["work"] = json!(work);
    merge(&mut fields, details);
    fields
}

fn unit_fields(before: &Campaign, unit: &Unit) -> Value {
    let (mapping, call) = match unit.mapping {
        Mapping::Match { call, .. } => ("match", Some(call)),
        Mapping::Exact => ("exact", None),
    };
    let share = (unit.share.count > 1).then(|| format!("{}/{}", unit.share.index, unit.share.count));
    let function = unit_name(before.build(), unit.mapping);
    json!({ "test": unit.test.0, "function": function, "call": call, "mapping": mapping, "share": share })
}

fn query_fields(before: &Campaign, query: &Query) -> Value {
    let model = query.model.iter().map(|(name, value)| (name, json_integer(*value)));
    json!({
        "goal": goal_name(before.build(), query.goal),
        "layer": layer_name(query.layer),
        "answer": answer_name(query.answer),
        "model": (!query.model.is_empty()).then(|| Value::from_iter(model)),
        "smtlib": query.text,
    })
}

fn lift_fields(before: &Campaign, job: Option<&Job>, lifted: &Lifted) -> Value {
    let mut fields = match &lifted.outcome {
        LiftOutcome::Ran { verdict, ending, checks, find } => json!({
            "checkers": (!checks.is_empty()).then(|| checker_names(checks)),
            "verdict": verdict_name(*verdict),
            "confirmed": *verdict == Verdict::Confirmed,
            "ending": ending_name(*ending),
            "find": find.as_deref().map(find_fields),
        }),
        LiftOutcome::Overtaken => json!({ "skipped": "another run reached the goal first" }),
        LiftOutcome::Unliftable => json!({ "skipped": "no test can hold the values" }),
    };
    if let Some(Job::Lift(lift)) = job
        && let (Some(candidate), Some(test)) = (lift.candidates.first(), before.test(lift.unit.test))
    {
        fields["goal"] = json!(goal_name(before.build(), candidate.goal));
        fields["by"] = json!(if candidate.finder == Finder::Fuzzer { "fuzzer" } else { "solver" });
        fields["values"] = candidate.assignments.iter().map(|assignment| assignment_name(&test, assignment)).collect();
    }
    fields
}

fn checker_names(runs: &[CheckRun]) -> Value {
    let name = |run: &CheckRun| match run.checker {
        Checker::Heap(Guard::After) => "after",
        Checker::Heap(Guard::Before) => "before",
        Checker::Oracle => "oracle",
        Checker::Leaks => "leaks",
    };
    runs.iter().map(name).collect()
}

fn find_fields(find: &Find) -> Value {
    let mut fields = json!({ "new_edges": find.new_edges.len() });
    merge(&mut fields, json!({ "failure": find.symptom.as_ref().map(|symptom| symptom.summary()) }));
    fields
}

fn tally_fields(tally: &Tally) -> Option<Value> {
    (!tally.is_empty()).then(|| tally.iter().map(|(reason, count)| (reason, json_integer(count))).collect())
}

fn digest(runs: &Uneventful) -> Option<String> {
    (runs.count() > 0).then(|| format!("{:016x}", runs.digest))
}

fn ending_counts(endings: impl Iterator<Item = (Ending, u64)>) -> Value {
    let mut counts: Vec<(Ending, u64)> = Vec::new();
    for (ending, runs) in endings {
        match counts.iter_mut().find(|(known, _)| *known == ending) {
            Some((_, count)) => *count += runs,
            None => counts.push((ending, runs)),
        }
    }
    counts.into_iter().map(|(ending, count)| (ending_name(ending), count)).collect()
}
