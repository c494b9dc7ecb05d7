//! Which numbers of a text are lengths, offsets and counts, and of what.

use spandrel_context::{Context, Notation, Span};
use spandrel_core::anatomy::{Field, Relation};
use spandrel_emulator::{Agreement, Dependence, Limit, Loop, Number, Reach, Transfer};

use super::nodes::kind_of;
use crate::FastMap;

/// A length may count this much of a header or trailer, and lie this far before what it measures.
const HEADER_BYTES: u32 = 16;
/// The same where a length is known only by its value.
const SLACK_BYTES: u32 = 4;
const MAX_UNIT: u32 = 64;

/// The surest come first.
pub(super) fn fields(context: &Context, dependence: &Dependence, text: &[u8]) -> Vec<Field> {
    let value = |number: Number| u32::try_from(number.notation.read(text.get(number.place.range())?)?).ok();
    let mut loops = dependence.loops.clone();
    loops.sort_by_key(|found| found.range.start);
    let copied = telling_copies(&dependence.transfers, value).filter_map(|copy| copied(copy, value(copy.number)?));
    let looped = dependence.limits.iter().filter_map(|limit| looped(context, limit, value(limit.number)?, &loops));
    let skipped = dependence.reaches.iter().filter_map(|reach| skipped(reach, value(reach.number)?));
    let totals =
        dependence.limits.iter().filter_map(|limit| total(limit.number, value(limit.number)?, text.len() as u32));
    let agreed = dependence.agreements.iter().filter_map(|one| agreed(one, value(one.number)?, text));
    let (mut fields, mut is_taken) = (Vec::<Field>::new(), vec![false; text.len()]);
    // A letter's code is the size of something only by chance.
    let is_text = text.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    let all = copied.chain(looped).chain(skipped).chain(totals).chain(agreed);
    for field in all.filter(|field| !is_text || field.notation.radix().is_some()) {
        let place = &mut is_taken[field.place.range()];
        if !place.contains(&true) {
            place.fill(true);
            fields.push(field);
        }
    }
    settle_byte_order(&mut fields, text);
    fields
}

fn field(Number { place, notation }: Number, relation: Relation, range: Span) -> Field {
    Field { place, notation, relation, range }
}

/// Of a copy in pieces, the last tells the end. But once a number has moved a buffer's cursor, the size of each later
/// copy seems to depend on it too. So the first comes first that gets as far as the number says.
fn telling_copies(copies: &[Transfer], value: impl Fn(Number) -> Option<u32>) -> impl Iterator<Item = &Transfer> {
    let mut starts = FastMap::default();
    let (whole, partial): (Vec<_>, Vec<_>) = copies.iter().partition(|Transfer { number, range, .. }| {
        let start = *starts.entry(*number).or_insert(range.start);
        let beyond = |start: u32| range.end.checked_sub(start)?.checked_sub(value(*number)?);
        beyond(start).is_some() || beyond(number.place.end).is_some_and(|more| more <= HEADER_BYTES)
    });
    whole.into_iter().chain(partial.into_iter().rev())
}

fn copied(&Transfer { number, is_scaled, range }: &Transfer, value: u32) -> Option<Field> {
    if is_scaled {
        let unit = range.len().checked_div(value).filter(|unit| (1..=MAX_UNIT).contains(unit))?;
        return (unit * value == range.len()).then(|| field(number, Relation::Length { unit }, range));
    }
    let start = range.end.saturating_sub(value).max(number.place.end).min(range.start);
    let whole = Span { start, ..range };
    (whole.len().abs_diff(value) <= HEADER_BYTES).then(|| field(number, Relation::Length { unit: 1 }, whole))
}

/// The number was tested at each turn of a loop that comes soon after it.
fn looped(context: &Context, &Limit { number, times }: &Limit, value: u32, loops: &[Loop]) -> Option<Field> {
    let later = &loops[loops.partition_point(|found| found.range.start < number.place.end)..];
    let near = later.iter().take_while(|found| found.range.start <= number.place.end + 8 * HEADER_BYTES);
    near.filter(|found| times + 1 >= found.turns && times > 1).find_map(|found| {
        let is_next = found.range.start <= number.place.end + HEADER_BYTES;
        let measured = [found.range.len(), found.range.end - number.place.start];
        let relation = match is_next && measured.contains(&value) {
            true => Relation::Length { unit: 1 },
            false if found.turns == value => Relation::Count { kind: kind_of(context, found.by) },
            false => return None,
        };
        Some(field(number, relation, found.range))
    })
}

fn skipped(&Reach { number, position }: &Reach, value: u32) -> Option<Field> {
    let range = Span { start: position.checked_sub(value)?, end: position };
    if number.place.contains(range) && position < number.place.end {
        return None;
    }
    if value > 0 && position.checked_add(value) == Some(number.place.start) {
        return Some(field(number, Relation::Length { unit: 1 }, Span { start: position, end: number.place.start }));
    }
    match (number.place.start..=number.place.end + HEADER_BYTES).contains(&range.start) {
        true => Some(field(number, Relation::Length { unit: 1 }, range)),
        false => (value > 0).then(|| field(number, Relation::Offset, range)),
    }
}

/// The number measures what has been read since, or the rest of the text.
fn agreed(&Agreement { number, cursor }: &Agreement, value: u32, text: &[u8]) -> Option<Field> {
    let (start, size, is_binary) = (number.place.end, text.len() as u32, number.notation.radix().is_none());
    let end = start.checked_add(value).filter(|&end| value > 0 && end <= size)?;
    let range = match size - end {
        _ if end == cursor => Span { start, end },
        // A separator follows digits, while a checksum follows a binary payload.
        slack @ ..=SLACK_BYTES if !is_binary => Span { start: start + slack, end: size },
        ..=SLACK_BYTES => Span { start, end },
        _ => return None,
    };
    Some(field(number, Relation::Length { unit: 1 }, range))
}

/// One byte equals a size by chance too often.
fn total(number: Number, value: u32, size: u32) -> Option<Field> {
    let start = size.checked_sub(value).filter(|start| [0, number.place.start, number.place.end].contains(start))?;
    (number.place.len() > 1 && value > 0)
        .then(|| field(number, Relation::Length { unit: 1 }, Span { start, end: size }))
}

/// Zero reads the same both ways, so it goes with the other fields.
fn settle_byte_order(fields: &mut [Field], text: &[u8]) {
    if fields.iter().any(|field| field.notation == Notation::BigEndian) {
        for field in fields.iter_mut().filter(|field| field.notation == Notation::LittleEndian) {
            let bytes = &text[field.place.range()];
            if bytes.len() > 1 && bytes.iter().eq(bytes.iter().rev()) {
                field.notation = Notation::BigEndian;
            }
        }
    }
}
