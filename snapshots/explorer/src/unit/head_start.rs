//! Runs the start of a program, which no input has a bearing on, once rather than for every trial.
//!
//! Loading a locale alone can be nine tenths of a small tool's instructions.

use spandrel_context::Edge;
use spandrel_emulator::summaries::{Effect, Summaries};
use spandrel_emulator::{Machine, Stop, Watch};

/// Steps grow from this much work until one uses the input, and then shrink to close in on that moment.
const FIRST_STEP: u64 = 1024;
const LEAST_STEP: u64 = 64;
/// How far a step goes on so as not to end within an allocator.
const ALLOCATION_WORK: u64 = 20_000;

/// Leaves the machine shortly before it first uses input, or after about `limit` work. Gives the edges on the way.
pub(super) fn run(machine: &mut Machine, summaries: &mut Summaries, limit: u64) -> Vec<Edge> {
    let mut edges = Vec::new();
    machine.watch(Watch { edges: true, ..Watch::default() });
    let (mut clean, mut step, mut is_near) = (machine.snapshot(), FIRST_STEP, false);
    while step >= LEAST_STEP && machine.work() < limit {
        let is_clean = stays_clean(machine, summaries, step);
        machine.take_edges(|edge, _| edges.extend(is_clean.then_some(edge)));
        if is_clean {
            clean = machine.snapshot();
            step += if is_near { 0 } else { step / 8 };
        } else {
            machine.restore(clean);
            summaries.restart();
            (step, is_near) = (step / 4, true);
        }
    }
    edges
}

/// Arguments that vary are not mapped yet and their count is a variable, so any use of them stops the machine.
fn stays_clean(machine: &mut Machine, summaries: &mut Summaries, work: u64) -> bool {
    let end = machine.work() + work;
    while machine.work() < end || (summaries.is_allocating() && machine.work() < end + ALLOCATION_WORK) {
        match machine.run(end.saturating_sub(machine.work()).max(LEAST_STEP)) {
            Stop::Hook(address) if summaries.apply(machine, address) == Effect::RunOn => {}
            Stop::OutOfBudget | Stop::Returned => {}
            _ => return false,
        }
    }
    machine.path().is_empty() && machine.pins() == 0 && !machine.has_used_input()
}
