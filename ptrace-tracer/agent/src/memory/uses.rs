//! What is known of each page that runs have written. A sanitizer's shadow is terabytes long, so the table is sparse.

use core::ops::{Index, IndexMut};

use crate::{linux::PAGE, protocol::Decline};

const PAGES_IN_GROUP: u64 = 64;
const GROUP_BITS: u32 = 15;
const GROUPS: usize = 1 << GROUP_BITS;

#[derive(Clone, Copy)]
pub(super) struct Use {
    pub is_open: bool,
    /// The run in which it was last written or closed.
    pub last_run: u32,
}

pub(super) struct Uses {
    /// A hash table of the groups' numbers, which count from 1.
    groups: [u64; GROUPS],
    count: usize,
    uses: [Use; GROUPS * PAGES_IN_GROUP as usize],
}

impl Uses {
    pub(super) const fn new() -> Self {
        Self { groups: [0; _], count: 0, uses: [Use { is_open: false, last_run: 0 }; _] }
    }

    /// The index of a page, which stays the same.
    pub(super) fn place(&mut self, address: u64) -> Result<u32, Decline> {
        let group = address / PAGE / PAGES_IN_GROUP + 1;
        let mut slot = (group.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - GROUP_BITS)) as usize;
        while self.groups[slot] != group {
            if self.groups[slot] != 0 {
                slot = (slot + 1) % GROUPS;
            } else if self.count == GROUPS / 4 * 3 {
                return Err(Decline::NoRoom);
            } else {
                (self.groups[slot], self.count) = (group, self.count + 1);
            }
        }
        Ok((slot as u64 * PAGES_IN_GROUP + address / PAGE % PAGES_IN_GROUP) as u32)
    }
}

impl Index<u32> for Uses {
    type Output = Use;

    fn index(&self, index: u32) -> &Use {
        &self.uses[index as usize]
    }
}

impl IndexMut<u32> for Uses {
    fn index_mut(&mut self, index: u32) -> &mut Use {
        &mut self.uses[index as usize]
    }
}
