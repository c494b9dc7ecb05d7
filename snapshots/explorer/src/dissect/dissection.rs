//! A test's anatomy, with what only an exploration needs of the same runs.

use spandrel_context::{Context, Goal, Part, Span};
use spandrel_core::anatomy::{Anatomy, ViewOf};
use spandrel_core::random::Random;
use spandrel_core::structure::Unfolded;
use spandrel_core::system_test::SystemTest;
use spandrel_emulator::Decision;

use crate::Request;
use crate::findings::Findings;
use crate::frontier::other_way;
use crate::unit::{Lens, SYMBOLIC_BYTES, Unit};

/// A layer that holds another and no more than this besides has nothing of its own to solve.
const WRAPPING_BYTES: usize = 32;

pub(crate) struct Dissection {
    pub(crate) anatomy: Anatomy,
    pub(super) unfolded: Unfolded,
    pub(super) readings: Vec<Reading>,
}

/// Of a part, or of a layer in it.
pub(super) struct Reading {
    part: Part,
    layer: Option<usize>,
    decisions: Vec<Decision>,
    unknown_checksums: Vec<u64>,
}

impl Dissection {
    pub(crate) fn of(test: &SystemTest, anatomy: Anatomy) -> Self {
        Self { unfolded: Unfolded::new(test, &anatomy), anatomy, readings: Vec::new() }
    }

    pub(super) fn note(
        &mut self,
        part: Part,
        layer: Option<usize>,
        decisions: Vec<Decision>,
        unknown_checksums: Vec<u64>,
    ) {
        self.readings.push(Reading { part, layer, decisions, unknown_checksums });
    }

    fn unknown_checksums(&self, part: Part) -> &[u64] {
        let whole = self.readings.iter().find(|reading| (reading.part, reading.layer) == (part, None));
        whole.map_or(&[], |reading| &reading.unknown_checksums)
    }

    /// Whether input reaches the branch at this address.
    pub(crate) fn decides(&self, at: u64) -> bool {
        self.readings.iter().any(|reading| reading.decisions.binary_search_by_key(&at, |decision| decision.at).is_ok())
    }

    pub(crate) fn lens<'a>(&'a self, test: &'a SystemTest, view: usize) -> Option<Lens<'a>> {
        let (anatomy, unfolded, part) = (&self.anatomy, &self.unfolded, self.anatomy.part_of(view)?);
        Some(Lens { test, anatomy, unfolded, view, part, unknown_checksums: self.unknown_checksums(part) })
    }

    /// The first part that has something to repair.
    pub(crate) fn outermost(&self, unit: &Unit) -> Option<usize> {
        self.anatomy.views.iter().position(|view| match view.content {
            ViewOf::Part(part) => {
                (!unit.exact || unit.reads(part))
                    && !(view.fields.is_empty() && self.unknown_checksums(part).is_empty())
            }
            ViewOf::Layer { .. } => false,
        })
    }

    /// Up to `count` of them, each with the test that has it in the place of its part. The inner come first, and then
    /// those that reach a branch with a way still to take.
    pub(crate) fn some_layers(
        &self,
        request: &Request,
        unit: &Unit,
        count: usize,
        random: &mut Random,
    ) -> Vec<(usize, SystemTest)> {
        let is_wrapper = |view: usize| {
            let holds_all = |content| {
                matches!(content, ViewOf::Layer { outer, range, .. }
                if outer as usize == view && self.unfolded.view(view).is_some_and(|it| it.bytes().len() < range.len() as usize + WRAPPING_BYTES))
            };
            self.anatomy.views.iter().any(|other| holds_all(other.content))
        };
        let is_open = |view: usize| {
            let mut decisions = self.readings.iter().filter(|it| it.layer == Some(view)).flat_map(|it| &it.decisions);
            decisions.any(|decision| other_goal(unit.machine.context(), decision).is_some_and(request.is_wanted))
        };
        let mut layers: Vec<usize> = self.anatomy.layers().collect();
        layers.sort_by_cached_key(|&view| (is_wrapper(view), !is_open(view), random.bits()));
        let seen = |view: usize| {
            let (mut seen, part) = (request.test.clone(), self.anatomy.part_of(view).filter(|part| unit.reads(*part))?);
            *seen.part_mut(part)? = self.unfolded.view(view)?.bytes().to_vec();
            Some((view, seen))
        };
        layers.into_iter().filter_map(seen).take(count).collect()
    }

    /// Of each long part as `view` shows it, makes those bytes variables that reach a branch with a way still to take.
    pub(crate) fn prefer_open_branches(
        &self,
        unit: &mut Unit,
        view: Option<usize>,
        findings: &mut Findings,
        random: &mut Random,
    ) {
        let layer = view.filter(|&view| self.anatomy.layers().any(|layer| layer == view));
        let context = unit.machine.context();
        for reading in self.readings.iter().filter(|reading| reading.layer == layer) {
            if reading.decisions.iter().all(|decision| decision.range.end as usize <= SYMBOLIC_BYTES) {
                unit.prefer(reading.part, &[]);
                continue;
            }
            let mut decisions = reading.decisions.clone();
            decisions.sort_by_cached_key(|decision| {
                let is_open = other_goal(context, decision).is_some_and(|goal| findings.is_sought(goal));
                (!is_open, decision.taken.is_some(), random.bits())
            });
            let ranges: Vec<Span> = decisions.iter().take(SYMBOLIC_BYTES).map(|decision| decision.range).collect();
            unit.prefer(reading.part, &ranges);
        }
    }
}

fn other_goal(context: &Context, decision: &Decision) -> Option<Goal> {
    other_way(context, decision.at, decision.taken?).map(Goal::Edge)
}
