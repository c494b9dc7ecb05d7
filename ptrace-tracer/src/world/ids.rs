//! Process ids. A run sees its own fixed ones.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::*;

use crate::{
    kernel::{Tid, word},
    process_tree::ProcessTree,
    syscall::{Call, Reply},
};

/// Above the kernel's highest id, so an id that we fail to translate names no one.
pub(crate) const FIRST_ID: i32 = 5_000_000;

#[derive(Clone)]
pub(crate) struct Ids {
    /// Every task so far, in order of birth.
    tasks: Vec<Tid>,
}

impl Ids {
    pub(super) fn new(root: Tid) -> Self {
        Self { tasks: vec![root] }
    }

    pub(super) fn replace_root(&mut self, root: Tid) {
        self.tasks[0] = root;
    }

    /// The copy of a task passes for that from now on.
    pub(crate) fn replace(&mut self, former: Tid, copy: Tid) {
        self.tasks.iter_mut().rfind(|task| **task == former).into_iter().for_each(|task| *task = copy);
    }

    pub(crate) fn add_task(&mut self, tid: Tid) -> i32 {
        self.tasks.push(tid);
        self.shown_id(tid)
    }

    pub(crate) fn tasks_born(&self) -> usize {
        self.tasks.len()
    }

    /// Anyone outside the run passes for its parent.
    pub(crate) fn shown_id(&self, tid: Tid) -> i32 {
        self.tasks.iter().rposition(|&task| task == tid).map_or(FIRST_ID - 1, |index| FIRST_ID + index as i32)
    }

    /// Also takes a real id of the run, which a program can learn from /proc.
    pub(crate) fn real_id(&self, shown: i32) -> Option<Tid> {
        let by_index =
            usize::try_from(i64::from(shown) - i64::from(FIRST_ID)).ok().and_then(|index| self.tasks.get(index));
        by_index.or_else(|| self.tasks.iter().find(|task| task.0 == shown)).copied()
    }

    /// All stay in one real process group, which is how we wait for them. Changes of group are only pretended.
    pub(crate) fn tell_id(&self, call: &Call, tree: &mut ProcessTree) -> Reply {
        let process = tree.process(call.tid);
        let (own, parent) = (process.id, process.parent);
        let id = match call.number {
            SYS_gettid => self.shown_id(call.tid),
            SYS_getpid | SYS_setsid => self.shown_id(own),
            SYS_getppid => {
                parent.map_or(FIRST_ID - 1, |parent| if tree.has(parent) { self.shown_id(parent) } else { 1 })
            }
            SYS_setpgid => 0,
            _ => FIRST_ID,
        };
        Reply::Answer(id.into())
    }

    /// For a call whose result is a task's id.
    pub(crate) fn amend_id(&self, result: i64) -> i64 {
        if result > 0 { self.shown_id(Tid(result as i32)).into() } else { result }
    }

    pub(crate) fn wait_for_child(&self, call: &mut Call) -> Reply {
        let real = |shown: i32| self.real_id(shown).map_or(shown, |tid| tid.0) as u64;
        match (call.number, call.int(0)) {
            (SYS_wait4, ..-1) => call.passed[0] = 0,
            (SYS_wait4, id) => call.passed[0] = real(id),
            (_, kind) if kind == P_PGID as i32 => call.passed[1] = 0,
            _ => call.passed[1] = real(call.int(1)),
        }
        Reply::Amend
    }

    pub(crate) fn amend_wait(&self, call: &Call, result: i64) -> i64 {
        const CHILD_IN_INFO: u64 = 16;
        let usage = call.arguments[if call.number == SYS_wait4 { 3 } else { 4 }];
        if usage != 0 && result >= 0 {
            call.tid.write(usage, &[0; size_of::<rusage>()]);
        }
        let place = call.arguments[2].wrapping_add(CHILD_IN_INFO);
        if call.number == SYS_waitid
            && let Some(child) = call.tid.read_exact(place, 8).map(|bytes| word(&bytes, 0) as i32)
            && result == 0
            && child != 0
        {
            call.tid.write(place, &self.shown_id(Tid(child)).to_le_bytes());
        }
        self.amend_id(result)
    }
}
