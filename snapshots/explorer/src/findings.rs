//! What an exploration has reached so far, and the candidates that it has for the lifter.

use spandrel_context::{Attempt, Candidate, Edge, Finder, Goal};
use spandrel_core::lift;
use spandrel_core::partition::Shard;

use crate::shorten::{is_long, shorten};
use crate::unit::{Edits, Run, Unit};
use crate::{Budget, Exploration, FastMap, Request};

const MAX_TOKENS: usize = 256;
const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 2..=64;
/// Each further turn of a loop is progress up to here, as when a keyword is compared byte by byte. Then each doubling is.
const COUNTED_TURNS: u32 = 48;

/// How a run compares with all runs before it, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    None,
    MoreTurns,
    /// An edge that is new to this exploration, but not to the campaign.
    OtherEdge,
    Goal(Goal),
}

struct Find {
    edits: Edits,
    /// If it is still to be shortened: the wanted edges that it must keep taking.
    news: Option<Vec<Edge>>,
    goal: Goal,
    finder: Finder,
}

pub(crate) struct Findings<'a> {
    request: Request<'a>,
    /// Whether each goal that was asked about is wanted and not yet reached.
    open: FastMap<Goal, bool>,
    most_turns: FastMap<Edge, u32>,
    handed_over: Vec<Edge>,
    finds: Vec<Find>,
    /// The inputs that reached a goal, for the fuzzer to go on from.
    pub(crate) interesting: Vec<Edits>,
    pub(crate) exploration: Exploration,
}

impl<'a> Findings<'a> {
    pub(crate) fn new(request: &Request<'a>) -> Self {
        Self {
            request: *request,
            open: FastMap::default(),
            most_turns: FastMap::default(),
            handed_over: Vec::new(),
            finds: Vec::new(),
            interesting: Vec::new(),
            exploration: Exploration::default(),
        }
    }

    pub(crate) fn is_sought(&mut self, goal: Goal) -> bool {
        *self.open.entry(goal).or_insert_with(|| (self.request.is_wanted)(goal))
    }

    pub(crate) fn share(&self) -> Shard {
        self.request.share
    }

    pub(crate) fn effort(&self) -> u8 {
        self.request.effort
    }

    /// Leaves the goal to another job.
    pub(crate) fn cede(&mut self, goal: Goal) {
        self.open.insert(goal, false);
    }

    pub(crate) fn is_due(&self, attempt: Attempt) -> bool {
        (self.request.is_due)(attempt)
    }

    pub(crate) fn was_taken(&self, edge: Edge) -> bool {
        self.most_turns.contains_key(&edge)
    }

    /// Whether reaching it is news.
    fn close(&mut self, goal: Goal) -> bool {
        self.open.insert(goal, false).unwrap_or_else(|| (self.request.is_wanted)(goal))
    }

    /// Of the goals that the run reached first, a fault counts most, then `aim`, then the earliest.
    pub(crate) fn record(&mut self, run: &Run, aim: Option<Goal>) -> Progress {
        let (mut progress, mut reached) = (Progress::None, None);
        for &(edge, turns) in &run.edges {
            let level = if turns > COUNTED_TURNS { COUNTED_TURNS + turns.ilog2() } else { turns };
            let most = self.most_turns.entry(edge).or_default();
            let before = std::mem::replace(most, level.max(*most));
            if before == 0 {
                progress = Progress::OtherEdge;
                self.handed_over.extend((self.request.is_handed_over)(edge).then_some(edge));
                let goal = Goal::Edge(edge);
                if self.close(goal) && (reached.is_none() || aim == Some(goal)) {
                    reached = Some(goal);
                }
            } else if level > before {
                progress = progress.max(Progress::MoreTurns);
            }
        }
        run.fault.filter(|&fault| self.close(fault)).or(reached).map_or(progress, Progress::Goal)
    }

    /// Whether this exploration should go on from a run that it has recorded.
    pub(crate) fn may_go_on(&self, run: &Run) -> bool {
        let is_handed_over = |edge: &Edge| run.edges.iter().any(|(taken, _)| taken == edge);
        run.fault.is_none() && !run.ran_out && !self.handed_over.iter().any(is_handed_over)
    }

    pub(crate) fn add_candidate(&mut self, unit: &Unit, edits: &Edits, run: &Run, goal: Goal, finder: Finder) {
        if unit.assignments(edits).is_empty() {
            return;
        }
        // A fault's test is shortened when it becomes an alarm.
        let news = (matches!(goal, Goal::Edge(_)) && is_long(edits)).then(|| {
            let edges = run.edges.iter().map(|(edge, _)| *edge);
            edges.filter(|&edge| (self.request.is_wanted)(Goal::Edge(edge))).collect()
        });
        self.finds.push(Find { edits: edits.clone(), news, goal, finder });
        self.interesting.extend(self.may_go_on(run).then(|| edits.clone()));
    }

    /// Makes candidates of the finds so far. That takes runs, so it waits until a generator has ended.
    pub(crate) fn make_candidates(&mut self, unit: &mut Unit) {
        let limit = Budget::most(self.request.patience) / 2;
        for Find { mut edits, news, goal, finder } in std::mem::take(&mut self.finds) {
            if let Some(news) = news {
                edits = shorten(unit, edits, &news, limit);
            }
            let assignments = unit.repaired_assignments(&edits, limit);
            let spellings = lift::spellings(self.request.test, assignments).into_iter();
            self.exploration.candidates.extend(spellings.map(|assignments| Candidate { goal, assignments, finder }));
        }
    }

    pub(crate) fn add_token(&mut self, token: &[u8]) {
        let tokens = &mut self.exploration.tokens;
        if TOKEN_LENGTHS.contains(&token.len()) && tokens.len() < MAX_TOKENS && !tokens.iter().any(|old| old == token) {
            tokens.push(token.to_vec());
        }
    }

    pub(crate) fn finish(mut self, mut unit: Unit) -> Exploration {
        self.exploration.tally.merge(&unit.tally);
        self.exploration.tally.merge(&unit.machine.take_tally());
        let mut resisted = std::mem::take(&mut self.exploration.resisted);
        resisted.retain(|attempt| self.is_sought(attempt.goal));
        resisted.sort_unstable();
        resisted.dedup();
        let context = unit.machine.context();
        let touched = unit.machine.touched_pages().into_iter().filter(|&page| context.region(page).is_some());
        Exploration { unit_runs: unit.runs, resisted, touched: touched.collect(), ..self.exploration }
    }
}
