//! Turns the end of a path into a test.

use std::ops::Range;

use spandrel_context::{Content, Edge, PathEnding, PathTest};
use spandrel_core::partition::Key;
use spandrel_expr::Model;

use super::walk::{Checkpoint, Walker};
use super::{Assumption, Pattern, Role, arena};

/// The part of a code address that is the same wherever its file is loaded.
pub(super) const WITHIN_PAGE: u64 = 0xfff;

pub(super) struct Recorder {
    /// The objects that a call could change, by address, each with its index.
    observed: Vec<(Range<u64>, usize)>,
    pub(super) baseline: Vec<Content>,
}

impl Recorder {
    pub(super) fn new(walker: &mut Walker) -> Self {
        let (mut observed, mut baseline) = (Vec::new(), Vec::new());
        for (index, object) in walker.plan.objects.iter().enumerate().filter(|(_, it)| it.role != Role::Parameter) {
            let start = walker.placement.actual(object.address);
            observed.push((start..start + object.size as u64, index));
            if object.role == Role::Global {
                baseline
                    .push(Content { index: index as u32, bytes: read(walker, start, object.size, &object.pattern) });
            }
        }
        observed.sort_by_key(|(bytes, _)| bytes.start);
        Self { observed, baseline }
    }

    /// A test with a result has the machine's own model. `way` tells apart the ways to one path.
    pub(super) fn test(
        &self,
        walker: &mut Walker,
        start: &Checkpoint,
        model: &Model,
        ending: PathEnding,
        way: Key,
    ) -> PathTest {
        let mut order = walker.path_name(ending);
        let path_length = order.len() as u32;
        order.push(u8::from(!ending.is_failure()) + u8::from(walker.fails_allocation(model)));
        order.extend(way.0.to_be_bytes());
        let (input, (stub_calls, arguments)) = (walker.input(model), walker.stub_answers(model));
        let mut test = PathTest {
            order,
            path_length,
            input,
            stub_calls,
            ending,
            result: Vec::new(),
            changes: Vec::new(),
            arguments,
            marks: Vec::new(),
        };
        if ending.has_result() {
            let plan = walker.plan;
            test.result = read(walker, plan.result_cell, plan.call.result_size, &plan.result_pattern);
            note_addresses(walker, &test.result, &plan.result_pattern);
            test.changes = self.changes(walker, start, &test);
        }
        test
    }

    fn changes(&self, walker: &mut Walker, start: &Checkpoint, test: &PathTest) -> Vec<Content> {
        let (plan, written) = (walker.plan, walker.changed_since(start));
        let mut changes = Vec::new();
        for (place, index) in &self.observed {
            let next = written.partition_point(|bytes| bytes.end <= place.start);
            if written.get(next).is_some_and(|bytes| bytes.start < place.end) {
                let object = &plan.objects[*index];
                let bytes = read(walker, place.start, object.size, &object.pattern);
                if bytes != plan.after(*index, test, &self.baseline) {
                    note_addresses(walker, &bytes, &object.pattern);
                    changes.push(Content { index: *index as u32, bytes });
                }
            }
        }
        changes.sort_by_key(|change| change.index);
        changes
    }
}

fn note_addresses(walker: &mut Walker, bytes: &[u8], pattern: &Pattern) {
    let is_short = |number: u64| arena::OBJECTS.contains(&number) && walker.plan.object_at(number).is_some();
    if pattern.numbers(bytes, 8).any(|number| walker.is_address(number)) || pattern.numbers(bytes, 4).any(is_short) {
        walker.assume(Assumption::AddressAsNumber);
    }
}

fn read(walker: &mut Walker, address: u64, size: usize, pattern: &Pattern) -> Vec<u8> {
    let mut bytes = vec![0; size];
    // A global that the code has unmapped reads as zeros here, and differs on the real CPU.
    let _ = walker.machine.read_bytes(address, &mut bytes);
    pattern.normalise(&mut bytes, |pointer| walker.placement.portable(pointer));
    // A pointer that an input has moved far from its object is another number in each program.
    for &at in &pattern.pointers {
        let Some(pointer) = bytes[at..].first_chunk_mut::<8>() else { continue };
        let (value, word) = (u64::from_le_bytes(*pointer), walker.machine.read(address + at as u64, 8));
        let is_known = value == 0 || value >> 32 == arena::IN_MODULE >> 32 || walker.plan.object_at(value).is_some();
        let is_kept = (arena::CALLBACKS.start..arena::OPAQUE.end).contains(&value) || walker.placement.is_device(value);
        if !is_known && !is_kept && word.is_ok_and(|word| word.is_symbolic()) {
            *pointer = arena::ELSEWHERE.to_le_bytes();
        }
    }
    bytes
}

/// The ways that the conditional jumps in the function's file have gone, sorted.
pub(super) fn branches(walker: &Walker) -> Vec<Edge> {
    let placement = walker.placement;
    let offset = |address: u64| address.wrapping_sub(placement.bias) as u32;
    let jumps = walker.machine.jump_log().iter().filter(|jump| !jump.computed && placement.is_described(jump.at));
    let edges = jumps.map(|jump| Edge::branch(placement.id, offset(jump.at), offset(jump.to)));
    edges.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
