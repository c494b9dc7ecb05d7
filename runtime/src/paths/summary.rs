//! What a search has come to, in words, in JSON and as an exit code.

use std::path::Path;

use serde_json::{Value, json};
use spandrel_context::{Criterion, Flaw, PathGoal, PathGoalKind};
use spandrel_core::paths::{GoalState, Search};

use crate::exit::Exit;
use crate::terminal::{self, printable};

/// Of each state but `Covered`.
const GOALS_SHOWN: usize = 10;
const STATES: [GoalState; 3] = [GoalState::Covered, GoalState::Infeasible, GoalState::Open];

pub(super) fn exit_code(search: &Search) -> Exit {
    match (search.summary().failures, search.reasons().is_empty()) {
        (1.., _) => Exit::Found,
        (0, true) => Exit::NothingFound,
        (0, false) => Exit::Inconclusive,
    }
}

pub(super) fn state_name(state: GoalState) -> &'static str {
    match state {
        GoalState::Covered => "covered",
        GoalState::Infeasible => "infeasible",
        GoalState::Open => "open",
    }
}

pub(super) fn goal_text(goal: &PathGoal) -> String {
    let file = Path::new(&goal.file).file_name().unwrap_or_default();
    format!("{}:{}: {}", file.display(), goal.line, goal.what)
}

/// The kinds of fault that "0 failures" does not rule out.
fn unchecked(search: &Search) -> Vec<&'static str> {
    let request = &search.started().request;
    let is_sanitized = request.flags.iter().any(|flag| flag == "-fsanitize=undefined");
    let name = |flaw| match flaw {
        Flaw::Overrun => Some("overruns within a struct"),
        Flaw::Leak => Some("leaks"),
        Flaw::Uninitialised => Some("reads of uninitialised memory"),
        _ if is_sanitized => None,
        Flaw::Overflow => Some("signed overflow"),
        Flaw::Shift => Some("bad shifts"),
        Flaw::Division => Some("faults that the compiler folds away"),
    };
    let mut kinds: Vec<_> =
        Flaw::ALL.into_iter().filter(|&flaw| !request.options.checks(flaw)).filter_map(name).collect();
    kinds.extend(request.options.has_goals().then_some("faults on the paths that were not walked"));
    kinds
}

/// How many goals of these kinds are in each of `STATES`.
fn tally(search: &Search, is_counted: impl Fn(PathGoalKind) -> bool) -> [usize; 3] {
    let count = |wanted, is_counted: &dyn Fn(PathGoalKind) -> bool| {
        search.goals().filter(|(goal, state)| *state == wanted && is_counted(goal.kind)).count()
    };
    let [covered, infeasible, open] = STATES.map(|wanted| count(wanted, &is_counted));
    // Most faults become goals only when they are found.
    let foreseen = count(GoalState::Covered, &|kind| kind == PathGoalKind::Fault);
    let found = (search.summary().failures as usize).saturating_sub(foreseen);
    [covered + if is_counted(PathGoalKind::Fault) { found } else { 0 }, infeasible, open]
}

pub(super) fn summary_json(search: &Search) -> Value {
    let (summary, reasons, options) = (search.summary(), search.reasons(), &search.started().request.options);
    let mut value = json!({
        "complete": reasons.is_empty(),
        "assumed": search.assumed(),
        "unchecked": unchecked(search),
        "paths": summary.paths,
        "failures": summary.failures,
        "paths_per_worker": summary.paths_per_worker,
    });
    let counts =
        |[covered, infeasible, open]: [usize; 3]| json!({ "covered": covered, "infeasible": infeasible, "open": open });
    if options.has_goals() {
        value["tests"] = summary.paths.into();
        value["goals"] = counts(tally(search, |_| true));
        for state in &STATES[1..] {
            value[state_name(*state)] = search.goals().filter(|it| it.1 == *state).map(|it| goal_text(it.0)).collect();
        }
    }
    if !options.guesses.is_empty() {
        value["guessed"] = options.guesses.clone().into();
    }
    if options.criterion == Criterion::Mcdc {
        value["conditions"] = counts(tally(search, |kind| kind == PathGoalKind::Condition));
    }
    if !reasons.is_empty() {
        value["reasons"] = reasons.into();
    }
    value
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn summary_lines(search: &Search) -> Vec<String> {
    let (summary, reasons, assumed) = (search.summary(), search.reasons(), search.assumed());
    let options = &search.started().request.options;
    let states = |noun: &str, [covered, infeasible, open]: [usize; 3]| {
        let all = counted((covered + infeasible + open) as u64, noun);
        format!("{all}: {covered} covered, {infeasible} infeasible, {open} open.")
    };
    let verdict = match (reasons.is_empty(), assumed.is_empty(), options.has_goals()) {
        (true, true, false) => "Complete: every other path is infeasible.",
        (true, true, true) => "Complete.",
        (true, false, false) => "No other path is feasible, assuming that:",
        (true, false, true) => "No goal is left, assuming that:",
        (false, ..) => "Incomplete:",
    };
    let tests = counted(summary.paths, if options.has_goals() { "test" } else { "path" });
    let mut sentences = vec![format!("{}: {tests}, {}.", options.function, counted(summary.failures, "failure"))];
    sentences.extend(options.has_goals().then(|| states("goal", tally(search, |_| true))));
    let mut lines = vec![format!("{} {verdict}", sentences.join(" "))];
    lines.extend(reasons.iter().map(|reason| format!("  {reason}")));
    lines.extend((!reasons.is_empty() && !assumed.is_empty()).then(|| "It was assumed that:".into()));
    lines.extend(assumed.iter().map(|assumption| format!("  {assumption}")));
    if options.criterion == Criterion::Mcdc {
        lines.push(format!("MC/DC of {}", states("condition", tally(search, |kind| kind == PathGoalKind::Condition))));
    }
    for (state, title) in [(GoalState::Infeasible, "Infeasible:"), (GoalState::Open, "Open:")] {
        let goals: Vec<_> = search.goals().filter(|it| it.1 == state).map(|it| goal_text(it.0)).collect();
        lines.extend((!goals.is_empty()).then(|| title.into()));
        lines.extend(goals.iter().take(GOALS_SHOWN).map(|goal| format!("  {goal}")));
        lines.extend((goals.len() > GOALS_SHOWN).then(|| format!("  and {} more", goals.len() - GOALS_SHOWN)));
    }
    if !options.guesses.is_empty() {
        lines.push(format!("Guessed: {}", options.guesses.join(" ")));
    }
    let unchecked = unchecked(search);
    lines.extend((!unchecked.is_empty()).then(|| format!("Not looked for: {}.", unchecked.join(", "))));
    lines
}

pub(super) fn print_summary(search: &Search) {
    summary_lines(search).iter().for_each(|line| terminal::result(printable(line)));
}
