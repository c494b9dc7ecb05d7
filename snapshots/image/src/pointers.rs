//! Pointers in constant data.

use std::collections::HashMap;

use object::{Object, RelocationFlags, elf};
use rustc_hash::FxBuildHasher;

use crate::Image;

/// What the loader writes into slots, less the bias. Some linkers leave zeros in the file.
pub(crate) struct Pointers<'a> {
    image: &'a Image,
    relocated: HashMap<u64, u64, FxBuildHasher>,
}

impl<'a> Pointers<'a> {
    pub(crate) fn of(image: &'a Image) -> Self {
        let relocated = (image.elf().dynamic_relocations().into_iter().flatten())
            .filter(|(_, relocation)| relocation.flags() == RelocationFlags::Elf { r_type: elf::R_X86_64_RELATIVE })
            .map(|(slot, relocation)| (slot, relocation.addend() as u64))
            .collect();
        Self { image, relocated }
    }

    pub(crate) fn at(&self, slot: u64) -> Option<u64> {
        let in_file = || self.image.bytes_from(slot)?.first_chunk().copied().map(u64::from_le_bytes);
        self.relocated.get(&slot).copied().or_else(in_file)
    }
}
