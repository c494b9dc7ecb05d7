//! Mutants of one view of a test: edits at its hot spots and of its nodes, and the ordinary edits within a node.

use alloc::vec::Vec;
use spandrel_context::{Part, Span, Substitute};

use super::donors::Donors;
use super::draft::Draft;
use super::hot_spots::{self, Aimer};
use super::nodes::{self, Grafter};
use super::unfolded::{Folded, Unfolded};
use crate::anatomy::{Anatomy, Relation, ViewOf};
use crate::events::TestIndex;
use crate::format::v1::mutator::{MAX_GROWN_CONTENT_BYTES, MAX_GROWN_STRING_BYTES, Mutator, Sources, is_text};
use crate::format::v1::{limits, random::Random};
use crate::system_test::SystemTest;

/// How many other tests lend their nodes to a batch.
const DONORS: usize = 12;
const MAX_ATTEMPTS: usize = 4;
/// The ordinary mutator gets nowhere in a layer.
const LAYER_WEIGHT: usize = 2;

/// Those of a mix, with their weights.
#[derive(Default)]
pub(in crate::format) struct Edits {
    pub(in crate::format) nodes: Vec<(usize, nodes::Edit)>,
    pub(in crate::format) hot_spots: Vec<(usize, hot_spots::Edit)>,
}

/// What the mutants of one batch share.
pub struct StructureMutator {
    edits: Edits,
    parent: Unfolded,
    /// The hot spots and the substitutes of each view.
    aims: Vec<(Vec<Span>, Vec<Substitute>)>,
    /// The parent's views that may vary, with their weights.
    views: Vec<(usize, usize)>,
    donors: Donors,
}

impl StructureMutator {
    pub(in crate::format) fn with_edits(
        edits: Edits,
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
        let views = views.map(|(index, (content, _))| (weight(content), index)).collect();
        let aims = anatomy.views.iter().map(|view| (view.hot_spots.clone(), view.substitutes.clone())).collect();
        Self { edits, parent, aims, views, donors }
    }

    pub fn mutate(&self, mutator: &Mutator, parent: &SystemTest, sources: &Sources, random: &mut Random) -> SystemTest {
        for _ in 0..MAX_ATTEMPTS {
            let Some(view) = random.weighted(&self.views) else { break };
            let draft = self.edited(view, mutator, parent, sources, random);
            let Folded { part, bytes, .. } = self.parent.fold(view, draft);
            if let Some(test) = with_part(parent, part, bytes) {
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
        let limit = growth_limit(&draft, parent, sources);
        let (spots, substitutes) = &self.aims[view];
        if !(spots.is_empty() && substitutes.is_empty() || self.edits.hot_spots.is_empty())
            && random.one_in(2)
            && let Some(edit) = random.weighted(&self.edits.hot_spots)
            && edit(&mut Aimer { draft: &mut draft, spots, substitutes, limit, mutator, parent, sources, random })
                .is_some()
            && !random.one_in(4)
        {
            return draft;
        }
        for _ in 0..[1, 1, 1, 2, 2, 4][random.below(6)] {
            let edit = random.weighted(&self.edits.nodes).filter(|_| random.one_in(2));
            if edit
                .and_then(|edit| edit(&mut Grafter { draft: &mut draft, limit, donors: &self.donors, random }))
                .is_some()
            {
                continue;
            }
            let (window, room) = (window(&draft, random), limit.saturating_sub(draft.bytes.len()));
            draft.edit(window, |bytes, replaced| {
                mutator.edit_window(bytes, room, is_text(bytes), (parent, sources), random, replaced);
            });
        }
        draft
    }
}

/// The most bytes that an unedited draft may grow to.
pub(super) fn growth_limit(draft: &Draft, parent: &SystemTest, sources: &Sources) -> usize {
    draft.bytes.len() + MAX_GROWN_CONTENT_BYTES.min(sources.longest as usize).saturating_sub(parent.size())
}

/// `None` if that is no other test, or too large a one.
pub(super) fn with_part(parent: &SystemTest, part: Part, mut bytes: Vec<u8>) -> Option<SystemTest> {
    let (old, is_string) = (parent.part(part)?, matches!(part, Part::Arg(_) | Part::Env(_)));
    if is_string {
        bytes.retain(|&byte| byte != 0);
    }
    let room = if is_string { old.len().max(MAX_GROWN_STRING_BYTES) } else { limits::TEST_BYTES };
    if old == bytes || bytes.len() > room || parent.size() - old.len() + bytes.len() > limits::TEST_BYTES {
        return None;
    }
    let mut test = parent.clone();
    *test.part_mut(part)? = bytes;
    Some(test)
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
