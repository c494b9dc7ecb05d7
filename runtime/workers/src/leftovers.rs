//! What a killed worker leaves behind: the processes that it traced, and its scratch folder.

use std::time::{Duration, Instant};

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid, getpgrp, getpid};

use crate::process::WorkerProcess;

/// The kernel kills a dead tracer's processes, but freeing their memory takes a moment.
const PATIENCE: Duration = Duration::from_millis(300);

/// `living` must name every worker that has not been ended.
pub fn clear_leftovers<'a>(living: impl IntoIterator<Item = &'a WorkerProcess>) {
    let living: Vec<_> = living.into_iter().map(WorkerProcess::pid).collect();
    // Commands that we started are in our group, and are waited for by their owners.
    let is_orphan = |child: &Pid| !living.contains(child) && getpgid(Some(*child)) != Ok(getpgrp());
    let began = Instant::now();
    loop {
        let orphans: Vec<_> = children().into_iter().filter(is_orphan).collect();
        if orphans.is_empty() || began.elapsed() > PATIENCE {
            break;
        }
        for orphan in orphans {
            if waitpid(orphan, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    spandrel_ptrace_tracer::remove_leftovers();
}

fn children() -> Vec<Pid> {
    let list = std::fs::read_to_string(format!("/proc/self/task/{}/children", getpid())).unwrap_or_default();
    list.split_whitespace().filter_map(|pid| pid.parse().ok().map(Pid::from_raw)).collect()
}
