//! A vector with fixed room.

use core::{
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
};

use crate::protocol::Decline;

#[derive(Clone, Copy)]
pub(crate) struct List<T: Copy, const ROOM: usize> {
    length: usize,
    items: [MaybeUninit<T>; ROOM],
}

impl<T: Copy, const ROOM: usize> List<T, ROOM> {
    pub(crate) const fn new() -> Self {
        Self { length: 0, items: [MaybeUninit::uninit(); ROOM] }
    }

    /// Returns the item's index.
    pub(crate) fn push(&mut self, item: T) -> Result<usize, Decline> {
        self.items.get_mut(self.length).ok_or(Decline::NoRoom)?.write(item);
        self.length += 1;
        Ok(self.length - 1)
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let last = *self.last()?;
        self.length -= 1;
        Some(last)
    }

    pub(crate) fn swap_remove(&mut self, index: usize) {
        self[index] = self[self.length - 1];
        self.length -= 1;
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    pub(crate) fn clear(&mut self) {
        self.length = 0;
    }
}

impl<T: Copy, const ROOM: usize> Deref for List<T, ROOM> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `length` grows only over an item that has just been written.
        unsafe { self.items[..self.length].assume_init_ref() }
    }
}

impl<T: Copy, const ROOM: usize> DerefMut for List<T, ROOM> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.items[..self.length].assume_init_mut() }
    }
}
