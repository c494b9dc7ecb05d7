//! What a coordinator can see of a worker that has died or says nothing.

use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};

#[repr(C)]
struct Shared {
    beats: AtomicU64,
    /// 0 for none.
    task: AtomicU64,
}

/// It lives in memory that stays shared across a fork, so a beat costs no system call.
pub struct Heartbeat(NonNull<Shared>);

impl Heartbeat {
    const BYTES: NonZeroUsize = NonZeroUsize::new(size_of::<Shared>()).unwrap();

    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the kernel chooses the address, so no other mapping is replaced.
        let start = unsafe {
            mmap_anonymous(None, Self::BYTES, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED)
        }?;
        Ok(Self(start.cast()))
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the mapping lives as long as `self`, starts as zeros, and holds only atomics.
        unsafe { self.0.as_ref() }
    }

    /// Says that the worker is getting on.
    pub fn beat(&self) {
        self.counter().fetch_add(1, Relaxed);
    }

    /// For code that knows nothing of workers: any change is a beat.
    pub fn counter(&self) -> &AtomicU64 {
        &self.shared().beats
    }

    /// Names the task in hand, which takes the blame if the worker is lost.
    pub fn set_task(&self, task: Option<u64>) {
        self.shared().task.store(task.unwrap_or(0), Relaxed);
    }

    pub(crate) fn task(&self) -> Option<u64> {
        Some(self.shared().task.load(Relaxed)).filter(|task| *task != 0)
    }

    pub(crate) fn beats(&self) -> u64 {
        self.counter().load(Relaxed)
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        // SAFETY: it is the mapping made in `new`, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.0.cast(), Self::BYTES.get()) };
    }
}
