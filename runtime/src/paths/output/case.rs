//! A test with its name and its purpose.

use spandrel_context::{PathEnding, PathGoal, PathGoalKind, PathTest};

use super::view::{View, cause};
use crate::paths::summary::goal_text;

pub(in crate::paths) struct Case {
    /// From 0.
    pub(super) number: u64,
    /// A C identifier, if the function's name is one.
    pub(in crate::paths) name: String,
    /// The goals that would be lost without it, its fault among them.
    pub(in crate::paths) goals: Vec<String>,
    /// What goes wrong, and where.
    pub(in crate::paths) failure: Option<String>,
    pub(in crate::paths) test: PathTest,
}

impl Case {
    pub(super) fn new(view: &View, number: u64, test: PathTest, goals: &[PathGoal]) -> Self {
        let (source, has_goals) = (test.ending.offset().and_then(|it| view.line(it)), view.plan.options.has_goals());
        let weightiest = goals.iter().max_by_key(|goal| goal.kind == PathGoalKind::Condition);
        let purpose = match (&source, weightiest) {
            (Some(source), _) => {
                format!("_{}_at_{}", if test.ending.is_failure() { "fails" } else { "halts" }, source.line)
            }
            _ if test.ending == PathEnding::Rejected => "_is_rejected".into(),
            (_, Some(goal)) if goal.kind == PathGoalKind::Condition => format!("_condition_at_{}", goal.line),
            (_, Some(goal)) if goal.kind == PathGoalKind::Branch => format!("_branch_at_{}", goal.line),
            _ => String::new(),
        };
        let name = format!("{}_{}{purpose}", view.plan.call.function.name, number + 1);
        let others = goals.iter().filter(|goal| goal.kind != PathGoalKind::Fault);
        let mut texts: Vec<String> = others.map(goal_text).collect();
        let failure = test.ending.is_failure().then(|| {
            let (file, line) = source.map_or_else(Default::default, |source| (source.file, source.line));
            let place = if line == 0 { String::new() } else { format!(" at {file}:{line}") };
            let fault = PathGoal { kind: PathGoalKind::Fault, file, line, what: cause(test.ending).into() };
            texts.splice(..0, has_goals.then(|| if line == 0 { fault.what.clone() } else { goal_text(&fault) }));
            format!("{}{place}", fault.what)
        });
        Self { number, name, goals: texts, failure, test }
    }
}
