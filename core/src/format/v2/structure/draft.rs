//! The bytes of one view under edit. Its fields and nodes move with them.

use alloc::vec::Vec;
use core::ops::Range;
use spandrel_context::{Notation, Span};

use super::checksums::summed;
use super::numbers::respelled;
use crate::anatomy::{Field, Node, Relation};

/// A longer field is no number.
const MAX_FIELD_BYTES: u32 = 32;
/// Fields that cover each other never settle.
const MAX_PASSES: usize = 4;

#[derive(Clone)]
pub struct Draft {
    pub(super) bytes: Vec<u8>,
    pub(super) fields: Vec<Followed>,
    pub(super) nodes: Vec<Node>,
}

/// A field, with what it last held and what its rule gave then.
#[derive(Clone, Copy)]
pub(super) struct Followed {
    pub(super) field: Field,
    value: u64,
    measure: u64,
    /// What it should say of a layer that has been encoded again.
    of_layer: Option<u64>,
}

/// What repairs have written.
#[derive(Default)]
pub struct Repairs {
    /// In order. Each span is of the bytes as those before it have left them.
    pub changes: Vec<(Span, Vec<u8>)>,
    pub checksums: Vec<u64>,
}

impl Draft {
    /// Leaves out what does not lie within `bytes`.
    pub fn new(bytes: Vec<u8>, fields: &[Field], nodes: &[Node]) -> Self {
        let fits = |span: Span| bytes.get(span.range()).is_some();
        let nodes: Vec<Node> = nodes.iter().copied().filter(|node| fits(node.range)).collect();
        let fields = fields.iter().filter(|field| fits(field.range) && field.place.len() <= MAX_FIELD_BYTES);
        let fields = fields.filter_map(|&field| {
            let value = field.notation.read(bytes.get(field.place.range())?)?;
            Some(Followed { field, value, measure: measure(field, &nodes), of_layer: None })
        });
        Self { fields: fields.collect(), nodes, bytes }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What is put in at the very end of a range belongs to it only if that range holds `host`. Without a host, it
    /// belongs to the shortest range of a length there.
    pub fn replace(&mut self, old: Span, with: &[u8], host: Option<Span>) {
        self.bytes.splice(old.range(), with.iter().copied());
        self.follow(old, with.len() as u32, host);
    }

    /// Puts `text`, the encoding of `plain`, in the place of a layer.
    pub(super) fn replace_layer(&mut self, layer: Span, text: &[u8], plain: &[u8]) {
        for one in self.fields.iter_mut().filter(|one| one.field.range == layer) {
            one.of_layer = match one.field.relation {
                Relation::DecodedLength => Some(plain.len() as u64),
                Relation::DecodedChecksum(checksum) => Some(checksum.of(plain)),
                _ => None,
            };
        }
        self.replace(layer, text, Some(layer));
    }

    /// `edit` gets the bytes of the window, and must tell its second argument of each range that gets a new length.
    pub(super) fn edit(
        &mut self,
        mut window: Span,
        edit: impl FnOnce(&mut Vec<u8>, &mut dyn FnMut(Range<usize>, usize)),
    ) {
        let (old, is_whole) = (window.range(), window.len() as usize == self.bytes.len());
        let mut bytes = self.bytes[old.clone()].to_vec();
        edit(&mut bytes, &mut |range, length| {
            let [start, end] = [range.start, range.end].map(|at| window.start + at as u32);
            self.follow(Span { start, end }, length as u32, (!is_whole).then_some(window));
            window.end = window.end - (end - start) + length as u32;
        });
        self.bytes.splice(old, bytes);
    }

    /// Moves the fields and nodes for a replacement that has been made.
    fn follow(&mut self, old: Span, length: u32, host: Option<Span>) {
        if old.len() == length {
            return;
        }
        let host = host.unwrap_or_else(|| {
            let lengths = self.fields.iter().filter(|one| matches!(one.field.relation, Relation::Length { .. }));
            let around = lengths.map(|one| one.field.range).filter(|range| range.contains(old));
            around
                .min_by_key(|range| range.len())
                .unwrap_or(Span { start: old.start.saturating_sub(1), end: old.end + 1 })
        });
        let after = |at: u32| at - old.len() + length;
        let position = |at: u32| if at >= old.end { after(at) } else { at.min(old.start + length) };
        let moved = |range: Span| {
            let is_at_rim = old.is_empty() && [range.start, range.end].contains(&old.start);
            match range.contains(old) && (!is_at_rim || range.contains(host)) {
                true => Span { start: range.start, end: after(range.end) },
                false if range.end <= old.start => range,
                false => Span { start: position(range.start), end: position(range.end) },
            }
        };
        self.fields.retain_mut(|Followed { field, .. }| {
            let is_respelled = field.place == old && field.notation.radix().is_some() && length <= MAX_FIELD_BYTES;
            let is_hit = field.place.overlaps(old) && !is_respelled;
            let start = if field.place == old { old.start } else { position(field.place.start) };
            field.place = Span { start, end: start + if field.place == old { length } else { field.place.len() } };
            field.range = moved(field.range);
            !is_hit
        });
        self.nodes.retain_mut(|node| {
            node.range = moved(node.range);
            !node.range.is_empty()
        });
    }

    /// A copy of a range, with the fields and nodes that lie wholly in it.
    pub(super) fn excerpt(&self, range: Span) -> Self {
        let fields =
            self.fields.iter().filter(|one| range.contains(one.field.place) && range.contains(one.field.range));
        let nodes = self.nodes.iter().filter(|node| range.contains(node.range));
        let bytes = self.bytes[range.range()].to_vec();
        Self { bytes, fields: fields.copied().collect(), nodes: nodes.copied().collect() }
            .shifted(range.start.wrapping_neg())
    }

    /// Puts an excerpt in the place of `old`, which is `sibling` or one of its ends.
    pub(super) fn graft(&mut self, old: Span, excerpt: Self, sibling: Span) {
        self.fields.retain(|one| !one.field.place.overlaps(old));
        self.nodes.retain(|node| !old.contains(node.range));
        // The sibling itself, and what is no larger, must not grow.
        let own = |range: Span| old.is_empty() && old.start == sibling.start && range == sibling;
        let (shift, length) = (old.start, excerpt.bytes.len() as u32);
        let siblings: Vec<Node> = self.nodes.extract_if(.., |node| node.range == sibling).collect();
        self.replace(old, &excerpt.bytes, Some(sibling));
        let excerpt = excerpt.shifted(shift);
        self.fields.extend(excerpt.fields);
        self.nodes.extend(excerpt.nodes);
        let after = |node: Node| Node { range: shifted(node.range, if own(node.range) { length } else { 0 }), ..node };
        self.nodes.extend(siblings.into_iter().map(after));
    }

    fn shifted(mut self, by: u32) -> Self {
        for Followed { field, .. } in &mut self.fields {
            (field.place, field.range) = (shifted(field.place, by), shifted(field.range, by));
        }
        self.nodes.iter_mut().for_each(|node| node.range = shifted(node.range, by));
        self
    }

    /// Innermost first, and checksums last. A number that was itself changed was meant, and stays.
    pub fn repair(&mut self) -> Repairs {
        let mut repairs = Repairs::default();
        self.fields.sort_by_key(|one| (matches!(one.field.relation, Relation::Checksum(_)), one.field.range.len()));
        (0..MAX_PASSES).find(|_| self.repair_each(&mut repairs));
        repairs
    }

    /// Says whether that has settled them: a repair may undo an earlier one, whose range holds its field.
    fn repair_each(&mut self, repairs: &mut Repairs) -> bool {
        let mut is_settled = true;
        for index in 0..self.fields.len() {
            // Fields that overlap each other get lost on the way.
            let Some(&Followed { field, .. }) = self.fields.get(index) else { break };
            let Some(new) = self.right_spelling(index, repairs) else { continue };
            let old = &self.bytes[field.place.range()];
            let is_undone = |earlier: &Followed| {
                let depends = old.len() != new.len() || matches!(earlier.field.relation, Relation::Checksum(_));
                depends && earlier.field.range.overlaps(field.place)
            };
            is_settled &= *old == new || !self.fields[..index].iter().any(is_undone);
            self.replace(field.place, &new, Some(field.place));
            repairs.changes.push((field.place, new));
        }
        is_settled
    }

    fn right_spelling(&mut self, index: usize, repairs: &mut Repairs) -> Option<Vec<u8>> {
        let Followed { field, value, measure: before, of_layer } = self.fields[index];
        let old = &self.bytes[field.place.range()];
        let sum = match field.relation {
            Relation::Checksum(checksum) => Some(checksum.of(&summed(&self.bytes, field.range, field.place))),
            Relation::DecodedChecksum(_) => Some(of_layer?),
            Relation::DecodedLength => return respelled(old, field.notation, of_layer?, false),
            _ => None,
        };
        if let Some(sum) = sum {
            repairs.checksums.push(sum);
            return respelled(old, field.notation, sum, field.notation != Notation::Decimal);
        }
        let now = Some(measure(field, &self.nodes))
            .filter(|&now| now != before && field.notation.read(old) == Some(value))?;
        let value = value.saturating_add(now).checked_sub(before)?;
        let spelling = respelled(old, field.notation, value, false)?;
        self.fields[index] = Followed { field, value, measure: now, of_layer };
        Some(spelling)
    }
}

fn shifted(span: Span, by: u32) -> Span {
    Span { start: span.start.wrapping_add(by), end: span.end.wrapping_add(by) }
}

fn measure(field: Field, nodes: &[Node]) -> u64 {
    match field.relation {
        Relation::Length { unit } => (field.range.len() / unit.max(1)).into(),
        Relation::Offset => field.range.len().into(),
        Relation::Count { kind } => {
            let mut elements: Vec<Span> = nodes
                .iter()
                .filter(|node| node.kind == kind && field.range.contains(node.range))
                .map(|node| node.range)
                .collect();
            // Those within another are the elements of an inner list.
            elements.sort_by_key(|range| (range.start, u32::MAX - range.end));
            elements.dedup_by(|inner, outer| outer.contains(*inner));
            elements.len() as u64
        }
        Relation::Checksum(_) | Relation::DecodedLength | Relation::DecodedChecksum(_) => 0,
    }
}
