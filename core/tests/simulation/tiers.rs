//! When match mapping rests, given what the lifts of both tiers came to.

use spandrel_context::{Candidate, Finder, Goal};
use spandrel_core::events::{
    Environment, Explored, Find, Issued, Job, JobId, LiftOutcome, Lifted, Mapping, TestIndex, Unit, Verdict,
};
use spandrel_core::outcome::Ending;
use spandrel_core::partition::Shard;
use spandrel_core::system_test::SystemTest;

use crate::world::block;
use crate::{Simulation, every_generator};

/// More than match mapping may miss, and fewer than twice as many.
const MISSES: usize = 12;

impl Simulation {
    /// One carve, with a lift towards each of `blocks`.
    fn carve(&mut self, mapping: Mapping, blocks: &[usize], are_reached: bool) {
        let (job, test, share) = (JobId(self.campaign.progress().counts().contexts), TestIndex(0), Shard::ALONE);
        let unit = Unit { test, mapping, symbolic: true, fuzz: false, effort: 0, share, seed: 0 };
        self.record(Issued { id: job, job: Some(Job::Explore(unit)), coverage: 0, runs: 1, timeout_ms: 1 });
        let candidate =
            |&at: &usize| Candidate { goal: Goal::Edge(block(at)), assignments: Vec::new(), finder: Finder::Query(0) };
        self.record(Explored {
            job,
            carved: true,
            candidates: blocks.iter().map(candidate).collect(),
            ..Explored::default()
        });
        self.record(Issued { id: job, job: None, coverage: 0, runs: blocks.len() as u32, timeout_ms: 1 });
        for &at in blocks {
            let test = SystemTest { stdin: vec![at as u8], ..SystemTest::default() };
            let find = Find { test, new_edges: vec![block(at)], symptom: None, expected: None };
            let (verdict, find) =
                if are_reached { (Verdict::Confirmed, Some(find.into())) } else { (Verdict::GoalMissed, None) };
            let outcome = LiftOutcome::Ran { verdict, ending: Ending::Exited { code: 0 }, checks: Vec::new(), find };
            self.record(Lifted { job, outcome });
        }
    }
}

/// After a whole run that paid, and a call whose lifts towards `blocks` all missed.
fn rests(environment: Environment, blocks: &[usize]) -> bool {
    let mut simulation = Simulation::start(every_generator(0), 1, 0);
    simulation.record(environment);
    simulation.carve(Mapping::Exact, &[0], true);
    simulation.carve(Mapping::Match { function: block(0).target(), call: 0 }, blocks, false);
    !simulation.scheduler.hands_over_new_functions(&simulation.campaign)
}

#[test]
fn two_spellings_of_a_value_miss_only_once() {
    assert!(rests(Environment::default(), &Vec::from_iter(1..=MISSES)));
    assert!(!rests(Environment::default(), &Vec::from_iter((0..MISSES).map(|lift| 1 + lift / 2))));
}

#[test]
fn it_never_rests_under_a_focus() {
    let focused = Environment { focus: vec!["toy".into()], ..Environment::default() };
    assert!(!rests(focused, &Vec::from_iter(1..=MISSES)));
}
