//! The bytes that system calls deliver as the test's input.

use spandrel_context::Part;
use spandrel_expr::ExprId;

use super::Outcome;
use crate::{Machine, Word};

#[derive(Default)]
pub(super) struct Inputs {
    bound: Vec<(Part, Content)>,
    names: Vec<(Vec<u8>, Part)>,
    /// Where each message of the request but the first begins.
    pub(super) breaks: Vec<u32>,
}

#[derive(Default)]
struct Content {
    bytes: Vec<u8>,
    /// Sorted by offset.
    symbolic: Vec<(usize, ExprId)>,
}

/// The components of a path that say anything.
fn components(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|component| !matches!(*component, b"" | b"."))
}

impl Inputs {
    fn content(&mut self, part: Part) -> &mut Content {
        let index = self.bound.iter().position(|(bound, _)| *bound == part).unwrap_or_else(|| {
            self.bound.push((part, Content::default()));
            self.bound.len() - 1
        });
        &mut self.bound[index].1
    }

    /// `None` if the part is not bound.
    pub(super) fn length(&self, part: Part) -> Option<u64> {
        self.bound.iter().find(|(bound, _)| *bound == part).map(|(_, content)| content.bytes.len() as u64)
    }

    pub(super) fn named(&self, path: &[u8]) -> Option<Part> {
        let is_named = |(name, _): &&(Vec<u8>, Part)| components(name).eq(components(path));
        match path {
            b"/dev/stdin" | b"/dev/fd/0" | b"/proc/self/fd/0" => Some(Part::Stdin),
            [b'/', ..] | [.., b'/'] => None,
            _ => self.names.iter().find(is_named).map(|(_, part)| *part),
        }
    }

    pub(super) fn is_folder(&self, path: &[u8]) -> bool {
        let holds = |(name, _): &(Vec<u8>, Part)| {
            let mut rest = components(name);
            components(path).all(|component| rest.next() == Some(component)) && rest.next().is_some()
        };
        let only_climbs = components(path).all(|component| component == b"..");
        !path.is_empty() && (only_climbs || (path[0] != b'/' && self.names.iter().any(holds)))
    }
}

impl Machine<'_> {
    /// From now on, system calls deliver these bytes as the content of `part`, whatever its recorded length. Unbound
    /// parts can be read only as recorded. Snapshots do not hold bindings.
    /// Arguments and variables are in memory already: `write` them.
    pub fn bind_bytes(&mut self, part: Part, bytes: &[u8]) {
        let content = self.kernel.inputs.content(part);
        bytes.clone_into(&mut content.bytes);
        content.symbolic.clear();
    }

    /// No read of the request goes past one of these offsets, which must ascend.
    pub fn bind_breaks(&mut self, breaks: Vec<u32>) {
        self.kernel.inputs.breaks = breaks;
    }

    /// After `bind_bytes`: the bytes at these offsets, which must ascend, are these words.
    pub fn bind_variables(&mut self, part: Part, words: impl IntoIterator<Item = (usize, Word)>) {
        let symbolic = words.into_iter().filter_map(|(offset, word)| Some((offset, word.expr?)));
        self.kernel.inputs.content(part).symbolic.extend(symbolic);
    }

    /// Lets the program open `part`, once bound, by this relative path, even if the recorded run never did.
    pub fn name_input(&mut self, path: &[u8], part: Part) {
        self.kernel.inputs.names.push((path.to_vec(), part));
    }

    /// Whether a system call on the way here has read, mapped or measured a bound part.
    pub fn has_used_input(&self) -> bool {
        self.kernel.process.has_used_input
    }

    /// The length of a bound part, for a call whose answer depends on it.
    pub(super) fn use_input(&mut self, part: Part) -> u64 {
        self.kernel.process().has_used_input = true;
        self.kernel.inputs.length(part).unwrap_or(0)
    }

    /// Copies up to `length` bytes of a bound part into memory, and says how many there were.
    pub(super) fn deliver(&mut self, part: Part, position: u64, address: u64, length: u64) -> Outcome {
        let size = self.use_input(part);
        let (start, end) = (position.min(size) as usize, position.saturating_add(length).min(size) as usize);
        let content = self.kernel.inputs.content(part);
        self.work += (end - start) as u64 / 8;
        self.memory.write_concrete(address, &content.bytes[start..end])?;
        let before = |limit| content.symbolic.partition_point(|&(offset, _)| offset < limit);
        for &(offset, expr) in &content.symbolic[before(start)..before(end)] {
            let bits = content.bytes[offset].into();
            self.memory.write(address + (offset - start) as u64, 1, bits, Some((expr, 1)))?;
        }
        self.track_delivery(part, (start..end).into(), address, length);
        self.note_write(address, end - start);
        Ok((end - start) as u64)
    }
}
