//! Small changes to a shortened difference, and what each does to the two runs.

use anyhow::Result;
use spandrel_context::{Edge, Part, Piece};
use spandrel_core::shrink::Cut;
use spandrel_core::system_test::{SystemTest, Vary};

use super::Answer;
use super::cause::Inquiry;

const MAX_VARIANTS: usize = 48;
/// Of those that agree, and of those that differ.
const SURVEYED_VARIANTS: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Edit {
    DropArgument,
    DropByte(Part),
    /// With the byte that was there.
    ReplaceByte(Part, u8),
}

pub(super) struct Variant {
    pub edit: Edit,
    /// Otherwise it differs as the test does.
    pub agrees: bool,
    pub is_accepted: bool,
    /// In both programs, sorted.
    pub edges: Vec<Edge>,
}

impl Variant {
    pub(super) fn takes(&self, edge: Edge) -> bool {
        self.edges.binary_search(&edge).is_ok()
    }
}

impl Inquiry<'_> {
    /// Without those that differ in another way.
    pub(super) fn variants(&mut self, test: &SystemTest) -> Result<Vec<Variant>> {
        let runs = self.pair.run_quickly(self.tracer, test, self.limit)?;
        let reason = self.pair.verdict(test, &runs).map(|_| self.pair.reason(test, &runs));
        let mut variants: Vec<Variant> = Vec::new();
        for (edit, test) in edited(test, self.campaign.stretch().policy.vary) {
            (self.heartbeat)();
            let runs = self.pair.run_quickly(self.tracer, &test, self.limit)?;
            let verdict = self.pair.verdict(&test, &runs);
            let agrees = verdict.is_none();
            let is_alike = || verdict == Some(self.difference) && Some(self.pair.reason(&test, &runs)) == reason;
            if (agrees || is_alike())
                && !runs.own.iter().chain(&runs.other).any(Answer::is_cut_off)
                && variants.iter().filter(|variant| variant.agrees == agrees).count() < SURVEYED_VARIANTS
            {
                let is_accepted = runs.own[0].is_success();
                variants.push(Variant { edit, agrees, is_accepted, edges: self.edges(&test)? });
            }
        }
        Ok(variants)
    }
}

/// The test without each argument, and with single bytes replaced or left out, spread evenly over it.
fn edited(test: &SystemTest, vary: Vary) -> Vec<(Edit, SystemTest)> {
    let parts = test.varying_parts(vary);
    let without = |part: &Part| match *part {
        Part::Arg(index) => Some((Edit::DropArgument, Cut::Argument(index).applied_to(test))),
        _ => None,
    };
    let mut variants = Vec::from_iter(parts.iter().filter_map(without).take(MAX_VARIANTS / 4));
    let bytes =
        |&part: &Part| (0..).zip(test.part(part).unwrap_or_default()).map(move |(offset, byte)| (part, offset, *byte));
    let step = parts.iter().flat_map(bytes).count().div_ceil(MAX_VARIANTS / 2).max(1);
    let places = Vec::from_iter(parts.iter().flat_map(bytes).step_by(step));
    // The last bytes are content, which tells more than the spelling of an option does.
    for &(part, offset, byte) in places.iter().rev() {
        let mut variant = test.clone();
        let other = match byte {
            b'1' => b'2',
            b'0'..=b'9' => b'1',
            b'a' => b'b',
            _ => b'a',
        };
        variant.part_mut(part).into_iter().for_each(|bytes| bytes[offset as usize] = other);
        let shorter = Cut::Bytes(Piece { part, offset, length: 1 }).applied_to(test);
        variants.extend([(Edit::ReplaceByte(part, byte), variant), (Edit::DropByte(part), shorter)]);
    }
    variants.truncate(MAX_VARIANTS);
    variants
}
