//! When each edge was first taken, and by whose test.

use std::collections::BTreeMap;

use spandrel_context::Edge;
use spandrel_core::events::TestIndex;
use spandrel_core::state::{Campaign, Generator, Origin};

use crate::names::generator_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Earner {
    Seeds,
    Generator(Generator),
    /// Another shard or another tool.
    Import,
}

impl Earner {
    pub(super) fn all() -> impl Iterator<Item = Earner> {
        [Earner::Seeds].into_iter().chain(Generator::ALL.map(Earner::Generator)).chain([Earner::Import])
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Earner::Seeds => "seeds",
            Earner::Generator(generator) => generator_name(generator),
            Earner::Import => "imports",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Discovery {
    pub elapsed_ms: u64,
    pub earner: Earner,
}

#[derive(Default)]
pub(super) struct Timeline {
    pub discoveries: BTreeMap<Edge, Discovery>,
    pub elapsed_ms: u64,
}

impl Timeline {
    /// The earliest shard gets the credit, but never one that only imported the test.
    pub(super) fn add(&mut self, mut recorder: Recorder, campaign: &Campaign) {
        recorder.observe(campaign);
        self.elapsed_ms = self.elapsed_ms.max(campaign.elapsed_ms());
        let rank = |discovery: &Discovery| (discovery.earner == Earner::Import, discovery.elapsed_ms);
        for (edge, (runs, earner)) in campaign.progress().edges().iter().zip(&recorder.edges) {
            let discovery = Discovery { elapsed_ms: recorder.time_of(*runs), earner: *earner };
            let first = self.discoveries.entry(*edge).or_insert(discovery);
            if rank(&discovery) < rank(first) {
                *first = discovery;
            }
        }
    }
}

/// Follows one shard's state from record to record.
#[derive(Default)]
pub(super) struct Recorder {
    /// By edge number: how many runs had been made, and who earned it.
    edges: Vec<(u64, Earner)>,
    /// By test.
    makers: Vec<Earner>,
    credits: [u64; Generator::ALL.len()],
    /// Runs and running time at each tick.
    ticks: Vec<(u64, u64)>,
}

impl Recorder {
    pub(super) fn observe(&mut self, campaign: &Campaign) {
        let (progress, runs) = (campaign.progress(), campaign.progress().counts().runs);
        if campaign.elapsed_ms() > self.ticks.last().map_or(0, |(_, elapsed_ms)| *elapsed_ms) {
            self.ticks.push((runs, campaign.elapsed_ms()));
        }
        let credits = Generator::ALL.map(|generator| progress.edges_found_by(generator));
        let credited = Generator::ALL.into_iter().find(|one| credits[*one as usize] > self.credits[*one as usize]);
        let credited = credited.map(Earner::Generator);
        self.credits = credits;
        let arrival = |origin: &Origin| if matches!(origin, Origin::Seed(_)) { Earner::Seeds } else { Earner::Import };
        let kept = &progress.origins()[self.makers.len()..];
        self.makers.extend(kept.iter().map(|origin| credited.unwrap_or(arrival(origin))));
        // A new build begins with no edges.
        self.edges.truncate(progress.edges().len());
        if self.edges.len() < progress.edges().len() {
            // If no test came with the edges, a survey has found them in one that was already kept.
            let number = self.edges.len() as u32;
            let surveyed = || {
                let mut tests = (0..).map(TestIndex).zip(&self.makers);
                tests.find(|(test, _)| progress.coverage_of(*test).contains(number)).map(|(_, maker)| *maker)
            };
            let earner = credited.or(kept.first().map(arrival)).or_else(surveyed).unwrap_or(Earner::Seeds);
            self.edges.resize(progress.edges().len(), (runs, earner));
        }
    }

    /// The journal is dated once a second. In between, runs are taken to be evenly spaced.
    fn time_of(&self, runs: u64) -> u64 {
        let next = self.ticks.partition_point(|(runs_then, _)| *runs_then < runs);
        let (runs_before, before) = self.ticks[..next].last().copied().unwrap_or_default();
        let Some((runs_after, after)) = self.ticks.get(next) else { return before };
        before + (after - before).saturating_mul(runs - runs_before) / (runs_after - runs_before).max(1)
    }
}
