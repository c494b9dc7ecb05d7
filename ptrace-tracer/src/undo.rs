//! Whether a reset can undo all that a run has done to its process.

use std::ops::Range;

use libc::*;

use crate::{
    kernel::{Tid, procfs},
    syscall::Call,
};

/// What a run did to its process beyond what every reset undoes.
#[derive(Default)]
pub(crate) struct Changes {
    /// The process is stopped at its `exit_group`, and the other fields list all its changes.
    pub can_be_undone: bool,
    /// A bit for each signal whose action was set, from signal 1.
    pub signal_actions: u64,
}

#[derive(Default)]
pub(crate) struct UndoLog<'a> {
    /// The mappings that a reset relies on, while all that the run has done can be undone.
    kept: Option<&'a [Range<u64>]>,
    pub changes: Changes,
}

impl<'a> UndoLog<'a> {
    pub(crate) fn new(kept: Option<&'a [Range<u64>]>) -> Self {
        Self { kept, changes: Changes::default() }
    }

    pub(crate) fn note_lasting_change(&mut self) {
        self.kept = None;
    }

    pub(crate) fn note_mapping_change(&mut self, call: &Call) {
        let [address, length, _, flags, ..] = call.arguments;
        let changed = address..address.saturating_add(length.max(1));
        let picks_its_place = call.number == SYS_mmap && flags & MAP_FIXED as u64 == 0;
        let moves_over = call.number == SYS_mremap && flags & MREMAP_FIXED as u64 != 0;
        self.kept.take_if(|kept| {
            moves_over || !picks_its_place && kept.iter().any(|range| procfs::overlap(range, &changed))
        });
    }

    pub(crate) fn note_signal_action(&mut self, signal: i32) {
        if (1..=64).contains(&signal) && ![SIGKILL, SIGSTOP].contains(&signal) {
            self.changes.signal_actions |= 1 << (signal - 1);
        }
    }

    /// The run's only task is stopped at its `exit_group`.
    pub(crate) fn note_exit(&mut self, tid: Tid) {
        self.changes.can_be_undone = self.kept.is_some() && tid.has_pending_signal().is_ok_and(|has| !has);
    }
}
