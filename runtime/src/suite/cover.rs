//! Choosing few sets that together hold all that many do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The indices of the chosen sets, in order. Of equally useful sets the earlier is taken, and none that is chosen can
/// be left out. Each set holds distinct numbers.
pub(crate) fn choose(sets: &[Vec<u32>]) -> Vec<usize> {
    let size = sets.iter().flatten().max().map_or(0, |largest| *largest as usize + 1);
    let mut holders = vec![0u32; size];
    sets.iter().flatten().for_each(|element| holders[*element as usize] += 1);
    let is_essential = |set: &[u32]| set.iter().any(|element| holders[*element as usize] == 1);
    let rank = |index: usize, gain: usize| (is_essential(&sets[index]), gain, Reverse(index));
    let mut waiting: BinaryHeap<_> = sets.iter().enumerate().map(|(index, set)| rank(index, set.len())).collect();
    let (mut chosen, mut times_held) = (Vec::new(), vec![0u32; size]);
    // A gain only falls, so one that is still right when it comes up is the best.
    while let Some((_, promised, Reverse(index))) = waiting.pop() {
        match sets[index].iter().filter(|element| times_held[**element as usize] == 0).count() {
            0 => {}
            gain if gain < promised => waiting.push(rank(index, gain)),
            _ => {
                sets[index].iter().for_each(|element| times_held[*element as usize] += 1);
                chosen.push(index);
            }
        }
    }
    chosen.reverse();
    chosen.retain(|index| {
        let is_needed = sets[*index].iter().any(|element| times_held[*element as usize] == 1);
        if !is_needed {
            sets[*index].iter().for_each(|element| times_held[*element as usize] -= 1);
        }
        is_needed
    });
    chosen.sort_unstable();
    chosen
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::{btree_set, vec};
    use proptest::test_runner::{Config, RngSeed};

    use super::choose;

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_choice_holds_everything_and_nothing_spare(sets in vec(btree_set(0..24u32, 0..8), 0..16)) {
            let sets: Vec<Vec<u32>> = sets.into_iter().map(Vec::from_iter).collect();
            let (chosen, all): (_, BTreeSet<_>) = (choose(&sets), sets.iter().flatten().collect());
            let held_without = |spare: Option<&usize>| -> BTreeSet<_> {
                chosen.iter().filter(|index| Some(*index) != spare).flat_map(|index| &sets[*index]).collect()
            };
            assert_eq!(held_without(None), all);
            assert!(chosen.iter().all(|spare| held_without(Some(spare)) != all));
        }
    }
}
