//! Mutants of one view of a test: edits of its nodes, and the ordinary edits within one of them.

use alloc::vec::Vec;
use spandrel_context::{Part, Span};

use super::donors::Donors;
use super::draft::Draft;
use super::nodes::{Edit, Grafter};
use super::unfolded::{Folded, Unfolded};
use crate::anatomy::{Anatomy, Relation, ViewOf};
use crate::events::TestIndex;
use crate::format::v1::mutator::{MAX_GROWN_CONTENT_BYTES, MAX_GROWN_STRING_BYTES, Mutator, Sources};
use crate::format::v1::{limits, random::Random};
use crate::system_test::SystemTest;

/// How many other tests lend their nodes to a batch.
const DONORS: usize = 12;
const MAX_ATTEMPTS: usize = 4;
/// The ordinary mutator gets nowhere in a layer.
const LAYER_WEIGHT: usize = 2;

/// What the mutants of one batch share.
pub struct StructureMutator {
    edits: Vec<(usize, Edit)>,
    parent: Unfolded,
    /// The parent's views that may vary, with their weights.
    views: Vec<(usize, usize)>,
    donors: Donors,
}

impl StructureMutator {
    pub(in crate::format) fn with_edits(
        edits: Vec<(usize, Edit)>,
        (test, anatomy): (&SystemTest, &Anatomy),
        others: &[(TestIndex, Anatomy)],
        sources: &Sources,
        random: &mut Random,
    ) -> Self {
        let parent = Unfolded::new(test, anatomy);
        let mut donors = Donors::default();
        donors.add(&parent);
        for (other, anatomy) in (0..DONORS).filter_map(|_| random.pick(others)) {
            if let Some(other) = sources.donors.get(other.0 as usize) {
                donors.add(&Unfolded::new(other, anatomy));
            }
        }
        donors.sort();
        let varying = test.varying_parts(sources.vary);
        let views = parent.views().iter().enumerate();
        let views = views.filter(|(index, _)| anatomy.part_of(*index).is_some_and(|part| varying.contains(&part)));
        let weight = |content: &ViewOf| if let ViewOf::Part(_) = content { 1 } else { LAYER_WEIGHT };
        Self { views: views.map(|(index, (content, _))| (weight(content), index)).collect(), edits, parent, donors }
    }

    pub fn mutate(&self, mutator: &Mutator, parent: &SystemTest, sources: &Sources, random: &mut Random) -> SystemTest {
        let mut test = parent.clone();
        for _ in 0..MAX_ATTEMPTS {
            let Some(view) = random.weighted(&self.views) else { break };
            let draft = self.edited(view, mutator, parent, sources, random);
            let Folded { part, mut bytes, .. } = self.parent.fold(view, draft);
            let is_string = matches!(part, Part::Arg(_) | Part::Env(_));
            if is_string {
                bytes.retain(|&byte| byte != 0);
            }
            let Some(old) = test.part_mut(part) else { break };
            let room = if is_string { old.len().max(MAX_GROWN_STRING_BYTES) } else { limits::TEST_BYTES };
            if *old != bytes && bytes.len() <= room && parent.size() - old.len() + bytes.len() <= limits::TEST_BYTES {
                *old = bytes;
                return test;
            }
        }
        mutator.mutate(parent, sources, random)
    }

    fn edited(
        &self,
        view: usize,
        mutator: &Mutator,
        parent: &SystemTest,
        sources: &Sources,
        random: &mut Random,
    ) -> Draft {
        let mut draft = self.parent.views()[view].1.clone();
        let limit =
            draft.bytes.len() + MAX_GROWN_CONTENT_BYTES.min(sources.longest as usize).saturating_sub(parent.size());
        for _ in 0..[1, 1, 1, 2, 2, 4][random.below(6)] {
            let edit = random.weighted(&self.edits).filter(|_| random.one_in(2));
            if edit
                .and_then(|edit| edit(&mut Grafter { draft: &mut draft, limit, donors: &self.donors, random }))
                .is_some()
            {
                continue;
            }
            let mut window = window(&draft, random);
            let (old, is_whole) = (window.range(), window.len() as usize == draft.bytes.len());
            let mut bytes = draft.bytes[old.clone()].to_vec();
            let room = limit.saturating_sub(draft.bytes.len());
            mutator.edit_window(&mut bytes, room, (parent, sources), random, &mut |range, length| {
                let [start, end] = [range.start, range.end].map(|at| window.start + at as u32);
                draft.follow(Span { start, end }, length as u32, (!is_whole).then_some(window));
                window.end = window.end - (end - start) + length as u32;
            });
            draft.bytes.splice(old, bytes);
        }
        draft
    }
}

/// An edit within a node, or within what a length governs, crosses no border of it.
fn window(draft: &Draft, random: &mut Random) -> Span {
    let inner = match random.below(3) {
        0 => random.pick(&draft.nodes).map(|node| node.range),
        1 => random.pick(&draft.fields).filter(|one| one.field.relation != Relation::Offset).map(|one| one.field.range),
        _ => None,
    };
    inner.unwrap_or((0..draft.bytes.len()).into())
}
