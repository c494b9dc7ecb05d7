//! Nested snapshots. Memory keeps an undo log, so a snapshot costs the registers and what is changed after it.

use std::ops::Range;

use spandrel_expr::Mark;

use crate::{Machine, cpu::Cpu, kernel, memory, objects::Objects};

/// A state to go back to. It stays valid until it is released or an earlier one is restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot {
    index: usize,
    serial: u64,
}

pub(crate) struct Saved {
    serial: u64,
    pub(crate) cpu: Cpu,
    memory: memory::Mark,
    kernel: kernel::Mark,
    objects: Objects,
    redzones: Objects,
    exprs: Mark,
    path: usize,
    jump_log: usize,
    given_up: u64,
}

impl Machine<'_> {
    /// Saves registers, memory, mappings, files, objects, the path, the jump log and any pending decision.
    /// The model, inputs, hooks, work, tally, edges and comparisons are not part of it.
    pub fn snapshot(&mut self) -> Snapshot {
        self.snapshots_taken += 1;
        self.snapshots.push(Saved {
            serial: self.snapshots_taken,
            cpu: Cpu::clone(&self.cpu),
            memory: self.memory.mark(),
            kernel: self.kernel.mark(),
            objects: self.objects.clone(),
            redzones: self.redzones.clone(),
            exprs: self.symbols.exprs.mark(),
            path: self.path.len(),
            jump_log: self.log.jump_log.len(),
            given_up: self.given_up,
        });
        Snapshot { index: self.snapshots.len() - 1, serial: self.snapshots_taken }
    }

    /// Goes back to `snapshot`, which stays valid; later ones do not. Expressions are kept.
    pub fn restore(&mut self, snapshot: Snapshot) {
        let index = self.index_of(snapshot);
        self.snapshots.truncate(index + 1);
        let saved = &self.snapshots[index];
        Cpu::clone_from(&mut self.cpu, &saved.cpu);
        self.cpu.stale = true;
        self.memory.undo(saved.memory);
        self.kernel.undo(&saved.kernel);
        self.objects.clone_from(&saved.objects);
        self.redzones.clone_from(&saved.redzones);
        self.path.truncate(saved.path);
        self.log.jump_log.truncate(saved.jump_log);
        self.log.choices.clear();
        self.given_up = saved.given_up;
    }

    /// As `restore`, and drops every expression built since, so that a long search does not grow.
    pub fn rewind(&mut self, snapshot: Snapshot) {
        self.restore(snapshot);
        self.symbols.rollback(self.snapshots[snapshot.index].exprs);
    }

    /// Forgets `snapshot` and all later ones, and leaves the state as it is.
    pub fn release(&mut self, snapshot: Snapshot) {
        self.snapshots.truncate(self.index_of(snapshot));
    }

    /// The ranges whose bytes or expressions now differ from what they were at `snapshot`, sorted.
    pub fn changed_since(&self, snapshot: Snapshot) -> Vec<Range<u64>> {
        self.changed_outside(snapshot, &(0..0))
    }

    /// The same without the pages of `ignored`.
    pub fn changed_outside(&self, snapshot: Snapshot, ignored: &Range<u64>) -> Vec<Range<u64>> {
        self.memory.changed_since(self.snapshots[self.index_of(snapshot)].memory, ignored)
    }

    fn index_of(&self, snapshot: Snapshot) -> usize {
        let serial = self.snapshots.get(snapshot.index).map(|saved| saved.serial);
        assert_eq!(serial, Some(snapshot.serial), "the snapshot was released, or an earlier one restored");
        snapshot.index
    }
}
