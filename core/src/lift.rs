//! From a unit's values back to a system test, and the verdict of its run.

use alloc::vec::Vec;
use spandrel_context::{Assignment, Encoding, Location, Parameter, Part, Piece, Span, Value};

pub use crate::format::v1::lift::{apply, spelling};

use crate::anatomy::{Codec, Field};
use crate::dialogue::stated_lengths;
use crate::events::Verdict;
use crate::format::v2::structure::respelled;
use crate::http;
use crate::system_test::SystemTest;

/// The ways to lift the assignments, each with the request's stated lengths put right. A later one is run only if
/// those before it miss the goal.
pub fn spellings(test: &SystemTest, assignments: Vec<Assignment>) -> Vec<Vec<Assignment>> {
    let fields = request_lengths(test);
    let encoded = for_form(test, &assignments).map(|mut encoded| {
        // They were worked out for the values as they were.
        encoded.retain(|one| !fields.iter().any(|field| touches(one, field.place)));
        encoded
    });
    [assignments].into_iter().chain(encoded).map(|one| with_lengths(test, &fields, one)).collect()
}

/// The lengths that the request's messages state.
pub fn request_lengths(test: &SystemTest) -> Vec<Field> {
    test.message_ranges().flat_map(|message| stated_lengths(&test.request, message.into())).collect()
}

fn span_in_request(assignment: &Assignment) -> Option<Span> {
    let Piece { part, offset, length } = assignment.parameter.piece;
    (part == Part::Request).then(|| Span { start: offset, end: offset.saturating_add(length) })
}

fn touches(assignment: &Assignment, place: Span) -> bool {
    span_in_request(assignment).is_some_and(|span| span.overlaps(place) || span.is_empty() && place.contains(span))
}

/// A change to the number itself was meant, and stays.
fn with_lengths(test: &SystemTest, fields: &[Field], mut assignments: Vec<Assignment>) -> Vec<Assignment> {
    let mut innermost_first = fields.to_vec();
    innermost_first.sort_by_key(|field| field.range.len());
    for Field { place, range, notation, .. } in innermost_first {
        let growth = |one: &Assignment| {
            let span = span_in_request(one).filter(|&span| range.contains(span))?;
            Some(spelling(&one.value).len() as i64 - i64::from(span.len()))
        };
        let growth: i64 = assignments.iter().filter_map(growth).sum();
        if growth != 0 && !assignments.iter().any(|one| touches(one, place)) {
            let piece = Piece { part: Part::Request, offset: place.start, length: place.len() };
            let parameter = Parameter { location: Location::Input, piece, encoding: Encoding::Bytes };
            let old = &test.request[place.range()];
            let new =
                notation.read(old).and_then(|value| respelled(old, notation, value.checked_add_signed(growth)?, false));
            assignments.extend(new.map(|bytes| Assignment { parameter, value: Value::Bytes(bytes) }));
        }
    }
    assignments
}

/// The assignments as a browser would send them, if that differs. Only a run can tell whether the unit got a form's
/// values before or after the server decoded them.
fn for_form(test: &SystemTest, assignments: &[Assignment]) -> Option<Vec<Assignment>> {
    let encode = |assignment: &Assignment| {
        let Assignment { parameter, value: Value::Bytes(bytes) } = assignment else { return None };
        let Piece { part, offset, length } = parameter.piece;
        let is_field = part == Part::Request
            && parameter.location != Location::Input
            && test.message_ranges().find(|message| message.contains(&(offset as usize))).is_some_and(|message| {
                let start = offset as usize - message.start;
                http::is_in_form_field(&test.request[message], start..start + length as usize)
            });
        let encoded = is_field
            .then(|| Codec::Percent { plus_is_blank: true, literal: [0; 2] }.encode(bytes).0)
            .filter(|encoded| encoded != bytes)?;
        // The call will not hold these bytes, so there is nothing to look for there.
        let parameter = Parameter { location: Location::Input, ..*parameter };
        Some(Assignment { parameter, value: Value::Bytes(encoded) })
    };
    let has_field = assignments.iter().any(|assignment| encode(assignment).is_some());
    has_field.then(|| assignments.iter().map(|one| encode(one).unwrap_or_else(|| one.clone())).collect())
}

/// What a parameter's location should hold when the lifted run enters the function, and what it held in the carve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expectation {
    pub location: Location,
    pub wanted: Vec<u8>,
    original: Vec<u8>,
}

/// One for each assignment that can be observed at the call.
pub fn expectations(test: &SystemTest, assignments: &[Assignment]) -> Vec<Expectation> {
    let observable = assignments.iter().filter(|assignment| assignment.parameter.location != Location::Input);
    observable
        .filter_map(|Assignment { parameter, value }| {
            let piece = parameter.piece;
            let text = test.part(piece.part)?.get(piece.offset as usize..)?.get(..piece.length as usize)?;
            let in_memory = |text: &[u8]| match parameter.encoding {
                Encoding::Bytes => Some(text.to_vec()),
                Encoding::Reversed => Some(text.iter().rev().copied().collect()),
                Encoding::Decimal { size } => {
                    let number: i128 = core::str::from_utf8(text).ok()?.parse().ok()?;
                    number.to_le_bytes().get(..size.into()).map(<[u8]>::to_vec)
                }
            };
            let mut wanted = in_memory(&spelling(value))?;
            if matches!(parameter.location, Location::Register(_)) {
                wanted.truncate(size_of::<u64>());
            }
            Some(Expectation { location: parameter.location, wanted, original: in_memory(text)? })
        })
        .collect()
}

/// What the system run of a lift showed.
pub struct Observed<'a> {
    pub goal_reached: bool,
    pub found_something_new: bool,
    /// The bytes at each expectation's location, or `None` if the call never came.
    pub values: Option<&'a [Vec<u8>]>,
}

pub fn judge(expectations: &[Expectation], observed: &Observed) -> Verdict {
    if observed.goal_reached {
        return Verdict::Confirmed;
    }
    if observed.found_something_new {
        return Verdict::OtherGoal;
    }
    let Some(values) = observed.values else { return Verdict::FunctionNotReached };
    let pairs = || expectations.iter().zip(values);
    if pairs().all(|(expected, seen)| seen.starts_with(&expected.wanted)) {
        Verdict::GoalMissed
    } else if pairs().all(|(expected, seen)| seen.iter().zip(&expected.original).all(|(now, before)| now == before)) {
        Verdict::ValueUnchanged
    } else {
        Verdict::ValueTransformed
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;
    use spandrel_context::Gpr;

    use super::*;
    use crate::system_test::MAX_ARG_BYTES;

    fn assign(part: Part, offset: u32, length: u32, value: Value) -> Assignment {
        let encoding = if matches!(value, Value::Bytes(_)) { Encoding::Bytes } else { Encoding::Decimal { size: 4 } };
        let piece = Piece { part, offset, length };
        Assignment { parameter: Parameter { location: Location::Register(Gpr::Rdi), piece, encoding }, value }
    }

    fn sample() -> SystemTest {
        SystemTest { args: vec![b"-x".into(), b"-a".into()], fixed: 1, stdin: b"7 up 80".into(), ..Default::default() }
    }

    #[test]
    fn pieces_may_change_their_length() {
        let assignments = [
            assign(Part::Stdin, 5, 2, Value::Unsigned(9)),
            assign(Part::Stdin, 0, 1, Value::Signed(-1234)),
            assign(Part::Arg(1), 1, 1, Value::Bytes(b"-all\0junk".into())),
            assign(Part::Arg(2), 0, 0, Value::Bytes(b"more".into())),
        ];
        let lifted = apply(&sample(), &assignments).unwrap();
        assert_eq!(lifted.stdin, b"-1234 up 9");
        assert_eq!(lifted.args, [&b"-x"[..], b"--all", b"more"]);
    }

    #[test]
    fn arguments_may_be_left_out_unless_they_are_fixed() {
        let without = |index| apply(&sample(), &[assign(Part::Arg(index), 0, 0, Value::Absent)]);
        assert_eq!(without(1).unwrap().args, [b"-x"]);
        assert_eq!(without(0), None);
    }

    #[test]
    fn what_a_test_cannot_hold_is_refused() {
        let bytes = || Value::Bytes(b"z".into());
        for impossible in [
            assign(Part::Arg(0), 0, 1, bytes()),
            assign(Part::Arg(5), 0, 0, bytes()),
            assign(Part::Stdin, 7, 1, bytes()),
            assign(Part::File(0), 0, 0, bytes()),
            assign(Part::Arg(1), 0, 1, Value::Bytes(vec![b'a'; MAX_ARG_BYTES])),
        ] {
            assert_eq!(apply(&sample(), &[impossible]), None);
        }
    }

    #[test]
    fn each_observation_has_its_verdict() {
        let expected = expectations(&sample(), &[assign(Part::Stdin, 5, 2, Value::Signed(-2))]);
        let verdict = |goal_reached, found_something_new, seen: Option<i32>| {
            let values = seen.map(|number| vec![number.to_le_bytes().to_vec()]);
            judge(&expected, &Observed { goal_reached, found_something_new, values: values.as_deref() })
        };
        assert_eq!(verdict(true, true, Some(-2)), Verdict::Confirmed);
        assert_eq!(verdict(false, true, Some(-2)), Verdict::OtherGoal);
        assert_eq!(verdict(false, false, None), Verdict::FunctionNotReached);
        assert_eq!(verdict(false, false, Some(-2)), Verdict::GoalMissed);
        assert_eq!(verdict(false, false, Some(80)), Verdict::ValueUnchanged);
        assert_eq!(verdict(false, false, Some(0)), Verdict::ValueTransformed);
    }
}
