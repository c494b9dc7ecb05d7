//! Learns a test's anatomy from runs that follow which bytes each value depends on.

mod balances;
mod checksums;
mod dissection;
mod envelopes;
mod hot_spots;
mod layers;
mod nodes;
mod sizes;

use spandrel_context::{Edge, Part, Span};
use spandrel_core::anatomy::{Anatomy, Codec, Field, Relation, View, ViewOf};
use spandrel_core::lift;
use spandrel_core::random::Random;
use spandrel_core::structure::Unfolded;
use spandrel_core::system_test::{SystemTest, Vary};
use spandrel_emulator::{Balance, Equality, Number};

use crate::unit::{Edits, Followed, Mode, Unit};
use crate::{Budget, Request};
use checksums::{Checksums, Sample};
pub(crate) use dissection::Dissection;

const MAX_FIELDS: usize = 128;
const PROBE_HEADROOM: u64 = 10_000;

/// Keeps what it learns of the program's checksums from one test to the next.
pub(crate) struct Dissector<'c> {
    /// If given, other kinds of encoding are not looked for.
    codecs: Option<&'c [Codec]>,
    staleness: &'c dyn Fn(Edge) -> Option<u64>,
    vary: Vary,
    run_limit: u64,
    random: Random,
    checksums: Checksums,
}

/// The test at hand.
struct Subject<'s, 'a> {
    unit: &'s mut Unit<'a>,
    test: &'s SystemTest,
    edits: Edits,
    found: Dissection,
}

impl<'c> Dissector<'c> {
    pub(crate) fn new(request: &Request<'c>, codecs: Option<&'c [Codec]>) -> Self {
        let (vary, run_limit) = (request.sources.vary, Budget::most(request.patience) / 2);
        Self {
            codecs,
            staleness: request.staleness,
            vary,
            run_limit,
            random: Random::new(request.seed, 1),
            checksums: Checksums::default(),
        }
    }

    pub(crate) fn dissect(&mut self, unit: &mut Unit, test: &SystemTest) -> Dissection {
        let found = Dissection::of(test, Anatomy::default());
        let mut subject = Subject { edits: unit.edits_to(test), unit, test, found };
        for part in test.varying_parts(self.vary) {
            let bytes = test.part(part).unwrap_or_default();
            self.add_view(&mut subject, part, ViewOf::Part(part), bytes, false);
        }
        Dissection { unfolded: Unfolded::new(test, &subject.found.anatomy), ..subject.found }
    }

    /// A decoder may add up a layer before any of it is in memory, so only the outer view tells if it `is_balanced`.
    fn add_view(&mut self, subject: &mut Subject, part: Part, content: ViewOf, text: &[u8], is_balanced: bool) {
        let (index, is_part) = (subject.found.anatomy.views.len(), content == ViewOf::Part(part));
        if index >= Anatomy::MAX_VIEWS {
            return subject.unit.tally.add("anatomy: parts and layers beyond the most that a test has", 1);
        }
        let whole = (part, subject.test.part(part).unwrap_or_default());
        let (mut dependence, run) = match is_part {
            true if text.is_empty() || !subject.unit.reads(part) => Default::default(),
            true => subject.unit.follow(&subject.edits, whole, Followed::Part, Mode::Checking, self.run_limit),
            false => {
                subject.unit.follow(&subject.edits, whole, Followed::Decoded(text), Mode::Checking, self.run_limit)
            }
        };
        let context = subject.unit.machine.context();
        let mut fields = sizes::fields(context, &dependence, text);
        if nodes::align_turns_with_records(&mut dependence, &fields) {
            fields = sizes::fields(context, &dependence, text);
        }
        if is_part && part == Part::Request {
            let mut stated = lift::request_lengths(subject.test);
            stated.retain(|one| fields.iter().all(|learnt| !learnt.place.overlaps(one.place)));
            fields.extend(stated);
        }
        let mut nodes = nodes::sample(context, &dependence, &fields, text.len(), &mut self.random);
        let is_sought = |codec| self.codecs.is_none_or(|known| known.iter().any(|one| one.is_like(codec)));
        let candidates = layers::candidates(text, &fields, &nodes, is_sought);
        let layers = layers::confirmed(candidates, |texts| subject.unit.sight(&subject.edits, texts, self.run_limit));
        let is_in_layer =
            |span: Span| layers.iter().any(|layer| layer.range.overlaps(span) && !span.contains(layer.range));
        fields.retain(|field| !is_in_layer(field.place));
        nodes.retain(|node| !is_in_layer(node.range));
        let whole = is_balanced.then(|| Balance { at: 0, range: (0..text.len()).into() });
        let mut balances = Vec::from_iter(whole.into_iter().chain(dependence.balances.iter().copied()));
        balances.retain(|balance| !layers.iter().any(|layer| layer.range.overlaps(balance.range)));
        balances::add_fields(&mut fields, &balances, &dependence.decisions, text);
        fields.truncate(MAX_FIELDS);
        layers.iter().for_each(|layer| envelopes::add_fields(&mut fields, layer, &dependence, text));
        let is_of_layer =
            |place| fields.iter().any(|it| it.place == place && matches!(it.relation, Relation::DecodedChecksum(_)));
        let checks =
            dependence.equalities.iter().filter(|it| !is_in_layer(it.number.place) && !is_of_layer(it.number.place));
        let checks = checks.copied().take(MAX_FIELDS).collect();
        let mut glances = std::mem::take(&mut dependence.glances);
        glances.retain(|glance| !is_in_layer(glance.range));
        let staleness = Vec::from_iter(run.edges.iter().map(|&(edge, _)| (self.staleness)(edge)));
        let hot_spots = hot_spots::choose(&glances, &staleness);
        let mut substitutes = std::mem::take(&mut dependence.substitutes);
        substitutes.retain(|(_, substitute)| !is_in_layer(substitute.place));
        let substitutes = hot_spots::substitutes(substitutes, text, &staleness, &mut self.random);
        subject.found.anatomy.views.push(View { content, fields, nodes, hot_spots, substitutes });
        let unknown = self.add_checksums(subject, part, text, checks);
        let is_bare = subject.found.anatomy.views[index].is_bare() && layers.is_empty() && unknown.is_empty();
        if is_part && is_bare {
            subject.found.anatomy.views.pop();
        }
        subject.found.note(part, (!is_part).then_some(index), dependence.decisions, unknown);
        for layer in layers {
            let content = ViewOf::Layer { outer: index as u32, range: layer.range, codec: layer.codec };
            // A zero at either end may have been read by a branch alone.
            let covers_most = |range: Span| range.overlaps(layer.range) && 2 * range.len() > layer.range.len();
            let is_balanced = dependence.balances.iter().any(|balance| covers_most(balance.range));
            self.add_view(subject, part, content, &layer.plain, is_balanced);
        }
    }

    /// Adds to the last view those that follow a known rule. If there are others, gives the places of all comparisons.
    fn add_checksums(&mut self, subject: &mut Subject, part: Part, text: &[u8], checks: Vec<Equality>) -> Vec<u64> {
        let (mut sites, mut has_unknown) = (Vec::new(), false);
        for check in checks {
            let fields = &subject.found.anatomy.views.last().expect("the caller has added it").fields;
            let leading = fields.iter().find(|field| field.place.start == check.range.start);
            let body = leading.map_or(check.range.start, |field| field.place.end);
            let rule = self
                .checksums
                .rule(&check, body, text, |at, flipped| subject.probe(part, &check, at, flipped, self.run_limit));
            let fields = &mut subject.found.anatomy.views.last_mut().expect("the caller has added it").fields;
            let Number { place, notation } = check.number;
            let is_size =
                fields.iter().any(|field| field.place == place && matches!(field.relation, Relation::Length { .. }));
            if rule.is_some() || checksums::is_plausible(&check) && !is_size {
                fields.retain(|field| !field.place.overlaps(place));
                fields.extend(rule.map(|(rule, range)| Field {
                    place,
                    notation,
                    relation: Relation::Checksum(rule),
                    range,
                }));
                has_unknown |= rule.is_none();
                sites.push(check.at);
            }
        }
        if has_unknown { sites } else { Vec::new() }
    }
}

impl Subject<'_, '_> {
    /// What the program makes of a checksum of the last view when some bits of one byte are flipped.
    fn probe(&mut self, part: Part, check: &Equality, at: u32, flipped: u8, limit: u64) -> Option<Sample> {
        let (anatomy, is_read) = (&self.found.anatomy, self.unit.reads(part));
        let (unfolded, view) = (Unfolded::new(self.test, anatomy), anatomy.views.len() - 1);
        let mut draft = unfolded.view(view).filter(|_| is_read)?.clone();
        let byte = draft.bytes().get(at as usize)? ^ flipped;
        draft.replace(Span { start: at, end: at + 1 }, &[byte], None);
        draft.repair();
        let text = draft.bytes().to_vec();
        let followed =
            if let ViewOf::Part(_) = anatomy.views[view].content { Followed::Part } else { Followed::Decoded(&text) };
        // The run need only get as far as the comparison. After the change it may be far longer.
        let mode = Mode::Glancing(check.work + check.work / 4 + PROBE_HEADROOM);
        let again = self
            .unit
            .follow(&self.edits, (part, &unfolded.fold(view, draft).bytes), followed, mode, limit)
            .0
            .equalities;
        let same = again.iter().find(|other| (other.at, other.number.place) == (check.at, check.number.place))?;
        Sample::of(&text, check, same.wanted)
    }
}
