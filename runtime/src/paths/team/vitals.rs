//! What the coordinator can see of a worker that has died or says nothing.

use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};

#[repr(C)]
pub(super) struct Vitals {
    /// Grows as long as the worker gets on, or waits for work.
    pub(super) pulse: AtomicU64,
    /// The id of the task in hand, or 0.
    pub(super) task: AtomicU64,
}

/// Memory that stays shared across a fork.
pub(super) struct SharedVitals(NonNull<Vitals>);

impl SharedVitals {
    const BYTES: NonZeroUsize = NonZeroUsize::new(size_of::<Vitals>()).unwrap();

    pub(super) fn new() -> io::Result<Self> {
        // SAFETY: the kernel chooses the address, so no other mapping is replaced.
        let start = unsafe {
            mmap_anonymous(None, Self::BYTES, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED)
        }?;
        Ok(Self(start.cast()))
    }

    pub(super) fn get(&self) -> &Vitals {
        // SAFETY: the mapping lives as long as `self`, starts as zeros, and holds only atomics.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for SharedVitals {
    fn drop(&mut self) {
        // SAFETY: it is the mapping made in `new`, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.0.cast(), Self::BYTES.get()) };
    }
}
