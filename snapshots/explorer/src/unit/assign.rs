//! From edits of the input to values of parameters, which a lift can check at the call.

use spandrel_context::{Assignment, Encoding, Location, Parameter, Part, Piece, Value};

use super::edits::Edit;
use super::layout::range_of;
use super::{Edits, Unit};

impl Unit<'_> {
    pub(crate) fn assignments(&self, edits: &Edits) -> Vec<Assignment> {
        let mut assignments = Vec::new();
        for part_edits in edits.all().chunk_by(|left, right| left.part == right.part) {
            let content = self.content(edits, part_edits[0].part);
            let (mut rest, mut done) = (part_edits, 0);
            while let Some(first) = rest.first() {
                let (count, parameter) = self.whole_parameter(rest, done).unwrap_or_else(|| self.stretch(rest));
                let shift: isize = part_edits[..part_edits.len() - rest.len()].iter().map(Edit::growth).sum();
                let growth: isize = rest[..count].iter().map(Edit::growth).sum();
                let old = range_of(parameter.piece);
                let bytes = &content[old.start.wrapping_add_signed(shift)..old.end.wrapping_add_signed(shift + growth)];
                let original = self.original(first.part);
                if bytes != &original[old.clone()] || self.test.part(first.part).is_none() {
                    assignments.push(assignment(parameter, bytes));
                }
                (rest, done) = (&rest[count..], old.end);
            }
        }
        if edits.dropped_arguments > 0 {
            let piece = Piece { part: Part::Arg(self.argument_count(edits)), offset: 0, length: 0 };
            let parameter = Parameter { location: Location::Input, piece, encoding: Encoding::Bytes };
            assignments.push(Assignment { parameter, value: Value::Absent });
        }
        assignments
    }

    /// A register, number or short string that holds the first edits whole, and how many of them.
    fn whole_parameter(&self, edits: &[Edit], not_before: usize) -> Option<(usize, Parameter)> {
        /// A longer piece is assigned in the stretches that changed.
        const MAX_WHOLE: u32 = 64;
        let parameters = self.places.iter().map(|place| place.parameter).filter(|_| !self.exact);
        let holding = parameters.filter_map(|parameter| {
            let range = range_of(parameter.piece);
            let count = edits.iter().take_while(|edit| range.start <= edit.offset && edit.end() <= range.end).count();
            let clean = range.start >= not_before && edits.get(count).is_none_or(|next| next.offset >= range.end);
            let fits = parameter.piece.part == edits[0].part && parameter.piece.length <= MAX_WHOLE;
            (fits && count > 0 && clean).then_some((count, parameter))
        });
        holding.min_by_key(|(_, parameter)| {
            (!matches!(parameter.location, Location::Register(_)), parameter.encoding == Encoding::Bytes)
        })
    }

    /// The first edits that touch each other, at the place in memory that holds them if there is one.
    fn stretch(&self, edits: &[Edit]) -> (usize, Parameter) {
        let count = 1 + edits.windows(2).take_while(|pair| pair[0].end() == pair[1].offset).count();
        let (start, end) = (edits[0].offset, edits[count - 1].end());
        let piece = Piece { part: edits[0].part, offset: start as u32, length: (end - start) as u32 };
        let mut parameters = self.places.iter().map(|place| place.parameter).filter(|_| !self.exact);
        let location = parameters.find_map(|holder| match (holder.location, holder.encoding, range_of(holder.piece)) {
            (Location::Memory(address), Encoding::Bytes, range)
                if holder.piece.part == piece.part && range.start <= start && end <= range.end =>
            {
                Some(Location::Memory(address + (start - range.start) as u64))
            }
            _ => None,
        });
        (count, Parameter { location: location.unwrap_or(Location::Input), piece, encoding: Encoding::Bytes })
    }
}

fn assignment(parameter: Parameter, bytes: &[u8]) -> Assignment {
    let Encoding::Decimal { .. } = parameter.encoding else {
        return Assignment { parameter, value: Value::Bytes(bytes.to_vec()) };
    };
    // `007` and `+7` must stay as they are spelt.
    let number =
        str::from_utf8(bytes).ok().and_then(|text| text.parse::<i128>().ok().filter(|n| n.to_string() == text));
    let signed = number.and_then(|number| i64::try_from(number).ok()).map(Value::Signed);
    match signed.or(number.and_then(|number| u64::try_from(number).ok()).map(Value::Unsigned)) {
        Some(value) => Assignment { parameter, value },
        None => {
            let parameter = Parameter { location: Location::Input, encoding: Encoding::Bytes, ..parameter };
            Assignment { parameter, value: Value::Bytes(bytes.to_vec()) }
        }
    }
}
