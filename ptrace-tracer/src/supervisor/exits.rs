//! A process that is about to exit, and a server whose dialogue is over.

use std::{io, thread, time::Duration};

use spandrel_agent::turn_rules::stack_of_last_look;
use spandrel_core::outcome::{Ending, Limit};

use super::{
    handlers,
    run::{IDLE_ENDING, Next, Run},
};
use crate::{
    heap::{HeapCheck, Roots, Sought},
    kernel::{Registers, Tid, general_registers},
    network::dormant,
    purpose::Purpose,
    syscall::{Call, Reply},
};

pub(super) fn exit_group(run: &mut Run, call: &Call) -> Reply {
    run.recording.observer.iter_mut().for_each(|observer| observer.observe(run.spec.test, call, 0));
    run.with_heap(call.tid, |heap, task| heap.count_blocks(task));
    if let Some(ending) = handlers::failure_in_hand(run, call.tid).or_else(|| handlers::hang_cut_off_by(run, call.tid))
    {
        return Reply::End(ending);
    }
    match run.spec.purpose {
        Purpose::Locate(_) if run.tracee.root() == run.tracee.tree.task(call.tid).process => {
            run.recording.located.exit = run.stack(call.tid).ok();
        }
        Purpose::CheckHeap(HeapCheck { sought: Sought::Leaks(_), .. }) => {
            if let Some(roots) = owns_the_heap(run, call.tid).then(|| roots(run, call.tid)).flatten() {
                run.with_heap(call.tid, |heap, task| heap.find_leaks(task, &roots));
            }
        }
        _ => {}
    }
    if run.tracee.tree.tasks.len() > 1 || call.tid != run.tracee.tree.root {
        return Reply::Pass;
    }
    // The program may have blocked the signal that tells of a full file.
    if run.files.streams.is_output_full() {
        return Reply::End(Ending::Capped(Limit::Output));
    }
    Reply::End(Ending::Exited { code: call.arguments[0] as u8 })
}

/// In a checked run, the process that has read from us first looks at its heap as it would at an exit.
pub(super) fn end_dialogue(run: &mut Run, reader: Option<Tid>) -> io::Result<Next> {
    let (ending, tree) = (run.root_ending.unwrap_or(IDLE_ENDING), &mut run.tracee.tree);
    let process = reader.map_or(tree.root, |reader| tree.task(reader).process);
    let task = dormant::asker(tree, process).filter(|_| run.turns.ending.is_none());
    let Some((rip, task)) = task.and_then(|task| Some((tree.space(process).heap.last_look(process)?, task))) else {
        return Ok(Next::End(ending));
    };
    let registers = if task.is_entered { task.tid.back_out() } else { task.tid.registers() }?;
    task.tid.set_registers(&Registers { rip, rsp: stack_of_last_look(registers.rsp), ..registers })?;
    (tree.task(task.tid).wait, run.turns.ending) = (None, Some(ending));
    run.resume(task.tid, 0).map(|()| Next::Stay)
}

/// A wrapper's leaks are not the program's, and a fork lacks the threads that point to its parent's blocks.
fn owns_the_heap(run: &mut Run, tid: Tid) -> bool {
    let runs_it = |tid: Tid| run.binaries.is_run_by(tid);
    runs_it(tid) && !run.tracee.tree.process(tid).parent.is_some_and(runs_it)
}

/// Stops the process's other threads too.
fn roots(run: &mut Run, tid: Tid) -> Option<Roots> {
    let process = run.tracee.tree.task(tid).process;
    let others = run.tracee.tree.tasks.iter().filter(|task| task.process == process && task.tid != tid);
    let mut threads: Vec<_> = others.filter_map(|task| halted_registers(task.tid)).collect();
    // Once `main` has returned, only the C library is on the stack, over what is left of the program's old frames.
    let frames = run.stack(tid).ok()?.frames;
    let has_returned =
        tid == process && frames.len() > 2 && frames.iter().rev().skip(1).all(|frame| frame.module.starts_with("libc"));
    let own = tid.registers().ok()?;
    threads.extend((!has_returned).then_some(own));
    let stack_top = match tid == process {
        true if has_returned => run.tracee.tree.space(tid).initial_stack,
        true => own.rsp,
        false => 0,
    };
    Some(Roots { registers: threads.iter().flat_map(general_registers).collect(), stack_top })
}

/// Its stop is left for the supervisor's loop to see.
fn halted_registers(tid: Tid) -> Option<Registers> {
    const ATTEMPTS: u32 = 2000;
    tid.interrupt().ok()?;
    (0..ATTEMPTS).find_map(|_| tid.registers().inspect_err(|_| thread::sleep(Duration::from_micros(100))).ok())
}
