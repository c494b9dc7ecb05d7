//! Mutants that go on where their parent differs from the test that it was made of. That is why it was kept, so those
//! places are hot spots, with no run to find them.

use alloc::{vec, vec::Vec};
use core::ops::Range;
use spandrel_context::{Part, Span};

use super::draft::Draft;
use super::hot_spots::{Aimer, Edit};
use super::mutator::{growth_limit, with_part};
use crate::format::v1::mutator::{Mutator, Sources};
use crate::format::v1::random::Random;
use crate::format::v2::edit::difference;
use crate::system_test::{SystemTest, Vary};

const MAX_SPOTS: usize = 16;
const SPOT_BYTES: usize = 8;

/// What the mutants of one batch share.
pub struct ChangeMutator {
    edits: Vec<(usize, Edit)>,
    spots: Vec<(Part, Vec<Span>)>,
}

impl ChangeMutator {
    pub(in crate::format) fn with_edits(
        edits: Vec<(usize, Edit)>,
        grandparent: &SystemTest,
        parent: &SystemTest,
        vary: Vary,
    ) -> Self {
        // Where an argument has come or gone, those of one index have nothing to do with each other.
        let vary = Vary { args: vary.args && grandparent.args.len() == parent.args.len(), ..vary };
        let of_part = |part| Some((part, changed_spots(grandparent.part(part)?, parent.part(part)?)));
        let spots = parent.varying_parts(vary).into_iter().filter_map(of_part);
        Self { edits, spots: spots.filter(|(_, spots)| !spots.is_empty()).collect() }
    }

    /// Half of them are ordinary mutants.
    pub fn mutate(&self, mutator: &Mutator, parent: &SystemTest, sources: &Sources, random: &mut Random) -> SystemTest {
        let aimed = random.one_in(2).then(|| self.aimed(mutator, parent, sources, random)).flatten();
        aimed.unwrap_or_else(|| mutator.mutate(parent, sources, random))
    }

    fn aimed(
        &self,
        mutator: &Mutator,
        parent: &SystemTest,
        sources: &Sources,
        random: &mut Random,
    ) -> Option<SystemTest> {
        let ((part, spots), edit) = (random.pick(&self.spots)?, random.weighted(&self.edits)?);
        let mut draft = Draft::new(parent.part(*part)?.to_vec(), &[], &[]);
        let limit = growth_limit(&draft, parent, sources);
        edit(&mut Aimer { draft: &mut draft, spots, substitutes: &[], limit, mutator, parent, sources, random })?;
        with_part(parent, *part, draft.bytes)
    }
}

/// Where the lengths differ, only the two ends of all the changes are known.
pub(super) fn changed_spots(old: &[u8], new: &[u8]) -> Vec<Span> {
    if old.len() != new.len() {
        let (Range { start, .. }, bytes) = difference(old, new);
        let end = start + bytes.len();
        return match end - start {
            _ if new.is_empty() => Vec::new(),
            0 => vec![(start.saturating_sub(1)..new.len().min(start + 1)).into()],
            1..=SPOT_BYTES => vec![(start..end).into()],
            _ => vec![(start..start + SPOT_BYTES / 2).into(), (end - SPOT_BYTES / 2..end).into()],
        };
    }
    let mut spots: Vec<Span> = Vec::new();
    for at in (0..new.len()).filter(|&at| old[at] != new[at]) {
        if let Some(last) = spots.last_mut().filter(|last| at < last.start as usize + SPOT_BYTES) {
            last.end = at as u32 + 1;
        } else if spots.len() < MAX_SPOTS {
            spots.push((at..at + 1).into());
        } else {
            break;
        }
    }
    spots
}
