//! The name of a path, which grows with it.

use spandrel_context::PathEnding;
use spandrel_core::partition::Key;

use super::Walker;
use crate::paths::record::WITHIN_PAGE;

/// Tests are sorted by this many of their first branches, and then by a hash of all.
const SORTED_JUMPS: usize = 512;

#[derive(Clone)]
pub(super) struct Name {
    /// How much of the machine's log it covers.
    logged: usize,
    /// How many of those are in the user's code, which may include other libraries of theirs.
    jumps: usize,
    taken: [u8; SORTED_JUMPS / 8],
    hash: Key,
}

impl Default for Name {
    fn default() -> Self {
        Self { logged: 0, jumps: 0, taken: [0; SORTED_JUMPS / 8], hash: Key::EMPTY }
    }
}

impl Walker<'_> {
    pub(super) fn name_path(&mut self) {
        let (placement, name, log) = (self.placement, &mut self.state.name, self.machine.jump_log());
        let unnamed = log[std::mem::replace(&mut name.logged, log.len())..].iter();
        for jump in unnamed.filter(|jump| placement.is_described(jump.at) || !placement.module.contains(&jump.at)) {
            // The distance to another file differs between processes.
            let mask = if placement.module.contains(&jump.to) { u32::MAX } else { WITHIN_PAGE as u32 };
            let distance = jump.to.wrapping_sub(jump.at & !WITHIN_PAGE) as u32 & mask;
            name.hash = name.hash.then((jump.at & WITHIN_PAGE) << 32 | u64::from(distance));
            if let Some(byte) = name.taken.get_mut(name.jumps / 8) {
                *byte |= u8::from(jump.taken) << (7 - name.jumps % 8);
            }
            name.jumps += 1;
        }
    }

    /// The same for two tests exactly if they take one path. Sorting by it is depth first.
    pub(in crate::paths) fn path_name(&mut self, ending: PathEnding) -> Vec<u8> {
        self.name_path();
        let end = match ending {
            PathEnding::Returned | PathEnding::Rejected => 0,
            PathEnding::Exited { .. } | PathEnding::Halted { .. } => 1,
            PathEnding::Crashed { kind, offset } => u64::from(offset) << 8 | (2 + kind as u64),
            PathEnding::Flawed { flaw, offset } => u64::from(offset) << 8 | (32 + flaw as u64),
        };
        let (Name { jumps, taken, hash, .. }, mut name) = (&self.state.name, Vec::with_capacity(32));
        name.extend(&taken[..SORTED_JUMPS.min(*jumps).div_ceil(8)]);
        name.extend(hash.then(end).0.to_be_bytes());
        name
    }
}
