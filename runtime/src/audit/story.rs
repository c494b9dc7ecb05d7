//! Where an alarm came from: each step from a seed to the failing test.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{Context, Result};
use spandrel_context::{Finder, Query};
use spandrel_core::events::{Arrival, Event, Job, JobId, Lift, LiftOutcome, Mapping, SystemGenerator, TestIndex};
use spandrel_core::state::{Alarm, Campaign, Origin};
use spandrel_core::system_test::SystemTest;

use super::conditions;
use crate::campaign::history::{self, Moment};
use crate::campaign::outputs::command_line;
use crate::folder::{Folder, test_name};
use crate::names::{
    answer_name, assignment_name, changes, ending_name, goal_name, layer_name, unit_name, verdict_name,
};
use crate::terminal::{excerpt, printable};

/// To fit a screen. `log` has everything.
const QUERY_CONDITIONS: usize = 4;
const LINE_CHARACTERS: usize = 150;
const VALUES: usize = 4;
const COMMAND_BYTES: usize = 40;
/// A test can pass between shards only so often before one of them is its finder.
const MAX_HANDOVERS: usize = 4096;

/// A heading and its details.
pub(crate) type Step = Vec<String>;

/// The steps from the seed on. `campaign` is the final state of the shard that raised the alarm.
pub(crate) fn tell(folder: &Folder, campaign: &Campaign, alarm: &Alarm) -> Result<Vec<Step>> {
    let (mut steps, mut found, mut root) = tell_within(folder, campaign, alarm.origin)?;
    let shortening = found.take().map(|found| changes(&found, &alarm.test)).unwrap_or_default();
    let mut imported = root_import(campaign, root);
    for _ in 0..MAX_HANDOVERS {
        let Some((shard, test)) = imported.take() else { break };
        // The other shard's journal may be gone, or it may not have kept the test itself.
        let Ok(source) = history::load(folder, shard).map(|history| history.campaign) else { break };
        let Some(index) = source.progress().tests().position(|kept| kept == test) else { break };
        let earlier;
        (earlier, _, root) = tell_within(folder, &source, source.progress().origins()[index])?;
        steps.splice(0..0, earlier);
        imported = root_import(&source, root);
    }
    if !shortening.is_empty() {
        steps.push(vec![clipped(format!("shortened: {}", shortening.join("; ")))]);
    }
    Ok(steps)
}

fn root_import(campaign: &Campaign, root: Origin) -> Option<(u32, SystemTest)> {
    let Origin::Import { shard, test } = root else { return None };
    Some((shard, campaign.test(test)?))
}

/// The steps that one shard took, the test that they end in, and the origin that they begin with.
fn tell_within(folder: &Folder, campaign: &Campaign, last: Origin) -> Result<(Vec<Step>, Option<SystemTest>, Origin)> {
    let mut chain = vec![last];
    while let Some(parent) = chain.last().and_then(|origin| origin.parent()) {
        chain.push(campaign.progress().origins()[parent.0 as usize]);
    }
    let root = chain[chain.len() - 1];
    let shard = campaign.stretch().policy.shard.index;
    let (mut steps, mut test) = (Vec::new(), None);
    let mut queries: BTreeMap<JobId, Vec<Query>> = BTreeMap::new();
    history::visit(folder, shard, |moment| {
        if let Event::Queried(queried) = moment.event {
            queries.retain(|job, _| moment.before.job(*job).is_some());
            queries.insert(queried.job, queried.queries.clone());
        }
        let Some(origin) = chain.last() else { return Ok(ControlFlow::Break(())) };
        if let Some((step, made)) = step_at(moment, *origin, shard, &queries) {
            steps.push(step.into_iter().map(clipped).collect());
            test = Some(made);
            chain.pop();
        }
        Ok(ControlFlow::Continue(()))
    })?;
    chain.is_empty().then_some((steps, test, root)).context("the journal lacks a step of the alarm's history")
}

/// The step, if this is the record in which `origin`'s test came to be.
fn step_at(
    Moment { event, before, .. }: &Moment,
    origin: Origin,
    shard: u32,
    queries: &BTreeMap<JobId, Vec<Query>>,
) -> Option<(Step, SystemTest)> {
    let is_next = |test: TestIndex| test.0 as usize == before.progress().tests().len();
    let is_last_of = |runs: usize, run: u64| runs > 0 && before.progress().counts().runs + runs as u64 == run;
    match (origin, event) {
        (Origin::Seed(test) | Origin::Afl(test) | Origin::Import { test, .. }, Event::Arrived(arrived))
            if is_next(test) =>
        {
            let heading = match &arrived.from {
                Arrival::Seed { name } => format!("seed {}: {}", printable(name), command_line(before, &arrived.test)),
                Arrival::Afl { name } => format!("imported from AFL++: {}", printable(name)),
                Arrival::Import { shard: source, .. } => format!("shard {shard} imports the test from shard {source}"),
            };
            Some((vec![heading], arrived.test.clone()))
        }
        (Origin::Mutant { parent, run }, Event::Mutated(mutated)) if is_last_of(mutated.mutants(), run) => {
            let mutant = &mutated.find.as_ref()?.test;
            let what = changes(&before.test(parent)?, mutant).join("; ");
            let how = match &before.stretch().policy.system {
                SystemGenerator::Grammar(_) => "a sentence of the grammar, in".into(),
                SystemGenerator::Command(command) => format!("{} on", excerpt(&command.script, COMMAND_BYTES)),
                SystemGenerator::Mutator | SystemGenerator::None => "mutation of".into(),
            };
            let shortened = if mutated.trimmings.iter().any(|trimming| trimming.kept) { ", shortened" } else { "" };
            Some((vec![format!("run {run}: {how} {}{shortened}: {what}", test_name(shard, parent))], mutant.clone()))
        }
        (Origin::Mutant { parent, run }, Event::Checked(checked)) if is_last_of(event.run_count(), run) => {
            let (mutant, _) = checked.caught.as_ref()?;
            let what = changes(&before.test(parent)?, mutant).join("; ");
            Some((vec![format!("run {run}: checked mutation of {}: {what}", test_name(shard, parent))], mutant.clone()))
        }
        (Origin::Lift { run, .. }, Event::Lifted(lifted)) if is_last_of(event.run_count(), run) => {
            let (Job::Lift(lift), LiftOutcome::Ran { verdict, ending, find, .. }) =
                (before.job(lifted.job)?, &lifted.outcome)
            else {
                return None;
            };
            let mut step = lift_step(before, lift, run, shard, queries.get(&lifted.job))?;
            step.push(format!("verdict: {} ({})", verdict_name(*verdict), ending_name(*ending)));
            Some((step, find.as_ref()?.test.clone()))
        }
        _ => None,
    }
}

fn lift_step(before: &Campaign, lift: &Lift, run: u64, shard: u32, queries: Option<&Vec<Query>>) -> Option<Step> {
    let (candidate, parent) = (lift.candidates.first()?, &before.test(lift.unit.test)?);
    let carved = match lift.unit.mapping {
        Mapping::Match { call, .. } => format!("call {call} of {}", unit_name(before.build(), lift.unit.mapping)),
        Mapping::Exact => unit_name(before.build(), lift.unit.mapping),
    };
    let mut step = vec![
        format!("run {run}: lift from {}, carved in {}", printable(carved), test_name(shard, lift.unit.test)),
        format!("goal: {}", printable(goal_name(before.build(), candidate.goal))),
    ];
    let parameters = candidate.assignments.iter().map(|one| format!("parameter: {}", assignment_name(parent, one)));
    step.extend(parameters.take(VALUES));
    step.extend(
        (candidate.assignments.len() > VALUES).then(|| format!("and {} more", candidate.assignments.len() - VALUES)),
    );
    match candidate.finder {
        Finder::Guess => step.push("found by changing a length".into()),
        Finder::Fuzzer => step.push("found by the unit fuzzer".into()),
        Finder::Query(index) => {
            step.extend(queries.and_then(|all| all.get(index as usize)).into_iter().flat_map(query_lines))
        }
    }
    Some(step)
}

/// The end of a query holds its goal.
fn query_lines(query: &Query) -> Vec<String> {
    let conditions = conditions::of(query.text.as_deref().unwrap_or_default());
    let shown = conditions[conditions.len().saturating_sub(QUERY_CONDITIONS)..].join(" ");
    let elision = if conditions.len() > QUERY_CONDITIONS { "... " } else { "" };
    let model: Vec<_> = query.model.iter().map(|(name, value)| format!("{}={value:#x}", printable(name))).collect();
    vec![
        format!("query: {elision}{}", printable(shown)),
        format!("model ({} by {}): {}", answer_name(query.answer), layer_name(query.layer), model.join(" ")),
    ]
}

fn clipped(line: String) -> String {
    match line.char_indices().nth(LINE_CHARACTERS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
