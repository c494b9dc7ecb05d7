//! The checks made at each tick: time, memory, room on disk, and sleepers to wake.

use std::{io, time::Duration};

use spandrel_core::outcome::{Ending, Limit};

use super::{
    handlers,
    run::{IDLE_ENDING, Next, Run},
};
use crate::{
    confine::caps,
    kernel::{Tid, procfs},
    purpose::Purpose,
    sanitizers,
};

const TICKS_PER_FOLDER_CHECK: u32 = 8;
/// For a sanitizer to finish its report in.
const REPORT_TIME: Duration = Duration::from_secs(1);

pub(super) fn check(run: &mut Run) -> Option<Ending> {
    let interval = run.budget.begin_check()?;
    let mut busy = None;
    let mut resident_bytes = 0;
    for (tid, is_first, is_asleep) in run
        .tracee
        .tree
        .tasks
        .iter()
        .map(|task| (task.tid, task.tid == task.process, task.is_held()))
        .collect::<Vec<_>>()
    {
        match procfs::activity(tid).filter(|_| tid.is_ours()) {
            Some(activity) => {
                busy = if activity.is_blocked || is_asleep { busy } else { Some(tid) };
                resident_bytes += if is_first { activity.resident_bytes } else { 0 };
            }
            // Its end was reported while we had it make a call for us.
            None if !tid.is_ours() => drop(run.tracee.tree.remove(tid)),
            None => {}
        }
    }
    // Until then its memory is ours, which a large corpus makes larger than the cap.
    let resident_bytes = if run.awaits_exec { 0 } else { resident_bytes };
    run.recording.growth.note(run.tracee.tree.processes.iter().map(|process| process.id), resident_bytes);
    if resident_bytes > caps::MEMORY_BYTES {
        halt(run, busy);
        return Some(Ending::Capped(Limit::Memory));
    }
    let is_folder_due = run.budget.checks.is_multiple_of(TICKS_PER_FOLDER_CHECK) && run.files.workdir.is_changed();
    if is_folder_due && run.files.workdir.bytes_used() > caps::FOLDER_BYTES {
        return Some(Ending::Capped(Limit::FileSize));
    }

    let has_moved = std::mem::take(&mut run.turns.has_moved);
    run.budget.charge(&mut run.tracee.tree.processes, interval, busy.is_some() || has_moved);

    if busy.is_some() {
        run.idleness.note_busy_tick();
    } else if run.root_ending.is_none()
        && run.may_idle()
        && run.idleness.note_blocked_tick(&run.tracee.tree, &mut run.tracee.world.clock, &run.files.streams)
    {
        return Some(failure_in_any_hand(run).unwrap_or(IDLE_ENDING));
    }
    let is_stuck = !wake_sleepers(run, busy.is_none()) && busy.is_none();
    // What a program leaves behind when it exits is waited for only while it works.
    let stays_stuck = std::mem::replace(&mut run.budget.was_blocked, is_stuck) && is_stuck;
    if run.root_ending.is_some() && (stays_stuck && !run.is_server() || run.budget.is_spent()) {
        return run.root_ending;
    }
    if run.budget.is_spent()
        && run.binaries.is_sanitized
        && run.files.streams.stderr().is_ok_and(|stderr| sanitizers::has_begun_report(&stderr))
    {
        run.budget.extend_once(REPORT_TIME);
    }
    if !run.budget.is_spent() {
        if let Some(tid) = busy.filter(|_| matches!(run.spec.purpose, Purpose::Sample) && run.turns.stuck.is_none()) {
            run.recording.samples.ask(tid);
        }
        return None;
    }
    halt(run, busy);
    Some(Ending::TimedOut)
}

/// Takes the final stack.
fn halt(run: &mut Run, busy: Option<Tid>) {
    let tree = &run.tracee.tree;
    if let Some(suspect) =
        run.turns.stuck.filter(|&tid| tree.has(tid)).or(busy).or(tree.tasks.last().map(|task| task.tid))
    {
        run.final_stack = run.tracee.tree.halt(suspect).then(|| run.stack(suspect).ok()).flatten();
    }
}

/// A crash's handler may wait for a debugger.
fn failure_in_any_hand(run: &mut Run) -> Option<Ending> {
    let tree = &run.tracee.tree;
    let was_interrupted =
        |id| tree.processes.iter().any(|process| process.id == id && !process.interruptions.is_empty());
    let tids: Vec<_> = tree.tasks.iter().filter(|task| was_interrupted(task.process)).map(|task| task.tid).collect();
    tids.into_iter().find_map(|tid| run.tracee.tree.halt(tid).then(|| handlers::failure_in_hand(run, tid)).flatten())
}

/// Wakes those whose time has really come, or else the earliest if nothing else can run.
fn wake_sleepers(run: &mut Run, is_idle: bool) -> bool {
    let mut sleepers: Vec<_> = run.tracee.tree.tasks.iter().filter_map(|task| Some((task.tid, task.asleep?))).collect();
    sleepers.sort_by_key(|(_, sleep)| sleep.until);
    let mut woke = false;
    for (tid, sleep) in sleepers {
        if is_idle && !woke || sleep.really_until <= run.budget.last_check {
            run.tracee.world.clock.advance_to(sleep.until);
            run.tracee.tree.task(tid).asleep = None;
            woke |= run.resume(tid, 0).is_ok();
        }
    }
    woke
}

pub(super) fn on_paused(run: &mut Run, tid: Tid) -> io::Result<Next> {
    if run.recording.samples.take_request(tid) {
        let stack = run.stack(tid)?;
        run.recording.samples.add(stack);
    }
    Ok(Next::Go)
}
