//! The memory that a call can reach and that may hold input, nearest first.

use std::collections::VecDeque;

use spandrel_context::{Context, Gpr, Tally};

use crate::FastSet;

/// The most memory that is looked at: first what the arguments lead to, and then the rest.
const NEAR_BYTES: usize = 64 << 10;
const FAR_BYTES: usize = 384 << 10;
/// Nothing says how large an object is, so this much is taken behind each pointer.
const OBJECT_BYTES: usize = 256;
/// The callers' frames count, because a unit runs on into them.
const STACK_BYTES: usize = 16 << 10;
/// The most that is taken of each module's variables.
const GLOBAL_BYTES: usize = 64 << 10;
/// How many of the objects that an argument's object points to still count as arguments.
const MAX_INNER_OBJECTS: usize = 4;

/// What an area of memory was reached from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Root {
    /// Passed on the stack, or pointed to by an argument.
    Argument,
    /// A variable of a covered module.
    Global,
    Other,
}

pub(super) struct Area {
    pub(super) address: u64,
    pub(super) bytes: Vec<u8>,
    pub(super) root: Root,
    /// A pointer leads to its first byte.
    pub(super) pointed_to: bool,
}

pub(super) fn reachable(context: &Context, tally: &mut Tally) -> Vec<Area> {
    let mut walk = Walk { context, waiting: VecDeque::new(), seen: FastSet::default() };
    for register in Gpr::ARGUMENTS {
        walk.follow(context.register(register), Root::Argument);
    }
    let first_words: Vec<u64> =
        walk.waiting.iter().flat_map(|object| pointers(object.address, &object.bytes).take(4)).collect();
    for pointer in first_words.into_iter().filter(|&word| may_hold_input(context, word)).take(MAX_INNER_OBJECTS) {
        walk.follow(pointer, Root::Argument);
    }
    let mut areas = Vec::new();
    walk.scan(&mut areas, NEAR_BYTES);
    let beyond = std::mem::take(&mut walk.waiting);

    let above_return_address = context.register(Gpr::Rsp).wrapping_add(8);
    walk.add(above_return_address, OBJECT_BYTES, Root::Argument, false);
    walk.add_globals(true);
    for register in [Gpr::Rbx, Gpr::Rbp, Gpr::R12, Gpr::R13, Gpr::R14, Gpr::R15] {
        walk.follow(context.register(register), Root::Other);
    }
    walk.add(above_return_address, STACK_BYTES, Root::Other, false);
    walk.add_globals(false);
    walk.waiting.extend(beyond);
    walk.scan(&mut areas, FAR_BYTES);
    tally.add("mapping: objects too far from the arguments", walk.waiting.len() as u64);
    areas
}

/// The address and value of each reachable word that is not zero, once.
pub(crate) fn reachable_words(context: &Context, tally: &mut Tally) -> Vec<(u64, u64)> {
    let mut words = Vec::new();
    for area in reachable(context, tally) {
        let addresses = (area.address.next_multiple_of(8)..).step_by(8);
        words.extend(addresses.zip(pointers(area.address, &area.bytes)).filter(|(_, word)| *word != 0));
    }
    words.sort_unstable();
    words.dedup();
    words
}

struct Walk<'a> {
    context: &'a Context,
    waiting: VecDeque<Area>,
    seen: FastSet<u64>,
}

impl Walk<'_> {
    /// Breadth first, until about `bytes` have been seen.
    fn scan(&mut self, areas: &mut Vec<Area>, mut bytes: usize) {
        while bytes > 0
            && let Some(area) = self.waiting.pop_front()
        {
            bytes = bytes.saturating_sub(area.bytes.len());
            for pointer in pointers(area.address, &area.bytes) {
                self.follow(pointer, Root::Other);
            }
            areas.push(area);
        }
    }

    fn follow(&mut self, pointer: u64, root: Root) {
        if pointer != 0 && may_hold_input(self.context, pointer) && self.seen.insert(pointer) {
            self.add(pointer, OBJECT_BYTES, root, true);
        }
    }

    fn add(&mut self, address: u64, length: usize, root: Root, pointed_to: bool) {
        self.waiting.push_back(Area { address, bytes: self.context.read(address, length), root, pointed_to });
    }

    fn add_globals(&mut self, covered: bool) {
        let root = if covered { Root::Global } else { Root::Other };
        for module in self.context.modules.iter().filter(|module| module.covered == covered) {
            for region in self.context.regions.iter().filter(|region| region.writable) {
                let (start, end) = (region.start.max(module.start), region.end.min(module.end));
                if start < end {
                    self.add(start, GLOBAL_BYTES.min((end - start) as usize), root, false);
                }
            }
        }
    }
}

/// A file that the program has mapped may be read-only.
fn may_hold_input(context: &Context, address: u64) -> bool {
    context
        .region(address)
        .is_some_and(|region| region.writable || (region.readable && context.module_at(address).is_none()))
}

/// The aligned words of `bytes`, which lie at `address`.
fn pointers(address: u64, bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.get(address.wrapping_neg() as usize % 8..).unwrap_or_default().chunks_exact(8).map(word_at)
}

/// The little-endian number in up to eight bytes.
pub(crate) fn word_at(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}
