//! Process ids. A run sees its own fixed ones, and can name no process outside itself.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::io;

use libc::*;
use spandrel_core::outcome::{Ending, Limit};

use super::{Call, Reply, refuse, world::FIRST_ID};
use crate::{
    confine::caps,
    kernel::{Tid, word},
    supervise::Supervisor,
};

/// Ways to make a task that we would not trace, that would be our own child, or that has namespaces of its own.
const FORBIDDEN_CLONES: i32 = CLONE_UNTRACED | CLONE_PARENT | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET;

/// For a call whose result is a task's id.
pub(super) fn amend_id(supervisor: &mut Supervisor, _: &Call, result: i64) -> io::Result<i64> {
    Ok(if result > 0 { supervisor.family.world.shown_id(Tid(result as i32)).into() } else { result })
}

/// Every run is told that it has the first core alone.
pub(super) fn tell_processor(call: &Call) -> Reply {
    match call.number {
        SYS_getcpu => {
            call.answer_with(1, &[0; 4], 0);
            call.answer_with(0, &[0; 4], 0)
        }
        _ if call.arguments[1] < 8 => refuse(EINVAL),
        _ => call.answer_with(2, &1u64.to_le_bytes(), 8),
    }
}

impl Supervisor<'_> {
    /// All stay in one real process group, which is how we wait for them. Changes of group are only pretended.
    pub(super) fn tell_id(&mut self, call: &Call) -> Reply {
        let process = self.family.process(call.tid);
        let (own, parent) = (process.id, process.parent);
        let world = &self.family.world;
        let id = match call.number {
            SYS_gettid => world.shown_id(call.tid),
            SYS_getpid | SYS_setsid => world.shown_id(own),
            SYS_getppid => {
                parent.map_or(FIRST_ID - 1, |parent| if self.family.has(parent) { world.shown_id(parent) } else { 1 })
            }
            SYS_setpgid => 0,
            _ => FIRST_ID,
        };
        Reply::Answer(id.into())
    }

    pub(super) fn spawn(&mut self, call: &Call) -> Reply {
        if call.number == SYS_clone && call.int(0) & FORBIDDEN_CLONES != 0 {
            return self.deny("clone out of the run", EPERM);
        }
        if self.family.tasks.len() >= caps::LIVE_TASKS || self.family.world.tasks_born() >= caps::TOTAL_TASKS {
            return Reply::End(Ending::Capped(Limit::Processes));
        }
        self.family.task(call.tid).is_spawning = true;
        Reply::Amend(amend_id)
    }

    pub(super) fn wait_for_child(&mut self, call: &mut Call) -> Reply {
        let real = |shown: i32| self.family.world.real_id(shown).map_or(shown, |tid| tid.0) as u64;
        match (call.number, call.int(0)) {
            (SYS_wait4, ..-1) => call.passed[0] = 0,
            (SYS_wait4, id) => call.passed[0] = real(id),
            (_, kind) if kind == P_PGID as i32 => call.passed[1] = 0,
            _ => call.passed[1] = real(call.int(1)),
        }
        Reply::Amend(|supervisor, call, result| {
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
                call.tid.write(place, &supervisor.family.world.shown_id(Tid(child)).to_le_bytes());
            }
            amend_id(supervisor, call, result)
        })
    }

    /// Lets a call go ahead if its argument `index` is 0 or names a live task of the run.
    pub(super) fn act_on_task(&mut self, call: &mut Call, index: usize) -> Reply {
        match self.family.world.real_id(call.int(index)) {
            Some(tid) if self.family.has(tid) => call.passed[index] = tid.0 as u64,
            // It is dead, and a stranger may have its real id by now.
            Some(_) => return refuse(ESRCH),
            None if call.int(index) == 0 || !self.host.is_confined() => {}
            None => return self.deny("acting on a process outside the run", EPERM),
        }
        Reply::Pass
    }

    pub(super) fn send_signal(&mut self, call: &mut Call) -> Reply {
        match (call.number, call.int(0)) {
            // The real group holds the fork server too.
            (SYS_kill, group) if group == 0 || group == -FIRST_ID => {
                self.family.processes.iter().for_each(|process| process.id.signal(call.int(1)));
                Reply::Answer(0)
            }
            (SYS_kill, group @ ..0) => match self.family.world.real_id(group.saturating_neg()) {
                Some(leader) if self.family.has(leader) => {
                    call.passed[0] = leader.0 as u64;
                    Reply::Pass
                }
                _ => self.deny("signalling processes outside the run", EPERM),
            },
            (SYS_tgkill | SYS_rt_tgsigqueueinfo, _) => match self.act_on_task(call, 0) {
                Reply::Pass => self.act_on_task(call, 1),
                refusal => refusal,
            },
            _ => self.act_on_task(call, 0),
        }
    }
}
