//! The range of the text that each call and each turn of a loop has consumed.
//!
//! Loops are not taken from the code. A turn ends when the first instruction of a function that consumed something,
//! itself or through a call, does so again.

use spandrel_context::Span;

const MAX_NODES: usize = 1 << 15;
const MAX_DEPTH: usize = 1 << 12;
const MAX_SITES: usize = 64;
/// A call that looks further back than this refers to what others have consumed.
const LOOK_BACK: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consumed {
    /// The function, or the instruction that starts each turn.
    pub by: u64,
    pub range: Span,
}

/// One of two turns or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub by: u64,
    pub range: Span,
    pub turns: u32,
}

struct Frame {
    /// Of its return address.
    stack_pointer: u64,
    call: u64,
    function: u64,
    /// Only the calls and loops of covered code are nodes.
    is_called_by_covered: bool,
    consumed: Span,
    /// In the order of their first visits.
    sites: Vec<Site>,
}

struct Site {
    at: u64,
    first: u32,
    /// The current turn so far.
    turn: Span,
    turns: u32,
}

pub(super) struct Frames {
    /// Never empty.
    stack: Vec<Frame>,
    found: Found,
}

#[derive(Default)]
struct Found {
    nodes: Vec<Consumed>,
    loops: Vec<Loop>,
}

impl Found {
    fn add(&mut self, by: u64, range: Span) {
        if range.len() > 1 && self.nodes.len() < MAX_NODES {
            self.nodes.push(Consumed { by, range });
        }
    }

    /// Ends the loops of all but the first `kept` sites.
    fn close(&mut self, sites: &mut Vec<Site>, kept: usize) {
        while let Some(site) = (sites.len() > kept).then(|| sites.pop()).flatten() {
            if site.turns > 1 && self.loops.len() < MAX_NODES {
                self.add(site.at, site.turn);
                self.loops.push(Loop {
                    by: site.at,
                    range: Span { start: site.first, ..site.turn },
                    turns: site.turns,
                });
            }
            sites.last_mut().into_iter().for_each(|outer| outer.turn.end = outer.turn.end.max(site.turn.end));
        }
    }
}

impl Frames {
    pub(super) fn new() -> Self {
        let (consumed, sites) = (Span::default(), Vec::new());
        let root =
            Frame { stack_pointer: u64::MAX, call: 0, function: 0, is_called_by_covered: false, consumed, sites };
        Self { stack: vec![root], found: Found::default() }
    }

    pub(super) fn call(&mut self, stack_pointer: u64, call: u64, function: u64, is_called_by_covered: bool) {
        self.unwind(stack_pointer.saturating_add(1));
        if self.stack.len() < MAX_DEPTH {
            let (consumed, sites) = (Span::default(), Vec::new());
            self.stack.push(Frame { stack_pointer, call, function, is_called_by_covered, consumed, sites });
        }
    }

    /// `at` is the instruction, if it is covered.
    pub(super) fn consume(&mut self, stack_pointer: u64, at: Option<u64>, range: Span) {
        self.unwind(stack_pointer);
        self.add(at, range);
    }

    /// Returns are noticed only afterwards, which also serves for long jumps.
    fn unwind(&mut self, stack_pointer: u64) {
        while let Some(mut frame) = self.stack.pop_if(|frame| frame.stack_pointer < stack_pointer) {
            self.found.close(&mut frame.sites, 0);
            if frame.is_called_by_covered {
                // Of a chain of calls over one range, the outermost says best what may stand there.
                self.found.nodes.pop_if(|last| last.range == frame.consumed);
                self.found.add(frame.function, frame.consumed);
            }
            self.add(frame.is_called_by_covered.then_some(frame.call), frame.consumed);
        }
    }

    fn add(&mut self, at: Option<u64>, range: Span) {
        let Some(Frame { consumed, sites, .. }) = self.stack.last_mut().filter(|_| !range.is_empty()) else { return };
        if range.start + LOOK_BACK >= consumed.start {
            *consumed = consumed.hull(range);
        }
        let Some(at) = at else { return };
        if let Some(index) = sites.iter().rposition(|site| site.at == at) {
            self.found.close(sites, index + 1);
            let site = &mut sites[index];
            if range.start > site.turn.start {
                self.found.add(at, Span { start: site.turn.start, end: range.start });
                (site.turn, site.turns) = (range, site.turns + 1);
            } else if range.start < site.turn.start {
                self.found.close(sites, index);
            }
        }
        let has_room = sites.len() < MAX_SITES;
        match sites.last_mut() {
            Some(last) if last.at == at || !has_room => last.turn.end = last.turn.end.max(range.end),
            _ => sites.push(Site { at, first: range.start, turn: range, turns: 1 }),
        }
    }

    pub(super) fn finish(mut self) -> (Vec<Consumed>, Vec<Loop>) {
        self.unwind(u64::MAX);
        self.found.close(&mut self.stack[0].sites, 0);
        (self.found.nodes, self.found.loops)
    }
}
