//! Reads the tracer's request from the shared file.

use crate::{
    linux::{PAGE, address_of_mut, copy, load, page_start},
    list::List,
    protocol::{REQUEST, Record, SHARED},
};

/// Bytes that stay where they are.
#[derive(Clone, Copy)]
pub(crate) struct Bytes {
    pub address: u64,
    pub length: u64,
}

impl Bytes {
    pub(crate) const NONE: Self = Self { address: 0, length: 0 };

    /// For those that are thrown away: a buffer that the kernel could not read must fault.
    pub(crate) fn touch(self) {
        for page in (page_start(self.address)..self.address + self.length).step_by(PAGE as usize) {
            load(page);
        }
    }

    /// As much of them as fits.
    pub(crate) fn copy_into(self, buffer: &mut [u8]) -> usize {
        let length = buffer.len().min(self.length as usize);
        copy(address_of_mut(buffer), self.address, length as u64);
        length
    }
}

pub(crate) struct Reader(u64);

impl Reader {
    pub(crate) const EMPTY: Self = Self(0);

    pub(crate) fn new() -> Self {
        Self(SHARED + REQUEST.start)
    }

    pub(crate) fn word(&mut self) -> u64 {
        self.0 += 8;
        load(self.0 - 8)
    }

    pub(crate) fn words<const COUNT: usize>(&mut self) -> [u64; COUNT] {
        core::array::from_fn(|_| self.word())
    }

    pub(crate) fn record<T: Record>(&mut self) -> T {
        T::read(|| self.word())
    }

    pub(crate) fn list<T: Record + Copy, const ROOM: usize>(&mut self, list: &mut List<T, ROOM>) {
        for _ in 0..self.word() {
            list.push(self.record()).expect("the tracer keeps to the protocol's limits");
        }
    }

    pub(crate) fn bytes(&mut self) -> Bytes {
        let length = self.word();
        let address = self.0;
        self.0 += length.next_multiple_of(8);
        Bytes { address, length }
    }
}
