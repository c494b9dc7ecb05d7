//! Starting and signalling processes. A run can name none outside itself.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::*;
use spandrel_core::outcome::{Ending, Limit};

use super::Policy;
use crate::{
    confine::caps,
    syscall::{Call, Reply, refuse},
    tracee::Tracee,
    world::ids::FIRST_ID,
};

/// Ways to make a task that we would not trace, that would be our own child, or that has namespaces of its own.
const FORBIDDEN_CLONES: i32 = CLONE_UNTRACED | CLONE_PARENT | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET;

pub(crate) fn spawn(policy: &mut Policy, tracee: &mut Tracee, call: &Call) -> Reply {
    if call.number == SYS_clone && call.int(0) & FORBIDDEN_CLONES != 0 {
        return policy.deny("clone out of the run", EPERM);
    }
    if tracee.tree.tasks.len() >= caps::LIVE_TASKS || tracee.world.ids.tasks_born() >= caps::TOTAL_TASKS {
        return Reply::End(Ending::Capped(Limit::Processes));
    }
    tracee.tree.task(call.tid).is_spawning = true;
    Reply::Amend
}

/// Lets a call go ahead if its argument `index` is 0 or names a live task of the run.
pub(crate) fn act_on_task(policy: &mut Policy, tracee: &Tracee, call: &mut Call, index: usize) -> Reply {
    match tracee.world.ids.real_id(call.int(index)) {
        Some(tid) if tracee.tree.has(tid) => call.passed[index] = tid.0 as u64,
        // It is dead, and a stranger may have its real id by now.
        Some(_) => return refuse(ESRCH),
        None if call.int(index) == 0 || !policy.is_confined() => {}
        None => return policy.deny("acting on a process outside the run", EPERM),
    }
    Reply::Pass
}

pub(crate) fn send_signal(policy: &mut Policy, tracee: &Tracee, call: &mut Call) -> Reply {
    match (call.number, call.int(0)) {
        // The real group holds the fork server too.
        (SYS_kill, group) if group == 0 || group == -FIRST_ID => {
            tracee.tree.processes.iter().for_each(|process| process.id.signal(call.int(1)));
            Reply::Answer(0)
        }
        (SYS_kill, group @ ..0) => match tracee.world.ids.real_id(group.saturating_neg()) {
            Some(leader) if tracee.tree.has(leader) => {
                call.passed[0] = leader.0 as u64;
                Reply::Pass
            }
            _ => policy.deny("signalling processes outside the run", EPERM),
        },
        (SYS_tgkill | SYS_rt_tgsigqueueinfo, _) => match act_on_task(policy, tracee, call, 0) {
            Reply::Pass => act_on_task(policy, tracee, call, 1),
            refusal => refusal,
        },
        _ => act_on_task(policy, tracee, call, 0),
    }
}
