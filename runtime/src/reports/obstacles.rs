//! Why a branch that runs have come to has never gone one of its ways.

use std::collections::{BTreeMap, BTreeSet};

use spandrel_context::{Answer, Edge, Goal, Site};
use spandrel_core::events::{Event, Job, LiftOutcome, Mapped, Mapping};

use crate::campaign::history::Moment;
use crate::names::verdict_name;

/// In the order of how far an attempt got. The furthest is the one to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    Unexplored,
    Independent,
    Infeasible,
    GaveUp,
    LiftFailed,
}

impl Obstacle {
    pub(super) const ALL: [Self; 5] =
        [Self::LiftFailed, Self::GaveUp, Self::Infeasible, Self::Independent, Self::Unexplored];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Unexplored => "not explored yet",
            Self::Independent => "never depends on input",
            Self::Infeasible => "infeasible here",
            Self::GaveUp => "solver gave up",
            Self::LiftFailed => "lift failed",
        }
    }

    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Unexplored => "No exploration has got this far. Resume, or focus on the function.",
            Self::Independent => {
                "No exploration saw input reach the condition. It may test for an error, or need an option, a file or \
                 a variable that no seed has."
            }
            Self::Infeasible => "No input takes it on the paths that were tried. Another way into the function may.",
            Self::GaveUp => "The condition was too hard, as a hash is. A seed or a dictionary word can get past it.",
            Self::LiftFailed => {
                "Values for it were found, but no real run with them took it. A seed that does helps most."
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Obstacles {
    /// Each with a detail, or none.
    met: BTreeMap<Edge, (Obstacle, &'static str)>,
    /// Functions that the solver has been through, each with whether it ever had a parameter.
    functions: BTreeSet<(Site, bool)>,
}

impl Obstacles {
    pub(super) fn observe(&mut self, Moment { event, before, .. }: &Moment) {
        match (event, event.result_of().and_then(|job| before.job(job))) {
            (Event::Queried(queried), _) => {
                for query in &queried.queries {
                    let met = match query.answer {
                        Answer::Infeasible => (Obstacle::Infeasible, ""),
                        Answer::Unknown => (Obstacle::GaveUp, ""),
                        Answer::Satisfiable => (Obstacle::Infeasible, "a solution did not hold when the unit ran it"),
                    };
                    self.meet(query.goal, met);
                }
            }
            (Event::Explored(explored), Some(Job::Explore(unit))) if explored.carved && unit.symbolic => {
                explored.candidates.iter().for_each(|one| self.meet(one.goal, (Obstacle::LiftFailed, "")));
                for &(edge, depends) in &explored.passed {
                    let lost =
                        (Obstacle::GaveUp, "input reaches it, but through too much work to keep as an expression");
                    self.meet(Goal::Edge(edge), if depends { lost } else { (Obstacle::Independent, "") });
                }
                if let (Mapping::Match { function, .. }, false) = (unit.mapping, explored.cut_short) {
                    self.functions.insert((function, explored.parameters > 0));
                }
            }
            (Event::Lifted(lifted), Some(Job::Lift(lift))) => {
                let detail = match lifted.outcome {
                    LiftOutcome::Ran { verdict, .. } => verdict_name(verdict),
                    LiftOutcome::Unliftable => "no test can hold the values",
                    LiftOutcome::Overtaken => return,
                };
                lift.candidates.first().into_iter().for_each(|one| self.meet(one.goal, (Obstacle::LiftFailed, detail)));
            }
            _ => {}
        }
    }

    fn meet(&mut self, goal: Goal, met: (Obstacle, &'static str)) {
        if let Goal::Edge(edge) = goal {
            let furthest = self.met.entry(edge).or_insert(met);
            *furthest = met.max(*furthest);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.met.into_iter().for_each(|(edge, met)| self.meet(Goal::Edge(edge), met));
        self.functions.extend(other.functions);
    }

    /// What has kept runs from taking `open`.
    pub(super) fn before(&self, open: Edge, build: &Mapped) -> (Obstacle, &'static str) {
        let lifted = self.met.get(&Edge::block(open.target())).filter(|met| met.0 == Obstacle::LiftFailed);
        let met = self.met.get(&open).max(lifted).copied();
        let function = build.function_at(open.source()).map(|(start, _)| start);
        let was_explored = |with_input| function.is_some_and(|start| self.functions.contains(&(start, with_input)));
        met.unwrap_or(match was_explored(true) {
            true => (Obstacle::Independent, ""),
            false if was_explored(false) => (Obstacle::Independent, "no input was found in what the function is given"),
            false => (Obstacle::Unexplored, ""),
        })
    }
}
