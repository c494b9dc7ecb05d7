//! Who owns a piece of work. Workers and shards agree without talking, because each computes the same answer.

use serde::{Deserialize, Serialize};

use crate::system_test::SystemTest;

/// SplitMix64's finaliser: every input bit changes about half of the output bits.
pub const fn mix(mut value: u64) -> u64 {
    value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// Machine `index`, from 0, of `count` that share one folder, or likewise one of the jobs that share a unit.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const ALONE: Shard = Shard { index: 0, count: 1 };

    pub(crate) fn next(self) -> Option<Shard> {
        Some(Shard { index: self.index.saturating_add(1), ..self }).filter(|next| next.index < next.count)
    }

    pub fn owns(self, key: Key) -> bool {
        // Mixed again, or every key of one shard would fall to the same few of its workers.
        Key(mix(key.0)).owner(self.count) == self.index
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self::ALONE
    }
}

/// A hash of a sequence, such as the branches of a path prefix, that is extended one step at a time.
/// Journals hold these as the ids of alarms and tasks, so `then` and `then_bytes` must not change.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u64);

impl Key {
    pub const EMPTY: Key = Key(0x5350_414e_4452_454c);

    pub fn then(self, step: u64) -> Key {
        Key(mix(self.0.rotate_left(23) ^ mix(step.wrapping_add(1))))
    }

    pub fn then_bytes(self, bytes: &[u8]) -> Key {
        bytes.chunks(8).fold(self.then(bytes.len() as u64), |key, chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            key.then(u64::from_le_bytes(word))
        })
    }

    pub fn of_test(test: &SystemTest) -> Key {
        let bytes = postcard::to_allocvec(test).expect("a test has no part of unknown length");
        // Folders are named by it, so a test with no breaks keeps the key that it had before there were any.
        Key::EMPTY.then_bytes(&bytes[..bytes.len() - usize::from(test.breaks.is_empty())])
    }

    /// Which of `owners`, from 0.
    pub fn owner(self, owners: u32) -> u32 {
        ((u128::from(self.0) * u128::from(owners)) >> 64) as u32
    }
}

#[cfg(test)]
mod tests {
    use alloc::{collections::BTreeSet, vec, vec::Vec};

    use super::*;

    fn all_prefixes(length: u32) -> Vec<Key> {
        (0..1u64 << length).map(|bits| (0..length).fold(Key::EMPTY, |key, bit| key.then(bits >> bit & 1))).collect()
    }

    #[test]
    fn prefixes_that_differ_in_one_branch_get_different_keys() {
        let keys: BTreeSet<_> = (0..=14).flat_map(all_prefixes).collect();
        assert_eq!(keys.len(), (1 << 15) - 1);
    }

    #[test]
    fn workers_within_a_shard_get_even_shares() {
        let shard = Shard { index: 1, count: 4 };
        let mut shares = vec![0u32; 16];
        for key in all_prefixes(17).into_iter().filter(|key| shard.owns(*key)) {
            shares[key.owner(16) as usize] += 1;
        }
        let mean = (1 << 17) / 4 / 16;
        assert!(shares.iter().all(|share| share.abs_diff(mean) < mean / 10), "{shares:?}");
    }
}
