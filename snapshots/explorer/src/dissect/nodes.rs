//! Which of the ranges that calls and loops consumed are kept as nodes.

use spandrel_context::{Context, Span};
use spandrel_core::anatomy::{Field, Node, Relation};
use spandrel_core::random::Random;
use spandrel_emulator::Dependence;

use crate::FastMap;

/// Of one view. Each is journaled, and copied for each mutant.
const MAX_NODES: usize = 96;
const MAX_ALIGNED: usize = 256;
const MAX_HEADER_BYTES: u32 = 64;

/// The same in every run of one build.
pub(super) fn kind_of(context: &Context, code: u64) -> u32 {
    context.site(code).map_or(0, |site| site.offset ^ site.module.0.rotate_right(8))
}

/// Every kind gets its turn, so that one busy loop does not crowd out the rest.
pub(super) fn sample(
    context: &Context,
    dependence: &Dependence,
    fields: &[Field],
    size: usize,
    random: &mut Random,
) -> Vec<Node> {
    let mut nodes: Vec<Node> =
        dependence.nodes.iter().map(|node| Node { kind: kind_of(context, node.by), range: node.range }).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes.retain(|node| (node.range.len() as usize) < size);
    nodes.sort_by_cached_key(|_| random.bits());
    let mut turns = FastMap::<u32, u32>::default();
    let mut ranked: Vec<(u32, Node)> = nodes
        .into_iter()
        .map(|node| (*turns.entry(node.kind).and_modify(|turn| *turn += 1).or_default(), node))
        .collect();
    ranked.sort_by_key(|(turn, _)| *turn);
    let kept =
        ranked.into_iter().take(MAX_NODES).map(|(_, node)| Node { range: with_payload(node.range, fields), ..node });
    let mut kept: Vec<Node> = kept.collect();
    kept.sort_unstable();
    kept
}

/// What a record's length lets the program skip is part of the record.
fn with_payload(range: Span, fields: &[Field]) -> Span {
    let lengths =
        fields.iter().filter(|field| matches!(field.relation, Relation::Length { .. }) && range.contains(field.place));
    lengths
        .filter(|field| field.range.start <= range.end)
        .fold(range, |range, field| Span { end: range.end.max(field.range.end), ..range })
}

/// A compiler may put the reading of a record's header at the end of the turn before. The last record shows how much
/// follows a payload, and so where each turn should begin. Says whether any loop was changed.
pub(super) fn align_turns_with_records(dependence: &mut Dependence, fields: &[Field]) -> bool {
    let lengths: Vec<&Field> =
        fields.iter().filter(|field| matches!(field.relation, Relation::Length { .. })).take(MAX_ALIGNED).collect();
    let header_at = |at: u32| lengths.iter().find(|field| (field.place.start..=field.range.start).contains(&at));
    let mut has_changed = false;
    for found in dependence.loops.iter_mut().filter(|found| header_at(found.range.start).is_some()).take(MAX_ALIGNED) {
        let whole = found.range;
        let mut turns: Vec<&mut Span> = dependence
            .nodes
            .iter_mut()
            .filter(|node| node.by == found.by && whole.contains(node.range))
            .map(|node| &mut node.range)
            .collect();
        turns.sort_unstable();
        let lead = || {
            let (first, last) = (header_at(whole.start)?, header_at(turns.last()?.start)?);
            let lead = turns.get(1)?.start.checked_sub(first.range.end + whole.end.checked_sub(last.range.end)?)?;
            (lead > 0 && lead <= MAX_HEADER_BYTES && whole.start.checked_sub(lead)? <= first.place.start)
                .then_some(lead)
        };
        let Some(lead) = lead() else { continue };
        for turn in turns {
            *turn =
                Span { start: turn.start - lead, end: if turn.end == whole.end { turn.end } else { turn.end - lead } };
        }
        (found.range.start, has_changed) = (whole.start - lead, true);
    }
    has_changed
}
