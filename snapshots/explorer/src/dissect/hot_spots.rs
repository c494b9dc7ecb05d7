//! The bytes that a run went by just before its least tried edges. An edit there has the best chance to turn it aside.

use spandrel_context::{Span, Substitute};
use spandrel_core::random::Random;
use spandrel_emulator::Glance;

use crate::padding::within_nuls;

const MAX_HOT_SPOTS: usize = 16;
const MAX_SUBSTITUTES: usize = 96;
const EDGES_BESIDE: usize = 4;

/// The best first. `staleness` has that of each of the run's edges, in order of first use.
pub(super) fn choose(glances: &[Glance], staleness: &[Option<u64>]) -> Vec<Span> {
    let rated = |(index, &staleness): (u32, &Option<u64>)| {
        let glance = glances[..glances.partition_point(|glance| glance.edge <= index)].last()?;
        // The further from the decision, the less an edge has to do with it.
        Some((staleness?.saturating_mul(1 + u64::from(index - glance.edge)), glance.range))
    };
    let mut spots: Vec<(u64, Span)> = (0..).zip(staleness).filter_map(rated).collect();
    spots.sort_unstable_by_key(|&(staleness, range)| (range, staleness));
    spots.dedup_by_key(|(_, range)| *range);
    spots.sort_unstable();
    spots.into_iter().take(MAX_HOT_SPOTS).map(|(_, range)| range).collect()
}

/// The best first: those whose comparisons lie beside a little tried edge.
pub(super) fn substitutes(
    mut found: Vec<(u32, Substitute)>,
    text: &[u8],
    staleness: &[Option<u64>],
    random: &mut Random,
) -> Vec<Substitute> {
    found.sort_by_cached_key(|&(edges_before, _)| {
        let beside = staleness.iter().skip((edges_before as usize).saturating_sub(EDGES_BESIDE)).take(2 * EDGES_BESIDE);
        (beside.flatten().copied().min().unwrap_or(u64::MAX), random.bits())
    });
    let padded = |(_, Substitute { place, bytes }): (u32, Substitute)| {
        let (range, bytes) = within_nuls(text, place.range(), bytes);
        Substitute { place: range.into(), bytes }
    };
    found.into_iter().take(MAX_SUBSTITUTES).map(padded).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spot_ranks_by_the_freshest_edge_that_follows_it() {
        let staleness = [Some(1), Some(900), Some(70), Some(5), Some(40), None];
        let byte = |start| Span { start, end: start + 1 };
        let glances = [(1, 10), (2, 20), (3, 10), (4, 30)].map(|(edge, at)| Glance { edge, range: byte(at) });
        assert_eq!(choose(&glances, &staleness), [10, 30, 20].map(byte));
    }
}
