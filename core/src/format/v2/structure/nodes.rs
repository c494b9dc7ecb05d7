//! Edits of whole nodes. Two nodes of one kind were read by the same code, so either may stand for the other.

use alloc::vec::Vec;
use spandrel_context::Span;

use super::donors::Donors;
use super::draft::Draft;
use crate::anatomy::Node;
use crate::format::v1::random::Random;

/// `None` means that the edit found nothing to work on.
pub(in crate::format) type Edit = fn(&mut Grafter) -> Option<()>;

pub(in crate::format) struct Grafter<'a> {
    pub(super) draft: &'a mut Draft,
    /// The most bytes that the draft may grow to.
    pub(super) limit: usize,
    pub(super) donors: &'a Donors,
    pub(super) random: &'a mut Random,
}

impl Grafter<'_> {
    fn node(&mut self) -> Option<Node> {
        self.random.pick(&self.draft.nodes).copied()
    }

    fn graft(&mut self, old: Span, excerpt: Draft, sibling: Span) -> Option<()> {
        let length = self.draft.bytes.len() - old.len() as usize + excerpt.bytes.len();
        (length <= self.limit).then(|| self.draft.graft(old, excerpt, sibling))
    }

    fn insert_beside(&mut self, sibling: Span, excerpt: Draft) -> Option<()> {
        let at = if self.random.one_in(2) { sibling.start } else { sibling.end };
        self.graft(Span { start: at, end: at }, excerpt, sibling)
    }
}

pub(in crate::format) fn delete(grafter: &mut Grafter) -> Option<()> {
    let range = grafter.node()?.range;
    grafter.graft(range, grafter.draft.excerpt(Span::default()), range)
}

pub(in crate::format) fn repeat(grafter: &mut Grafter) -> Option<()> {
    let range = grafter.node()?.range;
    let (excerpt, end) = (grafter.draft.excerpt(range), Span { start: range.end, end: range.end });
    let times = [1, 1, 1, 1, 2, 3, 8, 33][grafter.random.below(8)];
    (0..times).try_for_each(|_| grafter.graft(end, excerpt.clone(), range))
}

/// Puts a node in the place of one of its kind within it. Each time doubles the depth between the two.
///
/// A test may have only a leaf where the program would take a whole tree, so any place in a node or the view serves too.
pub(in crate::format) fn nest(grafter: &mut Grafter) -> Option<()> {
    let Node { kind, range } = grafter.node()?;
    let around = grafter.draft.nodes.iter().filter(|node| node.kind == kind && node.range != range);
    let around = Vec::from_iter(around.map(|node| node.range).filter(|outer| outer.contains(range)));
    let random = &mut *grafter.random;
    let (mut outer, mut inner) = match random.pick(&around) {
        Some(&outer) if random.one_in(2) => (outer, range),
        _ => {
            let outer = if random.one_in(2) { range } else { (0..grafter.draft.bytes.len()).into() };
            let at = outer.start as usize + random.below(outer.len() as usize + 1);
            (outer, (at..at).into())
        }
    };
    (0..[1, 1, 2, 3, 6][grafter.random.below(5)]).try_for_each(|_| {
        grafter.graft(inner, grafter.draft.excerpt(outer), inner)?;
        let (before, growth) = (inner.start - outer.start, outer.len() - inner.len());
        (inner.start, inner.end, outer.end) = (inner.start + before, inner.end + before, outer.end + growth);
        Some(())
    })
}

pub(in crate::format) fn swap(grafter: &mut Grafter) -> Option<()> {
    let Node { kind, range: one } = grafter.node()?;
    let (nodes, from) = (&grafter.draft.nodes, grafter.random.below(grafter.draft.nodes.len()));
    let mut others = nodes[from..].iter().chain(&nodes[..from]);
    let other = others.find(|node| node.kind == kind && !node.range.overlaps(one))?.range;
    let (first, second) = (one.min(other), one.max(other));
    let (to_second, to_first) = (grafter.draft.excerpt(first), grafter.draft.excerpt(second));
    grafter.draft.graft(second, to_second, second);
    grafter.draft.graft(first, to_first, first);
    Some(())
}

pub(in crate::format) fn replace_with_borrowed(grafter: &mut Grafter) -> Option<()> {
    let Node { kind, range } = grafter.node()?;
    let excerpt = grafter.donors.excerpt(kind, grafter.random)?;
    grafter.graft(range, excerpt, range)
}

pub(in crate::format) fn insert_borrowed(grafter: &mut Grafter) -> Option<()> {
    let Node { kind, range } = grafter.node()?;
    let excerpt = grafter.donors.excerpt(kind, grafter.random)?;
    grafter.insert_beside(range, excerpt)
}
