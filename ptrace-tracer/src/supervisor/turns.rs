//! Whose turn it is in a server's run. When all its tasks wait, one whose wait is over goes on. If there is none, we
//! speak; and if we have nothing to say, time passes or the run ends. So no order depends on the machine.

use std::{io, time::Duration};

use spandrel_agent::turn_rules::{LONG_PATIENCE, NAPS, ReadersWait};
use spandrel_core::outcome::{Ending, Limit};

use super::{
    exits, holds, loading,
    run::{Next, Run},
    syscalls,
};
use crate::{
    coverage::Traps,
    kernel::{Tid, procfs},
    network::{
        dormant::{self, Sleeper},
        readiness::{self, Asker},
        sockets::socket_id,
    },
    process_tree::Task,
    purpose::Purpose,
    syscall::{Awaited, Release, Wait},
};

/// A task that works for this long may be spinning for another, so the others no longer wait for it.
const LONGEST_TURN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Turns {
    /// Calls that have looked for input without waiting, since the last wait.
    pub looks: u32,
    pub may_have_signals: bool,
    /// A `signalfd` shows them only to the process itself.
    has_had_signals: bool,
    /// A task has had a turn since the last tick, so the run has not been blocked all that time.
    pub has_moved: bool,
    /// The task to blame if the run times out.
    pub stuck: Option<Tid>,
    /// No wait is over, as the run has only just left a snapshot within its dialogue.
    pub is_settled: bool,
    /// How the run ends, while a task takes a last look at the heap.
    pub ending: Option<Ending>,
    /// Since we last spoke.
    timeouts: u32,
    /// What the run had been charged when a task last got its turn.
    turn_began: Duration,
    /// Tasks that a tick has found blocked in a call that we do not hold.
    blocked: Vec<Tid>,
}

#[derive(Clone, Copy)]
enum Waiter {
    Live(Tid),
    Dormant(Sleeper),
}

/// After each stop. `Next::Stay` lets the run go on.
pub(super) fn pass(run: &mut Run, is_tick: bool) -> io::Result<Next> {
    if is_tick {
        run.exchange.pump(run.spec.test);
        run.turns.may_have_signals |= run.tracee.world.clock.awaits_signal();
    }
    if run.exchange.is_full() {
        return Ok(Next::End(Ending::Capped(Limit::Output)));
    } else if run.tracee.tree.tasks.is_empty() && run.dormant.sleepers().next().is_none() {
        return Ok(Next::Stay);
    } else if !are_all_waiting(run, is_tick) {
        return if is_tick { share_turn(run) } else { Ok(Next::Stay) };
    }
    loop {
        let is_settled = std::mem::take(&mut run.turns.is_settled);
        if !is_settled && let Some((waiter, why)) = first_ready(run)? {
            return release(run, waiter, why);
        }
        let next = if run.exchange.is_connected() { converse(run)? } else { await_listener(run)? };
        if let Some(next) = next {
            return Ok(next);
        }
    }
}

fn are_all_waiting(run: &mut Run, is_tick: bool) -> bool {
    let (tasks, blocked) = (&run.tracee.tree.tasks, &mut run.turns.blocked);
    let free = || tasks.iter().filter(|task| task.wait.is_none());
    // A first thread may exit before the others. Any other dead task is still to be reported.
    let is_outlived = |task: &Task| tasks.iter().any(|other| other.process == task.tid && other.wait.is_some());
    let is_blocked = |task: &&Task| {
        procfs::activity(task.tid).is_some_and(|one| one.is_blocked && (!one.is_dead || is_outlived(task)))
    };
    if is_tick {
        *blocked = free().filter(is_blocked).map(|task| task.tid).collect();
    }
    free().all(|task| blocked.contains(&task.tid) && (is_tick || is_blocked(&task)))
}

fn share_turn(run: &mut Run) -> io::Result<Next> {
    let worked = run.budget.charged().saturating_sub(run.turns.turn_began);
    if worked < LONGEST_TURN {
        return Ok(Next::Stay);
    } else if let Some((waiter, why)) = first_ready(run)? {
        run.coverage.had_threads = true;
        return release(run, waiter, why);
    }
    Ok(time_out(run, run.tracee.world.clock.elapsed() + worked)?.unwrap_or(Next::Stay))
}

fn waiters<'r>(run: &'r Run) -> impl Iterator<Item = (Waiter, Tid, &'r Wait)> {
    let live = run
        .tracee
        .tree
        .tasks
        .iter()
        .filter_map(|task| Some((Waiter::Live(task.tid), task.process, task.wait.as_ref()?)));
    live.chain(
        run.dormant.sleepers().map(|(sleeper, wait)| (Waiter::Dormant(sleeper), run.dormant.process(sleeper), wait)),
    )
}

fn first_ready(run: &mut Run) -> io::Result<Option<(Waiter, Release)>> {
    if run.turns.may_have_signals {
        let has_signal =
            |task: &&Task| task.wait.as_ref().is_some_and(|wait| procfs::has_signal(task.tid, wait.unblocks_signals));
        if let Some(task) = run.tracee.tree.tasks.iter().find(has_signal) {
            return Ok(Some((Waiter::Live(task.tid), Release::Signalled)));
        }
        (run.turns.may_have_signals, run.turns.has_had_signals) = (false, true);
    }
    let copies = run
        .tracee
        .tree
        .processes
        .iter()
        .filter_map(|process| Some((process.id, dormant::asker(&run.tracee.tree, process.id)?)));
    let templates = run.dormant.uncopied().map(|tid| (tid, Asker { tid, is_entered: false }));
    for (process, mut asker) in copies.chain(templates).collect::<Vec<_>>() {
        let own = waiters(run).filter(|(_, owner, _)| *owner == process);
        let (own, waits): (Vec<_>, Vec<_>) = own.map(|(waiter, _, wait)| (waiter, wait)).unzip();
        let ready = asker.first_ready(&waits, (!run.turns.has_had_signals).then_some(process));
        dormant::note_asked(&mut run.tracee.tree, &asker);
        if let Some(index) = ready? {
            return Ok(Some((own[index], Release::Ready)));
        }
    }
    Ok(None)
}

/// The task, which is still held.
fn wake(run: &mut Run, sleeper: Sleeper) -> io::Result<Option<Tid>> {
    let (process, is_new) = run.dormant.wake_process(run.tracee, sleeper.0)?;
    if is_new {
        arm(run, process)?;
    }
    run.dormant.wake_thread(run.tracee, sleeper)
}

/// Gives a copy of a template the traps of this run.
pub(super) fn arm(run: &mut Run, copy: Tid) -> io::Result<()> {
    let traps = run.coverage.traps.unwrap_or(Traps::Unlearnt);
    run.binaries.coverage.rearm(copy, &mut run.tracee.tree.space(copy).placements, traps)?;
    if run.recording.awaited_unit.is_some() { loading::set_traps(run, copy) } else { Ok(()) }
}

fn release(run: &mut Run, waiter: Waiter, why: Release) -> io::Result<Next> {
    let woken = match waiter {
        Waiter::Live(tid) => Some(tid),
        Waiter::Dormant(sleeper) => wake(run, sleeper)?,
    };
    let Some(tid) = woken else { return Ok(Next::Stay) };
    (run.turns.turn_began, run.turns.stuck, run.turns.has_moved) = (run.budget.charged(), None, true);
    let task = run.tracee.tree.task(tid);
    let wait = task.wait.take().filter(|wait| wait.awaited != Awaited::FirstTurn);
    task.release = wait.as_ref().map(|_| why);
    let is_entered = wait.is_some_and(|wait| wait.is_entered);
    match if is_entered { syscalls::on_filtered(run, tid)? } else { Next::Go } {
        Next::Go => run.resume(tid, 0).map(|()| Next::Stay),
        next => Ok(next),
    }
}

/// Lets the time of the earliest wait pass, if that is no later than `latest`.
fn time_out(run: &mut Run, latest: Duration) -> io::Result<Option<Next>> {
    let timed =
        waiters(run).filter_map(|(waiter, _, wait)| Some((wait.deadline.filter(|&end| end <= latest)?, waiter)));
    timed.min_by_key(|(deadline, _)| *deadline).map(|(deadline, waiter)| end_wait(run, waiter, deadline)).transpose()
}

fn end_wait(run: &mut Run, waiter: Waiter, deadline: Duration) -> io::Result<Next> {
    run.turns.timeouts += 1;
    run.tracee.world.clock.advance_to(deadline);
    release(run, waiter, Release::TimedOut)
}

/// `None` if the server may now have something to do.
fn await_listener(run: &mut Run) -> io::Result<Option<Next>> {
    let Some(socket) = run.exchange.listener.as_ref().map(|listener| listener.socket) else {
        run.turns.timeouts = 0;
        return Ok(time_out(run, Duration::MAX)?.or(Some(Next::Stay)));
    };
    let is_watched = waiters(run).any(|(_, process, wait)| readiness::watches(process, wait, socket));
    if !is_watched
        && run.turns.timeouts < LONG_PATIENCE
        && let Some(next) = time_out(run, Duration::MAX)?
    {
        return Ok(Some(next));
    }
    run.tracee.tree.processes.iter().for_each(|process| process.space.heap.end_start_up(process.id));
    if matches!(run.spec.purpose, Purpose::ParkAtAccept(_)) {
        return Ok(Some(Next::Park));
    }
    run.exchange.connect()?;
    run.turns = Turns { blocked: std::mem::take(&mut run.turns.blocked), ..Turns::default() };
    run.note_connection();
    Ok(None)
}

/// `None` if the server may now have something to do.
fn converse(run: &mut Run) -> io::Result<Option<Next>> {
    if run.exchange.pump(run.spec.test) {
        return Ok(run.exchange.is_full().then_some(Next::End(Ending::Capped(Limit::Output))));
    }
    let reader = run.exchange.reader.filter(|&reader| run.tracee.tree.has(reader));
    if let Some(reader) = reader.filter(|&reader| holds::sleeps(run, reader) && run.turns.timeouts < NAPS) {
        let deadline = run.tracee.tree.task(reader).wait.as_ref().and_then(|wait| wait.deadline);
        return end_wait(run, Waiter::Live(reader), deadline.unwrap_or_default()).map(Some);
    } else if run.exchange.is_our_turn() {
        if run.exchange.parks_after == Some(run.exchange.sent) {
            return park(run).map(Some);
        } else if let Some(place) = run.exchange.speak(run.spec.test) {
            run.turns.timeouts = 0;
            // What is left of a datagram that was too long for its buffer is lost.
            let observers = run.recording.observer.iter_mut().filter(|_| run.exchange.takes_datagrams());
            observers.for_each(|observer| observer.skip_request_to(place));
            return surely_ready(run).map(|waiter| release(run, waiter, Release::Ready)).transpose();
        }
    }
    let stuck = reader.filter(|&reader| is_stuck(run, reader));
    let is_patient = run.turns.timeouts < run.exchange.standing.patience(stuck.is_some());
    let next = if is_patient { time_out(run, Duration::MAX)? } else { None };
    run.turns.stuck = stuck;
    if next.is_some() {
        return Ok(next);
    } else if stuck.is_none() {
        return exits::end_dialogue(run, reader).map(Some);
    }
    // Only a timer, or a task that we do not hold, could still end the hang within its time limit.
    if run.tracee.world.clock.timers().next().is_none() && run.tracee.tree.tasks.iter().all(Task::is_held) {
        run.budget.spend();
    }
    Ok(Some(Next::Stay))
}

/// After we have spoken: a task that waits for the connection itself, so that the kernel need not be asked.
fn surely_ready(run: &Run) -> Option<Waiter> {
    let connection = run.exchange.connection.filter(|_| run.exchange.has_sent_all())?;
    let is_ready = |process, wait: &Wait| matches!(*wait.descriptors(), [(descriptor, libc::POLLIN)] if socket_id(process, descriptor) == Some(connection));
    let was_reading =
        |waiter| run.exchange.reader.is_none_or(|reader| matches!(waiter, Waiter::Live(tid) if tid == reader));
    waiters(run)
        .find(|&(waiter, process, wait)| was_reading(waiter) && is_ready(process, wait))
        .map(|(waiter, ..)| waiter)
}

fn is_stuck(run: &Run, reader: Tid) -> bool {
    let awaits_input = |wait: &Wait| !wait.descriptors().is_empty();
    let own = match run.tracee.tree.tasks.iter().find(|task| task.tid == reader).and_then(|task| task.wait.as_ref()) {
        Some(wait) if awaits_input(wait) => ReadersWait::Input,
        Some(Wait { deadline: None, .. }) => ReadersWait::Endless,
        _ => ReadersWait::Other,
    };
    run.exchange.standing.is_stuck(own, || !waiters(run).any(|(_, _, wait)| awaits_input(wait)))
}

/// A later snapshot is made of tasks, so all must be there.
fn park(run: &mut Run) -> io::Result<Next> {
    loop {
        let Some((sleeper, _)) = run.dormant.sleepers().next() else { return Ok(Next::Park) };
        wake(run, sleeper)?.ok_or(io::ErrorKind::ResourceBusy)?;
    }
}
