//! Where functions start and end.

use std::ops::Range;

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};

use super::{Function, text::Text};
use crate::Image;

#[derive(Clone, Copy)]
pub(super) struct Known {
    pub(super) function: Function,
    pub(super) has_landing_pads: bool,
    /// Only its start is known, so it is taken to reach the next function.
    is_open_ended: bool,
}

/// Sorted, and without overlaps.
pub(super) struct Functions(Vec<Known>);

impl Functions {
    /// From unwind tables, symbols and the entry point. Separate debug files are not used: shards must agree.
    pub(super) fn declared(image: &Image, text: &Text) -> Self {
        let mut all = Vec::new();
        for described in image.described_code() {
            let Range { start, end } = described.range;
            if let Some(mut known) = Known::new(start, end.saturating_sub(start), text).filter(|_| start < end) {
                known.function.is_fragment = described.is_fragment;
                known.has_landing_pads = described.has_landing_pads;
                all.push(known);
            }
        }
        all.extend(image.own_symbols().functions.iter().filter_map(|code| Known::new(code.offset, code.size, text)));
        let mut functions = Self(all);
        functions.settle();
        // Old linkers give a library the start of its text as an entry point, whatever lies there.
        if image.interpreter().is_some() || image.section(".dynamic").is_none() {
            let entry = text.rest_of_region(image.entry());
            let starts = entry.into_iter().flat_map(|entry| [Some(entry.start), main_function(entry, text)]);
            functions.add_called(starts.flatten().collect(), text);
        }
        functions
    }

    /// Adds those of `starts` that lie in no function of known size.
    pub(super) fn add_called(&mut self, mut starts: Vec<u32>, text: &Text) {
        starts.retain(|&start| self.holding(start).is_none_or(|known| known.is_open_ended));
        self.0.extend(starts.into_iter().filter_map(|start| Known::new(start.into(), 0, text)));
        self.settle();
    }

    fn settle(&mut self) {
        self.0.sort_by_key(|known| (known.function.start, known.is_open_ended));
        self.0.dedup_by_key(|known| known.function.start);
        for index in 1..self.0.len() {
            let (outer, inner) = (self.0[index - 1], &mut self.0[index]);
            // A second entry point takes over the rest of the function that it lies in.
            if outer.function.end > inner.function.start && !outer.is_open_ended {
                let own_end = if inner.is_open_ended { 0 } else { inner.function.end };
                (inner.function.end, inner.is_open_ended) = (outer.function.end.max(own_end), false);
            }
            self.0[index - 1].function.end = outer.function.end.min(inner.function.start);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Known> {
        self.0.iter()
    }

    fn holding(&self, offset: u32) -> Option<&Known> {
        let after = self.0.partition_point(|known| known.function.start <= offset);
        self.0[..after].last().filter(|known| offset < known.function.end)
    }

    /// How far straight-line code from `offset` can go: a call that never returns may be followed by data.
    pub(super) fn limit(&self, offset: u32) -> u32 {
        let next = self.0.partition_point(|known| known.function.start <= offset);
        match self.0[..next].last() {
            Some(known) if offset < known.function.end => known.function.end,
            _ => self.0.get(next).map_or(u32::MAX, |known| known.function.start),
        }
    }
}

impl Known {
    fn new(start: u64, size: u64, text: &Text) -> Option<Self> {
        let rest = text.rest_of_region(start)?;
        let end = if size == 0 { rest.end } else { start.saturating_add(size).min(rest.end.into()) as u32 };
        let function = Function { start: rest.start, end, is_fragment: false };
        Some(Self { function, has_landing_pads: false, is_open_ended: size == 0 })
    }
}

/// The C start-up code passes `main` as the first argument of its first call.
fn main_function(entry: Range<u32>, text: &Text) -> Option<u32> {
    let mut straight = text.decoder(entry).into_iter().take_while(|next| next.flow_control() == FlowControl::Next);
    // Only that code aligns the stack this way first; other entry points may pass data.
    straight.find(|next| next.mnemonic() == Mnemonic::And && next.op0_register() == Register::RSP)?;
    let load = straight.filter(|next| matches!(next.op0_register(), Register::RDI | Register::EDI)).last()?;
    let address = match (load.mnemonic(), load.op1_kind()) {
        (Mnemonic::Lea, _) if load.is_ip_rel_memory_operand() => load.ip_rel_memory_address(),
        (Mnemonic::Mov, OpKind::Immediate32 | OpKind::Immediate32to64) => load.immediate(1),
        _ => return None,
    };
    text.rest_of_region(address).map(|rest| rest.start)
}
