//! From the start of a run to its end.

use std::io;

use spandrel_context::Edge;
use spandrel_core::outcome::Ending;

use super::{
    budget::Budget,
    holds,
    idle::Idleness,
    lifecycle, loading,
    run::{Next, Run},
    signals, syscalls, ticks,
    trace::Trace,
    traps,
    turns::{self, Turns},
};
use crate::{
    coverage::{EdgeCollector, Traps},
    files::streams::StdinPipe,
    heap::HeapMonitor,
    kernel::{Stop, Tid},
    network::{Exchange, dormant::Dormant},
    pause::Prefix,
    policy::Policy,
    process_tree::Process,
    purpose::{RunSpec, START_UP_LIMIT},
    recording::{Observer, Recording},
    target::Target,
    tracee::Tracee,
};

/// Where a run's first process comes from.
pub(crate) enum Origin<'a> {
    /// It is on its way to `execve`.
    Exec,
    /// It is a stopped copy of a fork point, which has taken these edges and met these denials.
    Fork { edges: &'a [Edge], denied: &'a [String] },
    /// It is a stopped copy of a listening server, to which we have connected.
    Listening(Box<Exchange>, Dormant<'a>),
}

pub(crate) fn supervise(
    target: &mut Target,
    tracee: &mut Tracee,
    spec: RunSpec,
    origin: Origin,
    stdin_pipe: Option<StdinPipe>,
) -> io::Result<Trace> {
    let Target { files, rules, binaries, carver, ticker, clock_seconds, last_dialogue, .. } = target;
    let purpose = spec.purpose;
    let stdin = stdin_pipe.as_ref().map_or(files.streams.ids[0], |pipe| pipe.id);
    let observer = (purpose.observes() || purpose.carves()).then(|| Observer::new(&files.workdir, spec.test, stdin));
    tracee.world.clock.start_seconds = *clock_seconds;
    let mut run = Run {
        spec,
        files,
        binaries,
        carver,
        tracee,
        policy: Policy::new(rules),
        coverage: EdgeCollector::new(purpose.traps()),
        recording: Recording { observer, awaited_unit: purpose.unit(), ..Recording::default() },
        heap: HeapMonitor::default(),
        exchange: Exchange::default(),
        dormant: Dormant::default(),
        turns: Turns::default(),
        budget: Budget::new(if rules.port.is_some() { START_UP_LIMIT } else { spec.timeout }),
        idleness: Idleness::default(),
        prefix: Prefix::default(),
        stdin_pipe,
        awaits_exec: matches!(origin, Origin::Exec),
        spawned: 0,
        root_ending: None,
        final_stack: None,
    };
    begin(&mut run, origin)?;
    ticker.start()?;
    let ending = until_end(&mut run);
    ticker.stop()?;
    let ending = ending?;
    if run.exchange.is_connected() {
        run.exchange.take_replies();
        run.files.streams.replace_stdout(&run.exchange.replies)?;
        // It does not exit, which is when those of a command are counted.
        for process in Vec::from_iter(run.tracee.tree.processes.iter().map(|process| process.id)) {
            run.with_heap(process, |heap, task| heap.count_blocks(task));
        }
        *last_dialogue = (spec.test.request.clone(), run.exchange.reply_starts.clone());
    }
    let steps = if ending.is_some() { read_flags(&mut run) } else { 0 };
    let Run { final_stack: stack, policy, coverage, recording, heap, exchange, prefix, spawned, .. } = run;
    Ok(Trace { ending, stack, spawned, denied: policy.denied, coverage, recording, heap, exchange, steps, prefix })
}

/// Completes the edges of a run with `Traps::Flags`, and gives its steps. Only a server's has several processes.
fn read_flags(run: &mut Run) -> u64 {
    let (mut steps, coverage) = (0, &run.binaries.coverage);
    for Process { id, space, .. } in
        run.tracee.tree.processes.iter().filter(|_| run.coverage.traps == Some(Traps::Flags))
    {
        run.coverage.has_given_up |= !coverage.read_flags(*id, &space.placements, &mut run.coverage.edges);
        steps += coverage.steps(*id, &space.placements);
    }
    run.coverage.has_given_up |= run.coverage.traps == Some(Traps::Flags) && !run.tracee.tree.has(run.tracee.root());
    if run.coverage.has_given_up { 0 } else { steps }
}

fn begin<'a>(run: &mut Run<'a>, origin: Origin<'a>) -> io::Result<()> {
    match origin {
        Origin::Exec => return Ok(()),
        Origin::Fork { edges, denied } => {
            run.coverage.edges = edges.to_vec();
            run.policy.denied = denied.to_vec();
        }
        Origin::Listening(exchange, dormant) => {
            (run.exchange, run.dormant) = (*exchange, dormant);
            run.note_connection();
            run.turns.is_settled = run.exchange.connection.is_some();
            let copies: Vec<_> = run.tracee.tree.processes.iter().map(|process| process.id).collect();
            return copies.into_iter().try_for_each(|copy| turns::arm(run, copy));
        }
    }
    let root = run.tracee.root();
    if run.recording.awaited_unit.is_some() {
        loading::set_traps(run, root)?;
    }
    run.with_heap(root, |heap, task| heap.apply_layout(task));
    run.spec.purpose.pause().map_or(Ok(()), |pause| pause.begin(root))?;
    run.resume(root, 0)
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ECHILD))
}

fn until_end(run: &mut Run) -> io::Result<Option<Ending>> {
    let mut is_tick = false;
    while !run.tracee.tree.tasks.is_empty() {
        match if run.is_server() { turns::pass(run, is_tick) } else { Ok(Next::Stay) } {
            Ok(Next::End(ending)) => return Ok(Some(ending)),
            Ok(Next::Park) => return Ok(None),
            Err(error) if !is_gone(&error) => return Err(error),
            _ => {}
        }
        let stopped = run.tracee.tree.next_stop()?;
        if let Some((tid, stop)) = stopped {
            match on_stop(run, tid, stop) {
                Ok(Next::End(ending)) => return Ok(Some(ending)),
                Ok(Next::Park) => return Ok(None),
                Ok(_) => {}
                // Its end still arrives through `wait`.
                Err(error) if is_gone(&error) || tid.registers().is_err_and(|error| is_gone(&error)) => {}
                Err(error) => return Err(error),
            }
        }
        if run.coverage.has_given_up {
            return Ok(Some(Ending::TimedOut));
        }
        let checks = run.budget.checks;
        let ending = ticks::check(run);
        is_tick = run.budget.checks != checks;
        if let Some(ending) = ending {
            return Ok(Some(ending));
        }
    }
    Ok(Some(run.root_ending.unwrap_or(Ending::Signalled { signal: libc::SIGKILL as u8 })))
}

fn on_stop(run: &mut Run, tid: Tid, stop: Stop) -> io::Result<Next> {
    if !run.tracee.tree.has(tid) {
        run.tracee.tree.set_aside(tid);
        return Ok(Next::Stay);
    }
    let next = match stop {
        Stop::Gone(exit) => lifecycle::on_gone(run, tid, exit),
        Stop::Exec => loading::on_exec(run, tid)?,
        _ if traps::finish_step(run, tid, stop)? => Next::Go,
        Stop::Filtered => syscalls::on_filtered(run, tid)?,
        Stop::Syscall => syscalls::on_syscall(run, tid)?,
        Stop::Signal(signal) => signals::on_signal(run, tid, signal)?,
        Stop::Spawned => lifecycle::on_spawned(run, tid)?,
        Stop::Paused => ticks::on_paused(run, tid)?,
    };
    if matches!(next, Next::Deliver(_)) {
        run.coverage.note_unflagged_flow();
    }
    match next {
        Next::Deliver(_) if run.spec.purpose.pause().is_some() => return Ok(Next::End(Ending::TimedOut)),
        Next::Go => run.resume(tid, 0)?,
        Next::Deliver(signal) => holds::before_signal(run, tid).and_then(|()| run.resume(tid, signal))?,
        Next::Stay | Next::End(_) | Next::Park => {}
    }
    Ok(next)
}
