//! Watches for known texts to be written to memory, as when the program decodes its input. Their bytes can then become
//! variables, whatever the decoder did to get them.

use crate::{Machine, Word};

/// A text is recognised by at least this many bytes, of which some differ.
const ANCHOR_BYTES: usize = 4;
const DISTINCT_BYTES: usize = 3;
const MAX_ANCHOR_BYTES: usize = 24;
/// How many copies of one text are followed.
const MAX_PLACES: usize = 6;

pub(crate) struct Sought {
    bytes: Vec<u8>,
    /// Sorted by offset.
    variables: Vec<(usize, Word)>,
    /// How much of its start has been seen.
    seen: usize,
    /// The lengths of the anchors at its start, and at `seen`.
    anchors: [usize; 2],
    /// The address of an offset, for each copy. A decoder that works in pieces uses one buffer for several.
    places: Vec<(u64, usize)>,
}

impl Sought {
    /// How many bytes a copy from `offset` on is recognised by.
    fn anchor_length(&self, offset: usize) -> usize {
        let rest = &self.bytes[offset..self.bytes.len().min(offset + MAX_ANCHOR_BYTES)];
        let mut distinct = (0..rest.len()).filter(|&at| !rest[..at].contains(&rest[at]));
        distinct.nth(DISTINCT_BYTES - 1).map_or(rest.len(), |at| ANCHOR_BYTES.max(at + 1).min(rest.len()))
    }

    /// The offsets that have arrived, each with its address. `window` lies at `start`, and is new from `fresh` on.
    fn arrivals(&mut self, start: u64, window: &[u8], fresh: usize) -> Vec<(u64, usize)> {
        let (mut arrivals, mut from) = (Vec::new(), fresh);
        self.follow(start, window, from, &mut arrivals);
        for later in [true, false].into_iter().skip((self.seen == 0).into()) {
            let offset = if later { self.seen } else { 0 };
            let anchor = &self.bytes[offset..offset + self.anchors[usize::from(later)]];
            let earliest = (fresh + 1).saturating_sub(anchor.len());
            let is_telling = anchor.len() >= ANCHOR_BYTES.min(self.bytes.len());
            let Some(at) = is_telling.then(|| position(&window[earliest..], anchor)).flatten() else { continue };
            let address = start + (earliest + at) as u64;
            let is_followed =
                |&(other, its): &(u64, usize)| other.wrapping_sub(its as u64) == address.wrapping_sub(offset as u64);
            if !self.places.iter().any(is_followed) {
                self.places.retain(|&(other, _)| other != address);
                self.places.truncate(MAX_PLACES - 1);
                self.places.insert(0, (address, offset));
                from = from.min(earliest + at);
                self.follow(start, window, from, &mut arrivals);
            }
        }
        arrivals
    }

    fn follow(&mut self, start: u64, window: &[u8], from: usize, arrivals: &mut Vec<(u64, usize)>) {
        let before = self.seen;
        for &(place, first) in &self.places {
            let addresses = place.max(start + from as u64)
                ..(start + window.len() as u64).min(place + (self.bytes.len() - first) as u64);
            for address in addresses {
                let offset = first + (address - place) as usize;
                if window[(address - start) as usize] != self.bytes[offset] {
                    break;
                }
                arrivals.push((address, offset));
                // A decoder may write the bytes of one group in any order.
                self.seen = if offset < self.seen + ANCHOR_BYTES { self.seen.max(offset + 1) } else { self.seen };
            }
        }
        if self.seen > before {
            self.anchors[1] = self.anchor_length(self.seen);
        }
    }
}

fn position(window: &[u8], anchor: &[u8]) -> Option<usize> {
    window.windows(anchor.len()).position(|bytes| bytes[0] == anchor[0] && bytes == anchor)
}

impl Machine<'_> {
    /// Until `take_sightings`, bytes of `text` that are written to memory become these words, by offset.
    pub fn seek(&mut self, text: &[u8], variables: Vec<(usize, Word)>) {
        if !text.is_empty() {
            let mut sought = Sought { bytes: text.to_vec(), variables, seen: 0, anchors: [0; 2], places: Vec::new() };
            sought.anchors = [sought.anchor_length(0); 2];
            self.sought.push(sought);
        }
    }

    /// For each text that was sought, how much of its start was seen.
    pub fn take_sightings(&mut self) -> Vec<usize> {
        self.sought.drain(..).map(|sought| sought.seen).collect()
    }

    /// Whether writes still need looking at. Copies of what has arrived take its variables along.
    #[inline]
    pub(crate) fn is_seeking(&self) -> bool {
        self.sought.iter().any(|sought| sought.seen < sought.bytes.len())
    }

    pub(crate) fn note_write(&mut self, address: u64, length: usize) {
        if length == 0 || !self.is_seeking() {
            return;
        }
        let mut window = smallvec::SmallVec::<[u8; 64]>::from_elem(0, MAX_ANCHOR_BYTES + length);
        let start = address.wrapping_sub(MAX_ANCHOR_BYTES as u64);
        if self.read_bytes(address, &mut window[MAX_ANCHOR_BYTES..]).is_err() {
            return;
        }
        // At the start of a mapping nothing comes before.
        self.read_bytes(start, &mut window[..MAX_ANCHOR_BYTES]).ok();
        for index in 0..self.sought.len() {
            for (address, offset) in self.sought[index].arrivals(start, &window, MAX_ANCHOR_BYTES) {
                let variables = &self.sought[index].variables;
                if let Ok(found) = variables.binary_search_by_key(&offset, |(offset, _)| *offset) {
                    self.write(address, 1, variables[found].1).ok();
                }
                if let Some(tracker) = self.tracker.as_mut().filter(|_| index == 0) {
                    tracker.label_sought(address, offset);
                }
            }
        }
    }
}
