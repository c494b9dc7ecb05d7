//! Ctrl-C and its kin as something to ask about, so that they never interrupt a write.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

const STOP_SIGNALS: [Signal; 2] = [Signal::SIGINT, Signal::SIGTERM];

pub struct StopSignals {
    descriptor: SignalFd,
    seen: bool,
}

impl StopSignals {
    /// Blocks the signals for good, here and in workers forked afterwards.
    pub fn catch() -> io::Result<Self> {
        let signals = SigSet::from_iter(STOP_SIGNALS);
        signals.thread_block()?;
        // Blocked, a file size limit is an error from `write`, like a full disk.
        SigSet::from(Signal::SIGXFSZ).thread_block()?;
        let descriptor = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { descriptor, seen: false })
    }

    pub fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(&mut SourceFd(&self.descriptor.as_raw_fd()), token, Interest::READABLE)
    }

    pub fn arrived(&mut self) -> bool {
        while let Ok(Some(_)) = self.descriptor.read_signal() {
            self.seen = true;
        }
        self.seen
    }
}

/// Whether this process has been asked to wind up.
pub fn stop_is_pending() -> bool {
    let mut pending = MaybeUninit::zeroed();
    // SAFETY: `sigpending` fills the set that it is given, and an all-zero set is valid even if it fails.
    let pending = unsafe {
        libc::sigpending(pending.as_mut_ptr());
        SigSet::from_sigset_t_unchecked(pending.assume_init())
    };
    STOP_SIGNALS.iter().any(|signal| pending.contains(*signal))
}
